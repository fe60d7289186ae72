"""How alike two words are, by the token embeddings of a model that is loaded anyway."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_vlaug.lexicon.vocabulary import encode_words


class WordVectors:
    """A sentence encoder's token embeddings put synonyms close together, once their mean is taken off."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, embeddings: Tensor) -> None:
        self._tokenizer = tokenizer
        embeddings = embeddings.detach().to("cpu", torch.float32)
        self._embeddings = embeddings - embeddings.mean(dim=0)
        self._pieces: dict[str, list[int]] = {}

    def likeness(self, word: str, others: Sequence[str]) -> list[float]:
        """Return the cosine of `word` with each of `others`."""
        # Only `others` are remembered: they come from a vocabulary, while a user's words have no bound.
        fresh = [other for other in others if other not in self._pieces]
        own, *encoded = encode_words(self._tokenizer, [text.lower() for text in (word, *fresh)])
        self._pieces.update(zip(fresh, encoded, strict=True))
        words = [own, *(self._pieces[other] for other in others)]
        starts = torch.tensor([0, *map(len, words[:-1])]).cumsum(dim=0)
        pieces = torch.tensor([piece for pieces in words for piece in pieces], dtype=torch.long)
        vectors = torch.nn.functional.embedding_bag(pieces, self._embeddings, starts)
        return torch.cosine_similarity(vectors[1:], vectors[:1]).tolist()
