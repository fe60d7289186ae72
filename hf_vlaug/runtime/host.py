"""Move numbers between the host and the device. Each way back makes the host wait, so a wave comes back at once."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor


class NotFiniteError(ValueError):
    def __init__(
        self, message: str = "a model gave NaN or infinity, so no row can be judged. Load it in float32."
    ) -> None:
        super().__init__(message)


def to_host(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Bring all in one transfer, as float32. NaN fails every comparison, and would pass for a sturdy model."""
    if not tensors:
        return []
    flat = torch.cat([tensor.detach().flatten().float() for tensor in tensors]).numpy(force=True)
    if not (flat < np.inf).all():
        raise NotFiniteError
    ends = accumulate(tensor.numel() for tensor in tensors)
    return [flat[end - tensor.numel() : end].reshape(tensor.shape) for tensor, end in zip(tensors, ends, strict=True)]


def to_device(values: Sequence[object] | np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=device.type == "cuda")
