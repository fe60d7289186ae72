"""A batch as a source is given it, and how its other columns follow the edits: by their offsets, or word by word."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.cells import items_in, like, list_in, number_in, words_in
from hf_vlaug.data.columns import words_of
from hf_vlaug.data.labels import NO_CLASS, LabelMap, class_name
from hf_vlaug.data.offsets import Offsets
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.tagged import TagList, WordsOfText, WordsWithColumns, joined

_HEADS = {"head", "heads", "parent", "parents", "governor", "column"}  # A CoNLL file's further columns have no names.
_PHRASES = {"NP", "VP", "PP", "ADVP", "ADJP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}
Changes = Mapping[str, Any]  # A row's new cells, by column.


class Labels(NamedTuple):
    """`values` is a list, "predicted", or None. `column` is where they were read.

    Attributes:
        are_in_running_text: The words are no list. Their tags come from the column's spans, once those are read.
        names: Those of the tags' numbers.
    """

    values: Any = None
    label_map: LabelMap | None = None
    column: str | None = None
    are_for_words: bool = False
    are_in_running_text: bool = False
    names: Sequence[str] = ()

    @property
    def are_for_a_list(self) -> bool:
        return self.are_for_words and not self.are_in_running_text


class Inputs:
    """One batch's texts, labels and targets.

    Args:
        sides: The text columns.
        numbers: The rows' places in the whole dataset, if known.
        replaces_texts: If not, only the labels follow the edits.

    Attributes:
        texts: A list for each side. Each text knows which of its parts other columns need to stay.
        targets: The class that each row's success must reach, if a column gives it.
        columns: All that an edit may change.
    """

    def __init__(
        self, batch: Batch, sides: list[str], labels: Labels, numbers: Sequence[int] | None, replaces_texts: bool = True
    ) -> None:
        self.batch, self.sides, self.labels, self.numbers = batch, sides, labels, numbers
        self.targets: list[int | None] | None = None
        tags = [labels.column] if labels.are_for_words and labels.column else []
        by_word = [sides[0], *tags, *batch.columns_by_word(sides[0])] if labels.are_for_a_list else []
        by_word += _spaced_tag_columns(batch, sides[0]) if by_word else []
        self._by_word = {name: batch.values(name) for name in by_word}
        self._schemes = {
            name: scheme
            for name, cells in self._by_word.items()
            if name not in (sides[0], *tags) and (scheme := _scheme_in(cells, batch.class_names(name)))
        }
        names = batch.names if replaces_texts else [*sides, *tags]
        names = [name for name in names if name in sides or name not in by_word]
        self._offsets = Offsets(names, batch.values, sides, labels.column, numbers, labels.are_for_a_list)
        self.columns = [*(self._by_word or sides), *self._offsets.columns]
        self.texts = [self._offsets.texts(side) for side in range(len(sides))]
        if labels.are_for_a_list:
            self.texts[0] = self._listed_words()
        elif labels.are_in_running_text:
            self.texts[0] = [WordsOfText(text or "") for text in self.texts[0]]
        if labels.are_in_running_text and labels.column:
            cells = enumerate(batch.values(labels.column))
            read = [None if cell is None else TagList(self._offsets.tags(row), labels.names) for row, cell in cells]
            self.labels = labels._replace(values=read)

    @property
    def originals(self) -> list[tuple[str | None, ...]]:
        return self.strings_in(self.batch)

    def strings_in(self, batch: Batch) -> list[tuple[str | None, ...]]:
        """Return each row's texts in the form that results have, from this batch or one with the same columns."""
        first, *second = map(batch.values, self.sides)
        first = [joined(words_in(cell)) for cell in first] if self._by_word else first
        return list(zip(first, *second, strict=True))

    def after(self, row: int, copy: AttackResult) -> Changes | None:
        """Return the cells in which a copy differs from its row, or None if the offsets cannot follow its edits."""
        if not copy.edits:
            return {}
        if (moved := self._offsets.after(row, copy.edits)) is None:
            return None
        if self._by_word:
            return moved | {name: self._word_cell(name, cells[row], copy) for name, cells in self._by_word.items()}
        return moved | {self.sides[edit.side]: (copy.text, copy.pair)[edit.side] for edit in copy.edits}

    def column(self, name: str, rows: Sequence[int], changes: Sequence[Changes]) -> Any:
        """Build one column for `rows`, each of which comes with its changes."""
        batch, cells = self.batch, self.batch.values(name)
        values = [new.get(name, cells[row]) for row, new in zip(rows, changes, strict=True)]
        is_text = name in self.sides and not self._by_word
        return batch.typed(values, batch.text_type(name)) if is_text else batch.like(name, values)

    def _listed_words(self) -> list[Sequence[str]]:
        """Other columns' entities must stay, and so must the numbers by which a column refers to words."""
        rows = list(map(words_in, self._by_word[self.sides[0]]))

        def numbers_words(name: str) -> bool:
            numbers = (map(number_in, list_in(cell) or ()) for cell in self._by_word[name])
            fit = (n is not None and n <= len(row) for row, own in zip(rows, numbers, strict=True) for n in own)
            return name != self.sides[0] and not _HEADS.isdisjoint(words_of(name)) and all(fit)

        keeps_words = any(map(numbers_words, self._by_word))
        further: list[list[TagList]] = [[] for _ in rows]
        for name, scheme in self._schemes.items():
            if not _marks_chunks(name, scheme):
                for own, cell in zip(further, self._by_word[name], strict=True):
                    tags = [tag or scheme.outside for tag in _tags_in(cell, self.batch.class_names(name))]
                    if None not in tags and set(tags) - {scheme.outside}:
                        own.append(TagList(tags, list(scheme.tags)))
        return [WordsWithColumns(words, keeps_words, own) for words, own in zip(rows, further, strict=True)]

    def _word_cell(self, name: str, cell: Any, copy: AttackResult) -> Any:
        if cell is None:
            return None
        if own := {self.labels.column: copy.tags, self.sides[0]: copy.words}.get(name):
            return like(cell, own)
        names = self.batch.class_names(name)
        new = _carried(_tags_in(cell, names), copy.origins, self._schemes.get(name))
        return [NO_CLASS if tag is None else names.index(tag) for tag in new] if names else like(cell, new)


