"""Refuse edits that change what a text says, whatever the task."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch

from hf_vlaug.guards.base import ModelGuard
from hf_vlaug.runtime.batching import wants_few_shapes
from hf_vlaug.runtime.loading import HELPER_LOCK, ModelSource, shared_helper, usable_device
from hf_vlaug.text.diff import changed_passages
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.fixed_words import keeps_fixed_words
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.loading import load_classifier
from hf_vlaug.victims.prompted import entailment_class
from hf_vlaug.victims.tokens import tokenize

DEFAULT_NLI_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
_MAX_CONTRADICTION = 0.5
_CONTEXT_WORDS = 6


class MeaningGuard(ModelGuard[tuple[str, str], bool]):
    """`MeaningGuard()(originals, candidates)` is True where the edit may keep the original's label.

    Each edited passage must keep its negations, numbers and names. Then an NLI model reads it against its original,
    both ways: an opposite shows as contradiction, and a dropped or added claim as a lack of entailment.

    Args:
        model: The name or folder of an NLI classifier, or a (model, tokenizer) pair.
        min_entailment: The lowest probability of entailment, each way. Higher keeps more labels, and fewer edits.
            The default suits edits that a person made. A search seeks out a guard's mistakes, so `safe` asks for more.
        batch_tokens: The most tokens in one forward pass.
        device: Where a model given by name is put. By default a GPU, if any.
    """

    name = "meaning"

    def __init__(
        self,
        model: ModelSource = DEFAULT_NLI_MODEL,
        min_entailment: float = 0.02,
        *,
        batch_tokens: int | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        if not 0 <= min_entailment <= 1:
            raise ValueError(f"min_entailment must be in [0, 1], not {min_entailment!r}.")
        loaded = model if isinstance(model, tuple) else shared_helper(load_classifier, model, usable_device(device))
        super().__init__(*loaded, min_entailment)
        names = [str(name).casefold() for _, name in sorted(self.model.config.id2label.items())]
        if (entailment := entailment_class(names)) is None:
            raise ValueError(f'the meaning model needs a class named "entailment"; it has {quoted_list(names)}.')
        self._entailment = entailment
        self._contradiction = names.index("contradiction") if "contradiction" in names else None  # Some have none.
        with HELPER_LOCK:
            self._classifier = ClassifierVictim(self.model, self.tokenizer, batch_tokens)

    def _judge(self, pairs: list[tuple[str, str]]) -> list[bool]:
        passages = [changed_passages(*pair, _CONTEXT_WORDS) for pair in pairs]
        accepted = [all(old and new and keeps_fixed_words(old, new) for old, new in row) for row in passages]
        reversed_passages = [[(new, old) for old, new in row] for row in passages]
        waves = [passages, reversed_passages]  # Most refusals come from the first, which spares the second.
        if wants_few_shapes(self._classifier.device, self._classifier.batch_tokens):  # There a wave costs more.
            waves = [[forward + backward for forward, backward in zip(*waves, strict=True)]]
        for asked in waves:
            follows = self._score([passage for row in compress(asked, accepted) for passage in row])
            accepted = [
                ok and all(follows[passage] for passage in row) for row, ok in zip(asked, accepted, strict=True)
            ]
        return accepted

    def _compute(self, keys: list[tuple[str, str]]) -> list[bool]:
        return [
            not is_cut  # Truncation could have hidden the edit.
            and chance[self._entailment] >= self._threshold
            and (self._contradiction is None or chance[self._contradiction] <= _MAX_CONTRADICTION)
            for chance, is_cut in self._chances(keys)
        ]

    def _chances(self, pairs: Sequence[Texts]) -> list[tuple[list[float], bool]]:
        with self._classifier.borrowed():
            rows = tokenize(self.tokenizer, pairs, self._classifier.window, locates=False)
            logits = np.array(self._classifier.logits(rows))
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances = (odds / odds.sum(axis=1, keepdims=True)).tolist()
        return [(chance, len(row.ids) == self._classifier.window) for row, chance in zip(rows, chances, strict=True)]


def entailments(guard: MeaningGuard, pairs: Sequence[Texts]) -> list[float]:
    """Return the chance that each first text entails the second."""
    with HELPER_LOCK:
        return [chance[guard._entailment] for chance, _ in guard._chances(pairs)] if pairs else []
