"""Put each kind of label, and each kind of figure, into words."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hf_vlaug.data.labels import Labelling
from hf_vlaug.text.tagged import located_words

_NONE = "(none)"
_TYPE = re.compile(r"\(([^()]*)\)(?=; |$)")


class Terms(NamedTuple):
    """What the share of rows that hold is called. `before` is None where it is all rows."""

    noun: str = "Accuracy"
    before: str | None = "Accuracy before attack"
    under: str = "Accuracy under attack"


ACCURACY = Terms()


def terms_for(labelling: Labelling, is_predicted: bool) -> Terms:
    if is_predicted:
        return Terms("Consistency", None, "Consistency under attack")
    if labelling == "tags":
        return Terms("Rows intact", "Rows with an entity right", "Rows that keep all those under attack")
    return (
        Terms("Rows unharmed", None, "Rows on which no edit raised the loss") if labelling == "reference" else ACCURACY
    )


def caution_for(settings: Mapping[str, Any]) -> str | None:
    """Warn of an attack in which nothing sees to it that the label holds."""
    if settings.get("kinds") or settings.get("min_entailment", 0) is not None or "prefix" in settings:
        return None
    if settings.get("label_model"):
        return (
            "This attack may put in any word, and finds its label model's mistakes too. Read a sample of its examples."
        )
    return (
        "This attack may put in any word, so many of its successes change the true label, through no fault of the "
        "model. To judge or gate a model, use hf-vlaug audit."
    )


def set_in_words(names: Iterable[str]) -> str:
    return "; ".join(names) or _NONE


def entities_in_words(text: str, entities: Iterable[tuple[range, str | None]]) -> str:
    """`text` is as a tagger gets it. Each entity is given by its words and its type."""
    words = located_words(text)
    quotes = ((text[words[own[0]][0] : words[own[-1]][0]] + words[own[-1]][1], kind) for own, kind in entities)
    return set_in_words(f"{' '.join(quote.split())} ({kind})" for quote, kind in quotes)


def classes_named(label: str, labelling: Labelling) -> list[str]:
    """Return the classes that a row counts towards, given its label in words."""
    if not label or labelling not in ("classes", "tags"):
        return [label] * bool(label)
    return label.split("; ") if labelling == "classes" else list(dict.fromkeys(_TYPE.findall(label)))
