"""A translation model that writes every token at once, and then rewrites those that it is least sure of."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel, PreTrainedTokenizerBase
from transformers import initialization as init
from transformers.generation import GenerateBeamEncoderDecoderOutput
from transformers.utils import ModelOutput, can_return_tuple

from .configuration_mask_predict import MaskPredictConfig
from .decoding import mask_predict, random_masks
from .layers import Decoder, Encoder, Memory, Positions

_DECODING = {"num_beams": 5, "num_iterations": 10}
_SETTINGS = (
    *_DECODING,
    "max_length",
    "max_new_tokens",
    "num_return_sequences",
    "suppress_tokens",
    "return_dict_in_generate",
)
# What Seq2SeqTrainer, or a script for any model, hands to `generate`. The labels are never looked at.
_PASSED_OVER = {
    "labels",
    "target_lengths",
    "token_type_ids",
    "synced_gpus",
    "use_cache",
    "output_scores",
    "early_stopping",
    "pad_token_id",
    "eos_token_id",
}
_NEUTRAL_AT_1 = {"temperature", "length_penalty", "repetition_penalty", "top_p"}


@dataclass
class MaskPredictOutput(ModelOutput):
    """`logits` is left out of a training step. `length_logits[:, n]` scores a translation of n tokens, less its end."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    length_logits: Tensor | None = None
    encoder_last_hidden_state: Tensor | None = None


