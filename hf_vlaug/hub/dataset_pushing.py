"""Push an augmented dataset to the Hub, with its card."""

from dataclasses import replace
from typing import Any

from datasets import Dataset, DatasetDict
from huggingface_hub import DatasetCard

from hf_vlaug.data.internals import features_as_yaml
from hf_vlaug.hub.card import README, Card
from hf_vlaug.hub.pushing import created_repository, naming_failures, push, remote_text

_PLACE = ("config_name", "split")  # Each gets a section of its own in the card.


def push_dataset(dataset: Dataset | DatasetDict, card: Card, repo_id: str, **options: Any) -> None:
    """`datasets` writes the README's list of files, and the card then joins it."""
    if options.get("create_pr"):
        raise ValueError("the rows and the card are two commits, so create_pr is not supported. Use a revision.")
    repo_id = created_repository(repo_id, "dataset", options.get("private"), token=options.get("token"))
    with naming_failures(repo_id):
        dataset.push_to_hub(repo_id, **options)
        shared = {name: options[name] for name in ("token", "revision") if name in options}
        info = DatasetCard(remote_text(repo_id, README, repo_type="dataset", **shared)).data.get("dataset_info")
        # `datasets` keeps the columns of an earlier push, and the new rows would then not load.
        rows = next(iter(dataset.values())) if isinstance(dataset, DatasetDict) else dataset
        for subset in [info] if isinstance(info, dict) else info or ():
            if subset.get("config_name", "default") == options.get("config_name", "default"):
                subset["features"] = features_as_yaml(rows.features)
        kind = card.kind._replace(marker="-".join(["hf-vlaug", *filter(None, map(options.get, _PLACE))]))
        card = replace(card, kind=kind, metadata={**card.metadata, "dataset_info": info})
        push(lambda folder: None, card, repo_id, repo_type="dataset", commit_message="Describe the rows", **shared)
