"""Pre-norm Transformer layers with no causal mask. `is_real` is false at padding, which may be on either side."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer

from .configuration_mask_predict import MaskPredictConfig


class Memory(NamedTuple):
    """The source as one decoder layer reads it. It is worked out once, for all passes."""

    keys_and_values: Tensor
    is_real: Tensor


class Positions(nn.Module):
    """Learned, from a start at sinusoids."""

    def __init__(self, config: MaskPredictConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(config.max_position_embeddings, config.d_model))

    def sinusoids(self) -> Tensor:
        count, width = self.weight.shape
        columns = torch.arange(width)
        angles = torch.arange(count)[:, None] / 10_000 ** (columns // 2 * 2 / width)
        return (angles + columns % 2 * torch.pi / 2).sin()

    def forward(self, is_real: Tensor) -> Tensor:
        return nn.functional.embedding((is_real.cumsum(dim=1) - 1).clamp(min=0), self.weight)


class Attention(nn.Module):
    def __init__(self, config: MaskPredictConfig, heads: int) -> None:
        super().__init__()
        self.heads, self.dropout = heads, config.attention_dropout
        self.q_proj = nn.Linear(config.d_model, config.d_model)
        self.kv_proj = nn.Linear(config.d_model, 2 * config.d_model)
        self.out_proj = nn.Linear(config.d_model, config.d_model)

    def forward(self, states: Tensor, keys_and_values: Tensor, is_real: Tensor) -> Tensor:
        parts = (self.q_proj(states), *keys_and_values.chunk(2, dim=-1))
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        is_seen, dropout = is_real[:, None, None], self.dropout * self.training
        if states.device.type == "cpu" and queries.requires_grad:  # There the fused kernel's backward pass is slow.
            scores = (queries * queries.shape[-1] ** -0.5) @ keys.transpose(2, 3)
            weights = scores.masked_fill(~is_seen, torch.finfo(scores.dtype).min).softmax(dim=-1)
            mixed = nn.functional.dropout(weights, dropout) @ values
        else:
            mixed = scaled_dot_product_attention(queries, keys, values, is_seen, dropout)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class Layer(GradientCheckpointingLayer):
    def __init__(self, config: MaskPredictConfig, is_decoder: bool) -> None:
        super().__init__()
        width = config.d_model
        heads = config.decoder_attention_heads if is_decoder else config.encoder_attention_heads
        inner = config.decoder_ffn_dim if is_decoder else config.encoder_ffn_dim
        self.self_attn, self.self_attn_layer_norm = Attention(config, heads), nn.LayerNorm(width)
        if is_decoder:
            self.encoder_attn, self.encoder_attn_layer_norm = Attention(config, heads), nn.LayerNorm(width)
        self.fc1, self.fc2, self.final_layer_norm = (
            nn.Linear(width, inner),
            nn.Linear(inner, width),
            nn.LayerNorm(width),
        )
        self.activation = nn.Sequential(ACT2FN[config.activation_function], nn.Dropout(config.activation_dropout))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, states: Tensor, is_real: Tensor, *memory: Tensor) -> Tensor:
        normed = self.self_attn_layer_norm(states)
        states = states + self.dropout(self.self_attn(normed, self.self_attn.kv_proj(normed), is_real))
        if memory:
            states = states + self.dropout(self.encoder_attn(self.encoder_attn_layer_norm(states), *memory))
        return states + self.dropout(self.fc2(self.activation(self.fc1(self.final_layer_norm(states)))))


class Encoder(nn.Module):
    """Puts the length token in front, so its output has one position more than its input."""

    def __init__(self, config: MaskPredictConfig) -> None:
        super().__init__()
        self.length_token = nn.Embedding(1, config.d_model)
        self.positions, self.dropout = Positions(config), nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config, is_decoder=False) for _ in range(config.encoder_layers))
        self.layer_norm = nn.LayerNorm(config.d_model)

    def forward(self, embedded: Tensor, is_real: Tensor) -> Tensor:
        first = self.length_token.weight.expand(len(embedded), 1, -1)
        states = self.dropout(torch.cat([first, embedded + self.positions(is_real)], dim=1))
        is_real = nn.functional.pad(is_real, (1, 0), value=True)
        for layer in self.layers:
            states = layer(states, is_real)
        return self.layer_norm(states)


class Decoder(nn.Module):
    """It knows the length from the start, so each token is also told how far it is from the end."""

    def __init__(self, config: MaskPredictConfig) -> None:
        super().__init__()
        self.positions, self.dropout = Positions(config), nn.Dropout(config.dropout)
        self.positions_from_end = nn.Embedding(config.max_position_embeddings, config.d_model)
        self.layers = nn.ModuleList(Layer(config, is_decoder=True) for _ in range(config.decoder_layers))
        self.layer_norm = nn.LayerNorm(config.d_model)

    def remember(self, source: Tensor, is_real: Tensor) -> list[Memory]:
        return [Memory(layer.get_submodule("encoder_attn.kv_proj")(source), is_real) for layer in self.layers]

    def forward(self, embedded: Tensor, is_real: Tensor, memories: Sequence[Memory]) -> Tensor:
        to_come = (is_real.sum(dim=1, keepdim=True) - is_real.cumsum(dim=1)) * is_real
        states = self.dropout(embedded + self.positions(is_real) + self.positions_from_end(to_come))
        for layer, memory in zip(self.layers, memories, strict=True):
            states = layer(states, is_real, *memory)
        return self.layer_norm(states)
