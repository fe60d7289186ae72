"""First-order estimates of what respelling a word adds to a loss or a margin, whatever pieces it falls into."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.runtime.host import to_device, to_host

Pieces = Sequence[int]

_PLACES_AT_ONCE = 64


def piece_gains(
    embed: Callable[[Tensor], Tensor], directions: Tensor, offers: Sequence[Sequence[Pieces]]
) -> list[np.ndarray]:
    """Project each spelling's mean embedding on its place's direction. `directions` is (places, width)."""
    products = []
    for first in range(0, len(offers), _PLACES_AT_ONCE):
        some = offers[first : first + _PLACES_AT_ONCE]
        flat = [(piece, place) for place, offer in enumerate(some) for pieces in offer for piece in pieces]
        pieces, places = np.array(flat, np.int64).reshape(-1, 2).T
        distinct, numbers = np.unique(pieces, return_inverse=True)
        table = embed(to_device(distinct, directions.device)).float() @ directions[first : first + len(some)].T
        products.append(table[to_device(numbers, table.device), to_device(places.copy(), table.device)])
    sums = np.concatenate([[0], *to_host([torch.cat(products)])]).cumsum()
    sizes = np.array([0, *(len(pieces) for offer in offers for pieces in offer)])
    gains = np.diff(sums[sizes.cumsum()]) / np.maximum(sizes[1:], 1)
    return np.split(gains, np.cumsum([len(offer) for offer in offers[:-1]], dtype=int))
