"""Any function from texts to probabilities or classes, seen as a victim that has no gradients."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import xxhash
from accelerate.utils.memory import should_reduce_batch_size

from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import NotFiniteError
from hf_vlaug.runtime.loading import usable_device
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.answers import AnswerReader, as_rows, classes_shown
from hf_vlaug.victims.base import Output, WholeTextWindow

Predict = Callable[..., Any]  # From a list of texts, or two for pairs, to an answer a text.
PROBE = "It was a good day."
_LEAST_PROBABILITY = 1e-30
Answers = dict[str, list[Texts]]  # The rows that got each answer, which is a list of numbers in JSON.
_ONE_IN = 16
_ROWS_A_CALL = 32
_ROUNDING = 1e-3


class FunctionVictim(WholeTextWindow):
    """Within one call of an attack no text is sent twice, whichever rows it comes from."""

    is_always_exact = True

    def __init__(
        self,
        predict: Predict,
        class_names: Sequence[str] | None,
        batch_tokens: int | None,
        is_multi_label: bool = False,
        reader: type[AnswerReader] = AnswerReader,
    ) -> None:
        self._predict, self._loans = predict, 0
        self._log = AnswerLog(predict, self._ask)
        self._outputs: dict[Texts, Output] = {}
        probe = [] if class_names else [self._probe()]
        names = class_names or classes_shown(probe[0])
        super().__init__(dict(enumerate(names)), usable_device(None), batch_tokens)
        self.labelling = "classes" if is_multi_label else "class"
        self._reader = reader(self.id2label, is_multi_label)
        if probe:
            self._reader.probabilities(probe)  # A fault in its answers is named now.

    def identity(self) -> object:
        return self._log

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """The function may answer otherwise in the next call. A call that tries again keeps the answers."""
        self._loans, tries_again = self._loans + 1, False
        try:
            with torch.no_grad():
                yield
        except Exception as error:
            tries_again = isinstance(error, NotFiniteError) or should_reduce_batch_size(error)
            raise
        finally:
            self._loans -= 1
            if not self._loans and not tries_again:
                self._outputs.clear()

    def tells_confidence(self, output: Output) -> bool:
        return self.labelling != "class" or sorted(output)[-2] > math.log(2 * _LEAST_PROBABILITY)

    def outputs(self, rows: Sequence[Texts], exact: bool = False) -> list[Output]:
        """Return log-probabilities or, for several labels, log-odds. They serve as logits."""
        fresh = [texts for texts in dict.fromkeys(rows) if texts not in self._outputs]
        lengths = [sum(map(count_words, texts)) + 1 for texts in fresh]
        for batch in batching.plan_batches(lengths, self.batch_tokens, 1.0):
            asked = [fresh[index] for index in batch]
            self._outputs.update(zip(asked, self._log(asked), strict=True))
        return [self._outputs[texts] for texts in rows]

    def _ask(self, rows: list[Texts]) -> list[Output]:
        answer = self._call(*map(list, zip(*rows, strict=True)))
        found = self._reader.probabilities(as_rows(answer, len(rows), self._reader.who))
        logits = found.clamp(min=_LEAST_PROBABILITY).log()
        if self.labelling == "classes":
            logits -= (1 - found).clamp(min=_LEAST_PROBABILITY).log()
        return logits.tolist()

    def _call(self, *sides: list[str]) -> Any:
        try:
            return self._predict(*sides)
        except SystemExit as error:  # With the code 0, a gate would seem to have passed.
            raise ValueError(f"the function called sys.exit({error.code!r}) and gave no answer.") from error

    def _probe(self) -> Any:
        with torch.no_grad():
            try:
                return as_rows(self._call([PROBE]), 1)[0]
            except TypeError as error:
                if "required positional argument" not in str(error):
                    raise
                return as_rows(self._call([PROBE], [PROBE]), 1)[0]  # It takes pairs.


class AnswerLog:
    """The model behind a function cannot be hashed, so it is known by its answers between `start` and `stop`."""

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
