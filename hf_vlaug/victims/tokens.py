"""A victim's view of a text: its tokens, and where each stands in the string."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import regex
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.text.diff import aligned
from hf_vlaug.text.draft import Texts

_NO_LIMIT = 1e20  # A tokenizer that states no limit gives a greater number.


class Span(NamedTuple):
    side: int
    start: int
    end: int


@dataclass(frozen=True)
class Tokens:
    """`spans` has None for the tokenizer's own tokens, such as `[CLS]`. `blanks` lists where blanks were put.

    `words` is for a tagger: the index of each word's first token, or -1 for a word that has none.
    """

    ids: list[int]
    type_ids: list[int] | None
    spans: list[Span | None]
    blanks: tuple[int, ...] = ()
    words: tuple[int, ...] = ()

    @cached_property
    def _located(self) -> tuple[list[int], list[tuple[int, int]], list[tuple[int, int]]]:
        placed = [(index, span) for index, span in enumerate(self.spans) if span and span.start < span.end]
        return (
            [index for index, _ in placed],
            [(span.side, span.start) for _, span in placed],
            [(span.side, span.end) for _, span in placed],
        )

    def covering(self, span: Span) -> list[int]:
        """Return the indices of the tokens that overlap `span`."""
        indices, starts, ends = self._located
        return indices[bisect_right(ends, (span.side, span.start)) : bisect_left(starts, (span.side, span.end))]

    def visible(self, side: int) -> Span:
        """Return the part of one side that truncation left."""
        spans = [span for span in self.spans if span and span.side == side]
        return Span(side, spans[0].start, spans[-1].end) if spans else Span(side, 0, 0)

    def index_of_gap(self, side: int, offset: int) -> int:
        """Return the index that a token inserted at this character offset would take."""
        indices, _, ends = self._located
        following = bisect_right(ends, (side, offset))
        if following < len(ends) and ends[following][0] == side:
            return indices[following]
        return indices[following - 1] + 1 if following else len(self.ids)

    def with_blanks(self, gaps: Sequence[int], placeholder: int, max_length: int | None) -> "Tokens":
        """Insert a token before each index in `gaps`. To make room, the longer side loses its last tokens."""
        excess = max(len(self.ids) + len(gaps) - max_length, 0) if max_length else 0
        sides = [[i for i, span in enumerate(self.spans) if span and span.side == side] for side in (0, 1)]
        dropped = set(max(sides, key=len)[::-1][:excess])
        # Each entry is (old index, whether it is an old token, blank number); sorting puts blanks first.
        order = sorted(
            [(index, True, 0) for index in range(len(self.ids)) if index not in dropped]
            + [(index, False, number) for number, index in enumerate(gaps)]
        )
        blanks = sorted((number, new) for new, (_, is_old, number) in enumerate(order) if not is_old)
        moved = {index: new for new, (index, is_old, _) in enumerate(order) if is_old}
        return Tokens(
            ids=[self.ids[index] if is_old else placeholder for index, is_old, _ in order],
            type_ids=self.type_ids and [self.type_ids[min(index, len(self.ids) - 1)] for index, _, _ in order],
            spans=[self.spans[index] if is_old else None for index, is_old, _ in order],
            blanks=tuple(new for _, new in blanks),
            words=tuple(moved.get(first, -1) for first in self.words),
        )


def model_window(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int | None:
    """Return the most tokens that the model reads, or None if it states no limit."""
    positions = getattr(model.config, "max_position_embeddings", None) or 0
    for name, module in model.named_modules():
        # RoBERTa and its kin number positions from after the padding id.
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            positions -= module.padding_idx + 1
            break
    positions -= getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", 0)  # A tuned prompt.
    return min((limit for limit in (positions, tokenizer.model_max_length) if 0 < limit < _NO_LIMIT), default=None)


def tokenize(
    tokenizer: PreTrainedTokenizerBase, rows: Sequence[Texts], max_length: int | None, locates: bool = True
) -> list[Tokens]:
    """Tokenise as the user's own call with `truncation=True` would. Rows are all single texts or all pairs.

    A forward pass needs no spans, which cost more than the tokens do.
    """
    batch = tokenizer(
        *(list(side) for side in zip(*rows, strict=True)),
        truncation=max_length is not None,
        max_length=max_length,
        return_special_tokens_mask=not tokenizer.is_fast,
        return_attention_mask=False,
    )
    type_ids = batch.get("token_type_ids", [None] * len(rows))
    tokens = []
    for row, ids in enumerate(batch["input_ids"]):
        spans: list[Span | None]
        if not locates:
            spans = []
        elif tokenizer.is_fast:
            encoding = batch.encodings[row]
            sides_and_offsets = zip(encoding.sequence_ids, encoding.offsets, strict=True)
            spans = [None if side is None else Span(side, *offsets) for side, offsets in sides_and_offsets]
        else:
            spans = _spans_by_alignment(tokenizer, rows[row], ids, batch["special_tokens_mask"][row])
        tokens.append(Tokens(ids, type_ids[row], spans))
    return tokens


def _spans_by_alignment(
    tokenizer: PreTrainedTokenizerBase, texts: Texts, ids: list[int], is_special: list[int]
) -> list[Span | None]:
    """Pure-Python tokenizers give no offsets, so each word is tokenised alone and matched to `ids`."""
    pieces = [
        (token, Span(side, *word.span(1)))
        for side, text in enumerate(texts)
        for word in regex.finditer(r"(?<!\s)\s*+(\w+|\S)", text)
        for token in tokenizer.encode(word[0], add_special_tokens=False)
    ]
    content = [-1 if special else token for token, special in zip(ids, is_special, strict=True)]
    spans: list[Span | None] = [None] * len(ids)
    for is_equal, own, alone in aligned(content, [token for token, _ in pieces]):
        if is_equal:
            spans[own] = [span for _, span in pieces[alone]]
    return spans


@contextmanager
def settings_kept(tokenizer: PreTrainedTokenizerBase) -> Iterator[None]:
    """Calling a fast tokenizer stores the call's truncation and padding in it. Put the user's back afterwards."""
    if not tokenizer.is_fast:
        yield
        return
    backend = tokenizer.backend_tokenizer
    truncation, padding = backend.truncation, backend.padding
    try:
        yield
    finally:
        backend.enable_truncation(**truncation) if truncation else backend.no_truncation()
        backend.enable_padding(**padding) if padding else backend.no_padding()
