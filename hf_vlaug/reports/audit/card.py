"""Put an audit's figures among the evaluation results of a model card."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import repocard
from huggingface_hub.utils import yaml_dump

from hf_vlaug.attacks.vl.audit_tests import CLEAN
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.reports.audit.figures import Figures

_OURS = "hf-vlaug audit"
_INDEX = re.compile(r"^model-index:.*\n?(?:[ \t-].*\n?|\r?\n)*", re.MULTILINE)


def read_index(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        raise ValueError(f'the model card "{path}" is no file. Name the model\'s README.md.')
    try:
        card = repocard.RepoCard(path.read_text("utf-8-sig"), ignore_metadata_errors=True)
        models = card.data.to_dict().get("model-index") or [{"name": path.resolve().parent.name}]
        return [{**models[0], "results": list(map(dict, models[0].get("results") or ()))}, *models[1:]]
    except Exception as error:  # YAML's parser has errors of its own.
        raise ValueError(f'the metadata of the model card "{path}" cannot be read: {error}') from None


def add_to_card(figures: Figures, path: Path) -> None:
    """An earlier audit of the same data gives way. Only `model-index` is written anew."""
    models, about, data = read_index(path), figures.about, figures.about["data"] or "own data"
    metrics = [
        {
            "type": f"{figures.measure}{f'_under_{test}' * (test != CLEAN)}",
            "name": f"{figures.measure.capitalize()}{f' under {test}' * (test != CLEAN)}",
            "value": round(figures.shares[test].value, 4),
        }
        for test in figures.shown
    ]
    dataset = {"type": re.sub(r"[^\w./-]+", "-", data).strip("-"), "name": f"{data}, {_OURS}"}
    dataset |= {key: about[name] for key, name in (("config", "subset"), ("split", "split")) if about[name]}
    others = [result for result in models[0]["results"] if result.get("dataset") != dataset]
    models[0]["results"] = [*others, {"task": {"type": about["task"]}, "dataset": dataset, "metrics": metrics}]

    text, index = path.read_bytes().decode("utf-8-sig"), yaml_dump({"model-index": models}, sort_keys=False)
    header = repocard.REGEX_YAML_BLOCK.match(text)
    kept, body = (_INDEX.sub("", f"{header[2]}\n"), text[header.end() :]) if header else ("", text)
    with appearing_whole(path) as file:
        file.write(f"---\n{kept}{index}---\n{body}".encode())
