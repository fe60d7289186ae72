"""Words with one vector each, for TextFooler and the generators: read from a text file, or taken from a model."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import torch
import xxhash
from torch import Tensor
from torch.nn.functional import normalize
from transformers import PreTrainedTokenizerBase

from hf_vlaug.data.files import appearing_whole
from hf_vlaug.runtime.vocabulary import whole_words
from hf_vlaug.text.fixed_words import is_negation, is_number
from hf_vlaug.text.grammar import are_forms_of_one_word, is_function_word

FileName = str | os.PathLike[str]
Pairs = FileName | Iterable[FileName | tuple[str, str]]
RowPair = tuple[int, int]
# Counter-fitting, with the settings of Mrkšić et al. (2016).
_EPOCHS = 20
_RATE = 0.1
_SYNONYM_COSINE, _ANTONYM_COSINE = 1.0, 0.0
# Their paper holds the neighbours within a fixed radius. How many those are depends on the table, so we count them.
_NEIGHBOURS = 5
_ROWS_AT_ONCE, _PAIRS_AT_ONCE = 512, 8192


class WordTable:
    """`vectors` has a row of length 1 for each of `words`. A word is looked up as it is, then in lower case."""

    def __init__(self, words: Sequence[str], vectors: Tensor | np.ndarray) -> None:
        vectors = torch.as_tensor(vectors).detach().to("cpu", torch.float32)
        if vectors.ndim != 2 or len(vectors) != len(words) or not vectors.numel():
            raise ValueError(f"{len(words)} words need one vector each, not the shape {tuple(vectors.shape)}.")
        if broken := (~vectors.isfinite().all(dim=1)).nonzero().flatten().tolist():
            raise ValueError(f'the vector of "{words[broken[0]]}" holds a value that is not a number.')
        self.words = list(words)
        self.vectors = normalize(vectors, dim=1)
        self._rows = {word: row for row, word in reversed(list(enumerate(self.words)))}

    @classmethod
    def load(cls, path: FileName) -> Self:
        """Read a word and its numbers from each line, as the published counter-fitted vectors have them."""
        words: list[str] = []
        vectors: list[np.ndarray] = []
        for number, (word, *values) in _split_lines(path):
            if not words and len(values) == 1 and f"{word}{values[0]}".isdecimal():
                continue  # The header of word2vec's format.
            try:
                vectors.append(np.array(values, dtype=np.float32))
            except ValueError:
                raise ValueError(f'line {number} of "{path}" is not a word followed by numbers.') from None
            if len(values) != len(vectors[0]):
                raise ValueError(f'line {number} of "{path}" has {len(values)} numbers, not {len(vectors[0])}.')
            words.append(word)
        if not words or not len(vectors[0]):
            raise ValueError(f'"{path}" has no vectors.')
        return cls(words, np.stack(vectors))

    @classmethod
    def from_embeddings(cls, tokenizer: PreTrainedTokenizerBase, embeddings: Tensor | torch.nn.Embedding) -> Self:
        """Take the whole words of a model's input embeddings, less their mean, which would make all look alike."""
        weights = embeddings if isinstance(embeddings, Tensor) else embeddings.weight
        words = whole_words(tokenizer)
        vectors = weights.detach()[list(words)].float()
        return cls(list(words.values()), vectors - vectors.mean(dim=0))

    def save(self, path: FileName) -> None:
        """Write the text format that `load` reads."""
        if spaced := [word for word in self.words if len(word.encode().split()) != 1]:
            raise ValueError(f"the text format cannot hold the word {spaced[0]!r}.")
        with appearing_whole(Path(path)) as file:
            for word, vector in zip(self.words, self.vectors, strict=True):
                file.write(f"{word} {' '.join(format(value, '.6g') for value in vector.tolist())}\n".encode())

    def counter_fitted(self, synonyms: Pairs, antonyms: Pairs) -> Self:
        """Return a table with synonyms pulled together and antonyms pushed apart (Mrkšić et al., 2016).

        Args:
            synonyms: Pairs of words, or files with one pair a line. Pairs with an unknown word are passed over.
            antonyms: Likewise. A pair that is in both counts as antonyms.
        """
        apart = self._known_pairs(antonyms)
        together = self._known_pairs(synonyms) - apart
        if not together and not apart:
            raise ValueError("no pair of synonyms or antonyms has both of its words in this table.")
        return type(self)(self.words, counter_fit(self.vectors, together, apart))

    def neighbours(self, words: Sequence[str], count: int = 10, min_similarity: float = -1.0) -> list[list[str]]:
        """Return the nearest other words to each of `words`, by cosine. An unknown word has none."""
        if isinstance(words, str):
            raise TypeError("words must be a list, not a single string.")
        rows = [self._row(word) for word in words]
        known = [row for row in rows if row is not None]
        cosines, indices = nearest(self.vectors, torch.tensor(known, dtype=torch.long), count)
        found = {
            row: [self.words[index] for index in others[near >= min_similarity].tolist()]
            for row, near, others in zip(known, cosines, indices, strict=True)
        }
        return [[] if row is None else found[row] for row in rows]

    def _row(self, word: str) -> int | None:
        return self._rows.get(word, self._rows.get(word.lower()))

    def _known_pairs(self, pairs: Pairs) -> set[tuple[int, int]]:
        items = [pairs] if isinstance(pairs, str | os.PathLike) else pairs
        listed = chain.from_iterable(
            _read_pairs(item) if isinstance(item, str | os.PathLike) else [item] for item in items
        )
        rows = ((self._row(first), self._row(second)) for first, second in listed)
        return {(min(a, b), max(a, b)) for a, b in rows if a is not None and b is not None and a != b}


