"""Tell which rows of a batch the model has learnt. Edits of the others would cost accuracy on clean text."""

from typing import Any

import torch
from torch import Tensor

from hf_vlaug.training.callback.token_rows import are_classes

_TAGS_A_MISTAKE = 40  # Else a long row would seldom count as learnt.


def are_learnt(logits: Tensor | None, labels: Any, is_real: Tensor, has_several_labels: bool) -> Tensor | None:
    """`is_real` marks the tokens that are no padding. None is for labels that cannot be compared, as in regression."""
    if logits is None or not isinstance(labels, Tensor):
        return None
    logits, labels = logits.float(), labels.to(logits.device)
    if logits.shape[:-1] == labels.shape == is_real.shape:
        is_tagged = is_real.to(labels.device) & (labels >= 0)
        return (is_tagged & (logits.argmax(dim=2) != labels)).sum(dim=1) <= is_tagged.sum(dim=1) // _TAGS_A_MISTAKE
    if logits.ndim != 2 or len(logits) != len(labels) or logits.shape[1] == 1:
        return None
    if are_classes(labels):
        return logits.argmax(dim=1) == labels.flatten()
    if labels.shape != logits.shape:
        return None
    if has_several_labels:  # Its best label is one of its own, or it rightly gets none.
        best, is_present = logits.max(dim=1, keepdim=True), labels > 0.5
        return torch.where(is_present.any(dim=1), is_present.gather(1, best.indices)[:, 0], best.values[:, 0] <= 0)
    are_chances = ((labels.float().sum(dim=1) - 1).abs() < 0.01).all() and (labels >= 0).all()
    return logits.argmax(dim=1) == labels.argmax(dim=1) if are_chances else None
