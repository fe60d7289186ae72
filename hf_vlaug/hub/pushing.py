"""Push files and their card in one commit."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo, HfApi, hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError, RevisionNotFoundError

from hf_vlaug.hub.card import ATTACK_SETTINGS, README, Card, hub_id


def created_repository(
    name: str, kind: str, private: bool | None, source: str | None = None, token: str | None = None
) -> str:
    """Return its full id. Done before the work, so that a wrong name or token costs no time. `source` is the input."""
    with naming_failures(name):
        repo_id = HfApi(token=token).create_repo(name, repo_type=kind, private=private, exist_ok=True).repo_id
    if repo_id.casefold() == (hub_id(source) or "").casefold():
        raise ValueError(f'--push-to-hub "{repo_id}" would change the input. Choose another name.')
    return repo_id


@contextmanager
def naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The HTTP client's errors have no base of the Hub's.
        raise OSError(f'cannot push to "{name}": {error}') from error


def push(
    save: Callable[[Path], object],
    card: Card,
    repo_id: str,
    *,
    local_readme: str = "",
    looks_at: tuple[str, ...] = (),
    repo_type: str = "model",
    private: bool | None = None,
    token: bool | str | None = None,
    revision: str | None = None,
    **commit: Any,
) -> CommitInfo:
    """A card of these very weights, on the Hub or in `local_readme`, is kept: it may hold a run's results.

    `save` finds the repository's files that `looks_at` names in its folder.
    """
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True).repo_id
    if revision and not revision.startswith("refs/pr"):
        api.create_branch(repo_id, branch=revision, repo_type=repo_type, exist_ok=True)
    place: dict[str, Any] = {"repo_type": repo_type, "revision": revision, "token": token}
    readme = remote_text(repo_id, README, **place)
    readme = card.onto(readme, repo_id, next(filter(card.is_in, (readme, local_readme)), ""))
    with TemporaryDirectory() as folder:
        for name in looks_at:
            if text := remote_text(repo_id, name, **place):
                Path(folder, name).write_text(text, "utf-8")
        save(Path(folder))
        forget_local_paths(Path(folder))
        Path(folder, README).write_text(readme, "utf-8")
        return api.upload_folder(repo_id=repo_id, folder_path=folder, repo_type=repo_type, revision=revision, **commit)


def remote_text(repo_id: str, name: str, **place: Any) -> str:
    """A file that is not there is empty."""
    try:
        return Path(hf_hub_download(repo_id, name, **place)).read_text("utf-8")
    except (RemoteEntryNotFoundError, RevisionNotFoundError):
        return ""


def forget_local_paths(folder: Path) -> None:
    """A path names this machine's user and projects, and is of no use elsewhere. Whoever loads gives that model."""
    for file in filter(Path.is_file, (folder / "config.json", folder / ATTACK_SETTINGS)):
        fields = json.loads(saved := file.read_text("utf-8"))
        if _is_local(fields.get("victim")):
            fields["victim"] = None
        for helper in [key for key, name in fields.get("helpers", {}).items() if _is_local(name)]:
            del fields["helpers"][helper]
            fields["unsaved"].append(helper)
        if fields != json.loads(saved):
            file.write_text(f"{json.dumps(fields, indent=2)}\n", "utf-8")


def _is_local(name: object) -> bool:
    return isinstance(name, str) and Path(name).is_absolute()
