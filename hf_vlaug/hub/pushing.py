"""Push files and their card in one commit."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo, HfApi, hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError, RevisionNotFoundError

from hf_vlaug.hub.card import README, Card
from hf_vlaug.text.listing import quoted_list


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
        Path(folder, README).write_text(readme, "utf-8")
        return api.upload_folder(repo_id=repo_id, folder_path=folder, repo_type=repo_type, revision=revision, **commit)


def remote_text(repo_id: str, name: str, **place: Any) -> str:
    """A file that is not there is empty."""
    try:
        return Path(hf_hub_download(repo_id, name, **place)).read_text("utf-8")
    except (RemoteEntryNotFoundError, RevisionNotFoundError):
        return ""


def warn_of_paths(recorded: Mapping[str, str | None]) -> None:
    if local := [key for key, name in recorded.items() if name and Path(name).is_absolute()]:
        warnings.warn(
            f"What is pushed records {quoted_list(local)} by a path on this machine. Elsewhere, from_pretrained will "
            "need that as an argument.",
            stacklevel=3,
        )
