"""The guards that a setting turns on, in the order in which they are asked."""

from collections.abc import Callable
from typing import NamedTuple

from hf_vlaug.guards.adapter import PairCheck
from hf_vlaug.guards.base import Guard
from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL, FluencyGuard
from hf_vlaug.guards.meaning import DEFAULT_NLI_MODEL, MeaningGuard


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
