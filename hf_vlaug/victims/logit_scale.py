"""How large a classifier's logits usually are, so that nothing need depend on it."""

from statistics import median

from hf_vlaug.runtime.digests import sample_weights
from hf_vlaug.victims.base import Reader
from hf_vlaug.victims.blank import calibration_sentences
from hf_vlaug.victims.classifier import ClassifierVictim

STANDARD_MARGIN = 6.2  # DistilBERT-SST2's, on which the searches and the limit on confidence were tuned.


class UsualMargin:
    """The median gap between the highest and the lowest logit, on built-in sentences. It follows the weights.

    The runner-up would not do: a model of many classes is torn between several on a sentence that is not its kind.
    """

    def __init__(self, victim: Reader) -> None:
        self._victim = victim
        self._latest = b"", 0.0

    def __call__(self) -> float | None:
        """A function is not asked, as each of its answers may cost money. The victim must be borrowed."""
        if not isinstance(victim := self._victim, ClassifierVictim):
            return None
        if self._latest[0] != (weights := sample_weights(victim.model)):
            outputs = victim.outputs([(sentence,) for sentence in calibration_sentences()[::2]], exact=True)
            self._latest = weights, median(max(logits) - min(logits) for logits in outputs)
        return self._latest[1]