def _tags_in(cell: Any, names: Sequence[str] | None) -> list[Any]:
    items = [] if cell is None else items_in(cell)
    return [class_name(number, names) for number in items] if names else items


def _spaced_tag_columns(batch: Batch, words: str) -> list[str]:
    """Return the columns of plain strings with a tag for each word."""
    lengths = [len(items_in(cell)) for cell in batch.values(words)]

    def fits(cells: list[Any]) -> bool:
        pairs = ((cell, length) for cell, length in zip(cells, lengths, strict=True) if cell is not None)
        are_in_line = all(isinstance(cell, str) and len(cell.split()) == length for cell, length in pairs)
        return are_in_line and _scheme_in(cells, None) is not None

    return [name for name in batch.names if fits(batch.values(name))]


def _marks_chunks(name: str, scheme: Scheme) -> bool:
    """Phrases cover nearly every word, and any word may stand in one."""
    kinds = {tag.kind for tag in scheme.tags.values()} - {None}
    return "chunk" in name.casefold() or "NP" in kinds or kinds <= _PHRASES


def _scheme_in(cells: list[Any], names: Sequence[str] | None) -> Scheme | None:
    """A further column may have tags too, as of phrases. Without names, it may take any tag of its scheme."""
    counts = Counter(tag for cell in cells for tag in _tags_in(cell, names) if isinstance(tag, str))
    scheme = Scheme(seen := list(names or counts))
    if not scheme.has_letters:  # A part of speech or a lemma may be "O" too, but is so less often.
        return scheme if 3 * counts[scheme.outside or "O"] > counts.total() else None
    if not scheme.outside and not any(name[1:] for name in seen):
        return None
    seen += [scheme.outside or "O"]
    letters = {name[0] for name in seen}
    letters |= set("BILU" if letters & {"L", "U"} else "BIES" if "S" in letters or letters >= {"B", "E"} else "I")
    ends = {name[1:] for name, tag in scheme.tags.items() if name[2:] == tag.kind}
    return scheme if names else Scheme([*seen, *(letter + end for letter in sorted(letters - {"O"}) for end in ends)])


def _carried(old: list[Any], origins: Sequence[int | None], scheme: Scheme | None) -> list[Any]:
    """Each part of a split word has its value. A new word has none, or O, or the tag of the chunk that it enters."""
    new = [(scheme and scheme.outside) if origin is None else old[origin] for origin in origins]
    for entity in scheme.entities(old) if scheme and None not in old else ():
        places = [at for at, origin in enumerate(origins) if origin in entity]
        places = list(range(places[0], places[-1] + 1)) if places else []
        resized = scheme and scheme.resized(old[entity.start : entity.stop], len(places))
        for at, tag in zip(places, resized or (), strict=False):
            new[at] = tag
    return new
