"""Character spans as labels, and offsets in other columns."""

import json

import pytest
from datasets import Dataset

from hf_vlaug import Augmenter, Noise, VLAttack, audit, balance
from hf_vlaug.cli.main import main
from tests import tiny

TEXT = "Please 🙂 send the  parcel\nto (Lisbon), where marvellous Porto Santo friends really wait."
SPANS = [(TEXT.index(name), TEXT.index(name) + len(name), "LOC") for name in ("Lisbon", "Porto Santo")]
(START, END, _), _ = SPANS
SHAPES = {
    "doccano": lambda spans: {"label": [list(span) for span in spans]},
    "doccano objects": lambda spans: {
        "entities": [{"id": 7, "label": kind, "start_offset": start, "end_offset": end} for start, end, kind in spans]
    },
    "spacy": lambda spans: {"annotations": {"entities": [list(span) for span in spans]}},
    "prodigy": lambda spans: {"spans": [{"start": start, "end": end, "label": kind} for start, end, kind in spans]},
    "azure": lambda spans: {"entities": [{"offset": a, "length": b - a, "category": kind} for a, b, kind in spans]},
    "lists": lambda spans: {"ents": {key: [s[at] for s in spans] for at, key in enumerate(["start", "end", "label"])}},
}


def noise(**options):
    return Noise(**{"kinds": ["typos", "formatting", "invisible"], "rate": 0.4, "num_examples": 40, **options})


