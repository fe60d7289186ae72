"""A hardened model's card. It shows none of the user's words."""

import warnings

from hf_vlaug.hardening.check import BeforeAndAfter
from hf_vlaug.hardening.options import HardenOptions
from hf_vlaug.hub.card import Card, hub_id, metadata_of, public_name
from hf_vlaug.hub.card_texts import CLASSIFIER

_HARDENED = CLASSIFIER._replace(
    title="A model that reads misspelt and disguised words",
    intended_use="As for its base model. The rules that repair words are in `tokenizer.json`, so serve that file.",
    limits=(
        "The figures are for hf-vlaug's own random edits. People's slips, and an attacker's, are harder.",
        "A name or a slang word that is one slip from a common word may be read as that word.",
        "A slip that makes another real word is not repaired.",
    ),
)


def card_of(
    model: str, task: str, options: HardenOptions, figures: BeforeAndAfter, steps: int, kept: float, has_labels: bool
) -> Card:
    (title, *_), *rows = figures.grid()
    towards = "the labels" if has_labels else "the base model's own answers"
    settings = {
        "base model": public_name(model),
        "language": options.language,
        "tuning": f"{steps} steps, towards {towards}" if steps and kept else "none: the weights are the base model's",
        "share of its change that was kept": kept if 0 < kept < 1 else None,
        "protected words": len(options.protected_words) or None,
    }
    if (inherited := metadata_of(model)) is None:
        warnings.warn(f'The card of "{model}" cannot be read, so the new one names no licence.', stacklevel=1)
    return Card(
        _HARDENED._replace(task=task, usage=CLASSIFIER.usage.replace(str(CLASSIFIER.task), task)),
        settings,
        {f"{title}, {name.lower()}": f"{before} before, {after} after" for name, before, after in rows},
        {
            "base_model": hub_id(model),
            **{key: own for key, own in (inherited or {}).items() if key.startswith("licen")},
        },
    )
