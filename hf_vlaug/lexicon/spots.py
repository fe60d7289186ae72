"""The words of a text that the label-keeping kinds may edit."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hf_vlaug.lexicon.fixed_words import is_fixed
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.words import find_unspaced_letters, find_words

_TRAIL = re.compile(r"[,.!?]*+ ?")
_SPLIT_NEGATION = re.compile(r" n['’]t\b", re.IGNORECASE)  # Tokenised text writes "ca n't".
_LONGEST_WORD = 40


@dataclass(slots=True)
class Spot:
    """A word, or one letter of a script without spaces.

    An edit here may reach up to `limit`: over the next word if that is a spot too, or else over the marks that follow.
    """

    text: str
    side: int
    start: int
    end: int
    limit: int
    word: str
    is_unspaced: bool = False

    @property
    def after(self) -> str:
        return self.text[self.end : self.limit]

    @property
    def previous(self) -> str:
        """The word before, in lower case and with its marks."""
        return "".join(self.text[max(self.start - _LONGEST_WORD, 0) : self.start].split()[-1:]).lower()

    def edit(self, start: int, end: int, text: str) -> Edit:
        return Edit("insert" if start == end else "replace" if text else "delete", start, end, text, self.side)

    def claim(self, edit: Edit) -> range:
        """Return the offsets that no other edit may claim. With a word's end among them, a word takes one edit."""
        return range(self.start, max(self.end, edit.end) + (not self.is_unspaced and edit.text == ""))


def find_spots(
    text: str,
    side: int = 0,
    language: str | None = "en",
    protected: Sequence[tuple[int, int]] = (),
    reserved: Collection[str] = (),
) -> list[Spot]:
    """List them in order, without negations, numbers and what is `protected`."""
    closed = {offset for start, end in protected for offset in range(start, end)}
    if "n't" in (lower := text.lower()) or "n’t" in lower:
        closed.update(found.start() - 1 for found in _SPLIT_NEGATION.finditer(text))
    spots: list[Spot] = []
    for start, end, is_plain in find_words(text, reserved):
        if not is_plain or end - start > _LONGEST_WORD or is_fixed(word := text[start:end], language):
            continue
        if closed and not closed.isdisjoint(range(start, end)):
            continue
        if spots and spots[-1].limit == start == spots[-1].end + 1 and text[start - 1] == " ":
            spots[-1].limit = end
        limit = end + 1 if text[end : end + 1] == " " else _TRAIL.match(text, end).end()  # type: ignore[union-attr]
        spots.append(
            Spot(text, side, start, end, limit if not closed or closed.isdisjoint(range(end, limit)) else end, word)
        )
    if text.isascii():
        return spots
    for start, end in find_unspaced_letters(text, reserved):
        if start not in closed and not is_fixed(text[start:end], language):
            spots.append(Spot(text, side, start, end, end, text[start:end], is_unspaced=True))
    return sorted(spots, key=lambda spot: spot.start)
