"""Fetch a model's files with the Hub arguments of the `from_pretrained` under way. No object keeps a token."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError, RemoteEntryNotFoundError

_PLACE = ("revision", "subfolder")
_FOR_EVERY_MODEL = ("token", "cache_dir", "local_files_only")
_OPTIONS: ContextVar[tuple[str, Mapping[str, Any]]] = ContextVar("hub_options", default=("", {}))


@contextmanager
def fetching(name: str | os.PathLike[str], **options: Any) -> Iterator[None]:
    """Load `name` with these options. Other models get those that are not about one repository."""
    outer = {key: value for key, value in _OPTIONS.get()[1].items() if key in _FOR_EVERY_MODEL}
    given = {key: value for key, value in options.items() if value or (key, value) == ("token", False)}
    mark = _OPTIONS.set((os.fspath(name), outer | given))
    try:
        yield
    finally:
        _OPTIONS.reset(mark)


def hub_options(name: str | os.PathLike[str] = "") -> dict[str, Any]:
    """With no `name`, return those for every model."""
    named, options = _OPTIONS.get()
    return {key: value for key, value in options.items() if named == os.fspath(name) or key in _FOR_EVERY_MODEL}


def note_place(model: Any, name: str | os.PathLike[str]) -> None:
    """A model remembers only its repository's name, which would load another revision."""
    if place := {key: value for key, value in hub_options(name).items() if key in _PLACE}:
        model.hub_place = place


def place_of(model: Any) -> dict[str, str]:
    return getattr(model, "hub_place", {})


def is_place(place: object) -> bool:
    return isinstance(place, dict) and all(key in _PLACE and isinstance(value, str) for key, value in place.items())


class UnreachableError(OSError):
    """`is_forbidden` means that asking again would not help."""

    def __init__(self, message: str, is_forbidden: bool) -> None:
        super().__init__(message)
        self.is_forbidden = is_forbidden


def find_file(name: str | os.PathLike[str], file: str) -> Path | None:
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


def cached_copy(name: str | os.PathLike[str], file: str) -> Path | None:
    found = _in_cache(name, file)
    return Path(found) if isinstance(found, str) else None


def _in_cache(name: str | os.PathLike[str], file: str) -> object:
    options = hub_options(name)
    path = posixpath.join(options.get("subfolder", ""), file)
    return try_to_load_from_cache(os.fspath(name), path, options.get("cache_dir"), options.get("revision"))
