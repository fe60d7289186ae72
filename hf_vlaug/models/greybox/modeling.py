"""What the generators share: the copy mask, and the form of their answer."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_vlaug.models.greybox.configuration import GeneratorConfig


class Rewrite(NamedTuple):
    """The likeliest tokens at each position of the output, best first. Both have shape (batch, length, count)."""

    ids: Tensor
    log_probabilities: Tensor


class Generator(PreTrainedModel):
    """`editable` marks the tokens that are whole words open to edits. `classes` are the rows' true labels."""

    config: GeneratorConfig
    copies_by_default: ClassVar[bool] = False  # Whether a text may come back unedited, as an auto-encoder's does.

    @property
    def keeps_length(self) -> bool:
        """Tell whether each position of a rewrite stands for the same position of the input."""
        return True

    def rewrite(self, input_ids: Tensor, attention_mask: Tensor, editable: Tensor, classes: Tensor) -> Rewrite:
        raise NotImplementedError

    def _free(self, importance: Tensor, editable: Tensor) -> Tensor:
        """Apply the copy mask."""
        if self.config.free_words is None:
            return editable
        ranks = importance.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        return editable & (ranks < self.config.free_words)


class Selector(nn.Module):
    """Learns where the victim looks, so that no victim is needed to write an example."""

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(input_size, width), nn.GELU(), nn.Linear(width, 1, bias=False))

    def forward(self, states: Tensor, editable: Tensor) -> Tensor:
        """Return log-probabilities over each row's editable tokens."""
        scores = self.layers(states.detach())[..., 0].float()
        return scores.masked_fill(~editable, torch.finfo(scores.dtype).min / 2).log_softmax(dim=1)
