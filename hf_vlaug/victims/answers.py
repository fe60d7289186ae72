"""Read what a user's function answers: probabilities, a pipeline's records, or classes alone."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import torch

from hf_vlaug.data.labels import LabelMap
from hf_vlaug.text.listing import quoted_list

_ROUNDING = 0.05  # Services often round each probability to two places.
_WANTED = "the function must return, for each text, a row with the probability of every class, or one class"


def as_rows(answer: Any, count: int) -> list[Any]:
    rows = answer.to_numpy() if hasattr(answer, "to_numpy") else answer  # Of pandas.
    if not isinstance(rows := _plain(rows), list | tuple):
        raise TypeError(f"{_WANTED}, not {answer!r:.80}.")
    if len(rows) != count:
        raise ValueError(f"{_WANTED}, but for {count} texts its answer has the shape ({len(rows)}, ...).")
    return [_by_name(_plain(row)) for row in rows]


def classes_shown(row: Any) -> list[str]:
    """Name the classes from one answer."""
    if isinstance(row, Mapping) and len(row) > 1:
        return sorted(map(str, row), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))
    if isinstance(row, Mapping | str | Integral):
        raise ValueError(
            "the function gives one class a text, so the others are unknown. Give class_names (--class-names)."
        )
    return [f"LABEL_{index}" for index in range(max(len(row), 2) if isinstance(row, list | tuple) else 2)]


def class_written(labels: LabelMap, answer: str) -> int | None:
    """Read a class's name, also inside the quotation marks or emphasis that a language model may add."""
    try:
        return labels.to_model([answer])[0]
    except ValueError:
        return labels.to_model([answer.strip().strip("\"'.*`")])[0]


def refuse_unnamed_logit(scores: Mapping[Any, float], classes: int) -> None:
    """The best of two classes has at least a half. With less, "LABEL_0" is a single logit, and means the second."""
    if classes == 2 and list(scores) == ["LABEL_0"] and scores["LABEL_0"] < 0.5 - _ROUNDING:
        raise ValueError(
            'the function answers "LABEL_0" for a model with a single logit. Return its score alone, or give the '
            "pipeline itself."
        )


class AnswerReader:
    def __init__(self, id2label: Mapping[int, str], is_multi_label: bool) -> None:
        self._names, self._labels, self._is_multi_label = id2label, LabelMap(id2label), is_multi_label
        self._has_warned = False

    def probabilities(self, rows: list[Any]) -> torch.Tensor:
        """A class alone has the probability 1. An answer that is no class has NaN."""
        try:
            found = torch.tensor(list(map(self._read, rows)), dtype=torch.float64)
        except (TypeError, RuntimeError):
            raise TypeError(f"{_WANTED}, not {rows!r:.80}.") from None
        is_valid = ((found >= 0) & (found <= 1 + _ROUNDING)).all(dim=1)
        is_valid &= self._is_multi_label or (found.sum(dim=1) - 1).abs() <= _ROUNDING
        is_valid |= torch.tensor([row is None or isinstance(row, str) for row in rows])
        if not is_valid.all():
            raise ValueError(f"{_WANTED}, not {found[~is_valid][0].tolist()}. If these are logits, apply softmax.")
        return found

    def _read(self, row: Any) -> Sequence[float]:
        count = len(self._names)
        if row is None or isinstance(row, str | Integral):
            index = self._class_of(row)
            return [math.nan if index is None else float(number == index) for number in range(count)]
        if isinstance(row, Mapping):  # A pipeline may give its best class alone. The others then share the rest.
            refuse_unnamed_logit(row, count)
            known = dict(zip(self._labels.to_model(map(str, row)), row.values(), strict=True))
            rest = 0 if self._is_multi_label else max(1 - sum(known.values()), 0) / max(count - len(known), 1)
            return [known.get(number, rest) for number in range(count)]
        row = [row] if isinstance(row, float) else row
        if self._is_multi_label and isinstance(row[0], list):  # SetFit's chances of no and of yes, for each label.
            row = [pair[-1] if len(pair) == 2 else pair for pair in row]
        if len(row) == 1 and count == 2:  # The second class's, as a sigmoid gives it.
            return [1 - row[0], row[0]]
        if len(row) != count:
            raise ValueError(f"the function gave {len(row)} probabilities for {count} classes.")
        return row

    def _class_of(self, answer: Any) -> int | None:
        if isinstance(answer, Integral):
            is_name = all(name.lstrip("-").isdecimal() for name in self._names.values())  # Such as stars.
            return self._labels.to_model([str(int(answer)) if is_name else answer])[0]
        if answer:
            with suppress(ValueError):
                return class_written(self._labels, answer)
        if not self._has_warned:  # A prompted model may say anything, which should not end a long run.
            self._has_warned = True
            warnings.warn(
                f"The function answered {answer!r:.80}, which is none of {quoted_list(self._names.values())}. "
                "Such an answer is wrong for an original, and no success for an edited text.",
                stacklevel=1,
            )
        return None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _by_name(row: Any) -> Any:
    """Turn each form in which a pipeline answers into a mapping from class to probability."""
    if isinstance(row, Mapping) and "labels" in row and "scores" in row:
        return dict(zip(row["labels"], row["scores"], strict=True))
    if isinstance(row, Mapping) and "label" in row:
        return {row["label"]: row["score"]} if "score" in row else row["label"]
    if isinstance(row, list) and row and all(isinstance(entry, Mapping) for entry in row):
        return {entry["label"]: entry["score"] for entry in row}
    return row
