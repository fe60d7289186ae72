"""Score a generator by what it writes unchecked: one text a row."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.attacks.greybox.attack import GreyBoxAttack
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.classifier import ClassifierVictim


def outcomes(
    attack: GreyBoxAttack, judges: Sequence[ClassifierVictim], rows: list[Texts], labels: list[int]
) -> list[Tensor]:
    """Return each row's count of edits, then each judge's logits for the generated texts and for the originals."""
    first, *second = zip(*rows, strict=True)
    results = attack(first, labels, *second)
    edited = [(result.text,) if result.pair is None else (result.text, result.pair) for result in results]
    columns = [torch.tensor([len(result.edits) for result in results])]
    for judge in judges:
        with judge.borrowed():
            columns += [torch.tensor(judge.outputs(texts, exact=True)) for texts in (edited, rows)]
    return [column.to(judges[0].device) for column in columns]


def scores(columns: Sequence[np.ndarray], labels: np.ndarray, id2label: Mapping[int, str]) -> dict[str, float]:
    edits, *logits = columns
    are_right = [values.argmax(axis=1) == labels for values in logits]
    names = ("victim_accuracy", "clean_accuracy", "defended_accuracy", "defended_clean_accuracy")
    found = {name: is_right.mean() for name, is_right in zip(names, are_right, strict=False)}
    found |= {f"victim_accuracy_{id2label[c]}": are_right[0][labels == c].mean() for c in np.unique(labels).tolist()}
    return {name: float(value) for name, value in (found | {"edits": edits.mean()}).items()}
