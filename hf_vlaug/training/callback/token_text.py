"""The way from a row's token ids to text, and back.

A step's edits go back as splices, so all that is not edited keeps its ids. An attack gets whole texts, and its
examples are encoded as its victim encoded them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel
from transformers import PreTrainedTokenizerBase

from hf_vlaug.runtime.batching import IGNORED
from hf_vlaug.runtime.vocabulary import encode_words, pieces_by_word
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.tagged import joined
from hf_vlaug.training.callback.spacing import takes_no_space
from hf_vlaug.training.callback.token_rows import TokenRow
from hf_vlaug.victims.tokens import tokenize

_REMEMBERED = 200_000
_LEAST_LIKENESS = 0.5


class Splice(NamedTuple):
    """Put `ids` in place of a row's tokens from `start` to `end`."""

    start: int
    end: int
    ids: tuple[int, ...]
    tags: tuple[int, ...] = ()

    @property
    def growth(self) -> int:
        return len(self.ids) - (self.end - self.start)

    def overlaps(self, other: "Splice") -> bool:
        return self.start < other.end and other.start < self.end


class RowText(NamedTuple):
    """A chunk is a run of tokens with no space in it. Each has its offset in `text`, and its span of tokens."""

    ids: tuple[int, ...]
    text: str
    offsets: list[int]
    spans: list[tuple[int, int]]

    def chunks(self, start: int, end: int) -> range:
        """Return the chunks that a span of the text touches."""
        first = bisect_right(self.offsets, start) - 1
        return range(
            first, max(bisect_left(self.offsets, end + (self.text[end - 1 : end] == " " and start < end)), first + 1)
        )

    def tokens(self, start: int, end: int) -> slice:
        chunks = self.chunks(start, end)
        return slice(self.spans[chunks[0]][0], self.spans[chunks[-1]][1])