def token_vectors(table: WordTable, tokenizer: PreTrainedTokenizerBase) -> tuple[Tensor, Tensor]:
    """Return the ids of the tokenizer's whole words that are in the table, and their vectors."""
    rows = {token: row for token, word in whole_words(tokenizer).items() if (row := table._row(word)) is not None}
    return torch.tensor(list(rows), dtype=torch.long), table.vectors[list(rows.values())]


def digest_table(table: WordTable) -> str:
    hasher = xxhash.xxh3_128("\n".join(table.words).encode())
    hasher.update(table.vectors.contiguous().numpy().data)
    return hasher.hexdigest()


def _split_lines(path: FileName, separators: str = "") -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and fields, if it has any. Only ASCII spaces part them, as a word may hold others."""
    spaces = str.maketrans(dict.fromkeys(f"\t\n{separators}", " "))
    try:
        with Path(path).open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, start=1):
                if fields := [field for field in line.translate(spaces).split(" ") if field]:
                    yield number, fields
    except UnicodeError:
        raise ValueError(f'"{path}" is not UTF-8 text. If it is an archive, unpack it first.') from None


def _read_pairs(path: FileName) -> Iterator[tuple[str, str]]:
    for number, fields in _split_lines(path, separators=',;|"'):
        if len(fields) != 2:
            raise ValueError(f'line {number} of "{path}" must hold two words, but it has {len(fields)}.')
        yield fields[0], fields[1]


def nearest(vectors: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the cosines and the indices of the nearest other vectors to each of `rows`."""
    found = []
    for part in rows.split(_ROWS_AT_ONCE):
        cosines = (vectors[part] @ vectors.T).scatter_(1, part[:, None], -torch.inf)
        found.append(cosines.topk(min(count, len(vectors) - 1)))
    return torch.cat([best.values for best in found]), torch.cat([best.indices for best in found])


