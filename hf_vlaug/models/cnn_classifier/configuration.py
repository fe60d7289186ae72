from collections.abc import Sequence
from typing import Any

from hf_vlaug.models.word_classifier import WordClassifierConfig


class CNNClassifierConfig(WordClassifierConfig):
    """`hidden_size` is the number of filters of each of the `kernel_sizes`."""

    model_type = "vlaug_cnn_classifier"

    hidden_size: int = 256
    kernel_sizes: Sequence[int] = (3, 4, 5)

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self.kernel_sizes = list(self.kernel_sizes)
        self._require_counts(hidden_size=self.hidden_size, kernel_sizes=min(self.kernel_sizes, default=None))
