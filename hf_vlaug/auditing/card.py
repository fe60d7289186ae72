"""Put an audit's figures among the evaluation results of a model card, and leave the rest of it as it is written."""

import re
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from hf_vlaug.auditing.figures import AuditFigures
from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.hub.card import beside_figures

_OURS = "hf-vlaug audit"
_HEADER = re.compile(r"(\s*---[ \t]*\r?\n)(.*?)^(---[ \t]*\r?$.*)", re.DOTALL | re.MULTILINE)


def check_card(path: Path) -> None:
    _with_result(path, {"dataset": {"name": _OURS}})


def add_to_card(figures: AuditFigures, path: Path) -> None:
    """An earlier audit of the same data gives way."""
    about, data = figures.about, figures.about["data"] or "own data"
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
    text = _with_result(path, {"task": {"type": about["task"]}, "dataset": dataset, "metrics": metrics})
    with appearing_whole(path) as file:
        file.write(text.encode())


def _with_result(path: Path, result: dict[str, Any]) -> str:
    name = path.resolve().parent.name
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else f"\n# {name}\n"
        newline = "\r\n" if "\r\n" in text else "\n"
        found = _HEADER.match(text)
        opening, header, rest = found.groups() if found else (f"---{newline}", "", f"---{newline}{text}")
        header = header.replace("\r\n", "\n")
        metadata = yaml.safe_load(header) or {}
        first, *others = metadata.get("model-index") or [{"name": name}]
        results = [known for known in first.get("results") or () if known.get("dataset") != result["dataset"]]
        wanted = metadata | {"model-index": [first | {"results": [*results, result]}, *others]}
        if yaml.safe_load(header := _edited(header, yaml.compose(header, yaml.SafeLoader), metadata, wanted)) != wanted:
            raise ValueError("its model-index shares a part with another key. Write that out")
    except (ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise ValueError(f'the metadata of the model card "{path}" cannot be read: {error}') from None
    return opening + header.replace("\n", newline) + beside_figures(rest)


def _edited(text: str, node: Any, old: Any, new: Any) -> str:
    """Change `node` of a YAML text from `old` to `new`. Writing it all anew would lose comments and spellings."""
    if not _is_block(node):
        return _dumped(new) if old else text + _dumped(new)
    end = _end(text, node)
    if isinstance(new, list):
        pad = re.match(" *", text[_start(text, node) :])[0]  # type: ignore[index]
        if "results" in new[0] and len(new) == len(old):  # Of the models, only the first changes.
            if _is_block(node.value[0]):
                return _edited(text, node.value[0], old[0], new[0])
            return text[: _start(text, node)] + _dumped(new, pad) + text[end:]
        text = text[:end] + _dumped(new[-1:], pad) + text[end:]
        for item, value in reversed(list(zip(node.value, old, strict=True))):
            if value not in new[:-1]:
                text = text[: _start(text, item)] + text[_end(text, item) :]
        return text
    pad = " " * node.value[0][0].start_mark.column
    for changed in (key for key in new if old.get(key) != new[key]):
        for key, value in node.value:
            if key.value == changed and _is_block(value):
                return _edited(text, value, old[changed], new[changed])
            if key.value == changed:  # As in "results: []".
                line_end = _end(text, value)
                comment = text[value.end_mark.index : line_end]
                return f"{text[: key.end_mark.index]}:{comment}{_dumped(new[changed], pad)}{text[line_end:]}"
        return text[:end] + _dumped({changed: new[changed]}, pad) + text[end:]
    return text


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _start(text: str, node: Any) -> int:
    return text.rfind("\n", 0, node.start_mark.index) + 1


def _end(text: str, node: Any) -> int:
    """A block's own end lies past the comments that follow it."""
    while _is_block(node):
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return text.index("\n", node.end_mark.index - 1) + 1


def _dumped(value: Any, pad: str = "") -> str:
    return indent(yaml.safe_dump(value, sort_keys=False, allow_unicode=True), pad)
