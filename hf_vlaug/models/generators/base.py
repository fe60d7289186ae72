"""What the generators share: their config, the copy mask, the form of their answer, and loading."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.models.stamped import VersionedConfig
from hf_vlaug.runtime.loading import Device, ModelName, load_config, load_trained, naming_failures, usable_device


class GeneratorConfig(VersionedConfig):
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


class Rewrite(NamedTuple):
    """The likeliest tokens at each position of the output, best first. Both have shape (batch, length, count)."""

    ids: Tensor
    log_probabilities: Tensor


class Generator(PreTrainedModel):
    """`editable` marks the tokens that are whole words open to edits. `classes` are the rows' true labels."""

    config: GeneratorConfig
    copies_by_default: ClassVar[bool] = False  # Whether a text may come back unedited, as an auto-encoder's does.

    @property
    def keeps_length(self) -> bool:
        """Tell whether each position of a rewrite stands for the same position of the input."""
        return True

    def rewrite(self, input_ids: Tensor, attention_mask: Tensor, editable: Tensor, classes: Tensor) -> Rewrite:
        raise NotImplementedError

    def _free(self, importance: Tensor, editable: Tensor) -> Tensor:
        """Apply the copy mask."""
        if self.config.free_words is None:
            return editable
        ranks = importance.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        return editable & (ranks < self.config.free_words)


class Selector(nn.Module):
    """Learns where the victim looks, so that no victim is needed to write an example."""

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(input_size, width), nn.GELU(), nn.Linear(width, 1, bias=False))

    def forward(self, states: Tensor, editable: Tensor) -> Tensor:
        """Return log-probabilities over each row's editable tokens."""
        scores = self.layers(states.detach())[..., 0].float()
        return scores.masked_fill(~editable, torch.finfo(scores.dtype).min / 2).log_softmax(dim=1)


def load_generator_config(name: ModelName) -> GeneratorConfig:
    with naming_failures(name):
        config = load_config(name)
    if not isinstance(config, GeneratorConfig):
        raise ValueError(
            f'"{name}" is a {config.model_type} model, not a grey-box generator. Train one with GreyBoxTrainer.'
        )
    return config


def load_generator(name: ModelName, device: Device = None) -> tuple[Generator, PreTrainedTokenizerBase]:
    generator, tokenizer = load_trained(AutoModel, name, "generator", config=load_generator_config(name))
    return generator.to(usable_device(device)), tokenizer
