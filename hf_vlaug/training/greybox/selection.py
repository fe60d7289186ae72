"""Teach a generator which words the victim relies on."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hf_vlaug.attacks.greybox.rewriting import Reading
from hf_vlaug.runtime import batching
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.goals import WrongClass
from hf_vlaug.victims.tokens import Span


def selection_loss(
    importance: Tensor, readings: Sequence[Reading], victim: ClassifierVictim, at_hand: Sequence[Gradient | None] = ()
) -> Tensor:
    """Return the cross-entropy from the victim's weights over each row's editable words to the generator's."""
    targets = torch.zeros(importance.shape)
    with victim.borrowed():
        reliance = _reliance(victim, readings, list(filter(None, at_hand)))
    for target, reading, weights in zip(targets, readings, reliance, strict=True):
        spans = (Span(site.side, site.start, site.end) for site in reading.places.values())
        sums = [sum(weights[index] for index in reading.row.tokens.covering(span)) for span in spans]
        target[list(reading.places)] = torch.tensor(sums, dtype=target.dtype)
    targets = normalize(targets.to(importance.device) * (importance > -1e4), p=1, dim=1, eps=1e-30)
    return -(targets * importance).sum(dim=1).mean()


def _reliance(victim: ClassifierVictim, readings: Sequence[Reading], gradients: list[Gradient]) -> list[list[float]]:
    """Weigh each token by the pooling's attention, as the paper does, or else by its squared gradient."""
    rows = [reading.row.tokens for reading in readings]
    if hasattr(victim.model, "pooling_weights"):
        ids = batching.pad([row.ids for row in rows], victim.placeholder, victim.device)
        mask = batching.pad([[1] * len(row.ids) for row in rows], 0, victim.device)
        return victim.model.pooling_weights(ids, mask).tolist()
    if len(gradients) < len(rows):
        gradients = victim.gradients(rows, WrongClass.margin, [reading.row.target for reading in readings])
    return [gradient.values.double().square().sum(dim=1).tolist() for gradient in gradients]
