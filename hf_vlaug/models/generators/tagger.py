"""A small tagger that scores each word of a text, and each edit of a word, by the harm that it would do."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm
from transformers import initialization as init

from hf_vlaug.models.generators.base import Generator, GeneratorConfig

_MOST_DIRECTIONS = 16
_LAYERS = 2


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


class Ragged(NamedTuple):
    """Runs of values of any length, end to end. `owners` has the number of each value's run."""

    values: Tensor
    owners: Tensor
    size: int

    def pooled(self, vectors: Tensor) -> Tensor:
        """Return each run's mean and maximum of `vectors`, side by side. An empty run gets zeros."""
        start, owners = vectors.new_zeros(self.size, vectors.shape[1]), self.owners[:, None].expand_as(vectors)
        return torch.cat(
            [start.scatter_reduce(0, owners, vectors, how, include_self=False) for how in ("mean", "amax")], 1
        )


class Words(NamedTuple):
    """`scores` and `states` have an entry for each word, and `margins` the victim's likely margin for each text."""

    scores: Tensor
    states: Tensor
    classes: Tensor
    margins: Tensor


class TaggerGenerator(Generator):
    """It reads the victim's own word pieces, as a typo does its harm through the pieces that it falls into."""

    config_class = TaggerGeneratorConfig
    config: TaggerGeneratorConfig

    def __init__(self, config: TaggerGeneratorConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.pieces = nn.Embedding(config.vocab_size, width)
        self.by_class = nn.Embedding(config.num_labels, 2 * width)
        self.by_style = nn.Embedding(max(len(config.styles or ()), 1), 2 * width)
        self.layers = nn.ModuleList(nn.Conv1d(width, width, 3, padding=1) for _ in range(_LAYERS))
        self.word, self.text = nn.Linear(4 * width, 2 * width), nn.Linear(2 * width, 2 * width)
        self.old, self.new = nn.Linear(2 * width, 2 * width), nn.Linear(2 * width, 2 * width)
        self.word_score, self.edit_score, self.margin = (nn.Linear(2 * width, 1) for _ in range(3))
        self.dropout = nn.Dropout(config.dropout)
        self.post_init()

    @classmethod
    def from_embeddings(cls, config: TaggerGeneratorConfig, embeddings: Tensor, class_gradients: Tensor) -> Self:
        """Start from the victim's embeddings: how far each leans to each class, and then their main components."""
        centred = embeddings.float() - embeddings.float().mean(dim=0)
        count = min(len(class_gradients) - 1, _MOST_DIRECTIONS)
        leanings = torch.linalg.svd(class_gradients.float(), full_matrices=False).Vh[:count]
        components = torch.linalg.eigh(centred.T @ centred).eigenvectors.T.flip(0)
        features = centred @ torch.cat([leanings, components])[: config.hidden_size].T
        generator = cls(config)
        generator.pieces.weight.data[:, : features.shape[1]] = features / features.std(dim=0).clamp(min=1e-6)
        return generator

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=0.5)
        elif isinstance(module, nn.Linear | nn.Conv1d):
            init.normal_(module.weight, std=(3 * module.weight[0].numel()) ** -0.5)
            init.zeros_(module.bias)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, classes: Tensor, words: Ragged, texts: Tensor
    ) -> Words:
        """`words` lists each word's positions in the flattened `input_ids`, and `texts` the row that it is in."""
        is_real = attention_mask.bool()
        own = self._embed(input_ids, classes[:, None]) * is_real[..., None]
        states = own
        for layer in self.layers:
            mixed = layer(layer_norm(states, states.shape[-1:]).transpose(1, 2)).transpose(1, 2)
            states = states + self.dropout(gelu(mixed)) * is_real[..., None]
        text = self.text(Ragged(input_ids[is_real], is_real.nonzero()[:, 0], len(input_ids)).pooled(states[is_real]))
        pooled = words.pooled(torch.cat([own, states], dim=-1).flatten(0, 1)[words.values])
        found = self.dropout(gelu(self.word(pooled) + text[texts]))
        return Words(self.word_score(found)[:, 0].float(), found, classes[texts], self.margin(gelu(text))[:, 0].float())

    def edit_scores(self, words: Words, edited: Tensor, styles: Tensor, spellings: Ragged) -> Tensor:
        """`edited` has each edit's word, and `spellings` the pieces that the word then falls into."""
        new = spellings.pooled(self._embed(spellings.values, words.classes[edited][spellings.owners]))
        hidden = gelu(self.old(words.states)[edited] + self.new(new) + self.by_style(styles))
        return self.edit_score(self.dropout(hidden))[:, 0].float()

    def _embed(self, ids: Tensor, classes: Tensor) -> Tensor:
        """What helps one class harms another, so the class scales each feature."""
        scale, shift = self.by_class(classes).chunk(2, dim=-1)
        return self.dropout(self.pieces(ids.clamp(max=self.config.vocab_size - 1))) * (2 * scale) + shift
