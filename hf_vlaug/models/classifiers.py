"""C-LSTM and C-CNN, the small classifiers of Xu et al. (2021)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d, pad
from transformers import PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from hf_vlaug.models.recurrent import BiLSTM
from hf_vlaug.models.stamped import VersionedConfig


class WordClassifierConfig(VersionedConfig):
    vocab_size: int = 30_000
    embedding_size: int = 300
    dropout: float = 0.3
    initializer_range: float = 0.05
    pad_token_id: int | None = 0


class WordClassifier(PreTrainedModel):
    accepts_loss_kwargs = False

    def __init__(self, config: WordClassifierConfig, pooled_size: int) -> None:
        super().__init__(config)
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_size)
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(pooled_size, config.num_labels)

    def get_input_embeddings(self) -> nn.Module:
        return self.embeddings

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        self.embeddings = embeddings

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        **_: object,
    ) -> SequenceClassifierOutput:
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("give either input_ids or inputs_embeds.")
        embedded = self.embeddings(input_ids) if inputs_embeds is None else inputs_embeds
        is_real = (torch.ones_like(embedded[..., 0]) if attention_mask is None else attention_mask).bool()
        logits = self.classifier(self.dropout(self._pool(embedded, is_real)))
        loss = None if labels is None else self.loss_function(labels=labels, pooled_logits=logits, config=self.config)
        return SequenceClassifierOutput(loss=loss, logits=logits)

    def _pool(self, embedded: Tensor, is_real: Tensor) -> Tensor:
        """Return one vector a row."""
        raise NotImplementedError


class LSTMClassifierConfig(WordClassifierConfig):
    """The defaults are the paper's sizes. `hidden_size` is that of each direction."""

    model_type = "vlaug_lstm_classifier"

    hidden_size: int = 256
    num_hidden_layers: int = 2

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self._require_counts(hidden_size=self.hidden_size, num_hidden_layers=self.num_hidden_layers)


class LSTMForSequenceClassification(WordClassifier):
    """A bidirectional LSTM with self-attention pooling."""

    config_class = LSTMClassifierConfig

    def __init__(self, config: LSTMClassifierConfig) -> None:
        width = config.hidden_size
        super().__init__(config, 2 * width)
        self.encoder = BiLSTM(config.embedding_size, width, config.num_hidden_layers, config.dropout)
        self.attention = nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, 1, bias=False))
        self.post_init()

    def pooling_weights(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Return each token's share of the attention, of shape (batch, length)."""
        return self._attend(self.embeddings(input_ids), attention_mask.bool())[1]

    def _pool(self, embedded: Tensor, is_real: Tensor) -> Tensor:
        states, weights = self._attend(embedded, is_real)
        return (weights[..., None] * states).sum(dim=1)

    def _attend(self, embedded: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
        states = self.encoder(embedded, is_real)
        scores = self.attention(states)[..., 0]
        return states, scores.masked_fill(~is_real, torch.finfo(scores.dtype).min).softmax(dim=1) * is_real


class CNNClassifierConfig(WordClassifierConfig):
    """`hidden_size` is the number of filters of each of the `kernel_sizes`."""

    model_type = "vlaug_cnn_classifier"

    hidden_size: int = 256
    kernel_sizes: Sequence[int] = (3, 4, 5)

    def __post_init__(self, **options: Any) -> None:
        super().__post_init__(**options)
        self.kernel_sizes = list(self.kernel_sizes)
        self._require_counts(hidden_size=self.hidden_size, kernel_sizes=min(self.kernel_sizes, default=None))


class CNNForSequenceClassification(WordClassifier):
    """Parallel filters of several widths, each pooled by its maximum."""

    config_class = CNNClassifierConfig

    def __init__(self, config: CNNClassifierConfig) -> None:
        super().__init__(config, config.hidden_size * len(config.kernel_sizes))
        self.filters = nn.ModuleList(
            nn.Conv1d(config.embedding_size, config.hidden_size, size, padding=size - 1) for size in config.kernel_sizes
        )
        self.post_init()

    def _pool(self, embedded: Tensor, is_real: Tensor) -> Tensor:
        """Only windows that hold a real token count, so a batch's padding changes nothing."""
        real = is_real[:, None].to(embedded.dtype)
        channels = self.dropout(embedded).transpose(1, 2) * real
        pooled = []
        for size, convolution in zip(self.config.kernel_sizes, self.filters, strict=True):
            counts = max_pool1d(pad(real, (size - 1, size - 1)), size, stride=1)
            pooled.append((convolution(channels).relu() * counts).amax(dim=2))
        return torch.cat(pooled, dim=1)
