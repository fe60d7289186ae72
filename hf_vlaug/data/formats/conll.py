"""Read and write CoNLL files: a word and its tag on each line, and an empty line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from hf_vlaug.data.batch import Batch, rows_of, values_of
from hf_vlaug.data.cells import items_in
from hf_vlaug.data.columns import find_column, position
from hf_vlaug.data.labels import class_name
from hf_vlaug.data.source import (
    LONGEST_ROW,
    ROWS_AT_ONCE,
    DataSource,
    FileContents,
    check_width,
    chunks,
    file_format,
    lines_in,
    too_long,
)
from hf_vlaug.data.tags import usual_tag_column

CONLL_SUFFIXES = (".conll", ".conll2003", ".iob", ".iob2", ".bio", ".bioes", ".bilou", ".bmes", ".ner")
WORDS, TAGS, COMMENTS = "tokens", "tags", "comments"
_OTHER_FORMATS = (".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_DOCUMENT = "-DOCSTART-"
_LINES_JUDGED = 5000
_TAG = re.compile(r"O|[BIESLUM]([-_]\S+)?")
_HEADING = re.compile(r"((ner|bio|iob|pos)[_-]?)?(tag|label)s?|ner|entity", re.IGNORECASE)


class _ConllLayout(NamedTuple):
    names: list[str]  # Of a line's fields, but for the word's number.
    separator: str = "\t"
    first_number: int | None = None  # Where each line opens with its word's number.
    header: int = 0  # The line that names the fields, if one does.
    tags: frozenset[str] = frozenset()  # Those seen.
    has_entities: bool = False
    is_plain: bool = False  # It could be nothing else, whatever its name.
    is_likely: bool = False  # It has the shape, and no header of a table.


def is_conll(source: DataSource) -> bool:
    """Such files often go by names like train.txt or eng.testa."""
    path = Path(source.name)
    if (suffix := file_format(path)[0]) in CONLL_SUFFIXES:
        return True
    try:
        layout = _find_layout(source) if suffix not in _OTHER_FORMATS and path.is_file() else None
    except Exception:  # Its reader will say what is wrong with it.
        return False
    if layout and layout.is_likely and not layout.is_plain:
        raise ValueError("it looks like a CoNLL file. If it is one, rename it to .conll; if not, give it a header.")
    return bool(layout and layout.is_plain)


def read_conll(source: DataSource) -> FileContents:
    """Comments and the starts of documents are kept with the sentence below them, to be written back."""
    layout = _find_layout(source)
    fields = dict.fromkeys(layout.names, pa.list_(pa.string()))
    has_comments = any(row[COMMENTS] for _, row in islice(_sentences(source, layout), source.limit))
    schema = pa.schema(fields | ({COMMENTS: pa.string()} if has_comments else {}))
    rows = chunks(islice(_sentences(source, layout), source.limit))
    return FileContents(schema, (pa.RecordBatch.from_pylist(chunk, schema) for chunk in rows))


def _fields(line: str, separator: str) -> list[str]:
    """Between tabs, a word may hold a space. Unusual spaces, such as a no-break one, are always part of a word."""
    return re.split(r" *\t[ \t]*" if separator == "\t" and "\t" in line else r"[ \t]+", line)


def _lines(source: DataSource) -> Iterator[tuple[int, str]]:
    return enumerate((line.strip(" \t\r\n\ufeff") for line in lines_in(source)), start=1)


def _find_layout(source: DataSource) -> _ConllLayout:
    first = dict(islice(_lines(source), _LINES_JUDGED))
    filled = {number: line for number, line in first.items() if line and not line.startswith(("#", _DOCUMENT))}
    if not filled:
        raise ValueError("it has no rows.")
    separator = "\t" if 2 * sum("\t" in line for line in filled.values()) > len(filled) else " "
    split = {number: _fields(line, separator) for number, line in filled.items()}
    width = Counter(map(len, split.values())).most_common(1)[0][0]
    check_width("a line", width)
    top = min(split)
    header = top if len(split) > 1 and width > 1 and any(map(_HEADING.fullmatch, split[top][1:])) else 0
    rows = [row for number, row in split.items() if len(row) == width and number != header]
    columns, first_number = list(zip(*rows, strict=True)) or [()], None
    if width > 2 and all(re.fullmatch(r"\d+([-.]\d+)?", cell) for cell in columns[0]):
        first_number = int(columns.pop(0)[0] != "0")
    tagged = [n for n, column in enumerate(columns) if width > 1 and _share(map(_TAG.fullmatch, column)) > 0.5]
    if first_number is not None and not tagged and width > 3:
        raise ValueError("its words are numbered, and no column holds entity tags. Keep only the words and their tags.")
    # CoNLL-2003 has its entities after its chunks. Numbered files have theirs before the nested ones.
    place = tagged[-1 if first_number is None else 0] if tagged else len(columns) - 1
    names = [f"column_{number}" for number in range(1, len(columns) + 1)]
    names[place] = TAGS
    names[place == 0 and width > 1] = WORDS
    has_gaps = any(not first[number] for number in range(top, max(split)))
    has_words = len(rows) > len(split) / 2 and _share(" " in word for word in columns[names.index(WORDS)]) < 0.1
    tags = frozenset(columns[place])
    has_marks = has_gaps or (not header and any(tag[1:2] == "-" for tag in tags))
    is_plain = bool(tagged) and "O" in tags and has_words and has_marks
    wanted = source.text_columns[0]
    is_named = position(wanted) or any(wanted.casefold() in line.casefold() for line in islice(filled.values(), 50))
    is_likely = has_gaps and has_words and width > 1 and len(rows) >= len(split) - 1 and not is_named
    return _ConllLayout(names, separator, first_number, header, tags, bool(tagged), is_plain, is_likely)


def _share(found: Iterable[object]) -> float:
    counts = Counter(map(bool, found))
    return counts[True] / max(counts.total(), 1)


def _sentences(source: DataSource, layout: _ConllLayout) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each sentence's size, and its row."""
    names, skipped = layout.names, int(layout.first_number is not None)
    words: list[list[str]] = []
    comments, size = "", 0

    def row() -> dict[str, Any]:
        return {**dict(zip(names, zip(*words, strict=True), strict=True)), COMMENTS: comments}

    for number, line in _lines(source):
        if words and (not line or line.startswith(_DOCUMENT)):
            yield size, row()
            words, comments, size = [], "", 0
        if not line or number == layout.header:
            continue
        if (size := size + len(line)) > LONGEST_ROW:
            raise too_long(f"the sentence at line {number}")
        fields = _fields(line, layout.separator)
        if line.startswith(_DOCUMENT):
            comments += f"{line}\n\n"
        elif line.startswith("#") and not _is_a_word(fields, layout, is_first=not words):
            comments += f"{line}\n"
        elif len(fields) != len(names) + skipped:
            raise ValueError(
                f"line {number} has {len(fields)} field{'s' * (len(fields) > 1)}, but the usual line has "
                f"{len(names) + skipped}. Give each word a line with its tag, and each sentence an empty line after it."
            )
        else:
            words.append(fields[skipped:])
    if words:
        yield size, row()


