"""The callback's arguments, and what they make of each step: the edited pass's weight, and the pool's refreshes."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.config import ALL_PRESETS, DEFAULT_PRESET, KeyboardOptions
from hf_vlaug.attacks.options import ANY, LIST, YES_OR_NO, Allowed, between, option
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.registry import read_kinds
from hf_vlaug.edits.thesaurus.tables import has_a_thesaurus
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.text.protection import Protected, read_protected

AttackSource = str | Attack | Callable[[PreTrainedModel, PreTrainedTokenizerBase], Attack]

_USUAL_KINDS = ("typos", "fumbles", "formatting.clipping", "formatting.punctuation")
_ENGLISH_KINDS = ("formatting.shorthand", "rebus")
_RATIO, _ATTACKED_PAIRS = 0.5, 0.3
_MOST_WEIGHT = 0.9  # The clean pass keeps some, as its gradient guides the edits.
# A run that has not converged loses clean accuracy to edits. As shares of all steps:
_CLEAN_START, _RAMP = 0.1, 0.2
# A translation model ends at the most weight, with more of the repair loss. From the start, they slow its learning.
_HARD_FINISH, _LATE_REPAIR = 0.3, 2.0
_MOST_ROWS = 10_000
_STREAM_STEPS = 500  # Stands for an epoch where the data has no length.


def _steps_from(least: int) -> Allowed:
    wanted = f"a whole number of at least {least}, or a share of all steps below 1"
    return Allowed(wanted, lambda value: (isinstance(value, Real) and 0 < float(value) < 1) or _is_count(value, least))


def _rows_from(least: int) -> Allowed:
    return Allowed(f"a whole number of at least {least}", lambda value: _is_count(value, least))


_ATTACK = Allowed(
    f"an attack, a function that makes one, or one of {quoted_list(ALL_PRESETS)}",
    lambda value: callable(value) or value in ALL_PRESETS,
)


@dataclass(frozen=True, kw_only=True)
class CallbackSettings(KeyboardOptions):
    """The arguments of `AdversarialCallback`, whose docstring describes them."""

    kinds: Any = option(None, LIST, read=lambda names: None if names is None else read_kinds(names))
    thesaurus: Any = option(None, ANY)
    protected_words: Collection[Protected] = option((), LIST, read=read_protected)
    misspell_entities: bool = option(True, YES_OR_NO)
    adversarial_ratio: float | None = option(None, between(0, 1))
    blank_probability: float = option(0.05, between(0, 1))
    warmup_steps: float | None = option(None, _steps_from(0))
    attack: AttackSource | None = option(None, _ATTACK)
    refresh_steps: float | None = option(None, _steps_from(1))
    refresh_rows: int | None = option(None, _rows_from(1))
    robust_eval_rows: int = option(0, _rows_from(0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.kind_names or self.training_attack or self.adversarial_ratio == 0):
            raise ValueError(
                "kinds must name an edit, unless an attack is given. For [BLK] alone, pass adversarial_ratio=0."
            )

    @property
    def has_synonyms(self) -> bool:
        return has_a_thesaurus(self.language, self.thesaurus)

    @property
    def kind_names(self) -> tuple[str, ...]:
        usual = (*_USUAL_KINDS, *_ENGLISH_KINDS * (self.language == "en"), *["synonyms"] * self.has_synonyms)
        return usual if self.kinds is None else self.kinds

    @property
    def kind_settings(self) -> KindSettings:
        return KindSettings(self.language, self.keyboard, self.thesaurus)

    @property
    def training_attack(self) -> AttackSource | None:
        """The attack whose examples are trained on, if there is one."""
        is_asked_for = self.attack or self.refresh_steps or self.refresh_rows
        return (self.attack or DEFAULT_PRESET) if is_asked_for and self.adversarial_ratio != 0 else None

    def for_card(self) -> dict[str, Any]:
        """The user's words stay off a card, as they may be customers' names."""
        attack = self.attack or self.training_attack
        return {own.name: getattr(self, own.name) for own in fields(self)} | {
            "kinds": self.kind_names,
            "thesaurus": None if self.thesaurus is None else "the user's own",
            "protected_words": len(self.protected_words) or None,
            "attack": "the user's own" if callable(attack) else attack,
        }


class Schedule:
    """Steps are optimizer steps, and rows are counted over all ranks."""

    def __init__(
        self, settings: CallbackSettings, total_steps: int, epoch_steps: int | None, rows_a_step: int, translates: bool
    ) -> None:
        self._settings = settings
        self._total_steps = total_steps
        self._rows_a_step = rows_a_step
        self._ramp_steps = 0 if translates else _RAMP * total_steps
        third = max(total_steps // 3, 1)
        epoch_steps = epoch_steps or min(_STREAM_STEPS, third)
        self.period = self._steps(settings.refresh_steps, epoch_steps)
        self.first_attacked = self._steps(settings.warmup_steps, min(epoch_steps, third))
        self.first_edited = self._steps(settings.warmup_steps, 0 if translates else int(_CLEAN_START * total_steps))
        usual = _ATTACKED_PAIRS if translates and settings.training_attack else _RATIO
        self.ratio = usual if settings.adversarial_ratio is None else settings.adversarial_ratio
        finishes_hard = translates and settings.adversarial_ratio is None
        late = max(total_steps - int(_HARD_FINISH * total_steps), self.first_edited)
        self._first_hard = late if finishes_hard else math.inf

    def weight(self, step: int) -> float:
        """Return the edited pass's share of the gradient."""
        if step >= self._first_hard:
            return _MOST_WEIGHT
        return min(self.ratio, _MOST_WEIGHT) * _ramp(step, self.first_edited, self._ramp_steps)

    def repair_scale(self, step: int) -> float:
        return _LATE_REPAIR if step >= self._first_hard else 1.0

    def ends_a_period(self, step: int) -> bool:
        return (step + 1) % self.period == 0 or step + 1 == self._total_steps

    def next_refresh(self, refreshed_at: int | None) -> int:
        return self.first_attacked if refreshed_at is None else refreshed_at + self.period

    def rows_to_attack(self, step: int) -> int:
        by_ratio = math.ceil(self.ratio * self.rows_until_next(step))
        return int(self._settings.refresh_rows or 0) or min(by_ratio, _MOST_ROWS)

    def is_lately(self, step: int, refresh: int) -> bool:
        """Tell whether a stream's rows at `step` are needed for the refresh at a later step, or the same one."""
        return refresh < self._total_steps and (refresh - step) * self._rows_a_step < self.rows_to_attack(refresh)

    def rows_until_next(self, step: int) -> int:
        return max(min(self.period, self._total_steps - step), 1) * self._rows_a_step

    def _steps(self, value: float | None, default: int) -> int:
        if value is None:
            return default
        return math.ceil(value * self._total_steps) if value < 1 else int(value)


def usual_weight(step: int, total_steps: int) -> float:
    """Return what `Schedule.weight` gives with the default settings."""
    return _RATIO * _ramp(step, int(_CLEAN_START * total_steps), _RAMP * total_steps)


def _ramp(step: int, first: int, length: float) -> float:
    return min(max((step + 1 - first) / max(length, 1), 0), 1)


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Real) and float(value).is_integer() and float(value) >= least
