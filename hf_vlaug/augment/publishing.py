"""Push an augmented dataset to the Hub, with its card."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from datasets import Dataset, DatasetDict
from huggingface_hub import create_repo

from hf_vlaug.cards.card import Card
from hf_vlaug.cards.pushing import push


def create_dataset_repo(name: str, private: bool | None) -> str:
    """Return its full id. Done before the work, so that a wrong name or token costs no time."""
    with _naming_failures(name):
        return create_repo(name, repo_type="dataset", private=private, exist_ok=True).repo_id


def push_dataset(dataset: Dataset | DatasetDict, card: Card, repo_id: str, **options: Any) -> None:
    """`datasets` writes the README's list of files, and the card then joins it."""
    with _naming_failures(repo_id):
        dataset.push_to_hub(repo_id, **options)
        shared = {name: options[name] for name in ("token", "revision", "create_pr") if name in options}
        push(lambda folder: None, card, repo_id, repo_type="dataset", commit_message="Describe the rows", **shared)


@contextmanager
def _naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The HTTP client's errors have no base of the Hub's.
        raise OSError(f'cannot push to "{name}": {error}') from error
