"""Estimate what many edits would do to the margin, for the cost of one token each.

A word reaches the rest of the text through its keys and values alone. So each new word runs through the layers by
itself, against the keys and values of the unedited text. Its own then take the old word's place in every softmax,
and the gradient says what that change in the attention's output is worth. This ranks edits far better than the
embedding gradient, which holds only for a tiny step.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_vlaug.runtime.memory import affordable
from hf_vlaug.runtime.precision import mixed_precision
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient, Margin
from hf_vlaug.victims.shortcuts.last_layer import encoder_layers
from hf_vlaug.victims.tokens import Span, Tokens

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


class Preview(NamedTuple):
    gradient: Gradient
    gains: list[float]


class _SeenAttention(NamedTuple):
    """One layer's values for one text, each of shape (heads, length, head width)."""

    queries: Tensor
    keys: Tensor
    values: Tensor
    gradients: Tensor  # Of the margin, at the attention's output.


def attention_products(model: PreTrainedModel) -> list[list[nn.Module]]:
    """Return each layer's query, key, value and output products; none for an architecture that we do not know."""
    names = _DISTILBERT_NAMES if model.config.model_type == "distilbert" else _BERT_NAMES
    if getattr(model.config, "is_decoder", False) or getattr(
        getattr(model, "active_peft_config", None), "is_prompt_learning", False
    ):
        return []
    return [[layer.get_submodule(name) for name in names] for layer in encoder_layers(model)]


def preview(
    victim: ClassifierVictim,
    rows: Sequence[Tokens],
    margin: Margin,
    targets: Sequence[Any],
    swaps: Sequence[Sequence[TokenSwap]],
) -> list[Preview]:
    layers = attention_products(victim.model)
    results: dict[int, Preview] = {}
    for batch in victim.batches(rows, with_gradients=True):
        tokens = [rows[index] for index in batch]
        gradients, attentions = _record(victim, layers, tokens, margin, [targets[index] for index in batch])
        flat = [(number, swap) for number, index in enumerate(batch) for swap in swaps[index]]
        gains: list[float] = []
        for first in range(0, len(flat), at_once := affordable(victim.batch_tokens)):
            gains += _gains(victim, layers, tokens, attentions, flat[first : first + at_once])
        remaining = iter(gains)
        for index, gradient in zip(batch, gradients, strict=True):
            results[index] = Preview(gradient, [next(remaining) for _ in swaps[index]])
    return [results[index] for index in range(len(rows))]


def _record(
    victim: ClassifierVictim, layers: list[list[nn.Module]], rows: list[Tokens], margin: Margin, targets: list[Any]
) -> tuple[list[Gradient], list[list[_SeenAttention]]]:
    """Take one batch's gradients, and keep what each layer's attention saw of each row."""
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
        gradients = victim.batch_gradients(rows, margin, targets)

    def of_row(product: nn.Module, number: int) -> Tensor:
        length = len(rows[number].ids)  # The last layer's queries may have been computed at one position only.
        return _by_head(victim, seen[product][number, :length].expand(length, -1))

    return gradients, [[_SeenAttention(*(of_row(p, n) for p in layer)) for n in range(len(rows))] for layer in layers]


def _gains(
    victim: ClassifierVictim,
    layers: list[list[nn.Module]],
    rows: list[Tokens],
    attentions: list[list[_SeenAttention]],
    swaps: list[tuple[int, TokenSwap]],
) -> list[float]:
    """Run each swap's word as a text of one token, whose attention is replaced by attention over its row."""
    device = victim.device
    owners, starts, ends, sizes = torch.tensor([(n, s.start, s.end, len(s.pieces)) for n, s in swaps], device=device).T
    members = {number: (owners == number).nonzero()[:, 0] for number in dict.fromkeys(n for n, _ in swaps)}
    places = torch.arange(max(len(row.ids) for row in rows), device=device)[:, None]
    removed = (starts <= places) & (places < ends)
    gains = torch.zeros(len(swaps), device=device)
    seen: dict[nn.Module, Tensor] = {}

    def keep_output(product: nn.Module, _: object, output: Tensor) -> None:
        seen[product] = _by_head(victim, output[:, 0])

    def attend(depth: int, _: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
        queries, keys, values = (seen[product] for product in layers[depth][:3])
        outputs = torch.empty_like(values)
        for number, own in members.items():
            old, gone = attentions[depth][number], removed[: len(rows[number].ids), own]
            with mixed_precision(device, enabled=False):
                gains[own] += _gain_from_readers(old, keys[:, own], values[:, own], gone, sizes[own] > 0).to(device)
                outputs[:, own] = _read(old, queries[:, own], keys[:, own], values[:, own], gone)
        return (outputs.transpose(0, 1).reshape_as(inputs[0]).to(inputs[0].dtype),)

    base = victim.model.get_base_model() if hasattr(victim.model, "get_base_model") else victim.model
    padding = base.base_model.embeddings.position_embeddings.padding_idx  # RoBERTa's positions start after it.
    inputs = {
        "inputs_embeds": victim.embed_words([s.pieces or [victim.placeholder] for _, s in swaps]).to(base.dtype),
        "position_ids": starts + (0 if padding is None else padding + 1),
    }
    if rows[0].type_ids is not None:
        inputs["token_type_ids"] = starts.new_tensor([(rows[n].type_ids or [])[s.start] for n, s in swaps])
    with ExitStack() as hooks, mixed_precision(device):
        for depth, (*products, output) in enumerate(layers):
            for product in products:
                hooks.enter_context(product.register_forward_hook(keep_output))
            hooks.enter_context(output.register_forward_pre_hook(partial(attend, depth)))
        base.base_model(**{name: values[:, None] for name, values in inputs.items()})
    return gains.nan_to_num(0.0, 0.0, 0.0).tolist()


def _by_head(victim: ClassifierVictim, values: Tensor) -> Tensor:
    heads = victim.model.config.num_attention_heads
    return values.unflatten(-1, (heads, -1)).transpose(0, 1).to(victim.device, torch.float32)


def _read(old: _SeenAttention, queries: Tensor, keys: Tensor, values: Tensor, removed: Tensor) -> Tensor:
    """Return what each new word reads from itself and the tokens that stay. `removed` is (length, swaps)."""
    others = (queries @ old.keys.mT).masked_fill(removed.T, -torch.inf)
    scores = torch.cat([others, (queries * keys).sum(dim=-1, keepdim=True)], dim=-1)
    weights = (scores * keys.shape[-1] ** -0.5).softmax(dim=-1)
    return weights[..., :-1] @ old.values + weights[..., -1:] * values


def _gain_from_readers(old: _SeenAttention, keys: Tensor, values: Tensor, removed: Tensor, is_added: Tensor) -> Tensor:
    """Sum, over the tokens that stay, the worth of what each now reads less that of what it read before."""
    queries = old.queries * keys.shape[-1] ** -0.5
    scores = queries @ old.keys.mT
    normaliser = scores.logsumexp(dim=-1, keepdim=True)
    weights = (scores - normaliser).exp()
    worth = weights * (old.gradients @ old.values.mT)
    stays = (~removed).float()
    new_weights = (queries @ keys.mT - normaliser).clamp(max=30).exp() * is_added
    after = (worth @ stays + new_weights * (old.gradients @ values.mT)) / (weights @ stays + new_weights + 1e-12)
    return ((after - worth.sum(dim=-1, keepdim=True)).sum(dim=0) * stays).sum(dim=0)
