"""Lists of words with tags, through Noise, an attack and Augmenter."""

import copy
import json

import numpy as np
import pytest
import torch
from datasets import ClassLabel, Dataset, Features, List, Value

from hf_vlaug import Augmenter, Noise
from hf_vlaug.data.cells import items_in
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.tagged import Tagged
from hf_vlaug.victims.goals import ChangedEntity, Entities
from tests import tiny

KINDS = ["typos", "formatting", "synonyms", "lookalikes", "invisible"]
WORDS = ["we", "really", "loved", "marvellous", "york", "cinema", "and", "it", "is", "a b", "", "wonderful"]
TAGS = ["O", "O", "O", "B-thing", "I-thing", "B-thing", "O", "O", "O", "B-view", "O", "B-view"]
THESAURUS = {"loved": ["adored"], "cinema": ["theatre"], "wonderful": ["great"]}


def row(words, tags, known=("O", "B-x", "I-x")):
    return Tagged(tuple(words.split()), tuple(tags.split()), tuple((tag, tag) for tag in known))


@pytest.mark.parametrize(
    ("tagged", "edit", "expected"),
    [
        (row("to new york", "O B-x I-x"), Edit("insert", 3, 3, "old "), "O O B-x I-x"),
        (row("to new york", "O B-x I-x"), Edit("insert", 7, 7, "old "), None),
        (row("to new york", "O B-x I-x"), Edit("delete", 0, 3, ""), "B-x I-x"),
        (row("to new york", "O B-x I-x"), Edit("delete", 6, 11, ""), None),
        (row("to new york", "O B-x I-x"), Edit("replace", 3, 11, "newyork"), "O B-x"),
        (row("to new york", "O B-x I-x"), Edit("replace", 0, 6, "tonew"), None),
        (row("to new york", "O B-x I-x"), Edit("replace", 3, 6, "n ew"), "O B-x I-x I-x"),
        (row("to paris", "O B-x", ("O", "B-x")), Edit("replace", 3, 8, "pa ris"), None),
        (row("rome or paris", "I-x O I-x"), Edit("delete", 5, 8, ""), None),
        (row("dogs bark", "NOUN VERB", ("NOUN", "VERB")), Edit("replace", 0, 4, "dgos"), "NOUN VERB"),
        (row("dogs bark", "NOUN VERB", ("NOUN", "VERB")), Edit("insert", 5, 5, "do "), None),
    ],
)
def test_tags_follow_an_edit_or_forbid_it(tagged, edit, expected):
    edited = tagged.after([edit])
    assert (edited and " ".join(edited.tags)) == expected


@pytest.mark.parametrize("misspells", [True, False])
def test_noise_keeps_the_entities_and_never_replaces_their_words(misspells):
    noise = Noise(KINDS, rate=0.5, num_examples=150, thesaurus=THESAURUS, misspell_entities=misspells)
    (result,) = noise([WORDS], [TAGS])
    copies, original = [result, *result.alternatives], tiny.entities(WORDS, TAGS)
    assert len({len(found.words) for found in copies}) > 3
    assert any("adored" in found.words for found in copies)
    for found in copies:
        assert len(found.words) == len(found.tags)
        assert [kind for kind, _ in tiny.entities(found.words, found.tags)] == [kind for kind, _ in original]
        assert {"a b", ""} <= set(found.words)
        assert not {"theatre", "great"} & set(found.words)
    assert any(tiny.entities(found.words, found.tags) != original for found in copies) == misspells


def test_class_labels_survive_and_other_columns_stay_in_line():
    names = ["B-view", "I-thing", "B-thing", "O"]
    features = Features(tokens=List(Value("string")), tags=List(ClassLabel(names=names)), place=List(Value("int64")))
    rows = Dataset.from_dict({"tokens": [WORDS], "tags": [TAGS], "place": [range(len(WORDS))]}, features)
    noise = Noise(KINDS, rate=0.5, num_examples=30, thesaurus=THESAURUS)
    bigger = rows.map(Augmenter(noise, text_column="tokens", label_column="tags"), batched=True)
    assert len(bigger) == 31
    assert {name: bigger.features[name] for name in features} == features
    for found in bigger:
        assert len(found["tokens"]) == len(found["tags"]) == len(found["place"])
        for tag, place in zip(found["tags"], found["place"], strict=True):
            assert names[tag][2:] == ("" if place is None else TAGS[place][2:])
    with pytest.raises(ValueError, match='"slots" has a value for each word'):
        rows.rename_column("tags", "slots").map(Augmenter(noise, text_column="tokens"), batched=True)


