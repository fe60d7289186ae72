"""The guards that a setting turns on, and a warning that their default models read English only."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.guards.base import Guard, PairCheck
from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL, FluencyGuard
from hf_vlaug.guards.meaning import DEFAULT_NLI_MODEL, MeaningGuard
from hf_vlaug.hub.card import metadata_of
from hf_vlaug.runtime.vocabulary import reads_other_languages
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.victims.tokens import settings_kept


class BuiltInGuard(NamedTuple):
    """`make` gets the model that the argument `helper` names, the setting's value, `batch_tokens` and `device`."""

    setting: str
    helper: str
    default_model: str
    make: Callable[..., Guard | PairCheck]


GUARDS = [
    BuiltInGuard("min_entailment", "meaning_model", DEFAULT_NLI_MODEL, MeaningGuard),
    BuiltInGuard("max_perplexity_ratio", "fluency_model", DEFAULT_LANGUAGE_MODEL, FluencyGuard),
]


def warn_unless_english(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, options: Sequence[str]) -> None:
    """`options` are the arguments that still name an English model."""
    others = [name for name in _declared_languages(model) if name.lower().split("-")[0] not in ("en", "eng", "english")]
    with settings_kept(tokenizer):
        is_foreign = bool(others) or reads_other_languages(tokenizer)
    if is_foreign:
        sign = (
            f"declares the language {quoted_list(others)}" if others else "has a multilingual or non-English vocabulary"
        )
        warnings.warn(
            f"The victim {sign}, but the default guards read English only. For other texts, name models for their "
            f"language in {', '.join(options)}.",
            stacklevel=4,
        )


def _declared_languages(model: PreTrainedModel) -> list[str]:
    declared = getattr(model.config, "language", None) or getattr(model.config, "languages", None)
    if not declared and model.name_or_path:
        declared = (metadata_of(model.name_or_path) or {}).get("language")
    return [str(name) for name in declared] if isinstance(declared, list | tuple) else [str(declared)] * bool(declared)
