"""Reach a model's token embeddings during an ordinary forward pass on `input_ids`.

Passing `inputs_embeds` would be simpler, but decoders and BART find the token to pool from the ids.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_vlaug.runtime.batching import to_device, to_host

PieceIds = Sequence[int]

_PLACES_AT_ONCE = 64


def embedding_layers(model: PreTrainedModel) -> list[nn.Module]:
    """Return the input embedding and every layer tied to it, as an encoder-decoder has."""
    main = model.get_input_embeddings()
    tied = (m for m in model.modules() if isinstance(m, nn.Embedding) and m.weight is main.weight and m is not main)
    return [main, *tied] if isinstance(main, nn.Embedding) else [main]


@contextmanager
def altered_embeddings(
    layers: list[nn.Module], ids: Tensor, is_blank: Tensor, blank: Tensor | None, offsets: Tensor | None
) -> Iterator[None]:
    """Use `blank` wherever `is_blank`, then add `offsets`, whose gradient is that of the embeddings.

    `ids` and `is_blank` have shape (batch, length); `offsets` has shape (batch, length, width).
    """

    def alter(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        arrange = _find_arrangement(ids, inputs[0])
        if arrange is None:
            return None
        output = output.detach()
        if blank is not None:
            output = torch.where(arrange(is_blank)[..., None], blank.to(output.dtype), output)
        return output if offsets is None else output + arrange(offsets).to(output.dtype)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(alter))
        yield


def _find_arrangement(ids: Tensor, seen: Tensor) -> Callable[[Tensor], Tensor] | None:
    """Return the function that lays out a (batch, length, ...) tensor as the model has laid out `ids`."""
    length = ids.shape[1]
    if seen is ids or torch.equal(seen, ids):
        return lambda values: values
    if torch.equal(seen, ids.T):  # Sequence-first, as in XLNet.
        return lambda values: values.transpose(0, 1)
    if seen.ndim == 2 and torch.equal(seen[:, :length], ids):  # Padded to whole attention blocks.
        return lambda values: torch.cat([values, _zeros(values, seen.shape[1] - length)], dim=1)
    if seen.shape == ids.shape and torch.equal(seen[:, 1:], ids[:, :-1]):  # Shifted right for a decoder.
        return lambda values: torch.cat([_zeros(values, 1), values[:, :-1]], dim=1)
    return None


def _zeros(like: Tensor, length: int) -> Tensor:
    return like.new_zeros(like.shape[0], length, *like.shape[2:])


def deletion_gain(embeddings: Tensor, gradients: Tensor, blank: Tensor | int) -> Tensor:
    """Score deleting each token, which the victim would see as a blank. Shape: (length,)."""
    return ((blank - embeddings) * gradients).sum(dim=-1)


def piece_gains(
    embed: Callable[[Tensor], Tensor], directions: Tensor, offers: Sequence[Sequence[PieceIds]]
) -> list[np.ndarray]:
    """Project each spelling's mean embedding on its place's direction. `directions` is (places, width)."""
    products, counts = [], [len(offer) for offer in offers]
    sizes = np.fromiter(map(len, chain.from_iterable(offers)), np.int64)
    pieces = np.fromiter(chain.from_iterable(chain.from_iterable(offers)), np.int64)
    places = np.arange(len(offers)).repeat(counts).repeat(sizes)
    for first in range(0, len(offers), _PLACES_AT_ONCE):
        own = slice(*places.searchsorted([first, first + _PLACES_AT_ONCE]))
        distinct, numbers = np.unique(pieces[own], return_inverse=True)
        table = embed(to_device(distinct, directions.device)).float() @ directions[first : first + _PLACES_AT_ONCE].T
        products.append(table[to_device(numbers, table.device), to_device(places[own] - first, table.device)])
    sums = np.concatenate([[0], *to_host([torch.cat(products)])]).cumsum()
    gains = np.diff(sums[sizes.cumsum()], prepend=0) / np.maximum(sizes, 1)
    return np.split(gains, np.cumsum(counts[:-1], dtype=int))
