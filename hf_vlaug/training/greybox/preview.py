"""Estimate what many edits would do to the margin, for the cost of one token each.

A word reaches the rest of the text through its keys and values alone. So each new word runs through the layers by
itself, against the keys and values of the unedited text. Its own then take the old word's place in every softmax,
and the gradient says what that change in the attention's output is worth. This ranks edits far better than the
embedding gradient, which holds only for a tiny step. With it, a step of the masked-LM generator against DistilBERT
takes about a third of the time that exact margins would.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import PreTrainedModel

from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import Shape, affordable, to_device, to_host
from hf_vlaug.runtime.internals import under_adapter
from hf_vlaug.runtime.precision import own_precision, reduced
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient, Margin
from hf_vlaug.victims.last_layer import encoder_layers
from hf_vlaug.victims.tokens import Span, Tokens

_FEWEST_WORDS = 512  # In a padded pass of new words.
_BERT_NAMES = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")
_DISTILBERT_NAMES = ("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin")


class TokenSwap(NamedTuple):
    """Put a word made of `pieces` in place of the tokens from `start` to `end`. Either may be empty."""

    start: int
    end: int
    pieces: Sequence[int]

    @classmethod
    def at(cls, tokens: Tokens, span: Span, pieces: Sequence[int]) -> "TokenSwap":
        if span.start < span.end and (indices := tokens.covering(span)):
            return cls(indices[0], indices[-1] + 1, pieces)
        gap = min(tokens.index_of_gap(span.side, span.start), len(tokens.ids) - 1)
        return cls(gap, gap, pieces)


class PreviewedRow(NamedTuple):
    gradient: Gradient
    gains: list[float]


class _SeenAttention(NamedTuple):
    """One layer of a batch. The first four have the shape (rows, heads, length, head width); queries are scaled."""

    queries: Tensor
    keys: Tensor
    values: Tensor
    gradients: Tensor  # Of the margin, at the attention's output.


class _Finished(Exception):
    """Ends the new words' pass: nothing reads what their last layer gives."""


class _SwapGrid(NamedTuple):
    """Where a batch's swaps stand. `stays` is (rows, 1, length, swaps a row), and is False at padding too."""

    owners: Tensor
    slots: Tensor
    is_token: Tensor
    stays: Tensor
    is_added: Tensor


def attention_products(model: PreTrainedModel) -> list[list[nn.Module]]:
    """Return each layer's query, key, value and output products; none for an architecture that we do not know."""
    names = _DISTILBERT_NAMES if model.config.model_type == "distilbert" else _BERT_NAMES
    has_prompt = getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False)
    if has_prompt or getattr(model.config, "is_decoder", False):
        return []
    return [[layer.get_submodule(name) for name in names] for layer in encoder_layers(model)]


def preview(
    victim: ClassifierVictim,
    rows: Sequence[Tokens],
    margin: Margin,
    targets: Sequence[Any],
    swaps: Sequence[Sequence[TokenSwap]],
) -> list[PreviewedRow]:
    layers, batches = attention_products(victim.model), list(victim.batches(rows, with_gradients=True))
    found, gains, at_once = [], [], affordable(victim.batch_tokens)
    for batch, shape in batches:
        tokens = [rows[index] for index in batch]
        with _recording(layers) as seen:
            found.append(victim.batch_gradient(tokens, shape, margin, [targets[index] for index in batch], None))
        attentions = [_attention(victim, [seen[product][: len(batch)] for product in layer], shape) for layer in layers]
        flat = [(number, swap) for number, index in enumerate(batch) for swap in swaps[index]]
        gains += [
            _gains(victim, layers, tokens, attentions, flat[at : at + at_once]) for at in range(0, len(flat), at_once)
        ]
    on_host = to_host([*(figure for part in found for figure in part.figures), *gains])
    remaining = (gain for part in on_host[3 * len(found) :] for gain in part.tolist())
    by_row = batching.in_order(batches, [[[next(remaining) for _ in swaps[i]] for i in batch] for batch, _ in batches])
    return list(map(PreviewedRow, victim.by_row(rows, batches, found, on_host), by_row))


@contextmanager
def _recording(layers: list[list[nn.Module]]) -> Iterator[dict[nn.Module, Tensor]]:
    """Keep each layer's queries, keys and values, and the gradient at its attention's output."""
    seen: dict[nn.Module, Tensor] = {}

    def keep_output(product: nn.Module, _: object, output: Tensor) -> None:
        seen[product] = output.detach()

    def keep_gradient(product: nn.Module, inputs: tuple[Tensor]) -> None:
        inputs[0].register_hook(partial(seen.__setitem__, product))

    with ExitStack() as hooks:
        for *inputs, output in layers:
            for product in inputs:
                hooks.enter_context(product.register_forward_hook(keep_output))
            hooks.enter_context(output.register_forward_pre_hook(keep_gradient))
        yield seen


def _attention(victim: ClassifierVictim, seen: list[Tensor], shape: Shape) -> _SeenAttention:
    # The last layer's queries may have been computed at one position only.
    queries, *others = (_by_head(victim, values.expand(-1, shape.length, -1)) for values in seen)
    return _SeenAttention(queries * queries.shape[-1] ** -0.5, *others)


