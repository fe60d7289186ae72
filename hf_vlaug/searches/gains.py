"""First-order estimates of what an edit adds to the margin."""

from torch import Tensor


def deletion_gain(embeddings: Tensor, gradients: Tensor, blank: Tensor) -> Tensor:
    """Score deleting each token, which the victim would see as a blank. Shape: (length,)."""
    return ((blank - embeddings) * gradients).sum(dim=-1)


def substitution_gain(candidates: Tensor, current: Tensor, gradients: Tensor, blank: Tensor) -> Tensor:
    """Score putting each candidate in place of one word's tokens, or of a blank. Shape: (candidates,).

    The tokens are first blanked; the new word then takes their place, so it meets their mean gradient.
    """
    return deletion_gain(current, gradients, blank).sum() + (candidates - blank) @ gradients.mean(dim=0)
