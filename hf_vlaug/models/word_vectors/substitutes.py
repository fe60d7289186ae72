"""For each word of a vocabulary, the words that might stand in for it."""

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import PreTrainedTokenizerBase

from hf_vlaug.models.word_vectors.counter_fitting import nearest
from hf_vlaug.models.word_vectors.word_table import WordTable, token_vectors
from hf_vlaug.text.fixed_words import is_negation, is_number
from hf_vlaug.text.grammar import are_forms_of_one_word, is_function_word


def substitute_table(tokenizer: PreTrainedTokenizerBase, table: WordTable, count: int) -> tuple[Tensor, Tensor]:
    """Return `count` ids for each token, nearest first, and their cosines. An unused entry has a cosine of 0."""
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
