"""Choose the kernels that suit a search."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


@contextmanager
def unplanned_kernels() -> Iterator[None]:
    """Leave out cuDNN's attention and compiled graphs. Both are planned afresh for each shape, and we meet many."""
    cuda = torch.backends.cuda
    backends = {
        SDPBackend.FLASH_ATTENTION: cuda.flash_sdp_enabled(),
        SDPBackend.EFFICIENT_ATTENTION: cuda.mem_efficient_sdp_enabled(),
        SDPBackend.MATH: True,
    }
    with (
        sdpa_kernel([backend for backend, is_on in backends.items() if is_on]),
        torch.compiler.set_stance("force_eager"),
    ):
        yield


@contextmanager
def half_precision_attention(device: torch.device) -> Iterator[None]:
    """On a CPU, the fused kernel's backward pass is some twenty times slower in bf16 than plain matrix products."""
    if device.type != "cpu" or not torch.is_grad_enabled():
        yield
        return
    was_allowed = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()  # In spite of its name, for every device.
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(was_allowed)
