"""Read the usual tag schemes alike: IOB1, IOB2, IOE, BIOES, BILOU, BMES and IO."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

# Whether a letter opens an entity, and whether it closes one.
_LETTERS = {letter: (letter in "BSUW", letter in "ELSUW") for letter in "BIMELSUW"}
_LETTER = f"(?P<letter>[{''.join(_LETTERS)}])"
_FORMS = [re.compile(form, re.I) for form in (f"{_LETTER}[-_](?P<kind>.+)", f"(?P<kind>.+)[-_]{_LETTER}", _LETTER)]
_UNTYPED = "entity"


class Tag(NamedTuple):
    """`kind` is the entity's type, or None outside all. A tag that does not open may still be an entity's first."""

    kind: str | None
    opens: bool = False
    closes: bool = False

    def goes_on_to(self, following: "Tag") -> bool:
        return self.kind is not None and self.kind == following.kind and not (self.closes or following.opens)


def entities_in(tags: Iterable[Tag]) -> list[range]:
    """Return each entity's words. No sequence is invalid: an entity lasts as long as its tags go on."""
    found: list[range] = []
    for number, (before, tag) in enumerate(pairwise([Tag(None), *tags])):
        if before.goes_on_to(tag):
            found[-1] = range(found[-1].start, number + 1)
        elif tag.kind is not None:
            found.append(range(number, number + 1))
    return found


class Scheme:
    """What each of a set of tags means. If they mark no entities, as parts of speech do not, each word counts as one.

    Attributes:
        has_letters: Every tag but O says where in its entity it stands, as "B-city", "city-B" and "B" do.
    """

    def __init__(self, names: Iterable[str]) -> None:
        names = list(dict.fromkeys(names))
        self.outside = next((name for name in names if name in ("O", "o")), None)
        inside = [name for name in names if name not in ("O", "o")]
        form = next((form for form in _FORMS if all(map(form.fullmatch, inside))), None)
        self.has_letters = form is not None
        self.marks_entities = self.has_letters or self.outside is not None
        self.tags = {name: self._read(name, form or _FORMS[0]) if name in inside else Tag(None) for name in names}
        self._names = {tag: name for name, tag in reversed(self.tags.items())}

    def entities(self, names: Sequence[str]) -> list[range]:
        return entities_in(map(self.tags.__getitem__, names))

    def resized(self, names: Sequence[str], count: int) -> list[str] | None:
        """Return the tags of `count` words that stand for these, which are all outside or all in one entity.

        Return None if they are neither, or if that takes a tag which the scheme lacks.
        """
        tags = [self.tags[name] for name in names]
        if all(tag.kind is None for tag in tags):
            return [names[0]] * count
        if not count or not all(tag.goes_on_to(following) for tag, following in pairwise(tags)):
            return None
        if count == len(names):
            return list(names)
        new = [Tag(tags[0].kind, tags[0].opens and n == 0, tags[-1].closes and n == count - 1) for n in range(count)]
        return [self._names[tag] for tag in new] if self._names.keys() >= set(new) else None

    def _read(self, name: str, form: re.Pattern[str]) -> Tag:
        if self.marks_entities and (match := form.fullmatch(name)):
            return Tag(match.groupdict().get("kind", _UNTYPED), *_LETTERS[match["letter"].upper()])
        return Tag(name) if self.marks_entities else Tag(name, opens=True, closes=True)
