"""What C-LSTM and C-CNN share: embeddings below, and a linear head above."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from hf_vlaug.models.stamped import StampedConfig


class WordClassifierConfig(StampedConfig):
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
