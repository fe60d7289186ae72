"""Ask less of a tagger's or a multi-label model's edited pass, where the full task costs accuracy on clean text."""

import torch
from torch import Tensor
from transformers import Trainer

from hf_vlaug.runtime.internals import under_adapter
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.step_edits import EditedRow

_TAGS_A_MISTAKE = 40  # Else a long row would seldom count as learnt.
_MOST_EXCUSED = 0.5  # Of an absent label's gradient over both passes. So at most a present one counts double.


def once_learnt(rows: list[TokenRow], edited: list[EditedRow], logits: Tensor, is_real: Tensor) -> list[EditedRow]:
    """Leave a tagger's row clean until the model has its tags right."""
    chosen = []
    for row, own, guesses, is_token in zip(rows, edited, logits.argmax(dim=2).cpu(), is_real.cpu(), strict=True):
        are_wrong = [tag != guess for tag, guess in zip(row.tags, guesses[is_token].tolist(), strict=True) if tag >= 0]
        chosen.append(own if sum(are_wrong) <= len(are_wrong) // _TAGS_A_MISTAKE else EditedRow(row, 0, own.words))
    return chosen


def has_stock_multi_label_loss(trainer: Trainer) -> bool:
    """A loss of the user's own, in the Trainer or in the model, may take any label above 0 for true."""
    model = under_adapter(trainer.model)
    return (
        getattr(model.config, "problem_type", None) == "multi_label_classification"
        and type(model).forward.__module__.startswith("transformers.")
        and type(trainer).training_step is Trainer.training_step
        and getattr(trainer.compute_loss, "__func__", None) is Trainer.compute_loss
        and not trainer.compute_loss_func
    )


def lenient_labels(labels: Tensor, clean_logits: Tensor, weight: float) -> Tensor:
    """Aim an absent label at its clean score, in a pass of this weight. A row with soft labels keeps them.

    Edits make a model less sure. That leaves its best class as it was, but would push labels under a fixed threshold.
    """
    if clean_logits.shape != labels.shape or not labels.is_floating_point():
        return labels
    is_hard = ((labels == 0) | (labels == 1)).all(dim=1, keepdim=True)
    excused = min(_MOST_EXCUSED / weight, 1) * clean_logits.float().sigmoid()
    return torch.where(is_hard, labels.maximum(excused.to(labels)), labels)
