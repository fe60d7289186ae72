"""The counter-fitting of Mrkšić et al. (2016), on vectors of length 1."""

from collections.abc import Set

import torch
from torch import Tensor
from torch.nn.functional import normalize

Pair = tuple[int, int]
# The paper's settings.
_EPOCHS = 20
_RATE = 0.1
_SYNONYM_COSINE, _ANTONYM_COSINE = 1.0, 0.0
# The paper holds the neighbours within a fixed radius. How many those are depends on the table, so we count them.
_NEIGHBOURS = 5
_ROWS_AT_ONCE, _PAIRS_AT_ONCE = 512, 8192


def nearest(vectors: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the cosines and the indices of the nearest other vectors to each of `rows`."""
    found = []
    for part in rows.split(_ROWS_AT_ONCE):
        cosines = (vectors[part] @ vectors.T).scatter_(1, part[:, None], -torch.inf)
        found.append(cosines.topk(min(count, len(vectors) - 1)))
    return torch.cat([best.values for best in found]), torch.cat([best.indices for best in found])


def counter_fit(vectors: Tensor, synonyms: Set[Pair], antonyms: Set[Pair]) -> Tensor:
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
