"""Write a card. Ours is one marked section of a README, so that what people add around it stays."""

import html
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import RepoCard
from huggingface_hub.errors import HFValidationError
from huggingface_hub.repocard_data import CardData
from huggingface_hub.utils import validate_repo_id

from hf_vlaug.hub.card_texts import CardKind
from hf_vlaug.runtime.fetching import find_file
from hf_vlaug.text.messages import one_line
from hf_vlaug.version import __version__

README, ATTACK_SETTINGS = "README.md", "attack_config.json"
_NO_RESULTS = "None were measured."
_TEMPLATE_GAPS = 39  # In the card that transformers or PEFT leaves.
_MARKUP = re.compile(r"[\\`*\[\]|~$@]|\b_|_\b|:(?=//)|(?<=www)\.", re.IGNORECASE)


@dataclass
class Card:
    """`weights` is a digest of the model that `results` were measured on. A setting that is None is left out."""

    kind: CardKind
    settings: Mapping[str, object]
    results: Mapping[str, object] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    papers: tuple[str, ...] = ()
    weights: str = ""

    def onto(self, readme: str, repo_id: str | None = None, earlier: str = "") -> str:
        """Return `readme` with this card in it or, if `earlier` is a README of the same weights, with that one's."""
        known, text = _split(readme)
        if "# Model Card for Model ID" in text and text.count("[More Information Needed]") >= _TEMPLATE_GAPS:
            text = ""
        section = self._section(repo_id)
        if found := self._pattern.search(earlier):
            usage = self._usage(repo_id)
            known, section = _split(earlier)[0] | known, re.sub(r"(?s)```python.*?```", lambda _: usage, found[0])
        text, count = self._pattern.subn(lambda _: section, text, count=1)
        body = text if count else f"{text.strip()}\n\n{section}"
        if _has_figures(known) or "## Results\n\n|" in body:
            body = beside_figures(body)
        return f"---\n{CardData(**self._metadata(known, repo_id)).to_yaml()}\n---\n\n{body.strip()}\n"

    def is_in(self, readme: str) -> bool:
        """Tell whether `readme` holds a card of these very weights."""
        return bool(self.weights and (found := self._pattern.search(readme)) and found[1] == self.weights)

    def save(self, folder: Path, repo_id: str | None = None, published: str = "") -> None:
        """`published` is the README on the Hub, which this one will replace. What was added there wins."""
        (known, text), (edited, added) = (_split(self.onto(readme)) for readme in (readme_in(folder), published))
        text = added if self._pattern.sub("", added).strip() else text
        readme = f"---\n{CardData(**known | edited).to_yaml()}\n---\n{text}"
        (folder / README).write_text(self.onto(readme, repo_id), "utf-8")

    @property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(rf"<!-- {self.kind.marker} (\w*) -->.*?<!-- /{self.kind.marker} -->", re.DOTALL)

    def _metadata(self, known: dict[str, Any], repo_id: str | None) -> dict[str, Any]:
        kind = self.kind
        usual: dict[str, Any] = {"library_name": kind.library, "pipeline_tag": kind.task}
        usual = usual if kind.library else {"task_categories": [kind.task]}
        own = {name: value for name, value in self.metadata.items() if value and value != repo_id}
        found = {name: value for name, value in usual.items() if value} | known | own
        if not all(map(hub_id, listed(found.get("base_model")))):  # PEFT writes a path, which the Hub refuses.
            del found["base_model"]
            known = {"tags": [tag for tag in listed(known.get("tags")) if not tag.startswith("base_model:")]}
        return found | {"tags": list(dict.fromkeys([*listed(known.get("tags")), *listed(own.get("tags")), "hf-vlaug"]))}

    def _usage(self, repo_id: str | None) -> str:
        return f"```python\n{self.kind.usage.replace('NAME', repo_id or 'PATH_OR_HUB_ID')}\n```"

    def _section(self, repo_id: str | None) -> str:
        kind = self.kind
        parts = {
            "Intended use": f"{kind.intended_use}\n\n{self._usage(repo_id)}",
            "Results": _table(self.results) if self.results else _NO_RESULTS,
            "Settings": _table(self.settings),
            "Limits": "\n".join(f"- {limit}" for limit in kind.limits),
            "Citations": "\n".join(f"- {paper}" for paper in dict.fromkeys([*kind.papers, *self.papers])),
        }
        body = "\n\n".join(f"## {title}\n\n{text}" for title, text in parts.items() if text)
        opening = f"<!-- {kind.marker} {self.weights} -->\n# {kind.title}\n\nMade with hf-vlaug {__version__}."
        return f"{opening}\n\n{body}\n<!-- /{kind.marker} -->"


def beside_figures(text: str) -> str:
    """Take out the section that says that there are none."""
    return re.sub(rf"## Results\s+{re.escape(_NO_RESULTS)}\s+", "", text)


def _has_figures(metadata: Mapping[str, Any]) -> bool:
    return any(isinstance(model, dict) and model.get("results") for model in metadata.get("model-index") or ())


def readme_in(folder: Path) -> str:
    return (folder / README).read_text("utf-8") if (folder / README).is_file() else ""


def metadata_of(model: str) -> dict[str, Any] | None:
    """Return what a model's card declares, or None if it is malformed or cannot be fetched. That stops no work."""
    with suppress(Exception):
        return _split(readme.read_text("utf-8"))[0] if (readme := find_file(model, README)) else {}
    return None


def listed(values: str | Iterable[str] | None) -> list[str]:
    return [values] if isinstance(values, str) else list(values or ())


def hub_id(name: object) -> str | None:
    """Return `name` if it is a Hub id, and no path."""
    if name and not Path(str(name)).exists():
        with suppress(HFValidationError):
            validate_repo_id(str(name))
            return str(name)
    return None


def public_name(name: object) -> str | None:
    """A card is published, so it shows only the last part of a path."""
    return hub_id(name) or (f"{Path(str(name)).resolve().name} (local)" if name else None)


def _split(readme: str) -> tuple[dict[str, Any], str]:
    if not readme.lstrip().startswith("---"):
        return {}, readme
    card = RepoCard(readme, ignore_metadata_errors=True)
    return card.data.to_dict(), card.text


def _table(rows: Mapping[str, object]) -> str:
    lines = [f"| {_plain(name)} | {_plain(value)} |" for name, value in rows.items() if value not in (None, (), [])]
    return "\n".join(["| | |", "|---|---|", *lines])


def _plain(value: object) -> str:
    """Keep users' text from being read as HTML, Markdown or a link."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return _MARKUP.sub(r"\\\g<0>", html.escape(one_line(text), quote=False))


def source_settings(
    name: str, preset: str | None, settings: Mapping[str, Any], model_names: Mapping[str, str | None]
) -> dict[str, object]:
    """Return what a card shows of an attack. Protected words are only counted, as they may be customers' names."""
    models = {role: public_name(model) for role, model in model_names.items()}
    return {
        **models,
        "attack": name,
        "preset": preset,
        **settings,
        "protected_words": len(settings["protected_words"]) or None,
    }
