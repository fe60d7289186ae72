import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool1d, pad

from hf_vlaug.models.cnn_classifier.configuration import CNNClassifierConfig
from hf_vlaug.models.word_classifier import WordClassifier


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
