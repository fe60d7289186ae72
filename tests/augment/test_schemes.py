"""Every usual tag scheme, through Noise and against a tagger that has another."""

import copy

import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

from hf_vlaug import Augmenter, Noise, VLAttack, audit
from tests import tiny

# The letters of an entity's first, middle and last words, and of one that is a single word.
LETTERS = {"IOB2": "BIIB", "IOE2": "IIEE", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES", "IO": "IIII"}
SCHEMES = [*LETTERS, "IOB1", "IOE1", "bare", "suffixed"]
WORDS = [
    "please",
    "tell",
    "marvellous",
    "little",
    "theatre",
    "wonderful",
    "cinema",
    "that",
    "we",
    "really",
    "loved",
    "portugal",
]
KINDS = [None, None, "x", "x", "x", "y", "y", None, None, None, None, "x"]
ENTITIES = [0, 0, 1, 1, 1, 2, 2, 0, 0, 0, 0, 3]


def written(scheme, kinds, entities):
    """`entities` has the same number for the words of one entity."""
    tags = []
    for at, (kind, own) in enumerate(zip(kinds, entities, strict=True)):
        opens, closes = entities[at - 1 : at] != [own], entities[at + 1 : at + 2] != [own]
        letter = LETTERS.get(scheme, "BIES")[3 if opens and closes else 0 if opens else 2 if closes else 1]
        if scheme == "IOB1":
            letter = "B" if opens and kinds[at - 1 : at] == [kind] else "I"
        if scheme == "IOE1":
            letter = "E" if closes and kinds[at + 1 : at + 2] == [kind] else "I"
        tags.append({"bare": kind, "suffixed": f"{kind}-{letter}"}.get(scheme, f"{letter}-{kind}") if kind else "O")
    return tags


@pytest.mark.parametrize("scheme", SCHEMES)
def test_split_and_joined_words_leave_the_tags_that_the_scheme_would_give(scheme):
    kinds = KINDS if scheme in ("IO", "bare") else [kind and "x" for kind in KINDS]  # Two of a type then meet.
    names = sorted({*written(scheme, kinds, ENTITIES)})
    columns = {"tokens": [WORDS], "tags": [written(scheme, kinds, ENTITIES)], "entity": [ENTITIES], "kind": [kinds]}
    strings = List(Value("string"))
    features = Features(tokens=strings, tags=List(ClassLabel(names=names)), entity=List(Value("int8")), kind=strings)
    noise = Noise(["typos", "formatting", "synonyms"], 0.5, 500, thesaurus={"loved": ["adored"]})
    rows = Dataset.from_dict(columns, features).map(Augmenter(noise), batched=True).to_list()
    for row in rows:
        assert [names[tag] for tag in row["tags"]] == written(scheme, row["kind"], row["entity"])
    assert {row["entity"].count(1) for row in rows} >= {2, 3, 4}
    assert {row["entity"].count(2) for row in rows} >= {1, 2, 3}
    assert any("adored" in row["tokens"] for row in rows)


def reviews(scheme):
    """Return rows that the tiny tagger has right, and one with no entity."""
    rows, tags = [], []
    for words in [*tiny.tagged_reviews(8)[0], ["we", "were"]]:
        kinds, entities = [None] * len(words), [0] * len(words)
        for number, (kind, own) in enumerate(tiny.entities(range(len(words)), tiny.tag(*tiny.trained_tagger(), words))):
            for at in own:
                kinds[at], entities[at] = kind, number + 1
        rows.append(words)
        tags.append(written(scheme, kinds, entities))
    return rows, tags


@pytest.mark.parametrize("scheme", ["IOB1", "IOE2", "BIOES", "BILOU", "suffixed"])
def test_rows_meet_a_tagger_of_another_scheme_as_entities(scheme):
    attack = VLAttack(*tiny.trained_tagger(), preset="typos", kinds=["typos.swap"])
    results = attack(*reviews(scheme))
    assert [result.reason for result in results] == [None] * 8 + ["no entity"]
    assert "success" in {result.status for result in results}
    assert [result.tags for result in results] == reviews(scheme)[1]


def test_a_tagger_that_ends_its_entities_is_read_by_its_own_scheme():
    model, tokenizer = copy.deepcopy(tiny.trained_tagger())
    model.config.id2label = dict(enumerate(["O", "S-thing", "E-thing", "U-view"]))
    words = [[tiny.THINGS[0], "was", tiny.GOOD[0]]] * 2
    assert tiny.tag(model, tokenizer, words[0]) == ["B-thing", "O", "B-view"]
    data = {"tokens": words, "tags": [["B-thing", "O", "B-view"], ["B-thing", "I-thing", "B-view"]]}
    assert audit(model, tokenizer, data, tests=["noise"], progress=False).to_dict()["clean"]["right"] == 1


def test_a_type_that_the_tagger_lacks_is_named():
    with pytest.raises(ValueError, match='unknown label "DATE"'):
        VLAttack(*tiny.trained_tagger(), preset="typos")([["we", "were"]], [["O", "S-DATE"]])


def test_further_columns_keep_their_own_scheme_and_their_heads():
    noise = Noise(["formatting"], 0.5, 100)
    columns = {"tokens": [WORDS], "tags": [["O"] * len(WORDS)], "kind": [KINDS], "entity": [ENTITIES]}
    found = Augmenter(noise)(columns | {"chunks": [written("BIOES", KINDS, ENTITIES)]})
    assert len(set(map(len, found["tokens"]))) > 2
    assert found["chunks"] == [written("BIOES", *row) for row in zip(found["kind"], found["entity"], strict=True)]
    heads = list(range(len(WORDS)))
    assert Augmenter(noise)(columns | {"head": [heads]})["head"] == [heads] * 101


@pytest.mark.parametrize(("scheme", "write"), [("IOB2", list), ("BILOU", list), ("bare", list), ("IOB2", " ".join)])
def test_every_column_of_entities_restricts_the_edits_and_chunks_do_not(scheme, write):
    noise = Noise(["formatting", "synonyms", "asides"], 0.5, 100, thesaurus={"loved": ["adored"], "cinema": ["movies"]})
    columns = {"tokens": WORDS, "tags": ["O"] * len(WORDS), "nested": write(written(scheme, KINDS, ENTITIES))}
    columns |= {"kind": KINDS, "entity": ENTITIES, "column_2": ["B-NP", *["I-NP"] * (len(WORDS) - 1)]}
    found = Augmenter(noise)({name: [cell] for name, cell in columns.items()})
    words = {word for row in found["tokens"] for word in row}
    assert "adored" in words
    assert "movies" not in words
    assert not any("cinemathat" in word.lower() for word in words)
    assert any(None in row for row in found["entity"])
    rows = zip(found["kind"], found["entity"], strict=True)
    assert found["nested"] == [write(written(scheme, *row)) for row in rows]
    assert {tag for row in found["column_2"] for tag in row} == {"O", "B-NP", "I-NP"}
