import pytest
import torch

from hf_vlaug import WordTable
from tests import tiny


def cosine(table, first, second):
    return (table.vectors[table.words.index(first)] @ table.vectors[table.words.index(second)]).item()


@pytest.mark.parametrize(
    "text",
    [
        "good 1 0\nfine 4 3\nbad 0 2\n",
        "\ufeff3 2\r\ngood 1.0 0.0 \r\n\r\nfine\t0.8\t0.6\r\nbad  0 1e0",
    ],
)
def test_a_text_file_reads_however_it_was_saved(tmp_path, text):
    (tmp_path / "vectors.txt").write_bytes(text.encode())
    table = WordTable.load(tmp_path / "vectors.txt")
    assert table.neighbours(["Good", "unknown", "bad"], min_similarity=0.5) == [["fine"], [], ["fine"]]
    assert table.neighbours(["good"]) == [["fine", "bad"]]
    assert table.neighbours(["unknown"]) == [[]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"good 1 0\nfine 1\n", "line 2 .* has 1 numbers, not 2"),
        (b"good 1 0\nfine one two\n", "line 2 .* is not a word followed by numbers"),
        (b"good 1 nan\n", 'vector of "good"'),
        (b"\n", "has no vectors"),
        (b"PK\x03\x04\xff\xfe", "unpack it"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        WordTable.load(tmp_path / "vectors.txt")


def test_a_models_whole_words_survive_saving(tmp_path):
    model, tokenizer = tiny.masked_lm("bpe")
    table = WordTable.from_embeddings(tokenizer, model.get_input_embeddings())
    table.save(tmp_path / "new" / "vectors.txt")
    loaded = WordTable.load(tmp_path / "new" / "vectors.txt")
    assert set(tiny.WORDS) <= set(loaded.words)
    torch.testing.assert_close(loaded.vectors, table.vectors, atol=1e-5, rtol=0)


def test_counter_fitting_parts_opposites_joins_synonyms_and_holds_the_rest(tmp_path):
    table = tiny.word_table()
    before = table.vectors.clone()
    (tmp_path / "antonyms.csv").write_text('Great;Awful\n\n"warm","cold"\nunknown cold\n')
    fitted = table.counter_fitted([("soup", "the"), ("warm", "cold")], [tmp_path / "antonyms.csv"])
    for pair in (("great", "awful"), ("warm", "cold")):
        assert cosine(fitted, *pair) < cosine(table, *pair) - 0.2
    assert cosine(fitted, "soup", "the") > cosine(table, "soup", "the") + 0.2
    assert cosine(fitted, "film", "room") > cosine(table, "film", "room") - 0.1
    assert torch.equal(table.vectors, before)


def test_lists_that_cannot_be_used_are_refused(tmp_path):
    (tmp_path / "pairs.txt").write_text("great fine\ngreat fine lovely\n")
    with pytest.raises(ValueError, match=r"line 2 .* must hold two words"):
        tiny.word_table().counter_fitted(tmp_path / "pairs.txt", [])
    with pytest.raises(ValueError, match="no pair"):
        tiny.word_table().counter_fitted([("gut", "fein")], [])
