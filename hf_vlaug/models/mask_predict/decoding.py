"""Choose which tokens to mask: at random in training, and by confidence in decoding."""

from collections.abc import Callable

import torch
from torch import Tensor


def lowest(scores: Tensor, is_real: Tensor, counts: Tensor) -> Tensor:
    """Mark the `counts[row]` real positions of each row that score lowest."""
    ranks = scores.masked_fill(~is_real, torch.inf).argsort(dim=1, stable=True).argsort(dim=1)
    return is_real & (ranks < counts[:, None])


def random_masks(is_real: Tensor) -> Tensor:
    """Mark from 1 to all of a row's tokens, each number as often. A fixed share would never train the first pass."""
    draws = torch.rand(len(is_real), is_real.shape[1] + 1, device=is_real.device)
    return lowest(draws[:, 1:], is_real, (draws[:, 0] * is_real.sum(dim=1)).long() + 1)


def mask_predict(
    predict: Callable[[Tensor, Tensor], Tensor], lengths: Tensor, passes: int, mask: int, pad: int
) -> tuple[Tensor, Tensor]:
    """Write a row of each length. Return the tokens, and each row's mean log-probability.

    `predict(tokens, is_masked)` gives log-probabilities at the masked positions.
    """
    is_real = torch.arange(max(int(lengths.max()), 1), device=lengths.device) < lengths[:, None]
    tokens, scores = torch.where(is_real, mask, pad), torch.zeros(is_real.shape, device=lengths.device)
    for done in range(passes):
        is_masked = lowest(scores, is_real, lengths * (passes - done) // passes)
        if not is_masked.any():
            break
        tokens = tokens.masked_fill(is_masked, mask)
        scores[is_masked], tokens[is_masked] = predict(tokens, is_masked).max(dim=-1)
    return tokens, scores.sum(dim=1) / lengths.clamp(min=1)
