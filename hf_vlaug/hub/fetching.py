"""Find a model's file that may not exist. One that could not be fetched is not taken for one that is not there."""

import os
import posixpath
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError, RemoteEntryNotFoundError

from hf_vlaug.runtime.hub_options import hub_options
from hf_vlaug.runtime.loading import ModelName


class UnreachableError(OSError):
    """`is_forbidden` means that asking again would not help."""

    def __init__(self, message: str, is_forbidden: bool) -> None:
        super().__init__(message)
        self.is_forbidden = is_forbidden


def find_file(name: ModelName, file: str) -> Path | None:
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    try:
        return Path(hf_hub_download(os.fspath(name), file, **hub_options(name)))
    except (RemoteEntryNotFoundError, HFValidationError):
        return None
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
        status = answer.response.status_code if isinstance(answer, HfHubHTTPError) else None
        # A mirror says no more than 404. The cache may remember that answer too.
        if status != 404 and _in_cache(name, file) is None:
            raise UnreachableError(
                f'could not fetch {file} from "{name}", and it is not in the cache.', status in (401, 403)
            ) from error
        return cached_copy(name, file)


def cached_copy(name: ModelName, file: str) -> Path | None:
    found = _in_cache(name, file)
    return Path(found) if isinstance(found, str) else None


def _in_cache(name: ModelName, file: str) -> object:
    options = hub_options(name)
    path = posixpath.join(options.get("subfolder", ""), file)
    return try_to_load_from_cache(os.fspath(name), path, options.get("cache_dir"), options.get("revision"))
