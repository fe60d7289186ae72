"""What an attack learns about a victim once, from built-in sentences and never from the rows it attacks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple, Self

import numpy as np
import torch
from huggingface_hub import constants
from torch import Tensor

from hf_vlaug.hub.attack_files import read_tensors, write_tensors
from hf_vlaug.runtime.batching import to_device
from hf_vlaug.runtime.digests import PerWeights
from hf_vlaug.runtime.precision import own_precision, searching_in
from hf_vlaug.victims.base import TextWindow
from hf_vlaug.victims.blank import calibration_sentences, fit_blank, trained_blank
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.goals import WrongClass

_NAMES_IN_FILES = ("blank", "escapes")
_FORMAT_VERSION = 1  # Raise it when the fit changes, so that older files are fitted again.
STANDARD_MARGIN = 6.2  # DistilBERT-SST2's, on which the searches and the limit on confidence were tuned.


class Calibration(NamedTuple):
    """`blank` has shape (width,). `class_gradients[c]` is the way out of class c in embedding space, in most texts."""

    blank: Tensor
    class_gradients: Tensor

    def to_file(self) -> dict[str, Tensor]:
        return dict(zip(_NAMES_IN_FILES, self, strict=True))

    @classmethod
    def from_file(cls, tensors: Mapping[str, Tensor]) -> Self:
        return cls(*(tensors[name] for name in _NAMES_IN_FILES))


class Calibrations:
    """Calibrates once for each set of weights, and keeps the result in memory and in the Hugging Face cache."""

    def __init__(self, victim: ClassifierVictim, saved: Calibration | None = None) -> None:
        self._victim, self._kept = victim, PerWeights(victim.model, saved)

    def get(self) -> Calibration:
        with searching_in("float32"):  # The stored fit serves every precision.
            found = self._kept.get(lambda: _stored_or_fitted(self._victim))
        return Calibration(*(tensor.to(self._victim.device) for tensor in found))


def _stored_or_fitted(victim: ClassifierVictim) -> Calibration:
    if trained_blank(victim) is not None:
        return calibrate(victim)  # Nothing to fit, and training would leave a file a refresh.
    name = f"{victim.identity()}.safetensors"
    path = Path(constants.HF_ASSETS_CACHE, "hf_vlaug", f"calibration-v{_FORMAT_VERSION}", name)
    with suppress(OSError):
        return Calibration.from_file(read_tensors(path, needs_checksum=True))
    calibration = calibrate(victim)
    with suppress(OSError):  # A read-only cache only costs another fit.
        write_tensors(path, calibration.to_file(), _FORMAT_VERSION)
    return calibration


def calibrate(victim: ClassifierVictim) -> Calibration:
    blank = trained_blank(victim)
    if blank is None:
        blank = fit_blank(victim)
    return Calibration(blank.cpu(), average_gradients(victim).cpu())


def average_gradients(victim: ClassifierVictim) -> Tensor:
    """Average each class's margin gradient over many places.

    The gradient at one token holds for a tiny step, and a new word is a long one. The average holds further.
    """
    classes = len(victim.id2label)
    if victim.labelling != "class":  # No one way leads out of a set of labels, or an entity.
        return torch.zeros(classes, victim.width, device=victim.device)
    rows = victim.tokenize([(sentence,) for sentence in calibration_sentences()])
    sums = torch.zeros(classes, victim.width, device=victim.device)
    for first in range(0, max(len(rows), 2 * classes), len(rows)):
        labels = [(first + number) % classes for number in range(len(rows))]
        for label, gradient in zip(labels, victim.gradients(rows, WrongClass.margin, labels), strict=True):
            words = [index for index, span in enumerate(gradient.tokens.spans) if span]
            sums[label] += torch.nn.functional.normalize(gradient.values[words].sum(dim=0), dim=0)
    return sums - sums.mean(dim=0)


def usual_gradients(class_gradients: Tensor, leanings: Sequence[Mapping[int, float]]) -> Tensor:
    """Mix the classes' gradients as each row's goal leans. Shape: (rows, width)."""
    weights = np.zeros((len(leanings), len(class_gradients)), np.float32)
    for line, leaning in zip(weights, leanings, strict=True):
        line[list(leaning)] = list(leaning.values())
    with own_precision(class_gradients.device):
        return to_device(weights, class_gradients.device) @ class_gradients


class UsualMargin:
    """The median gap between the highest and the lowest logit, on built-in sentences. It follows the weights.

    The runner-up would not do: a model of many classes is torn between several on a sentence that is not its kind.
    """

    def __init__(self, victim: TextWindow) -> None:
        self._victim = victim
        self._kept = PerWeights[float](victim.model) if isinstance(victim, ClassifierVictim) else None

    def __call__(self) -> float | None:
        """A function is not asked, as each of its answers may cost money. The victim must be borrowed."""
        return self._kept.get(self._measure) if self._kept else None

    def _measure(self) -> float:
        assert isinstance(self._victim, ClassifierVictim)
        outputs = self._victim.outputs([(sentence,) for sentence in calibration_sentences()[::2]], exact=True)
        return median(max(logits) - min(logits) for logits in outputs)
