from typing import Any

from hf_vlaug.models.word_classifier import WordClassifierConfig


class LSTMClassifierConfig(WordClassifierConfig):
    """The defaults are the paper's sizes. `hidden_size` is that of each direction."""

    model_type = "vlaug_lstm_classifier"

    hidden_size: int = 256
    num_hidden_layers: int = 2

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self._require_counts(hidden_size=self.hidden_size, num_hidden_layers=self.num_hidden_layers)
