"""The model behind a user's function cannot be hashed. It is known only by what it answers."""

import json
from collections import defaultdict
from collections.abc import Callable, Set

import numpy as np
import torch
import xxhash

from hf_vlaug.text.draft import Texts

Answers = dict[str, list[Texts]]  # The rows that got each answer, which is a list of numbers in JSON.
_ONE_IN = 16
_ROWS_A_CALL = 32
_ROUNDING = 1e-3


class AnswerLog:
    """Asks through `ask`, and notes the answers between `start` and `stop`."""

    def __init__(self, function: object, ask: Callable[[list[Texts]], list[list[float]]]) -> None:
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._ask = ask
        self._noted: dict[Texts, list[float]] | None = None

    def __repr__(self) -> str:
        return self._name  # The same in every process.

    def __call__(self, rows: list[Texts]) -> list[list[float]]:
        answers = self._ask(rows)
        if self._noted is not None:
            self._noted.update(zip(rows, answers, strict=True))
        return answers

    def start(self) -> None:
        self._noted = {}

    def stop(self, reported: Set[str | None]) -> Answers:
        """Return enough answers to notice another model by, with all those for `reported` texts.

        Scores that differ from text to text give a new model away at once, so a sample will do. Classes do not.
        """
        noted, self._noted = self._noted or {}, None
        written = {row: json.dumps(answer) for row, answer in noted.items()}
        is_graded = 2 * len(set(written.values())) > len(written)
        answers: Answers = defaultdict(list)
        for row, answer in written.items():
            if not is_graded or reported >= set(row) or xxhash.xxh3_64_intdigest(ascii(row).encode()) % _ONE_IN == 0:
                answers[answer].append(row)
        return answers

    @torch.no_grad()
    def still_gives(self, answers: Answers) -> bool:
        saved = [(tuple(row), json.loads(answer)) for answer, rows in answers.items() for row in rows]
        for start in range(0, len(saved), _ROWS_A_CALL):
            rows, before = zip(*saved[start : start + _ROWS_A_CALL], strict=True)
            if not np.allclose(self._ask(list(rows)), before, rtol=0, atol=_ROUNDING, equal_nan=True):
                return False
        return True
