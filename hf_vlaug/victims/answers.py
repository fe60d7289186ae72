"""Read what a user's function answers: probabilities, a pipeline's records, or classes alone."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import torch

from hf_vlaug.data.labels import LabelMap
from hf_vlaug.text.messages import quoted_list

_ROUNDING = 0.05  # Services often round each probability to two places.
_WANTED = "must return, for each text, a row with the probability of every class, or one class"


def as_rows(answer: Any, count: int, who: str = "the function") -> list[Any]:
    rows = answer.to_numpy() if hasattr(answer, "to_numpy") else answer  # Of pandas.
    if not isinstance(rows := _plain(rows), list | tuple | Iterator):
        raise TypeError(f"{who} {_WANTED}, not {answer!r:.80}.")
    if len(rows := [_by_name(_plain(row)) for row in rows]) != count:
        raise ValueError(f"{who} {_WANTED}, but for {count} texts its answer has the shape ({len(rows)}, ...).")
    return rows


def classes_shown(row: Any) -> list[str]:
    """Name the classes from one answer."""
    if isinstance(row, Mapping) and len(row) > 1:
        return sorted(map(str, row), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))
    if isinstance(row, Mapping | str | Integral):
        raise ValueError(
            "the function gives one class a text, so the others are unknown. Give class_names (--class-names)."
        )
    return [f"LABEL_{index}" for index in range(max(len(row), 2) if isinstance(row, list | tuple) else 2)]


class AnswerReader:
    who = "the function"  # In messages.

    def __init__(self, id2label: Mapping[int, str], is_multi_label: bool) -> None:
        self._names, self._labels, self._is_multi_label = id2label, LabelMap(id2label), is_multi_label
        self._has_warned = False

    def probabilities(self, rows: list[Any]) -> torch.Tensor:
        """A class alone has the probability 1. An answer that is no class has NaN."""
        try:
            found = torch.tensor(list(map(self._read, rows)), dtype=torch.float64)
        except (TypeError, RuntimeError):
            raise TypeError(f"{self.who} {_WANTED}, not {rows!r:.80}.") from None
        is_valid = ((found >= 0) & (found <= 1 + _ROUNDING)).all(dim=1)
        is_valid &= self._is_multi_label or (found.sum(dim=1) - 1).abs() <= _ROUNDING
        is_valid |= torch.tensor([row is None or isinstance(row, str) for row in rows])
        if not is_valid.all():
            raise ValueError(
                f"{self.who} {_WANTED}, not {rows[int((~is_valid).nonzero()[0])]!r:.200}. "
                "If these are logits, apply softmax or, to a single one, a sigmoid."
            )
        return found

    def _read(self, row: Any) -> Sequence[float]:
        count = len(self._names)
        if row is None or isinstance(row, str | Integral):
            index = self._class_of(row)
            return [math.nan if index is None else float(number == index) for number in range(count)]
        if isinstance(row, Mapping):  # A pipeline may give its best class alone. The others then share the rest.
            # The best of two classes has at least a half. With less, "LABEL_0" is a single logit, and means the second.
            if count == 2 and list(row) == ["LABEL_0"] and row["LABEL_0"] < 0.5 - _ROUNDING:
                raise ValueError(
                    f'{self.who} answers "LABEL_0" for a model with a single logit. Return its score alone, or give '
                    "the pipeline itself."
                )
            known = dict(zip(self._labels.to_model(map(str, row)), row.values(), strict=True))
            rest = 0 if self._is_multi_label else max(1 - sum(known.values()), 0) / max(count - len(known), 1)
            return [known.get(number, rest) for number in range(count)]
        row = [row] if isinstance(row, float) else row
        if self._is_multi_label and isinstance(row[0], list):  # SetFit's chances of no and of yes, for each label.
            row = [pair[-1] if len(pair) == 2 else pair for pair in row]
        if len(row) == 1 and count == 2:  # The second class's, as a sigmoid gives it.
            return [1 - row[0], row[0]]
        if len(row) != count:
            raise ValueError(f"{self.who} gave {len(row)} probabilities for {count} classes.")
        return row

    def _class_of(self, answer: Any) -> int | None:
        if isinstance(answer, Integral):
            is_name = all(name.lstrip("-").isdecimal() for name in self._names.values())  # Such as stars.
            return self._labels.to_model([str(int(answer)) if is_name else answer])[0]
        for name in (answer, answer.strip().strip("\"'.*`")) if answer else ():  # A language model may add such marks.
            with suppress(ValueError):
                return self._labels.to_model([name])[0]
        if not self._has_warned:  # A prompted model may say anything, which should not end a long run.
            self._has_warned = True
            warnings.warn(
                f"The answer of {self.who}, {answer!r:.80}, is none of {quoted_list(self._names.values())}. "
                "Such an answer is wrong for an original, and no success for an edited text.",
                stacklevel=1,
            )
        return None


class BestClassReader(AnswerReader):
    """For a judge, of which only the best class counts. Its scores may have any scale, and it may know more classes."""

    who = "label_model"

    def probabilities(self, rows: list[Any]) -> torch.Tensor:
        return super().probabilities(list(map(self._best, rows)))

    def _best(self, row: Any) -> Any:
        is_binary = len(self._names) == 2  # Then a single score is a sigmoid's, and is read as for a victim.
        if isinstance(row, Mapping):
            best = str(max(row, key=row.__getitem__))
            is_sigmoid = is_binary and len(row) == 1 and (best == "LABEL_0" or self._class_of(best) is not None)
            return row if is_sigmoid else best
        if isinstance(row, float) and (not is_binary or math.isnan(row)):  # A column with gaps holds classes as floats.
            return None if math.isnan(row) else int(row) if row.is_integer() else row
        if isinstance(row, list | tuple) and len(row) > 1 and all(isinstance(score, Real) for score in row):
            return None if any(map(math.isnan, row)) else [float(n == row.index(max(row))) for n in range(len(row))]
        return row


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _by_name(row: Any) -> Any:
    """Turn each form in which a pipeline answers into a mapping from class to probability."""
    if isinstance(row, Mapping) and "labels" in row:
        return dict(zip(row["labels"], row["scores"], strict=True)) if "scores" in row else row["labels"][0]
    if isinstance(row, Mapping) and "label" in row:
        return {row["label"]: row["score"]} if "score" in row else row["label"]
    if isinstance(row, list) and row and all(isinstance(entry, Mapping) for entry in row):
        return {entry["label"]: entry["score"] for entry in row}
    return row