class TokenText:
    """It assumes nothing of a tokenizer but that it decodes and encodes."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer
        self.textless = frozenset(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        self._anchor, capital, spaced, unspaced = map(tuple, encode_words(tokenizer, ["a", "A", "a . a", "a.a"]))
        self.loses_case, self.loses_spaces = capital == self._anchor, spaced == unspaced
        self._decoded = lru_cache(_REMEMBERED)(self._decode)
        self._edges = lru_cache(_REMEMBERED)(self._find_edges)

    @cached_property
    def _frame(self) -> set[int]:
        """The ids that the tokenizer puts around and between texts."""
        return {*self.tokenizer("a")["input_ids"], *self.tokenizer("a", "a")["input_ids"]} & self.textless

    def read(self, row: TokenRow) -> RowText:
        spans: list[tuple[int, int]] = []
        may_end = False
        for place, token in enumerate(row.ids):
            if token not in self.textless:
                may_start, may_end_next = self._edges(token)
                if spans and spans[-1][1] == place and not (may_end and may_start):
                    spans[-1] = spans[-1][0], place + 1
                else:
                    spans.append((place, place + 1))
                may_end = may_end_next
        words = [self._decoded(row.ids[start:end]).strip() for start, end in spans]
        if self.loses_spaces:
            words, spans = _with_marks_joined(words, spans)
        # A line break stands for the tokens between two texts.
        gaps = [" " if end == start else "\n" for (_, end), (start, _) in pairwise(spans)]
        text = "".join(word + gap for word, gap in zip(words, [*gaps, ""], strict=False))
        return RowText(row.ids, text, list(accumulate((len(word) + 1 for word in words), initial=0)), spans)

    def starts_a_word(self, token: int) -> bool:
        return self._edges(token)[0]

    def stands_alone(self, token: int) -> bool:
        """A mark does, though a decoder may join it to the word before."""
        return self.starts_a_word(token) or self._decoded((token,)).strip() in tuple(".,!?")

    def as_read(self, text: str) -> str:
        return self.read(TokenRow(tuple(encode_words(self.tokenizer, [text])[0]))).text

    def word_starts(self, row: TokenRow) -> list[int]:
        """Return where a tagger's words begin. Some scripts tag every token of a word, and others its first alone."""
        tagged = [at for at, tag in enumerate(row.tags) if tag != IGNORED]
        return tagged[:1] + [at for at in tagged[1:] if self.starts_a_word(row.ids[at])]

    def texts(self, row: TokenRow) -> Texts | None:
        """Return the text or pair that encodes to these ids, or else most nearly. None is for ids with another frame.

        Unlike `read`, this keeps the special tokens within a text, and every kind of space.
        """
        if row.tags:
            spans = pairwise([*self.word_starts(row), len(row.ids)])
            words = (self.tokenizer.decode(row.ids[start:end], skip_special_tokens=True) for start, end in spans)
            return (joined(word.replace(" ", "") for word in words),)
        inner = [place for place, token in enumerate(row.ids) if token not in self._frame]
        if not inner:
            return None
        runs = [tuple(run) for is_frame, run in groupby(row.ids, self._frame.__contains__) if not is_frame]
        whole = [row.ids[inner[0] : inner[-1] + 1]]  # Users join fields with the separator, into one text.
        nearest, best = None, _LEAST_LIKENESS
        for sides in (runs, whole) if len(runs) == 2 else (whole,):
            texts = tuple(map(self._spaced, sides))
            if (again := self.encoded(texts, row)) == row:
                return texts
            # Unknown tokens, and a cut in mid-character, do not come back as they were.
            frames = [[token for token in ids if token in self._frame] for ids in (row.ids, again.ids)]
            if frames[0] == frames[1] and (likeness := Indel.normalized_similarity(row.ids, again.ids)) > best:
                nearest, best = texts, likeness
        return nearest

    def encoded(self, texts: Texts, like: TokenRow) -> TokenRow:
        (tokens,) = tokenize(self.tokenizer, [texts], None, locates=False)
        type_ids = (tokens.type_ids or [0] * len(tokens.ids)) if like.type_ids else ()
        return like._replace(ids=tuple(tokens.ids), type_ids=tuple(type_ids))

    def splices(self, edits: Sequence[tuple[RowText, Edit]]) -> list[Splice | None]:
        """Encode the chunks that each edit touches. None is for those that do not encode as they were, or no change."""
        versions, places = [], []
        for row, edit in edits:
            chunks = row.chunks(edit.start, edit.end)
            start, end = row.offsets[chunks[0]], row.offsets[chunks[-1] + 1] - 1
            versions += [row.text[start:end], row.text[start : edit.start] + edit.text + row.text[edit.end : end]]
            places.append(row.tokens(edit.start, edit.end))
        spaced = pieces_by_word(self.tokenizer, versions)
        found = []
        for (row, _), place, old, new in zip(edits, places, versions[::2], versions[1::2], strict=True):
            before, after = spaced[old], spaced[new]
            if before != row.ids[place]:  # A text's first word may have no space before it.
                before, after = map(tuple, self.tokenizer([old, new], add_special_tokens=False)["input_ids"])
            is_sound = before == row.ids[place] != after and self.textless.isdisjoint(after)
            found.append(Splice(place.start, place.stop, after) if is_sound else None)
        return found

    def _spaced(self, ids: tuple[int, ...]) -> str:
        text = self._decode(ids)
        if not self.loses_spaces:
            return text
        words = text.split(" ")
        return "".join(" " * (not bound) + word for word, bound in zip(words, takes_no_space(words), strict=True))[1:]

    def _decode(self, ids: tuple[int, ...]) -> str:
        return self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)

    def _find_edges(self, token: int) -> tuple[bool, bool]:
        """Tell whether a word can start with this token, and whether one can end with it."""
        after, before = self._decode((*self._anchor, token)).lstrip(), self._decode((token, *self._anchor)).rstrip()
        return after[1:2].isspace(), len(before) < 2 or before[-2].isspace()


def fitting(splices: Iterable[Splice | None], room: float) -> list[Splice]:
    """Keep those that overlap no earlier one, while the row may still grow by `room` tokens."""
    chosen: list[Splice] = []
    for splice in filter(None, splices):
        if splice.growth <= room and not any(map(splice.overlaps, chosen)):
            chosen.append(splice)
            room -= splice.growth
    return chosen


def spliced(row: TokenRow, splices: Sequence[Splice]) -> TokenRow:
    """`splices` must not overlap."""
    ids, type_ids, tags = list(row.ids), list(row.type_ids), list(row.tags)
    for start, end, new, new_tags in sorted(splices, reverse=True):
        ids[start:end], type_ids[start:end] = new, type_ids[start : start + 1] * len(new)
        tags[start:end] = new_tags
    return row._replace(ids=tuple(ids), type_ids=tuple(type_ids), tags=tuple(tags))


def _with_marks_joined(words: list[str], spans: list[tuple[int, int]]) -> tuple[list[str], list[tuple[int, int]]]:
    chunks: list[str] = []
    places: list[tuple[int, int]] = []
    for word, span, is_bound in zip(words, spans, takes_no_space(words), strict=True):
        if is_bound and places[-1][1] == span[0]:
            chunks[-1], places[-1] = chunks[-1] + word, (places[-1][0], span[1])
        else:
            chunks.append(word)
            places.append(span)
    return chunks, places
