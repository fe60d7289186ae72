"""Any function from texts to probabilities, seen as a victim that has no gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from hf_vlaug.runtime import batching
from hf_vlaug.runtime.loading import usable_device
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.words import WordReader

Predict = Callable[..., Any]  # From a list of texts, or two for pairs, to a row of probabilities a text.
_PROBE = "It was a good day."
_LEAST_PROBABILITY = 1e-30
_ROUNDING = 0.05  # Services often round each probability to two places.


class FunctionVictim(WordReader):
    is_always_exact = True

    def __init__(self, predict: Predict, class_names: Sequence[str] | None, batch_tokens: int | None) -> None:
        self._predict = predict
        if class_names is None:
            with self.borrowed():
                try:
                    probe = self._predict([_PROBE])
                except TypeError as error:
                    if "required positional argument" not in str(error):
                        raise
                    probe = self._predict([_PROBE], [_PROBE])  # It takes pairs.
            class_names = [f"LABEL_{index}" for index in range(_probabilities(probe, 1).shape[1])]
        if isinstance(class_names, str) or len(class_names) < 2:
            raise ValueError(f"class_names must be a list of two or more names, not {class_names!r}.")
        super().__init__(dict(enumerate(map(str, class_names))), usable_device(None), batch_tokens)

    def identity(self) -> object:
        return self._predict, self.id2label

    def outputs(self, rows: Sequence[Texts], exact: bool = False) -> list[list[float]]:
        """Return log-probabilities, which serve as logits."""
        results: dict[int, list[float]] = {}
        lengths = [sum(map(count_words, texts)) + 1 for texts in rows]
        for batch in batching.plan_batches(lengths, self.batch_tokens, 1.0):
            found = _probabilities(
                self._predict(*map(list, zip(*(rows[index] for index in batch), strict=True))), len(batch)
            )
            if found.shape[1] != len(self.id2label):
                raise ValueError(f"the function gave {found.shape[1]} probabilities for {len(self.id2label)} classes.")
            results.update(zip(batch, found.clamp(min=_LEAST_PROBABILITY).log().tolist(), strict=True))
        return [results[index] for index in range(len(rows))]


def _probabilities(answer: Any, count: int) -> torch.Tensor:
    wanted = "the function must return, for each text, a row with the probability of every class"
    try:
        rows_given = answer.to_numpy().tolist() if hasattr(answer, "to_numpy") else answer  # A DataFrame.
        found = torch.as_tensor(rows_given, dtype=torch.float64, device="cpu")
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{wanted}, not {answer!r:.80}.") from None
    if found.ndim != 2 or len(found) != count or found.shape[1] < 2:
        raise ValueError(f"{wanted}, but for {count} texts its answer has the shape {tuple(found.shape)}.")
    is_valid = (found >= 0).all(dim=1) & ((found.sum(dim=1) - 1).abs() <= _ROUNDING)
    if not is_valid.all():
        raise ValueError(f"{wanted}, not {found[~is_valid][0].tolist()}. If these are logits, apply softmax.")
    return found


def classifier_or_function(
    model: Any, tokenizer: Any, class_names: Sequence[str] | None, batch_tokens: int | None
) -> ClassifierVictim | FunctionVictim:
    if isinstance(tokenizer, str):
        raise TypeError(f"the second argument is the tokenizer. Give a preset by name, as preset={tokenizer!r}.")
    if callable(model) and not hasattr(model, "config") and tokenizer is None:
        return FunctionVictim(model, class_names, batch_tokens)
    if class_names is not None:
        raise TypeError("class_names is for a function with no tokenizer. A model has them in config.id2label.")
    return ClassifierVictim(model, tokenizer, batch_tokens)
