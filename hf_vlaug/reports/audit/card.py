"""Put an audit's figures among the evaluation results of a model card."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import repocard

from hf_vlaug.attacks.vl.audit_tests import CLEAN
from hf_vlaug.reports.audit.figures import Figures

_OURS = "hf-vlaug audit"


def read_metadata(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(f'the model card "{path}" is no file. Name the model\'s README.md.')
    try:
        metadata = repocard.metadata_load(path) or {}
        for model in metadata.get("model-index") or ():
            list(map(dict, model.get("results") or ()))
    except Exception as error:  # YAML's parser has errors of its own.
        raise ValueError(f'the metadata of the model card "{path}" cannot be read: {error}') from None
    return metadata


def add_to_card(figures: Figures, path: Path) -> None:
    """An earlier audit of the same data gives way. All else in the card stays."""
    metadata, data = read_metadata(path), figures.about["data"] or "own data"
    metrics = [
        {
            "type": f"{figures.measure}{f'_under_{test}' * (test != CLEAN)}",
            "name": f"{figures.measure.capitalize()}{f' under {test}' * (test != CLEAN)}",
            "value": round(figures.shares[test].value, 4),
        }
        for test in figures.shown
    ]
    dataset = {"type": re.sub(r"[^\w./-]+", "-", data).strip("-"), "name": f"{data}, {_OURS}"}
    models = metadata["model-index"] = metadata.get("model-index") or [{"name": path.resolve().parent.name}]
    others = [result for result in models[0].get("results") or () if result.get("dataset") != dataset]
    models[0]["results"] = [*others, {"task": {"type": figures.about["task"]}, "dataset": dataset, "metrics": metrics}]
    repocard.metadata_save(path, metadata)
