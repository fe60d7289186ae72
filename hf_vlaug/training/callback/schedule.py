"""When the pool is refreshed, and from how many rows."""

import math
from dataclasses import dataclass
from numbers import Real

_MOST_ROWS = 10_000
_STREAM_STEPS = 500  # Stands for an epoch where the data has no length.


@dataclass(frozen=True)
class CallbackSettings:
    """The callback's arguments, checked when they are given."""

    blank_probability: float
    adversarial_ratio: float
    refresh_steps: float | None
    warmup_steps: float | None
    refresh_rows: int | None
    robust_eval_rows: int

    def __post_init__(self) -> None:
        for name in ("blank_probability", "adversarial_ratio"):
            value = getattr(self, name)
            self._require(name, isinstance(value, Real) and 0 <= float(value) <= 1, "in [0, 1]")
        for name, least in (("refresh_steps", 1), ("warmup_steps", 0)):
            value = getattr(self, name)
            is_share = isinstance(value, Real) and 0 < float(value) < 1
            wanted = f"a whole number of at least {least}, or a share of all steps below 1"
            self._require(name, value is None or is_share or _is_count(value, least), wanted)
        rows = self.refresh_rows
        self._require("refresh_rows", rows is None or _is_count(rows, 1), "a whole number of at least 1")
        self._require("robust_eval_rows", _is_count(self.robust_eval_rows, 0), "a whole number of at least 0")

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")


class Schedule:
    """Steps are optimizer steps, and rows are counted over all ranks."""

    def __init__(self, settings: CallbackSettings, total_steps: int, epoch_steps: int | None, rows_a_step: int) -> None:
        self._settings = settings
        self._total_steps = total_steps
        self._rows_a_step = rows_a_step
        third = max(total_steps // 3, 1)
        epoch_steps = epoch_steps or min(_STREAM_STEPS, third)
        self.period = self._steps(settings.refresh_steps, epoch_steps)
        self.warmup = self._steps(settings.warmup_steps, min(epoch_steps, third))

    def next_refresh(self, refreshed_at: int | None) -> int:
        return self.warmup if refreshed_at is None else refreshed_at + self.period

    def rows_to_attack(self, step: int) -> int:
        by_ratio = math.ceil(self._settings.adversarial_ratio * self.rows_until_next(step))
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


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Real) and float(value).is_integer() and float(value) >= least