class MaskPredictForConditionalGeneration(PreTrainedModel, GenerationMixin):
    config_class = MaskPredictConfig
    config: MaskPredictConfig
    accepts_loss_kwargs = False
    supports_gradient_checkpointing = True
    _no_split_modules: ClassVar[list[str]] = ["Layer"]
    _tied_weights_keys: ClassVar[dict[str, str]] = {"lm_head.weight": "shared.weight"}

    def __init__(self, config: MaskPredictConfig) -> None:
        super().__init__(config)
        self.shared = nn.Embedding(config.vocab_size, config.d_model)
        self.encoder, self.decoder = Encoder(config), Decoder(config)
        self.length_head = nn.Linear(config.d_model, 2 * config.max_position_embeddings)
        self.lm_head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        # Seq2SeqTrainer fills whatever is unset with the defaults of autoregressive models, such as 20 tokens.
        self.generation_config.update(**_DECODING, max_length=config.max_position_embeddings, allow_custom_entries=True)
        self.generation_config._from_model_config = False
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.shared

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        self.shared = embeddings

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Positions):
            init.copy_(module.weight, module.sinusoids())
        elif isinstance(module, nn.Embedding) or module is self.lm_head:
            init.normal_(module.weight, std=self.config.d_model**-0.5)
        elif isinstance(module, nn.Linear):
            init.normal_(module.weight, std=(3 * module.in_features) ** -0.5)
            init.zeros_(module.bias)
        else:
            super()._init_weights(module)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        target_lengths: Tensor | None = None,
        source_targets: Tensor | None = None,
        repair_scale: float = 1.0,
        **_: object,
    ) -> MaskPredictOutput:
        """The loss counts the labels at the decoder input's masks, and the length.

        Args:
            decoder_input_ids: By default the labels: masked at random in training, and otherwise wholly.
            target_lengths: The true lengths, where an attack has changed the decoder input's.
            source_targets: For an edited source: the token that each one stands for, the pad token for none, or -100.
                The encoder learns to predict them. With "label" in its name, Trainer would want it in every batch.
            repair_scale: Multiplies the config's `repair_loss_weight` for this batch.
        """
        config = self.config
        if labels is None and (decoder_input_ids is None or (self.training and target_lengths is not None)):
            raise ValueError(
                "mask-predict needs labels. Trainer takes them away for label_smoothing_factor and compute_loss_func, "
                "which would drop the length loss; use the config's label_smoothing. To translate, call generate."
            )
        if decoder_input_ids is None:
            assert labels is not None
            decoder_input_ids, decoder_attention_mask = masked_targets(labels, config, wholly=not self.training), None
        is_source = self._real(input_ids, attention_mask, "source")
        is_target = self._real(decoder_input_ids, decoder_attention_mask, "target")
        is_hidden = torch.zeros_like(is_source)
        if self.training and labels is not None:
            is_drawn = torch.rand(input_ids.shape, device=input_ids.device) < config.source_mask_probability
            is_hidden = is_drawn & is_source & (input_ids != config.eos_token_id)
        source, length_logits = self.encode(input_ids.masked_fill(is_hidden, config.mask_token_id), is_source)
        states = self.decode(decoder_input_ids, is_target, self.decoder.remember(source, is_source))

        loss = None
        if labels is not None:
            is_counted = (decoder_input_ids == config.mask_token_id) & (labels >= 0)
            lengths = is_target.sum(dim=1) if target_lengths is None else target_lengths
            loss = self._token_loss(states[is_counted], labels[is_counted], config.label_smoothing)
            loss = loss + config.length_loss_weight * cross_entropy(length_logits, lengths)
            loss = loss + config.source_loss_weight * self._token_loss(source[is_hidden], input_ids[is_hidden], 0)
            if source_targets is not None:
                is_told, weight = source_targets >= 0, repair_scale * config.repair_loss_weight
                loss = loss + weight * self._token_loss(source[is_told], source_targets[is_told], 0)
        logits = None if self.training and labels is not None else self.lm_head(states)
        return MaskPredictOutput(loss, logits, length_logits, source)

    def encode(self, input_ids: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
        """Return the source's states, and the scores of each length. The head scores it less the source's."""
        states, most = self.encoder(self._embed(input_ids), is_real), self.config.max_position_embeddings
        differences = torch.arange(most + 1, device=is_real.device) - is_real.sum(dim=1, keepdim=True).clamp(min=1)
        return states[:, 1:], self.length_head(states[:, 0]).float().gather(1, differences + most)

    def decode(self, decoder_input_ids: Tensor, is_real: Tensor, memories: list[Memory]) -> Tensor:
        return self.decoder(self._embed(decoder_input_ids), is_real, memories)

    @torch.no_grad()
    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        *,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        **options: Any,
    ) -> Tensor | GenerateBeamEncoderDecoderOutput:
        """Translate. Each row ends with the end token, and an empty source gets that alone.

        Args:
            **options: `num_beams` (5) is the number of lengths tried, and `num_iterations` (10) that of passes.
                `max_length` or `max_new_tokens` rules out longer lengths. `num_return_sequences`, `suppress_tokens` and
                `return_dict_in_generate` are as usual.
        """
        config, settings = self.config, self._settings(generation_config, options)
        if (ids := inputs if input_ids is None else input_ids) is None:
            raise ValueError("generate needs input_ids.")
        is_real = self._real(ids, attention_mask, "source")
        source, length_logits = self.encode(ids, is_real)
        longest = min(settings["max_new_tokens"] or settings["max_length"], config.max_position_embeddings) - 1
        beams = min(settings["num_beams"], longest)
        lengths = length_logits[:, 1 : longest + 1].topk(beams).indices + 1
        lengths = (lengths * (is_real & (ids != config.eos_token_id)).any(dim=1, keepdim=True)).flatten()
        memories = [
            Memory(*(part.repeat_interleave(beams, dim=0) for part in memory))
            for memory in self.decoder.remember(source, is_real)
        ]
        banned = [config.pad_token_id, config.eos_token_id, config.mask_token_id, *(settings["suppress_tokens"] or ())]

        def predict(tokens: Tensor, is_masked: Tensor) -> Tensor:
            logits = self.lm_head(self.decode(tokens, tokens != config.pad_token_id, memories)[is_masked]).float()
            logits[:, banned] = -torch.inf
            return logits.log_softmax(dim=-1)

        passes = settings["num_iterations"]
        tokens, scores = mask_predict(predict, lengths, passes, config.mask_token_id, config.pad_token_id)
        tokens = pad(tokens, (0, 1), value=config.pad_token_id).scatter(1, lengths[:, None], config.eos_token_id)
        order = scores.view(-1, beams).argsort(dim=1, descending=True, stable=True)[
            :, : settings["num_return_sequences"]
        ]
        best = (order + beams * torch.arange(len(ids), device=ids.device)[:, None]).flatten()
        sequences = tokens[best, : int(lengths[best].max()) + 1]
        if settings["return_dict_in_generate"]:
            return GenerateBeamEncoderDecoderOutput(sequences=sequences, sequences_scores=scores[best])
        return sequences

    def _settings(self, generation_config: GenerationConfig | None, options: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in options.items() if value is not None and value is not False}
        if (generation_config or self.generation_config).do_sample and "do_sample" not in options:
            given["do_sample"] = True
        neutral = {name for name in _NEUTRAL_AT_1 if given.get(name) == 1}
        if unusable := sorted(set(given) - {*_SETTINGS, *_PASSED_OVER, *neutral}):
            raise ValueError(f"mask-predict decoding has no {unusable[0]}. Its settings are {', '.join(_SETTINGS)}.")
        defaults = {**_DECODING, "max_length": self.config.max_position_embeddings, "num_return_sequences": 1}
        settings = {}
        for name in _SETTINGS:
            stored = (getattr(holder, name, None) for holder in (generation_config, self.generation_config))
            settings[name] = next((v for v in (options.get(name), *stored) if v is not None), defaults.get(name))
        counts = {"num_beams": 1, "num_iterations": 1, "num_return_sequences": 1, "max_length": 2, "max_new_tokens": 2}
        for name, least in counts.items():
            if (value := settings[name]) is not None and (not isinstance(value, int) or value < least):
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if settings["num_return_sequences"] > settings["num_beams"]:  # type: ignore[operator]
            raise ValueError("num_return_sequences cannot be above num_beams, the number of lengths tried.")
        return settings

    def _real(self, ids: Tensor, attention_mask: Tensor | None, role: str) -> Tensor:
        is_real = ids != self.config.pad_token_id if attention_mask is None else attention_mask.bool()
        most = self.config.max_position_embeddings
        if ids.shape[1] > most and (length := int(is_real.sum(dim=1).max())) > most:
            raise ValueError(
                f"a {role} has {length} tokens, and this model takes at most {most}. Split it into sentences."
            )
        return is_real

    def _embed(self, ids: Tensor) -> Tensor:
        return self.shared(ids) * self.config.d_model**0.5

    def _token_loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        total = cross_entropy(self.lm_head(states).float(), labels, reduction="sum", label_smoothing=smoothing)
        return total / max(len(labels), 1)


def masked_targets(labels: Tensor, ids: MaskPredictConfig | PreTrainedTokenizerBase, wholly: bool = False) -> Tensor:
    """Return the decoder input for `labels`. The end token is padding there: the length already says where it is."""
    is_real = (labels >= 0) & (labels != ids.pad_token_id) & (labels != ids.eos_token_id)
    tokens = labels.masked_fill(~is_real, ids.pad_token_id)
    return tokens.masked_fill(is_real if wholly else random_masks(is_real), ids.mask_token_id)
