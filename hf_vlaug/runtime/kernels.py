"""Choose the kernels that suit a search."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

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


def half_precision_attention(device: torch.device) -> AbstractContextManager[object]:
    """On a CPU, the fused kernel's backward pass is some twenty times slower in bf16 than plain matrix products.

    Those run in fp32, as in bf16 each batch's shape would build and keep kernels of its own.
    """
    return sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" and torch.is_grad_enabled() else nullcontext()
