import re
from datetime import datetime
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook
from openpyxl.xml.constants import SHEET_MAIN_NS

LINES = [["text", "label"], ["Cold.", 0], ["Good.", 1]]
ROWS = [{"text": "Cold.", "label": 0}, {"text": "Good.", "label": 1}]


def workbook(**sheets):
    book = Workbook()
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    return book


def edited(lines, change):
    """Return a workbook's bytes, with `change` made to its sheet's XML."""
    workbook(rows=lines).save(old := BytesIO())
    with ZipFile(old) as parts, ZipFile(new := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name in parts.namelist():
            archive.writestr(name, change(parts.read(name)) if name.endswith("sheet2.xml") else parts.read(name))
    return new.getvalue()


def test_the_table_is_found_among_notes_titles_and_empty_cells(read):
    lines = [["Reviews, May"], [], *([None, *line] for line in LINES), [None, " "]]
    assert read("a.xlsx", workbook(notes=[["Read me", "first"]], rows=lines)) == ROWS
    assert read("a.xlsx", workbook(rows=LINES[1:]), text="1", label="2") == [
        {"1": "Cold.", "2": 0},
        {"1": "Good.", "2": 1},
    ]


def test_cells_keep_their_kind(read):
    lines = [
        ["text", "label", "zip", "price", "day", "flag", "mixed"],
        [12, "1", "10001", 2, datetime(2024, 1, 2), True, True],
        ["=1+1", 0, "10002", 2.5, datetime(2024, 1, 2, 3, 4), None, 1, "late"],
    ]
    assert [list(row.values()) for row in read("a.xlsx", workbook(rows=lines))] == [
        ["12", 1, "10001", 2, "2024-01-02", True, "True", ""],
        ["=1+1", 0, "10002", 2.5, "2024-01-02 03:04:00", None, "1", "late"],
    ]


def test_a_formula_gives_its_saved_result_and_a_stored_return_is_restored(read):
    lines = [*LINES[:2], ["a_x000D_\nb", "=0+1"]]
    content = edited(lines, lambda xml: re.sub(rb"<v ?/>|<v></v>", b"<v>1</v>", xml))
    assert read("a.xlsx", content) == [ROWS[0], {"text": "a\r\nb", "label": 1}]


def test_a_wrong_stated_size_loses_no_row(read):
    assert read("a.xlsx", edited(LINES, lambda xml: xml.replace(b"A1:B3", b"A1:A2"))) == ROWS


def test_one_of_several_tables_must_be_chosen(read):
    book = workbook(May=LINES, June=LINES[:2])
    with pytest.raises(ValueError, match='only "May" and "June"'):
        read("a.xlsx", book)
    assert read("a.xlsx", book, splits=["June"]) == ROWS[:1]
    book["June"].sheet_state = "hidden"
    assert read("a.xlsx", book) == ROWS


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: edited(LINES, bytes)[:-200], "is damaged"),
        (lambda: edited(LINES, lambda xml: xml[:-150]), "is damaged"),
        (lambda: edited(LINES, lambda xml: xml + b" " * 30_000_000), "limit of 20 MB"),
        (lambda: workbook(rows=[["text", "label", "label"], ["a", 0, 1]]), '"label" twice'),
        (workbook, "is empty"),
    ],
)
def test_a_bad_workbook_is_named_with_its_cause(read, make, message):
    with pytest.raises(ValueError, match=f'cannot read ".*a.xlsx": .*{message}'):
        read("a.xlsx", make())


def test_a_merged_range_gives_each_row_what_it_shows(read):
    lines = [["Title"], ["text", "first", "label"], [], ["A", None, "x"], ["B"], ["Tall", "y"], [], ["C", None, None]]
    book = workbook(rows=lines)
    for area in ("A1:C1", "A2:A3", "C2:C3", "C4:C5", "A6:A7", "B6:C7"):
        book["rows"].merge_cells(area)
    assert [(row["text"], row["label"]) for row in read("a.xlsx", book)] == [
        ("A", "x"),
        ("B", "x"),
        ("Tall", "y"),
        ("C", ""),
    ]


def test_escapes_are_read_once_among_shared_strings(read):
    plain = edited([["text"], ["?"]], lambda xml: xml.replace(b'"inlineStr"><is><t>?</t></is>', b'"s"><v>0</v>'))
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'.encode()
    with ZipFile(BytesIO(plain)) as parts, ZipFile(new := BytesIO(), "w") as archive:
        for name in parts.namelist():
            archive.writestr(name, parts.read(name).replace(b"</Types>", listed))
        text = "<si><t>_xD83D__xde00_ _x00E9_ _x005F_x0041_</t></si>"
        archive.writestr("xl/sharedStrings.xml", f'<sst xmlns="{SHEET_MAIN_NS}">{text}</sst>')
    assert read("a.xlsx", new.getvalue()) == [{"text": "😀 é _x0041_"}]