def _by_head(victim: ClassifierVictim, values: Tensor) -> Tensor:
    heads = victim.model.config.num_attention_heads
    return values.unflatten(-1, (heads, -1)).transpose(1, 2).to(victim.device, torch.float32)


def _layout(rows: list[Tokens], swaps: list[tuple[int, TokenSwap]], length: int, device: torch.device) -> _SwapGrid:
    owners, starts, ends, sizes = np.array([(owner, s.start, s.end, len(s.pieces)) for owner, s in swaps]).T
    slots = np.arange(len(swaps)) - np.searchsorted(owners, owners)
    bounds = np.zeros((3, len(rows), 1, 1, slots.max() + 1), np.int64)
    bounds[:, owners, 0, 0, slots] = starts, ends, sizes
    places = np.arange(length)[:, None]
    is_token = places < np.array([len(row.ids) for row in rows])[:, None, None, None]
    stays = is_token & ((places < bounds[0]) | (places >= bounds[1]))
    return _SwapGrid(*(to_device(part, device) for part in (owners, slots, is_token, stays, bounds[2] > 0)))


def _gains(
    victim: ClassifierVictim,
    layers: list[list[nn.Module]],
    rows: list[Tokens],
    attentions: list[_SeenAttention],
    swaps: list[tuple[int, TokenSwap]],
) -> Tensor:
    """Run each swap's word as a text of one token, whose attention is replaced by attention over its row."""
    device, count = victim.device, len(swaps)
    layout = _layout(rows, swaps, attentions[0].keys.shape[2], device)
    gains: list[Tensor] = []
    seen: dict[nn.Module, Tensor] = {}

    def keep_output(product: nn.Module, _: object, output: Tensor) -> None:
        grid = output.new_zeros(len(rows), layout.stays.shape[-1], output.shape[-1])
        seen[product] = _by_head(victim, grid.index_put_((layout.owners, layout.slots), output[:count, 0]))

    def attend(depth: int, _: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
        queries, keys, values = (seen[product] for product in layers[depth][:3])
        with own_precision(device):
            gains.append(_gain_from_readers(attentions[depth], keys, values, layout))
            if depth + 1 == len(layers):
                raise _Finished
            outputs = _read(attentions[depth], queries, keys, values, layout)[layout.owners, :, layout.slots]
        return (pad(outputs.reshape(count, 1, -1).to(inputs[0]), (0, 0, 0, 0, 0, len(inputs[0]) - count)),)

    if batching.wants_few_shapes(device, victim.batch_tokens):
        swaps = batching.filled(
            swaps, min(max(batching.rounded_rows(count), _FEWEST_WORDS), max(count, affordable(victim.batch_tokens)))
        )
    base = under_adapter(victim.model)
    padding = base.base_model.embeddings.position_embeddings.padding_idx  # RoBERTa's positions start after it.
    inputs = {
        "inputs_embeds": victim.embed_words([s.pieces or [victim.placeholder] for _, s in swaps]).to(base.dtype),
        "position_ids": to_device([s.start + (0 if padding is None else padding + 1) for _, s in swaps], device),
    }
    if rows[0].type_ids is not None:
        inputs["token_type_ids"] = to_device([(rows[owner].type_ids or [])[s.start] for owner, s in swaps], device)
    with ExitStack() as hooks, reduced(victim.model, device), suppress(_Finished):
        for depth, (*products, output) in enumerate(layers):
            for product in products:
                hooks.enter_context(product.register_forward_hook(keep_output))
            hooks.enter_context(output.register_forward_pre_hook(partial(attend, depth)))
        base.base_model(**{name: values[:, None] for name, values in inputs.items()})
    return torch.stack(gains).sum(dim=0)[layout.owners, layout.slots].nan_to_num(0.0, 0.0, 0.0)


def _read(old: _SeenAttention, queries: Tensor, keys: Tensor, values: Tensor, layout: _SwapGrid) -> Tensor:
    """Return what each new word reads from itself and the tokens that stay."""
    others = (queries @ old.keys.mT).masked_fill(~layout.stays.mT, -torch.inf)
    scores = torch.cat([others, (queries * keys).sum(dim=-1, keepdim=True)], dim=-1)
    weights = (scores * keys.shape[-1] ** -0.5).softmax(dim=-1)
    return weights[..., :-1] @ old.values + weights[..., -1:] * values


def _gain_from_readers(old: _SeenAttention, keys: Tensor, values: Tensor, layout: _SwapGrid) -> Tensor:
    """Sum, over the tokens that stay, the worth of what each now reads less that of what it read before."""
    scores = (old.queries @ old.keys.mT).masked_fill(~layout.is_token.mT, -torch.inf)
    normaliser = scores.logsumexp(dim=-1, keepdim=True)
    weights = (scores - normaliser).exp()
    worth = weights * (old.gradients @ old.values.mT)
    stays = layout.stays.float()
    new_weights = (old.queries @ keys.mT - normaliser).clamp(max=30).exp() * layout.is_added
    after = (worth @ stays + new_weights * (old.gradients @ values.mT)) / (weights @ stays + new_weights + 1e-12)
    return ((after - worth.sum(dim=-1, keepdim=True)) * stays).sum(dim=(1, 2))
