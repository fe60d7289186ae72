from typing import Any

from hf_vlaug.models.stamped import StampedConfig


class GeneratorConfig(StampedConfig):
    """
    Attributes:
        free_words: The copy mask: only so many words of a text, those that matter most, may change. None frees all.
        victim: The Hub id or folder of the classifier that it was trained against. `id2label` has its classes.
        victim_digest: A hash of that classifier's weights.
    """

    free_words: int | None = 9
    victim: str | None = None
    victim_digest: str | None = None
    vocab_size: int = 30_000
    max_position_embeddings: int = 128

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        if self.free_words is not None:
            self._require_counts(free_words=self.free_words)


class LSTMGeneratorConfig(GeneratorConfig):
    """The defaults are the paper's sizes. Each direction of the encoder has half of `hidden_size`."""

    model_type = "vlaug_lstm_generator"

    embedding_size: int = 300
    hidden_size: int = 512
    num_hidden_layers: int = 2
    dropout: float = 0.0
    initializer_range: float = 0.05
    pad_token_id: int = 0

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self._require_counts(num_hidden_layers=self.num_hidden_layers, hidden_size=self.hidden_size)
        if self.hidden_size % 2:
            raise ValueError(f"hidden_size must be even, not {self.hidden_size}.")


class MaskedLMGeneratorConfig(GeneratorConfig):
    """
    Attributes:
        lm_config: The masked LM's own config, as a dictionary.
        base_model: Its Hub id, if it has one.
        neighbours: How many of a word's nearest words may take its place.
        head_size: The width of the layers that are trained. The masked LM is frozen.
    """

    model_type = "vlaug_masked_lm_generator"

    lm_config: dict[str, Any] | None = None
    base_model: str | None = None
    neighbours: int = 48
    head_size: int = 64

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self._require_counts(neighbours=self.neighbours, head_size=self.head_size)


class TaggerGeneratorConfig(GeneratorConfig):
    """
    Attributes:
        kinds: The kinds of edit that it makes. `language` and `keyboard` are as for `Noise`.
        styles: Every style that it has an embedding for, such as "typos.swap".
        synonyms: The swaps of the user's thesaurus that training tried. None stands for the ready-made thesaurus.
    """

    model_type = "vlaug_tagger_generator"

    kinds: list[str] | None = None
    language: str | None = "en"
    keyboard: str | None = None
    styles: list[str] | None = None
    synonyms: dict[str, list[str]] | None = None
    hidden_size: int = 64
    dropout: float = 0.1
    max_position_embeddings: int = 512

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self._require_counts(hidden_size=self.hidden_size)