def test_lists_that_a_csv_file_has_written_out_are_read_as_lists():
    augmenter = Augmenter(Noise(rate=0.5), "replace", text_column="tokens", label_column="tags")
    written = augmenter({"tokens": [str(WORDS)], "tags": [json.dumps(TAGS)]})
    plain = augmenter({"tokens": [WORDS], "tags": [TAGS]})
    assert [json.loads(written[name][0]) for name in ("tokens", "tags")] == [plain["tokens"][0], plain["tags"][0]]
    assert plain["tokens"] != [WORDS]


@pytest.mark.parametrize("options", [{"preset": "typos"}, {"preset": "strong", "max_queries": 30}], ids=str)
def test_a_success_changes_an_entity_that_was_right(make_attack, options):
    model, tokenizer = copy.deepcopy(tiny.trained_tagger())
    torch.manual_seed(0)
    for layer in model.bert.encoder.layer:  # It learnt to ignore the context, which is all that "strong" may edit.
        weight = layer.attention.output.dense.weight
        weight.data += torch.randn_like(weight)
    attack, (rows, tags) = make_attack(victim=(model, tokenizer), **options), tiny.tagged_reviews(12)
    results = attack([*rows, ["we", "were"]], [*tags, ["O", "O"]], keep="hardest")
    assert results[-1].reason == "no entity"
    assert "success" in {result.status for result in results}
    results = [result.hardest[0] if result.hardest else result for result in results]
    assert sum(bool(result.edits) for result in results) > 6
    for words, own, result in zip(rows, tags, results, strict=False):
        answer = tiny.tag(model, tokenizer, result.words)
        assert [tiny.TAGS[index] for index in result.prediction] == answer
        before, after = tiny.entities(words, own), tiny.entities(result.words, result.tags)
        assert [kind for kind, _ in before] == [kind for kind, _ in after]
        assert before == after or options["preset"] == "typos"
        if result.status == "success":
            numbered = (
                tiny.entities(range(len(a)), a) for a in (own, tiny.tag(model, tokenizer, words), result.tags, answer)
            )
            gold, first, carried, last = numbered
            assert any(old in first and new not in last for old, new in zip(gold, carried, strict=True))
    with pytest.raises(ValueError, match="2 words have 1 tags"):
        attack([["we", "were"]], [["O"]])


@pytest.mark.parametrize("write", [" ".join, lambda items: str(np.array(items))], ids=["spaces", "numpy"])
def test_other_ways_of_writing_words_and_tags(write):
    augmenter = Augmenter(Noise(rate=0.5, num_examples=20), label_column="tags")
    found = augmenter({"text": [write(WORDS[:9])], "tags": [write(TAGS[:9])]})
    lengths = [
        (len(items_in(words)), len(items_in(tags))) for words, tags in zip(found["text"], found["tags"], strict=True)
    ]
    assert len(set(lengths)) > 1
    assert all(words == tags for words, tags in lengths)


@pytest.mark.parametrize(
    ("answer", "is_changed"),
    [("O O B-x O", False), ("O O I-x O", False), ("O B-x B-x O", False), ("O B-x I-x O", True), ("O O B-x I-x", True)],
)
def test_an_entity_changes_where_it_begins_or_ends(answer, is_changed):
    names = ("O", "B-x", "I-x")
    logits = torch.tensor([[1.0 + (name == tag) for tag in answer.split() for name in names]])
    target = Entities(row("in old rome now", "O O B-x O"), tuple(Scheme(names).tags.values()), ["x"], (0,))
    assert (ChangedEntity.margin(logits, [target]) > 0) == is_changed
