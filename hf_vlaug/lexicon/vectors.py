"""How alike two words are, by the token embeddings of a model that is loaded anyway."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize
from transformers import PreTrainedTokenizerBase

from hf_vlaug.lexicon.vocabulary import encode_words

_REMEMBERED = 10_000


class WordVectors:
    """A sentence encoder's token embeddings put synonyms close together, once their mean is taken off."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, embeddings: Tensor, words: Sequence[str]) -> None:
        embeddings = embeddings.detach().to("cpu", torch.float32)
        self._tokenizer, self._embeddings = tokenizer, (embeddings - embeddings.mean(dim=0)).numpy()
        pieces = encode_words(tokenizer, lowered := [word.lower() for word in words])
        starts = torch.tensor([0, *map(len, pieces[:-1])]).cumsum(dim=0)
        flat = torch.tensor([piece for word in pieces for piece in word], dtype=torch.long)
        self._table = normalize(embedding_bag(flat, torch.from_numpy(self._embeddings), starts), dim=1).numpy()
        self._numbers = {word: number for number, word in enumerate(lowered)}
        self._others: dict[str, np.ndarray] = {}

    def likeness(self, word: str, numbers: np.ndarray) -> np.ndarray:
        """Return the cosine of `word` with those of `words` that `numbers` name."""
        if (word := word.lower()) in self._numbers:
            return self._table[numbers] @ self._table[self._numbers[word]]
        if word not in self._others:
            if len(self._others) == _REMEMBERED:  # A user's words have no bound.
                self._others.clear()
            total = self._embeddings[encode_words(self._tokenizer, [word])[0]].sum(axis=0)
            self._others[word] = total / max(np.linalg.norm(total), 1e-12)
        return self._table[numbers] @ self._others[word]
