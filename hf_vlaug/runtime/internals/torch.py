"""What we need of torch's private parts."""

import torch


def cpu_has_bfloat16() -> bool:
    """Without these instructions bf16 is emulated, and slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def is_compiled(model: torch.nn.Module) -> bool:
    """Tell whether any part went through `torch.compile`, or its own `compile` method."""
    return any(uncompiled(part) is not part or part._compiled_call_impl for part in model.modules())


def uncompiled(model: torch.nn.Module) -> torch.nn.Module:
    """Return the module inside the wrapper that `torch.compile` makes."""
    return getattr(model, "_orig_mod", model)
