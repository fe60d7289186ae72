"""Translate many texts with any encoder-decoder, in batches of like length."""

from collections.abc import Sequence
from typing import Any

import torch

from hf_vlaug.runtime import batching
from hf_vlaug.runtime.memory import within_memory
from hf_vlaug.victims.translator import Translator


class TooLongError(ValueError):
    """`index` is the text's position among those given."""

    def __init__(self, index: int, tokens: int, window: int) -> None:
        super().__init__(index, tokens, window)
        self.index = index
        self.problem = f"has {tokens} tokens, and the model takes at most {window}. Split it into sentences."

    def __str__(self) -> str:
        return f"text {self.index} of the batch {self.problem}"


def encode_sources(translator: Translator, texts: Sequence[str | None], prefix: str = "") -> dict[int, list[int]]:
    """Return the ids of each text that is not blank, by its position. Nothing is ever cut."""
    present = {index: prefix + text for index, text in enumerate(texts) if text and text.strip()}
    with translator.borrowed():
        rows = translator.tokenizer(list(present.values()), verbose=False)["input_ids"] if present else []
    for index, ids in zip(present, rows, strict=True):
        if translator.window and len(ids) > translator.window:
            raise TooLongError(index, len(ids), translator.window)
    return dict(zip(present, rows, strict=True))


def translate(translator: Translator, texts: Sequence[str | None], prefix: str = "", **generation: Any) -> list[str]:
    """A blank text comes back empty."""
    sources, found = list(encode_sources(translator, texts, prefix).items()), [""] * len(texts)

    def translate_all() -> None:
        for batch in batching.plan_batches([len(ids) for _, ids in sources], translator.batch_tokens, 0.3):
            ids, is_real = translator.padded([sources[number][1] for number in batch])
            # Many models would stop after 20 tokens.
            most = min(translator.window or torch.inf, 3 * ids.shape[1] + 20)
            is_set = translator.is_mask_predict or {"max_length", "max_new_tokens"} & set(generation)
            limit = {} if is_set else {"max_length": most}
            written = translator.model.generate(input_ids=ids, attention_mask=is_real.long(), **limit, **generation)
            for number, text in zip(
                batch, translator.tokenizer.batch_decode(written, skip_special_tokens=True), strict=True
            ):
                found[sources[number][0]] = text.strip()

    with translator.borrowed():
        within_memory(translate_all, translator.batch_tokens)
    return found