def counter_fit(vectors: Tensor, synonyms: Set[RowPair], antonyms: Set[RowPair]) -> Tensor:
    """Descend three hinge losses of equal weight: attract synonyms, repel antonyms, and hold neighbours."""
    cosines, indices = nearest(vectors, torch.arange(len(vectors)), _NEIGHBOURS)
    neighbours = {
        (min(row, other), max(row, other)): cosine
        for row, (near, others) in enumerate(zip(cosines.tolist(), indices.tolist(), strict=True))
        for cosine, other in zip(near, others, strict=True)
    }
    terms = [
        (dict.fromkeys(sorted(synonyms), _SYNONYM_COSINE), 1),
        (dict.fromkeys(sorted(antonyms), _ANTONYM_COSINE), -1),
        ({pair: cosine for pair, cosine in neighbours.items() if pair not in antonyms}, 1),
    ]
    losses = [(torch.tensor(list(goals)), torch.tensor(list(goals.values())), sign) for goals, sign in terms if goals]
    for _ in range(_EPOCHS):
        step = sum(_mean_step(vectors, *loss) for loss in losses)
        vectors = normalize(vectors + _RATE * step, dim=1)
    return vectors


def _mean_step(vectors: Tensor, all_pairs: Tensor, all_goals: Tensor, sign: int) -> Tensor:
    """Move each pair's cosine the way of `sign`, until it reaches its goal. Average over a word's pairs."""
    steps = torch.zeros_like(vectors)
    for pairs, goal in zip(all_pairs.split(_PAIRS_AT_ONCE), all_goals.split(_PAIRS_AT_ONCE), strict=True):
        now = (vectors[pairs[:, 0]] * vectors[pairs[:, 1]]).sum(dim=1)
        is_short = sign * (goal - now) > 1e-6
        for own, other in (pairs[is_short].T, pairs[is_short].T.flip(0)):
            steps.index_add_(0, own, vectors[other] - now[is_short, None] * vectors[own])  # The cosine's gradient.
    return sign * steps / all_pairs.flatten().bincount(minlength=len(vectors)).clamp(min=1)[:, None]


def substitute_table(tokenizer: PreTrainedTokenizerBase, table: WordTable, count: int) -> tuple[Tensor, Tensor]:
    """Return `count` stand-ins for each token, nearest first, and their cosines. An unused entry has a cosine of 0."""
    ids, vectors = token_vectors(table, tokenizer)
    if len(ids) < 2:
        raise ValueError("the word vectors have fewer than two of the tokenizer's words.")
    spellings = [word.strip() for word in tokenizer.batch_decode(ids[:, None].tolist())]
    # A word takes the case of its place, so it stands here once, in lower case if the vocabulary has that.
    rows = {spellings[row].lower(): row for row in sorted(range(len(ids)), key=lambda row: spellings[row].islower())}
    words, ids, vectors = list(rows), ids[list(rows.values())], vectors[list(rows.values())]
    substitutes = torch.arange(len(tokenizer))[:, None].repeat(1, count)
    likeness = torch.zeros(len(tokenizer), count)
    is_fixed = [is_negation(word) or is_number(word) for word in words]
    is_function = list(map(is_function_word, words))
    cosines, others = nearest(_without_common_directions(vectors), torch.arange(len(ids)), count + count // 2)
    for row, (near, nearest_rows) in enumerate(zip(cosines.tolist(), others.tolist(), strict=True)):
        usable = [
            place
            for place, (cosine, other) in enumerate(zip(near, nearest_rows, strict=True))
            if cosine > 0
            and not is_fixed[other]
            and is_function[other] == is_function[row]
            and not (words[row][:2] == words[other][:2] and are_forms_of_one_word(words[row], words[other]))
        ][:count]
        substitutes[ids[row], : len(usable)] = ids[others[row, usable]]
        likeness[ids[row], : len(usable)] = cosines[row, usable]
    return substitutes, likeness


def _without_common_directions(vectors: Tensor) -> Tensor:
    """The first principal components mostly tell a word's frequency, and make "small" a neighbour of "food"."""
    centred = vectors - vectors.mean(dim=0)
    width = vectors.shape[1]
    common = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, width - width // 100 :]
    return normalize(centred - centred @ common @ common.T, dim=1)
