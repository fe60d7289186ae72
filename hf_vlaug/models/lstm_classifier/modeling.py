import torch
from torch import Tensor, nn

from hf_vlaug.models.lstm_classifier.configuration import LSTMClassifierConfig
from hf_vlaug.models.recurrent import BiLSTM
from hf_vlaug.models.word_classifier import WordClassifier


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
