"""Our models' cards, and the `push_to_hub` that writes them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo
from transformers import PreTrainedModel

from hf_vlaug.hub import card_texts
from hf_vlaug.hub.card import Card, hub_id, listed, public_name, readme_in
from hf_vlaug.hub.pushing import push
from hf_vlaug.models.classifiers import WordClassifierConfig
from hf_vlaug.models.generators.base import GeneratorConfig
from hf_vlaug.models.generators.tagger import TaggerGeneratorConfig
from hf_vlaug.models.mask_predict.configuration_mask_predict import MaskPredictConfig
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.runtime.internals import under_adapter

_KINDS = {
    MaskPredictConfig: card_texts.MASK_PREDICT_MODEL,
    TaggerGeneratorConfig: card_texts.TAGGER_GENERATOR,
    GeneratorConfig: card_texts.GENERATOR,
    WordClassifierConfig: card_texts.WORD_CLASSIFIER,
}
_SIZES = ("vocab_size", "hidden_size", "num_hidden_layers", "max_position_embeddings", "free_words")


def card_of(model: PreTrainedModel, is_sharded: bool = False) -> Card:
    """Return what can be said of any model without its run. One process cannot read sharded weights."""
    config = model.config
    architecture = type(under_adapter(model)).__name__.removeprefix("FSDP")
    usual = card_texts.TRANSLATOR if config.is_encoder_decoder and model.can_generate() else card_texts.OTHER_MODEL
    usual = card_texts.CLASSIFIER if "SequenceClassification" in architecture else usual
    kind = next((kind for family, kind in _KINDS.items() if isinstance(config, family)), usual)
    base = getattr(config, "base_model", None) or model.name_or_path
    settings: dict[str, Any] = {"architecture": architecture, "base model": public_name(base)}
    settings["victim"] = public_name(getattr(config, "victim", None))
    settings |= {} if is_sharded else {"parameters": f"{model.num_parameters():,}"}
    settings |= {name: getattr(config, name, None) for name in _SIZES}
    settings["classes"] = None if model.can_generate() else list(config.id2label.values())
    metadata = {"base_model": hub_id(base), "tags": model.model_tags}
    card = Card(kind, settings, metadata=metadata)
    return card if is_sharded else replace(card, weights=digest_weights(model))


def push_with_card(
    self: PreTrainedModel,
    repo_id: str,
    *,
    max_shard_size: int | str = "50GB",
    tags: list[str] | str | None = None,
    **options: Any,
) -> CommitInfo:
    """Push the model, and its card. It takes the arguments of transformers' own `push_to_hub`."""
    card = card_of(self)
    tags = listed(self.model_tags) + listed(tags)
    return push(
        lambda folder: self.save_pretrained(folder, max_shard_size=max_shard_size),
        replace(card, metadata={**card.metadata, "tags": tags}),
        repo_id,
        local_readme=readme_in(Path(self.name_or_path)) if self.name_or_path else "",
        **options,
    )
