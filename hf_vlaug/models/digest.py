"""A short hash of a model's weights."""

import torch
import xxhash


def digest_weights(model: torch.nn.Module) -> str:
    """Hash every tensor's bytes, one tensor at a time. Nothing cheaper notices an optimizer step."""
    hasher = xxhash.xxh3_128()
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor):
            hasher.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
            if not tensor.is_meta:
                hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
