"""Give a model and its tokenizer the `[BLK]` token, and put it into rows."""

import copy
import random
from collections.abc import Set

import torch
from torch import nn
from transformers import AddedToken, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.runtime.batching import IGNORED
from hf_vlaug.runtime.internals import wrap_trainable_tokens
from hf_vlaug.training.callback.token_rows import TokenRow
from hf_vlaug.victims.blank import BLANK_TOKEN


def prepare(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    """Add `[BLK]` to both, in place. Calling it again changes nothing, and the embeddings never shrink.

    `AdversarialCallback` calls this itself, except after `trainer.add_callback` and with `model_init`.
    """
    if not _tables(model):
        raise ValueError(
            "[BLK] cannot be added, as this model's token embeddings are a "
            f"{type(model.get_input_embeddings()).__name__}, which cannot grow. Edit the rows with hf_vlaug.Noise, "
            "and leave the callback out."
        )
    is_new = blank_id(tokenizer) is None
    if is_new:
        # It takes the space before it, so that "a [BLK] b" has no stray space token in any vocabulary.
        token = AddedToken(BLANK_TOKEN, lstrip=True, special=True, normalized=False)
        tokenizer.add_special_tokens({"extra_special_tokens": [token]}, replace_extra_special_tokens=False)
    blank = tokenizer.convert_tokens_to_ids(BLANK_TOKEN)
    if is_new or not is_prepared(model, tokenizer):
        _add_embedding(model, max(len(tokenizer), blank + 1), blank, tokenizer.mask_token_id)
    if hasattr(model, "peft_config"):
        _train_with_adapter(model, blank)


def blank_id(tokenizer: PreTrainedTokenizerBase) -> int | None:
    return tokenizer.get_added_vocab().get(BLANK_TOKEN)


def is_prepared(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> bool:
    blank = blank_id(tokenizer)
    return blank is not None and all(blank < table.num_embeddings for table in _tables(model))


def is_frozen_by_adapter(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> bool:
    if not hasattr(model, "peft_config"):
        return False
    embeddings = model.get_input_embeddings()
    if chosen := getattr(getattr(embeddings, "token_adapter", None), "token_indices", None):
        return all(blank_id(tokenizer) not in indices for indices in chosen.values())
    return not any(weight.requires_grad for weight in embeddings.parameters())


def with_blanks(
    row: TokenRow, blank: int, probability: float, framing: Set[int], window: int | None, rng: random.Random
) -> TokenRow:
    """Put `blank` before each token of the text with `probability`, as far as the window has room."""
    places = [place for place, token in enumerate(row.ids) if token not in framing]
    # A coin for each token would give some row several times its share, and the whole batch is padded to that row.
    count = min(int(probability * len(places) + rng.random()), len(places))
    if window is not None:
        count = min(count, max(window - len(row.ids), 0))
    ids, type_ids, tags = list(row.ids), list(row.type_ids), list(row.tags)
    for place in sorted(rng.sample(places, count), reverse=True):
        ids[place:place], type_ids[place:place] = [blank], type_ids[place : place + 1]
        tags[place:place] = [IGNORED] * bool(tags)
    return row._replace(ids=tuple(ids), type_ids=tuple(type_ids), tags=tuple(tags))


def _tables(model: PreTrainedModel) -> list[nn.Embedding]:
    """PEFT may have wrapped the embeddings, and may keep a second copy to train."""
    return [module for module in model.get_input_embeddings().modules() if isinstance(module, nn.Embedding)]


@torch.no_grad()
def _add_embedding(model: PreTrainedModel, size: int, blank: int, mask: int | None) -> None:
    known = len(_tables(model)[0].weight)
    if known < size:
        if not isinstance(model.get_input_embeddings(), nn.Embedding):
            raise ValueError(
                "PEFT has wrapped this model's embeddings, so they cannot grow. "
                "Call hf_vlaug.prepare(model, tokenizer) before get_peft_model."
            )
        with torch.random.fork_rng():  # New rows are drawn at random, which would shift the run's dropout.
            model.resize_token_embeddings(size, mean_resizing=False)
    for table in _tables(model):
        table.weight[blank] = table.weight[:known].mean(dim=0) if mask is None else table.weight[mask]


def _train_with_adapter(model: PreTrainedModel, blank: int) -> None:
    """An adapter freezes the embeddings. Make this one row a part of it."""
    embeddings = model.get_input_embeddings()
    if not isinstance(embeddings, nn.Embedding) or embeddings.weight.requires_grad:
        return
    name = getattr(model, "active_adapter", None) or model.active_adapters()[0]
    config = model.peft_config[name]
    if getattr(config, "trainable_token_indices", ()) is None:  # Only some kinds of adapter have the setting.
        config = model.peft_config[name] = copy.deepcopy(config)  # The user's may go on to a model without the token.
        config.trainable_token_indices = [blank]
        wrap_trainable_tokens(model, config, name)
