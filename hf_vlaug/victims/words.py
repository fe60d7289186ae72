"""A view of a text that needs no tokenizer."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

import regex
import torch

from hf_vlaug.data.lists import Labelling
from hf_vlaug.runtime.batching import default_token_budget
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.tokens import Span, Tokens


class WordReader:
    """Its tokens are whitespace-separated words, and it reads the whole text. `device` is for the helper models."""

    task = "text-classification"
    labelling: Labelling = "class"
    unknown_id = None

    def __init__(
        self,
        id2label: Mapping[int, str],
        device: torch.device,
        batch_tokens: int | None,
        special_tokens: Sequence[str] = (),
    ) -> None:
        self.id2label, self.device, self.special_tokens = dict(id2label), device, special_tokens
        self.batch_tokens = batch_tokens or default_token_budget(device)

    def identity(self) -> object:
        return self.id2label

    def borrowed(self) -> AbstractContextManager[None]:
        return torch.no_grad()

    def tokenize(self, rows: Sequence[Texts]) -> list[Tokens]:
        tokens = []
        for texts in rows:
            words = ((side, word) for side, text in enumerate(texts) for word in regex.finditer(r"\S+", text))
            spans: list[Span | None] = [Span(side, *word.span()) for side, word in words]
            tokens.append(Tokens([0] * len(spans), None, spans))
        return tokens
