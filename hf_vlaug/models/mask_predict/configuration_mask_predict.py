"""The settings of a mask-predict model. Sizes have BART's names."""

from typing import Any, ClassVar, Self

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

FORMAT_VERSION = 1


def _sizes(layers: int, width: int, inner: int, heads: int, dropout: float) -> dict[str, Any]:
    each = {"layers": layers, "ffn_dim": inner, "attention_heads": heads}
    halves = {f"{half}_{name}": value for half in ("encoder", "decoder") for name, value in each.items()}
    return {"d_model": width, "dropout": dropout, **halves}


PRESETS = {
    "tiny": _sizes(3, 128, 256, 4, 0.1),
    "small": _sizes(5, 256, 512, 4, 0.3),
    "base": _sizes(6, 512, 2048, 8, 0.3),
}


class MaskPredictConfig(PreTrainedConfig):
    """The defaults are the paper's base model, with the token ids of `train_joint_tokenizer`.

    Attributes:
        max_position_embeddings: The most tokens of a source, and of a translation.
        label_smoothing: Applied inside the model, as Trainer's own would drop the length loss.
        source_mask_probability: In training, this share of the source is masked too, and the encoder predicts it. That
            makes the encoder a masked LM, which suggests words to an attack.
        repair_loss_weight: Of the loss on `source_targets`, which `AdversarialCallback` gives with its edits.
    """

    model_type = "vlaug_mask_predict"
    attribute_map: ClassVar[dict[str, str]] = {"hidden_size": "d_model", "num_hidden_layers": "encoder_layers"}
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["length_logits", "encoder_last_hidden_state"]

    format_version: int = FORMAT_VERSION
    vocab_size: int = 32_000
    d_model: int = 512
    encoder_layers: int = 6
    decoder_layers: int = 6
    encoder_ffn_dim: int = 2048
    decoder_ffn_dim: int = 2048
    encoder_attention_heads: int = 8
    decoder_attention_heads: int = 8
    max_position_embeddings: int = 256
    activation_function: str = "relu"
    dropout: float = 0.3
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    label_smoothing: float = 0.1
    length_loss_weight: float = 0.1
    source_mask_probability: float = 0.04
    source_loss_weight: float = 0.1
    repair_loss_weight: float = 0.7
    pad_token_id: int = 0
    eos_token_id: int = 2
    mask_token_id: int = 3
    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True

    def __post_init__(self, **options: Any) -> None:
        if self.format_version != FORMAT_VERSION:
            raise ValueError(
                f"this mask-predict model has the format {self.format_version!r}, and this hf-vlaug reads only "
                f"{FORMAT_VERSION}. Upgrade hf-vlaug."
            )
        super().__post_init__(**options)
        for name in ("encoder_attention_heads", "decoder_attention_heads"):
            if getattr(self, name) < 1 or self.d_model % getattr(self, name):
                raise ValueError(f"d_model={self.d_model} must be a multiple of {name}={getattr(self, name)}.")
        ids = {name: getattr(self, name) for name in ("pad_token_id", "eos_token_id", "mask_token_id")}
        if len(set(ids.values())) < 3 or not all(isinstance(i, int) and 0 <= i < self.vocab_size for i in ids.values()):
            raise ValueError(f"mask-predict needs three different ids under vocab_size={self.vocab_size}, not {ids}.")

    @classmethod
    def from_preset(cls, preset: str, tokenizer: PreTrainedTokenizerBase | None = None, **settings: Any) -> Self:
        """`small` and `base` are the paper's; `tiny` suits a small corpus on a CPU. `tokenizer` gives the ids."""
        if preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}.")
        if tokenizer is not None:
            ids = {name: getattr(tokenizer, name) for name in ("pad_token_id", "eos_token_id", "mask_token_id")}
            settings = {"vocab_size": len(tokenizer), **ids, **settings}
        return cls(**PRESETS[preset] | settings)
