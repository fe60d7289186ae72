"""A running text's character spans, seen as tags, so that they follow edits as tags do."""

from collections.abc import Sequence

from hf_vlaug.text.edits import Edit
from hf_vlaug.text.protection import ProtectedText, Span
from hf_vlaug.text.tagged import Tagged, WordsOfText


class SpannedText:
    """Tags cannot show an entity that overlaps another, or that ends inside a word. Its words are never edited.

    Args:
        entities: Labelled spans, whose words may be misspelt.
        fixed: Spans whose text must stay.
        tiles: Spans that cover the whole text, as its tokens do. Each word must then stay one word.
        keeps_words: The same, for another reason.
    """

    def __init__(
        self,
        pieces: WordsOfText,
        entities: Sequence[tuple[Span, str]],
        fixed: Sequence[Span],
        tiles: Sequence[Span],
        keeps_words: bool,
    ) -> None:
        self._pieces, self._spans = pieces, {*fixed, *tiles, *(span for span, _ in entities)}
        tags, kept = ["O"] * len(pieces), {*fixed, *(span for span in self._spans if not pieces.are_whole(span))}
        for span, kind in sorted(entities, key=lambda entity: (entity[0][0] - entity[0][1], entity)):  # Longest first.
            words = pieces.under(span)
            if span[0] < span[1] and words and all(tags[word] == "O" for word in words):
                tags[words.start : words.stop] = [f"B-{kind}", *[f"I-{kind}"] * (len(words) - 1)]
            else:
                kept.add(span)
        self.tags, self._names = tags, ["O", *(f"{letter}-{kind}" for _, kind in entities for letter in "BI")]
        self._kept = {span: self._widened(span) for span in kept}
        self.anchored = ProtectedText(pieces.text[:], sorted(self._kept.values()), keeps_words or bool(tiles))

    def after(self, edits: Sequence[Edit]) -> tuple[str, dict[Span, Span]] | None:
        """Return the edited text and each span's place in it, or None if one would be lost."""
        spellings = tuple((name, name) for name in self._names)
        row = Tagged(
            tuple(self._pieces),
            tuple(self.tags),
            spellings,
            running=self.anchored,
            keeps_words=self.anchored.keeps_words,
        )
        if (edited := row.after(edits)) is None:
            return None
        places = {}
        for span in self._spans:
            if span in self._kept:  # Other edits stand wholly before it or behind it.
                before = (edit for edit in map(row.narrowed, edits) if edit.end <= self._kept[span][0])
                shift = sum(len(edit.text) - (edit.end - edit.start) for edit in before)
                places[span] = span[0] + shift, span[1] + shift
            else:
                words = self._pieces.under(span)
                own = [at for at, origin in zip(edited.spans, edited.origins, strict=True) if origin in words]
                places[span] = own[0][0], own[-1][1]
        return edited.text, places

    def _widened(self, span: Span) -> Span:
        edges = [edge for word in self._pieces.under(span) for edge in self._pieces.spans[word]]
        return min([span[0], *edges]), max([span[1], *edges])
