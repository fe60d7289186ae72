"""Decide which numbers of a table are offsets into its texts, and keep those in line through edits."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from statistics import mean
from typing import Any, NamedTuple

from hf_vlaug.data.cells import closed_like, number_in, opened, words_in
from hf_vlaug.data.columns import is_likely, words_of
from hf_vlaug.data.offset_candidates import SpanReference, may_point, pointers_in
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.protection import Span
from hf_vlaug.text.spans import SpannedText
from hf_vlaug.text.tagged import WordsOfText, joined

_OUT_OF_RANGE, _IN_RANGE, _AT_WORDS, _QUOTED = -1, 0, 1, 2  # How well a pointer fits a text.
_SURELY_SPANS = {"span", "entitie", "ent"}
_CHARACTERS = {"char", "character"}
_TILES = {"token", "word", "sent", "sentence", "mapping"}
_BEYOND_CHANCE = 5  # So many spans do not meet the edges of words by accident.
_WORDS_IN_A_NAME = 3


class FoundOffset(NamedTuple):
    row: int
    pointer: SpanReference


class Offsets:
    """The offsets of one batch.

    Args:
        values: Returns one of the columns in `names`.
        sides: The text columns.
        label: The column that is read as labels, if any.
        numbers: The rows' places in the whole dataset, from 0, if known.
        has_words: The first text is a list of words.
    """

    def __init__(
        self,
        names: Sequence[str],
        values: Callable[[str], list[Any]],
        sides: Sequence[str],
        label: str | None = None,
        numbers: Sequence[int] | None = None,
        has_words: bool = False,
    ) -> None:
        self._sides, self._label, self._numbers, self._has_words = sides, label, numbers, has_words
        self._cells = {name: values(name) for name in names}
        others = [name for name in names if name not in sides]
        self._read = {name for name in others if any(may_point(name, cell) for cell in self._cells[name])}
        self._pieces = cache(self._pieces_of)
        by_path: defaultdict[tuple[str, ...], list[FoundOffset]] = defaultdict(list)
        for row in range(len(self._cells[sides[0]])) if self._read else ():
            for pointer in pointers_in(self._row(row)):
                by_path[pointer.path].append(FoundOffset(row, pointer))
        self._side_of = {path: side for path, found in by_path.items() if (side := self._judged(found, by_path))}
        self._found: defaultdict[int, list[SpanReference]] = defaultdict(list)
        for row, pointer in (entry for path in self._side_of for entry in by_path[path]):
            self._found[row].append(pointer)
        self._spanned = cache(self._spanned_of)

    @property
    def columns(self) -> list[str]:
        """Those that an edit may change."""
        named = {name for found in self._found.values() for own in found for name in (own.path[0], *own.partners)}
        return [name for name in self._cells if name in named]

    def texts(self, side: int) -> list[Any]:
        """Return a text column as a source should be given it."""
        name = self._sides[side]
        cells = enumerate(self._cells[name])
        return [self._spanned(row, name).anchored if cell and row in self._found else cell for row, cell in cells]

    def tags(self, row: int) -> list[str]:
        """Return the label column's spans, as a tag for each of the text's `WordsOfText`."""
        return self._spanned(row, self._sides[0]).tags

    def after(self, row: int, edits: Sequence[Edit]) -> dict[str, Any] | None:
        """Return the cells that the edits change, or None if the offsets cannot follow them."""
        if row not in self._found:
            return {}
        cells = self._row(row)
        pointers = list(pointers_in(cells))
        for side, name in enumerate(self._sides):
            own = [pointer for pointer in pointers if self._side_of.get(pointer.path) == name]
            if not own or not (made := [Edit(e.kind, e.start, e.end, e.text) for e in edits if e.side == side]):
                continue
            if (moved := self._spanned(row, name).after(made)) is None:
                return None
            text, places = moved
            for pointer in own:
                if (span := self._span(pointer, row, name)) in places:
                    self._move(pointer, self._pieces(row, name).text[slice(*span)], text, places[span])
        before = self._row(row)
        changed = {name: cell for name, cell in cells.items() if cell != before[name]}
        return {name: closed_like(self._cells[name][row], cell) for name, cell in changed.items()}

    def _move(self, pointer: SpanReference, old: str, text: str, span: Span) -> None:
        for slot, at in zip((pointer.start, pointer.end), span, strict=True):
            if slot:
                slot.set(at)
        for slot in pointer.beside:
            if slot.get() == old != pointer.kind:
                slot.set(text[slice(*span)])

    def _row(self, row: int) -> dict[str, Any]:
        cells = {name: column[row] for name, column in self._cells.items() if name not in self._sides}
        read = {name: opened(cell) for name, cell in cells.items() if name in self._read}
        return {name: cell for name, cell in cells.items() if isinstance(cell, str)} | read

    def _pieces_of(self, row: int, name: str) -> WordsOfText:
        cell = self._cells[name][row]
        return WordsOfText(joined(words_in(cell)) if self._has_words and name == self._sides[0] else _text_in(cell))

    def _spanned_of(self, row: int, name: str) -> SpannedText:
        own = [pointer for pointer in self._found.get(row, ()) if self._side_of[pointer.path] == name]
        by_path: defaultdict[tuple[str, ...], list[tuple[Span, SpanReference]]] = defaultdict(list)
        for pointer in own:
            if span := self._span(pointer, row, name):
                by_path[pointer.path].append((span, pointer))
        pieces, entities, fixed, tiles = self._pieces(row, name), [], [], []
        for path, found in by_path.items():
            spans = [span for span, _ in found]
            if path[0] == self._label and all(pointer.kind for _, pointer in found):
                entities += [(span, str(pointer.kind)) for span, pointer in found]
            elif found[0][1].hints & _TILES and sum(len(pieces.under(span)) for span in spans) >= len(pieces):
                tiles += spans
            else:
                fixed += spans
        return SpannedText(pieces, entities, fixed, tiles, any(pointer.counts_words for pointer in own))

    def _span(self, pointer: SpanReference, row: int, name: str) -> Span | None:
        """One end alone stands for what is quoted beside it, or else for the word there. -1 stands for none."""
        start, end = (number_in(slot.get()) if slot else None for slot in (pointer.start, pointer.end))
        if pointer.counts_words or (pointer.kind is None and (start == end == 0 or -1 in (start, end))):
            return None
        if start is not None and end is not None:
            return start, end
        pieces, at = self._pieces(row, name), start if start is not None else (end or 0) - 1
        for quote in sorted((slot.get() for slot in pointer.beside), key=len, reverse=True):
            first = at if start is not None else at + 1 - len(quote)
            if quote and quote != pieces.text and first >= 0 and pieces.text.startswith(quote, first):
                return first, first + len(quote)
        word = next((pieces.spans[word] for word in pieces.under((at, at + 1))), (at, at + 1))
        return (at, word[1]) if start is not None else (word[0], at + 1)

    def _fit(self, found: FoundOffset, name: str) -> int:
        pieces, span = self._pieces(found.row, name), self._span(found.pointer, found.row, name)
        if not span or not 0 <= span[0] <= span[1] <= len(pieces.text):
            return _OUT_OF_RANGE
        quote = pieces.text[slice(*span)].strip()
        if quote and quote != pieces.text and any(slot.get().strip() == quote for slot in found.pointer.beside):
            return _QUOTED
        return _AT_WORDS if pieces.are_whole(span) else _IN_RANGE

    def _judged(self, found: list[FoundOffset], by_path: dict[tuple[str, ...], list[FoundOffset]]) -> str | None:
        """Return the text column that one place in the rows points into, or None if it is about something else."""
        first = found[0].pointer
        is_label = first.path[0] == self._label and first.kind is not None
        if any(pointer.has_a_fraction for _, pointer in found):
            return None
        if first.counts_words:
            return self._judged_as_words(found, by_path)
        found = [entry for entry in found if self._span(entry.pointer, entry.row, self._sides[0])]
        if not found or (first.is_vague and (first.path[0] == self._label or is_likely("label", first.path[0]))):
            return None
        strings = [name for name in self._cells if name not in self._read and any(map(_text_in, self._cells[name]))]
        fits = {name: [self._fit(entry, name) for entry in found] for name in {*self._sides, *strings}}

        def likelihood(name: str) -> tuple[float, bool]:
            return mean(fits[name]), any(hint in word for hint in first.hints for word in words_of(name))

        side = self._sides[0] if is_label else max(self._sides, key=likelihood)
        if not is_label and any(likelihood(name) > max(likelihood(side), (0.5, True)) for name in strings):
            return None  # They point into a text that is not edited.
        if self._end_one_short(found, fits[side], side):
            raise ValueError(
                f'the spans in column "{first.path[0]}" end one character short of their words. An end must be '
                "exclusive: add 1 to each. If the column holds something else, rename it."
            )
        if not is_label and self._seem_to_count_words(found, fits[side], side):
            raise _refusal(first)
        if not self._are_offsets(found, fits[side], is_label):
            return None
        is_in_doubt = not is_label and [*map(likelihood, self._sides)].count(likelihood(side)) > 1
        if is_in_doubt or self._has_words or not self._are_plain(found, fits[side], side, is_label):
            raise _refusal(first)
        for entry, fit in zip(found, fits[side], strict=True):
            self._check(entry, side, fit, is_label)
        return side

    def _are_offsets(self, found: list[FoundOffset], fits: list[int], is_label: bool) -> bool:
        first, inside = found[0].pointer, [fit for fit in fits if fit != _OUT_OF_RANGE]
        if is_label or (first.kind and first.hints & _SURELY_SPANS) or 2 * fits.count(_QUOTED) > len(fits):
            return True
        highest, hits = max(max(pointer.numbers) for _, pointer in found), sum(fit >= _AT_WORDS for fit in fits)
        if not first.is_named_as_one or (highest < 2 and first.hints.isdisjoint({*_CHARACTERS, "answer"})):
            return bool(first.start and first.end) and highest > 2 and _nearly_all(hits, len(fits))
        if first.is_bare:
            return 2 * hits > len(fits)
        return len(inside) == len(fits) or (2 * len(inside) >= len(fits) and mean(inside) >= _AT_WORDS / 2)

    def _are_plain(self, found: list[FoundOffset], fits: list[int], side: str, is_label: bool) -> bool:
        """Offsets that seldom meet the edges of words may count words, or something else."""
        first, missed = found[0].pointer, fits.count(_IN_RANGE)
        if not all(pointer.is_legible for _, pointer in found):
            return False
        if is_label or (first.kind and first.hints & _SURELY_SPANS) or first.hints & _CHARACTERS or _QUOTED in fits:
            return True
        if not first.is_bare:
            return not missed or bool(first.start and first.end and 2 * missed < len(fits))
        texts = [self._pieces(row, side) for row, _ in found]
        if not first.kind and sum(map(len, texts)) > 0.7 * sum(len(pieces.text) for pieces in texts):
            return False  # In a script without spaces, any number meets an edge.
        hits = fits.count(_AT_WORDS)
        return _nearly_all(hits, len(fits)) and (hits >= _BEYOND_CHANCE or not _look_like_times(found))

    def _end_one_short(self, found: list[FoundOffset], fits: list[int], side: str) -> bool:
        """In Korean, a span rightly stops before its word's last syllable, which is a particle."""
        first, short = found[0].pointer, 0
        for (row, pointer), fit in zip(found, fits, strict=True):
            pieces, (start, end) = self._pieces(row, side), self._span(pointer, row, side) or (0, 0)
            if fit == _IN_RANGE and pointer.start and pointer.end and pieces.are_whole((start, end + 1)):
                short += not "가" <= pieces.text[end] <= "힣"
        is_named = first.kind or (first.is_named_as_one and not _look_like_times(found))
        return 4 * short >= 3 * len(found) and bool(is_named or short >= _BEYOND_CHANCE)

    def _seem_to_count_words(self, found: list[FoundOffset], fits: list[int], side: str) -> bool:
        """The name says so, or the word with that number is quoted beside it, or each span is as long as a name."""
        first, quoted = found[0].pointer, 0
        if 2 * fits.count(_QUOTED) > len(fits) or first.hints & _CHARACTERS or not self._fit_as_words(found):
            return False
        for row, pointer in found:
            pieces, at = self._pieces(row, side), int(pointer.numbers[0])
            near = {word for words in (pieces, pieces.text.split()) for word in words[max(at - 1, 0) : at + 1]}
            quoted += any(slot.get() in near for slot in pointer.beside if not is_likely("label", str(slot.key)))
        if first.may_count_words or 2 * quoted > len(found):
            return True
        lengths = [pointer.numbers[-1] - pointer.numbers[0] for _, pointer in found]
        are_names = min(lengths) >= 0 and mean(lengths) <= _WORDS_IN_A_NAME and fits.count(_AT_WORDS) < len(fits)
        is_a_span = first.start and first.end and first.is_legible and first.is_named_as_one and first.is_bare
        return bool(
            is_a_span and are_names and not _look_like_times(found) and max(p.numbers[-1] for _, p in found) > 1
        )

    def _fit_as_words(self, found: list[FoundOffset]) -> bool:
        most = (max(len(self._pieces(row, name)) for name in self._sides) + 1 for row, _ in found)
        return all(max(pointer.numbers) <= limit for (_, pointer), limit in zip(found, most, strict=True))

    def _judged_as_words(
        self, found: list[FoundOffset], by_path: dict[tuple[str, ...], list[FoundOffset]]
    ) -> str | None:
        """Numbers of words stay true if the words do. That is seen to where they accompany a span of characters."""
        first = found[0].pointer
        if not self._has_words and len(first.path) > 1:
            others = (own for path, own in by_path.items() if path[:-1] == first.path[:-1])
            if spans := next((own for own in others if not own[0].pointer.counts_words), None):
                return self._judged(spans, by_path)
        if self._fit_as_words(found):
            raise _refusal(first)
        return None

    def _check(self, found: FoundOffset, side: str, fit: int, is_label: bool) -> None:
        row, pointer = found
        text, (start, end) = self._pieces(row, side).text, self._span(pointer, row, side) or (0, 0)
        place = "a row" if self._numbers is None else f"row {self._numbers[row] + 1}"
        fault = f'column "{pointer.path[0]}" has the span {start} to {end} in {place}, {text[:]!r:.60},'
        if fit == _OUT_OF_RANGE:
            raise ValueError(f"{fault} which has {len(text)} characters. Mend or remove it.")
        quote = next((slot.get() for slot in pointer.beside if slot.key == "text"), None)
        if is_label and quote is not None and quote.strip().casefold() != text[start:end].strip().casefold():
            raise ValueError(
                f"{fault} where {text[start:end]!r:.40} stands, and not {quote!r:.40}. "
                "Offsets must count characters as Python does, in which an emoji is one."
            )


def _nearly_all(hits: int, count: int) -> bool:
    return hits == count or (hits >= _BEYOND_CHANCE and 5 * hits >= 4 * count)


def _look_like_times(found: list[FoundOffset]) -> bool:
    """They are floats, or each row starts where the one before it ends."""
    pointers = [pointer for _, pointer in found]
    are_chained = len(found) > 1 and all(one.numbers[-1] == other.numbers[0] for one, other in pairwise(pointers))
    are_chained = are_chained and pointers[0].numbers[0] < pointers[-1].numbers[0]
    return are_chained or any(pointer.start and isinstance(pointer.start.get(), float) for pointer in pointers)


def _text_in(cell: Any) -> str:
    return cell if isinstance(cell, str) else ""


def _refusal(pointer: SpanReference) -> ValueError:
    return ValueError(
        f'column "{pointer.path[0]}" seems to hold places in the text, which would not follow the edits. Remove it, '
        'or rename it if it holds something else. Offsets of characters, as in "start_char" and "end_char", do follow.'
    )