def copies(row, source=None, **columns):
    found = Augmenter(source or noise(), **columns)({name: [value] for name, value in row.items()})
    rows = [dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)]
    assert len(rows) > 20
    return rows[1:]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, rows, *flags):
        (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        if main([command, "--data", "rows.jsonl", "--output", "out.jsonl", *flags]):
            return None
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    return run


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_spans_come_back_in_their_shape_and_follow_the_text(run, shape):
    given = [{"text": TEXT, **shape(SPANS)}, {"text": "Nothing has arrived here yet", **shape([])}]
    rows = run("augment", given, "--method=noise", "--num-examples=9", "--rate=0.4", "--no-misspell-entities")
    assert len(rows) == 20
    for row in rows:
        names = ("Lisbon", "Porto Santo") if row["source_id"] == 0 else ()
        spans = [(at := row["text"].index(name), at + len(name), "LOC") for name in names]
        assert row.items() >= shape(spans).items()
    assert len({row["text"].index("Lisbon") for row in rows[:10]}) > 2
    assert all("🙂" in row["text"] and "\n" in row["text"] for row in rows[:10])


def test_a_span_covers_its_misspelt_words_and_no_more():
    text = "we loved (marvellous porto), really"
    spans = [{"start": 10, "end": 26, "label": "LOC", "text": "marvellous porto"}]
    rows = copies({"text": text, "spans": spans}, noise(kinds=["typos.key", "formatting.spaces"], num_examples=150))
    for row in rows:
        ((start, end, _, quote),) = map(dict.values, row["spans"])
        assert row["text"][start:end] == quote
        assert quote.strip(",.") == row["text"][row["text"].index("(") + 1 : row["text"].index(")")].strip(",.")
    assert {len(row["spans"][0]["text"].split()) for row in rows} == {1, 2, 3}


def test_spans_that_overlap_or_end_inside_a_word_keep_their_text():
    text = "please tell the Lisboners about the University of Coimbra before tomorrow"
    names = ["Lisbon", "Coimbra", "University of Coimbra", "Coimbra before"]
    rows = copies({"text": text, "label": [[at := text.index(name), at + len(name), "X"] for name in names]})
    for row in rows:
        first, second, third, fourth = (row["text"][start:end] for start, end, _ in row["label"])
        assert (first, second, fourth) == ("Lisbon", "Coimbra", "Coimbra before")
        assert "Lisboners" in row["text"]
        assert third.endswith(" Coimbra")


def test_tokens_beside_the_spans_stay_in_line():
    words = ["please", "send", "the", "parcel", "to", "Lisbon"]
    text = " ".join(words)
    tokens = [{"text": w, "start": (at := text.index(w)), "end": at + len(w), "id": n} for n, w in enumerate(words)]
    spans = [{"start": 26, "end": 32, "token_start": 5, "token_end": 5, "label": "LOC"}]
    for row in copies({"text": text, "tokens": tokens, "spans": spans}):
        assert [row["text"][token["start"] : token["end"]] for token in row["tokens"]] == row["text"].split()
        assert [token["text"] for token in row["tokens"]] == row["text"].split()
        assert row["spans"] == [spans[0] | {key: row["tokens"][5][key] for key in ("start", "end")}]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_spans_that_datasets_holds_as_json_follow_too(mode):
    rows = Dataset.from_list([{"text": TEXT, **SHAPES["doccano"](SPANS)}], on_mixed_types="use_json")
    row = rows.map(Augmenter(Noise(["invisible"], 1.0, misspell_entities=False), mode), batched=True)[-1]
    assert row["label"][0][0] > START
    assert [(row["text"][start:end], kind) for start, end, kind in row["label"]] == [
        ("Lisbon", "LOC"),
        ("Porto Santo", "LOC"),
    ]


@pytest.mark.parametrize(
    ("span", "message"),
    [({"start": 26, "end": 99}, "26 to 99 in row 2"), ({"start": 1, "end": 3, "text": "we"}, "an emoji is one")],
)
def test_a_wrong_span_is_refused_with_its_row(run, capsys, span, message):
    given = [{"text": "we were", "spans": spans} for spans in ([], [{**span, "label": "X"}])]
    assert run("augment", given, "--method=noise") is None
    assert message in " ".join(capsys.readouterr().err.split())


def test_a_batch_with_no_spans_gets_the_same_columns():
    given = [{"text": "Nothing here", **SHAPES["prodigy"]([])}, {"text": TEXT, **SHAPES["prodigy"](SPANS)}]
    rows = Dataset.from_list(given).map(Augmenter(Noise(["invisible"], 1.0), "annotate"), batched=True, batch_size=1)
    assert rows[0]["adv_tags"] == []
    assert rows[1]["adv_tags"][0]["start"] > START


def spanned_reviews():
    rows = []
    for words in tiny.tagged_reviews(6)[0]:
        text, found = "  ".join(words), tiny.entities(range(len(words)), tiny.tag(*tiny.trained_tagger(), words))
        edges = [(len("  ".join([*words[: own[0]], ""])), len("  ".join(words[: own[-1] + 1])), k) for k, own in found]
        rows.append({"text": text, "label": [list(span) for span in edges]})
    return rows


def test_a_tagger_is_attacked_and_audited_on_spans(run):
    for part in tiny.trained_tagger():
        part.save_pretrained("model")
    given = [*spanned_reviews(), {"text": "we were", "label": []}]
    rows = run("attack", given, "--model=model", "--preset=typos", "--kinds=typos.swap", "--report=page.html")
    assert "success" in {row["adv_status"] for row in rows}
    assert [row["adv_status"] == "skipped" for row in rows] == [False] * 6 + [True]
    for row in rows:
        assert row["adv_tags"] == row["label"]  # A swap moves nothing.
        assert sorted(row["adv_text"]) == sorted(row["text"])
    assert main(["compare", "out.jsonl"]) == 0
    given[1]["label"][0][2] = {"view": "thing", "thing": "view"}[given[1]["label"][0][2]]
    found = audit(*tiny.trained_tagger(), given, tests=["noise"], progress=False).to_dict()
    assert (found["rows"], found["clean"]["right"]) == (7, 6)


@pytest.mark.parametrize(
    "columns",
    [
        lambda start, end: {"start": start, "end": end},
        lambda start, end: {"startChar": float(start), "endChar": float(end)},
        lambda start, end: {"city_begin": str(start), "city_end": str(end), "label": "travel"},
        lambda start, end: {"starts": [start], "ends": [end]},
        lambda start, end: {"from": start, "to": end},
        lambda start, end: {"offset": start, "length": 6},
        lambda start, end: {"position": start, "word": "Lisbon"},
        lambda start, end: {"span": [start, end]},
        lambda start, end: {"span": json.dumps([start, end])},
        lambda start, end: {"answers": {"text": ["Lisbon"], "answer_start": [start]}},
        lambda start, end: {"label": "travel", "slots": [{"start": start, "end": end, "type": "city"}]},
    ],
)
def test_offsets_in_other_columns_follow_the_text(columns):
    rows = copies({"text": TEXT, **columns(START, END)})
    for row in rows:
        at = row["text"].index("Lisbon")
        assert row.items() >= columns(at, at + 6).items()
    assert len({row["text"].index("Lisbon") for row in rows}) > 2


@pytest.mark.parametrize(
    "columns",
    [
        {"start": "2024-01-05", "end": "2024-01-09"},
        {"start": 1700000000, "end": 1700000060},
        {"start": 1.25, "end": 7.5},
        {"start_time": START, "end_time": END, "start_page": 3, "utc_offset": 2},
        {"start_station": 3, "end_station": 11, "index": START, "position": 3, "cold_start": 1},
        {"label": [0, 6], "embedding": [0.5, 0.25], "segments": [{"start": 1500, "end": 4200, "label": "speech"}]},
        {"context": "They live in Porto.", "answers": {"text": ["Porto"], "answer_start": [13]}},
    ],
)
def test_columns_about_something_else_are_copied(columns):
    assert all(row.items() >= columns.items() for row in copies({"text": TEXT, **columns}))


@pytest.mark.parametrize(
    "columns",
    [
        {"start": 2, "end": 3},
        {"token_start": 5, "token_end": 6},
        {"word_index": 5},
        {"word_indices": [3, 4, 5]},
        {"verb_idx": 2, "verb": "send"},
        {"slots": f"{START}:{END}:city"},
        {"found": f"{START},{END},city"},
        {"start": float(START), "end": float(END)},
        {"start": 2, "end": 8, "text": "请把包裹寄到里斯本去"},
        {"span": f"{START}:{END}"},
        {"spans": list(range(START, END))},
        {"place": [START, END]},
        {"start": 1, "end": 2, "text": TEXT.split()},
    ],
)
def test_places_that_cannot_follow_are_refused_by_name(columns):
    with pytest.raises(ValueError, match=f'column "{next(iter(columns))}" seems to hold places'):
        copies({"text": TEXT, **columns})


@pytest.mark.parametrize(
    "columns",
    [
        {"start": [0.0, 3.2, 8.0], "end": [3.2, 8.0, 13.0]},
        {"start": [0.0, 3.2, 8.0], "end": [3.2, 8.0, 11.0]},
        {"start": ["0", "3.2", "8"], "end": ["3.2", "8", "13"]},
        {"start": [0, 3, 8], "end": [3, 8, 13]},
        {"start": [9, 9, 9], "end": [17, 17, 17]},
        {"range": ["10-20", "9-17", "8-13"], "slot": ["10:20", "9:15", "8:13"]},
        {"label": [[{"start": 0.0, "end": 3.2, "label": "speech"}], [], [{"start": 8.0, "end": 13.0, "label": "x"}]]},
        {"segments": [[[0.0, 3.2, "speech"]], [], [[8.0, 13.0, "music"]]]},
    ],
)
def test_times_are_copied_though_a_row_meets_the_edges_of_words(columns):
    texts = ["Welcome back to the show", "Today we talk about money", "We will begin right away"]
    found = Augmenter(noise(num_examples=9))({"text": texts, **columns})
    assert {name: found[name] for name in columns} == {
        name: [cell for cell in cells for _ in range(10)] for name, cells in columns.items()
    }


@pytest.mark.parametrize(
    "columns",
    [
        {"label": [[start, end - 1, kind] for start, end, kind in SPANS]},
        {"entities": [{"startPos": start, "endPos": end - 1, "entity": kind} for start, end, kind in SPANS]},
        {"start": START, "end": END - 1},
    ],
)
def test_inclusive_ends_are_refused(columns):
    with pytest.raises(ValueError, match="add 1 to each"):
        copies({"text": TEXT, **columns})


def test_a_length_follows_its_misspelt_span():
    spans = [{"offset": 9, "length": 16, "category": "LOC"}]
    rows = copies({"text": "we loved marvellous porto", "entities": spans}, noise(kinds=["typos"]))
    assert {span["offset"] + span["length"] - len(row["text"]) for row in rows for span in row["entities"]} == {0}
    assert len({row["entities"][0]["length"] for row in rows}) > 1


def test_offsets_follow_the_text_of_a_pair_that_they_point_into():
    row = {"text": "Where should the parcel be sent?", "context": TEXT, "answer": "Lisbon", "answer_start": START}
    for found in copies(row, pair_column="context"):
        assert found["context"].startswith("Lisbon", found["answer_start"])


def test_each_text_of_a_pair_may_have_its_own_offsets():
    row = {"sentence1": "Please send the parcel away", "sentence2": "Kindly open the parcel today"}
    offsets = {"start1": 16, "end1": 22, "start2": 16, "end2": 22}
    for found in copies(row | offsets, noise(num_examples=90), text_column="sentence1", pair_column="sentence2"):
        assert [found[f"sentence{n}"][found[f"start{n}"] : found[f"end{n}"]] for n in (1, 2)] == ["parcel"] * 2


def test_offsets_follow_an_attack_and_balance():
    texts, labels = tiny.reviews(6)
    words = [text.split()[-1].rstrip(".") for text in texts]
    starts = [text.rindex(word) for text, word in zip(texts, words, strict=True)]
    rows = Dataset.from_dict({"text": texts, "label": labels, "word": words, "start": starts})
    attacked = rows.map(
        Augmenter(
            VLAttack(*tiny.trained_victim("wordpiece"), preset="typos", kinds=["typos.extra"]),
            "replace",
            keep="hardest",
        ),
        batched=True,
    )
    for found in (attacked, balance(rows, Noise(["invisible"], 0.5), 12)):
        assert sum(found["start"]) / len(found) > sum(starts) / 6
        assert all(row["text"].startswith(row["word"], row["start"]) for row in found)