def _is_a_word(fields: list[str], layout: _ConllLayout, is_first: bool) -> bool:
    """Tell the word "#", or a hashtag, from a comment."""
    if len(fields) != len(layout.names) or layout.first_number is not None or layout.names[0] == TAGS:
        return False
    if TAGS not in layout.names:
        return True
    tag = fields[layout.names.index(TAGS)]
    if layout.has_entities:
        return tag in layout.tags or bool(_TAG.fullmatch(tag))
    return not is_first or tag == "#" or (tag in layout.tags and "=" not in fields)


def columns_written(table: pa.Table, source: DataSource) -> list[str]:
    """Return the columns that make up a line, or refuse rows that a CoNLL file could not give back."""
    layout = _layout_for(table, source)
    for row in rows_of(table.select(layout.names)):
        _word_lines(row, layout, {})
    return [*layout.names, COMMENTS] if is_conll(source) else layout.names


def _layout_for(table: pa.Table, source: DataSource) -> _ConllLayout:
    if is_conll(source):
        return _find_layout(source)
    names, first = table.column_names, table.slice(0, ROWS_AT_ONCE)
    words = find_column("text", source.text_columns[0], names)
    tags = usual_tag_column(source.label_column, names, lambda name: values_of(first[name]), words)
    return _ConllLayout([words, find_column("label", tags or source.label_column, names)])


def conll_lines(rows: Iterable[dict[str, Any]], first: pa.Table, source: DataSource) -> Iterator[str]:
    """Lay the rows out as `source` is, if that is a CoNLL file too."""
    layout, has_comments, batch = _layout_for(first, source), is_conll(source), Batch(first)
    class_names = {name: batch.class_names(name) or () for name in layout.names}
    for row in rows:
        comments = row.get(COMMENTS, "") if has_comments else ""
        if row.get("is_adversarial"):  # A comment may quote the old text, and a copy starts no second document.
            starts = re.findall(f"(?m)^{_DOCUMENT}.*\n\n", comments)
            comments = "" if "source_id" in row else "".join(starts)
        if lines := _word_lines(row, layout, class_names):
            yield f"{comments}{''.join(lines)}\n"


def _word_lines(row: dict[str, Any], layout: _ConllLayout, class_names: Mapping[str, Sequence[str]]) -> list[str]:
    cells = {
        name: items_in(str(row[name]) if isinstance(row[name], int | float) else row[name]) for name in layout.names
    }
    columns = [[_field(item, class_names.get(name)) for item in items] for name, items in cells.items()]
    has_spans = any(isinstance(item, list | tuple | dict) for items in cells.values() for item in items)
    if has_spans or len(set(map(len, columns))) > 1:
        raise ValueError(
            f"a CoNLL output needs a tag for each word, which the row {' '.join(columns[0])!r:.60} lacks. "
            "Use a .jsonl output."
        )
    for field in (field for column in columns for field in column):
        if not field or field.strip(" ") != field or re.search(f"[\t\r\n{layout.separator}]", field):
            raise ValueError(f"a line of a CoNLL file cannot hold the word {field!r:.60}. Use a .jsonl output.")
    if layout.first_number is not None:
        columns.insert(0, [str(layout.first_number + place) for place in range(len(columns[0]))])
    return [f"{layout.separator.join(fields)}\n" for fields in zip(*columns, strict=True)]


def _field(item: object, class_names: Sequence[str] | None) -> str:
    """A word that an edit put in has no value in the other columns."""
    if class_names and isinstance(item, int):
        item = class_name(item, class_names)
    return "_" if item is None else str(item)
