"""Push files and their card in one commit."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo, HfApi
from huggingface_hub.errors import RemoteEntryNotFoundError

from hf_vlaug.cards.card import README, Card


def push(
    save: Callable[[Path], object],
    card: Card,
    repo_id: str,
    *,
    local_readme: str = "",
    repo_type: str = "model",
    private: bool | None = None,
    token: bool | str | None = None,
    revision: str | None = None,
    **commit: Any,
) -> CommitInfo:
    """A card of these very weights, on the Hub or in `local_readme`, is kept: it may hold a run's results."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True).repo_id
    if revision and not revision.startswith("refs/pr"):
        api.create_branch(repo_id, branch=revision, repo_type=repo_type, exist_ok=True)
    try:
        readme = Path(api.hf_hub_download(repo_id, README, repo_type=repo_type, revision=revision)).read_text("utf-8")
    except RemoteEntryNotFoundError:
        readme = ""
    if not card.is_in(readme):
        readme = card.onto(readme, repo_id, local_readme if card.is_in(local_readme) else "")
    with TemporaryDirectory() as folder:
        save(Path(folder))
        Path(folder, README).write_text(readme, "utf-8")
        return api.upload_folder(repo_id=repo_id, folder_path=folder, repo_type=repo_type, revision=revision, **commit)
