"""LSTMs whose output does not depend on a batch's padding."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def differentiable_in_eval(module: nn.Module) -> Iterator[None]:
    """cuDNN's LSTM has no backward pass in eval mode, which is where an attack needs one."""
    cudnn = torch.backends.cudnn
    was_enabled = cudnn.enabled  # `cudnn.flags` also reads the TF32 settings, which raises once a Trainer has set them.
    cudnn.enabled = was_enabled and (module.training or not torch.is_grad_enabled())
    try:
        yield
    finally:
        cudnn.enabled = was_enabled


class BiLSTM(nn.Module):
    """Each direction reads a row's real tokens first. A packed sequence would too, but is slow on a CPU."""

    def __init__(self, input_size: int, hidden_size: int, layers: int, dropout: float) -> None:
        super().__init__()
        sizes = [input_size, *[2 * hidden_size] * (layers - 1)]
        self.forwards = nn.ModuleList(nn.LSTM(size, hidden_size, batch_first=True) for size in sizes)
        self.backwards = nn.ModuleList(nn.LSTM(size, hidden_size, batch_first=True) for size in sizes)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, is_real: Tensor) -> Tensor:
        """Map (batch, length, input_size) to (batch, length, 2 * hidden_size). Padding may be on either side."""
        length = is_real.shape[1]
        positions = torch.arange(length, device=is_real.device)
        orders = [torch.where(is_real, way * positions, length).argsort(dim=1, stable=True) for way in (1, -1)]
        with differentiable_in_eval(self):
            for directions in zip(self.forwards, self.backwards, strict=True):
                states = self.dropout(states)
                halves = [
                    _reordered(lstm(_reordered(states, order))[0], order.argsort(dim=1))
                    for lstm, order in zip(directions, orders, strict=True)
                ]
                states = torch.cat(halves, dim=-1)
        return states


def _reordered(states: Tensor, order: Tensor) -> Tensor:
    return states.gather(1, order[..., None].expand_as(states))
