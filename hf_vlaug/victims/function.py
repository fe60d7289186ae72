"""Any function from texts to probabilities, seen as a victim that has no gradients."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from inspect import signature
from typing import Any, NoReturn

import regex
import torch
from transformers import PreTrainedTokenizerBase

from hf_vlaug.runtime import batching
from hf_vlaug.runtime.loading import usable_device
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.tokens import Span, Tokens

Predict = Callable[..., Any]  # From a list of texts, or two for pairs, to a row of probabilities a text.
_PROBE = "It was a good day."
_LEAST_PROBABILITY = 1e-30
_ROUNDING = 0.05  # Services often round each probability to two places.


class FunctionVictim:
    """Its tokens are whitespace-separated words, and it is taken to read the whole text."""

    special_tokens: Sequence[str] = ()
    unknown_id = None
    uses_mixed_precision = False

    def __init__(self, predict: Predict, class_names: Sequence[str] | None, batch_tokens: int | None) -> None:
        self._predict = predict
        self.device = usable_device(None)  # For the helper models.
        self.batch_tokens = batch_tokens or batching.default_token_budget(self.device)
        if class_names is None:
            with self.borrowed():
                probe = self._probabilities([(_PROBE,) * _count_sides(predict)])
            class_names = [f"LABEL_{index}" for index in range(probe.shape[1])]
        if isinstance(class_names, str) or len(class_names) < 2:
            raise ValueError(f"class_names must be a list of two or more names, not {class_names!r}.")
        self.id2label = dict(enumerate(map(str, class_names)))

    @property
    def model(self) -> NoReturn:
        raise AttributeError("this attack was given no transformers classifier, so it has no model or tokenizer.")

    tokenizer = model

    def identity(self) -> object:
        return self._predict, self.id2label

    def borrowed(self) -> AbstractContextManager[None]:
        return torch.no_grad()

    def tokenize(self, rows: Sequence[Texts]) -> list[Tokens]:
        tokens = []
        for texts in rows:
            words = ((side, word) for side, text in enumerate(texts) for word in regex.finditer(r"\S+", text))
            spans: list[Span | None] = [Span(side, *word.span()) for side, word in words]
            tokens.append(Tokens([0] * len(spans), None, spans))
        return tokens

    def classify(self, rows: Sequence[Texts], exact: bool = False) -> list[list[float]]:
        """Return log-probabilities, which serve as logits."""
        results: dict[int, list[float]] = {}
        lengths = [sum(map(count_words, texts)) + 1 for texts in rows]
        for batch in batching.plan_batches(lengths, self.batch_tokens, 1.0):
            found = self._probabilities([rows[index] for index in batch])
            if found.shape[1] != len(self.id2label):
                raise ValueError(f"the function gave {found.shape[1]} probabilities for {len(self.id2label)} classes.")
            results.update(zip(batch, found.clamp(min=_LEAST_PROBABILITY).log().tolist(), strict=True))
        return [results[index] for index in range(len(rows))]

    def _probabilities(self, rows: Sequence[Texts]) -> torch.Tensor:
        answer = self._predict(*map(list, zip(*rows, strict=True)))
        wanted = "the function must return, for each text, a row with the probability of every class"
        try:
            rows_given = answer.to_numpy().tolist() if hasattr(answer, "to_numpy") else answer  # A DataFrame.
            found = torch.as_tensor(rows_given, dtype=torch.float64, device="cpu")
        except (TypeError, ValueError, RuntimeError):
            raise TypeError(f"{wanted}, not {answer!r:.80}.") from None
        if found.ndim != 2 or len(found) != len(rows) or found.shape[1] < 2:
            raise ValueError(f"{wanted}, but for {len(rows)} texts its answer has the shape {tuple(found.shape)}.")
        is_valid = (found >= 0).all(dim=1) & ((found.sum(dim=1) - 1).abs() <= _ROUNDING)
        if not is_valid.all():
            raise ValueError(f"{wanted}, not {found[~is_valid][0].tolist()}. If these are logits, apply softmax.")
        return found


class AbsentVictim(FunctionVictim):
    """Stands in where examples are written unchecked. It has classes, and is never asked."""

    def __init__(
        self,
        id2label: Mapping[int, str],
        device: torch.device,
        tokenizer: PreTrainedTokenizerBase,
        batch_tokens: int | None,
    ) -> None:
        self.id2label, self.device, self.special_tokens = dict(id2label), device, tokenizer.all_special_tokens
        self.batch_tokens = batch_tokens or batching.default_token_budget(device)

    def identity(self) -> object:
        return self.id2label


def _count_sides(predict: Predict) -> int:
    try:
        signature(predict).bind([_PROBE])
    except TypeError:
        return 2
    return 1
