"""A generator on top of a pretrained masked LM. One pass over the unmasked text rewrites every freed position."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, pad
from transformers import AutoConfig, AutoModelForMaskedLM, PreTrainedModel, PreTrainedTokenizerBase
from transformers import initialization as init

from hf_vlaug.hub.card import hub_id
from hf_vlaug.models.generators.base import Generator, GeneratorConfig, Rewrite, Selector
from hf_vlaug.models.word_vectors import WordTable, substitute_table
from hf_vlaug.runtime.internals import keep_weights

# The untrained generator. Tuned on Yelp's dev sentences.
_FLUENCY_WEIGHT = 0.4
_LIKENESS_WEIGHT = 4.0
_EDIT_LOG_ODDS = 0.7
_TABLE_GAIN = 10.0  # A word's own entries are seldom updated, so each update must go further.
_NEVER = -1e4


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


class Choices(NamedTuple):
    """What each free token may become, in the order of `free.nonzero()`. The first choice is the token itself."""

    ids: Tensor
    log_probabilities: Tensor
    untrained_log_probabilities: Tensor
    importance: Tensor
    free: Tensor


class MaskedLMGenerator(Generator):
    """Chooses among each word's near words. The frozen LM says which fit, and a small head learns which fool."""

    config_class = MaskedLMGeneratorConfig
    config: MaskedLMGeneratorConfig

    def __init__(self, config: MaskedLMGeneratorConfig, lm: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        if not config.lm_config:
            raise ValueError("a MaskedLMGenerator starts from a masked LM. Use MaskedLMGenerator.from_masked_lm.")
        self.lm = lm or AutoModelForMaskedLM.from_config(AutoConfig.for_model(**config.lm_config))
        if not isinstance(output := self.lm.get_output_embeddings(), nn.Linear):
            raise ValueError(f"{type(self.lm).__name__} has no linear output layer, so it cannot be a generator.")
        words, width, head = config.vocab_size, output.in_features, config.head_size
        self.register_buffer("substitutes", torch.zeros(words, config.neighbours, dtype=torch.int32))
        self.register_buffer("likeness", torch.zeros(words, config.neighbours))
        self.selector = Selector(2 * width, head)
        self.context = nn.Linear(2 * width, head)
        self.by_class = nn.Embedding(config.num_labels, head)
        self.query = nn.Linear(head, head + 1)
        self.key = nn.Linear(width, head, bias=False)
        self.word_scores = nn.Embedding(words, config.num_labels)
        self.swap_scores = nn.Embedding(words, config.neighbours)
        self.post_init()

    @classmethod
    def from_masked_lm(
        cls,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        word_vectors: WordTable | None = None,
        **settings: Any,
    ) -> Self:
        """Make an untrained generator around `model`.

        Args:
            word_vectors: Say which words are near; counter-fitted ones keep opposites out. By default, the LM's own.
            **settings: Fields of `MaskedLMGeneratorConfig`. Give the victim's `num_labels`, if it is not 2.
        """
        table = word_vectors or WordTable.from_embeddings(tokenizer, model.get_input_embeddings())
        settings.setdefault("base_model", hub_id(model.name_or_path))
        lm_config = {**model.config.to_diff_dict(), "model_type": model.config.model_type, "dtype": "float32"}
        config = MaskedLMGeneratorConfig(lm_config=lm_config, vocab_size=len(tokenizer), **settings)
        keep_weights(model)
        generator = cls(config, model.float()).to(model.device)
        substitutes, likeness = substitute_table(tokenizer, table, config.neighbours)
        generator.substitutes.copy_(substitutes)
        generator.likeness.copy_(likeness)
        return generator

    def _init_weights(self, module: nn.Module) -> None:
        if module in (self.query, self.word_scores, self.swap_scores):
            for weight in module.parameters():
                init.zeros_(weight)
        elif module is self.by_class:
            init.normal_(module.weight, std=1.0)
        else:
            super()._init_weights(module)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.lm.eval().requires_grad_(False)
        return self

    def forward(self, input_ids: Tensor, attention_mask: Tensor, editable: Tensor, classes: Tensor) -> Choices:
        output = self.lm.get_output_embeddings()
        states, weights = self._read(input_ids, attention_mask), output.weight.detach()
        features = torch.cat([_standard(states), _standard(weights[input_ids])], dim=-1).to(self.key.weight.dtype)
        editable = editable & (self.likeness[input_ids, 0] > 0)
        importance = self.selector(features, editable)
        free = self._free(importance, editable)

        own, labels = input_ids[free], classes[:, None].expand_as(free)[free]
        ids, likeness = self.substitutes[own].long(), self.likeness[own].float()
        candidates = weights[ids]
        fit = (candidates @ states[free][..., None])[..., 0].float()
        fit = fit if output.bias is None else fit + output.bias.detach()[ids]
        prior = (_FLUENCY_WEIGHT * fit + _LIKENESS_WEIGHT * likeness).masked_fill(likeness <= 0, _NEVER)
        prior = prior.log_softmax(dim=1) + importance[free].detach()[:, None] + _EDIT_LOG_ODDS

        query = self.query(gelu(self.context(features[free]) + self.by_class(labels)))
        toward = (query[:, 1:] @ self.key.weight).to(weights.dtype)
        learned = query[:, :1] + (_standard(candidates - weights[own][:, None]) @ toward[..., None])[..., 0]
        learned = learned + _TABLE_GAIN * (self.word_scores.weight[ids, labels[:, None]] + self.swap_scores(own))
        trained, untrained = (pad(scores, (1, 0)).log_softmax(dim=1) for scores in (prior + learned, prior))
        return Choices(torch.cat([own[:, None], ids], dim=1), trained, untrained, importance, free)

    def rewrite(self, input_ids: Tensor, attention_mask: Tensor, editable: Tensor, classes: Tensor) -> Rewrite:
        choices = self(input_ids, attention_mask, editable, classes)
        best, order = choices.log_probabilities.sort(dim=1, descending=True, stable=True)
        ids = input_ids[..., None].repeat(1, 1, order.shape[1])
        scores = best.new_zeros(ids.shape)
        ids[choices.free], scores[choices.free] = choices.ids.gather(1, order), best
        return Rewrite(ids, scores)

    @torch.no_grad()
    def _read(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Return what the LM would project onto its vocabulary, and spare it that projection."""
        states = []

        def take(_: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
            states.append(inputs[0])
            return (inputs[0][:, :0],)

        with self.lm.get_output_embeddings().register_forward_pre_hook(take):
            self.lm(input_ids=input_ids, attention_mask=attention_mask)
        if not states:
            raise ValueError(f"{type(self.lm).__name__} does not call its output layer, so it cannot be a generator.")
        return states[0]


def _standard(values: Tensor) -> Tensor:
    return layer_norm(values, values.shape[-1:])
