import json
from pathlib import Path

import pytest
from datasets import ClassLabel, Dataset, List

from hf_vlaug.cli.main import main

ROWS = [(["#", "1", "New", "York"], ["O", "O", "B-LOC", "I-LOC"]), (["#tbt", '"', "Ana"], ["O", "O", "B-PER"])]
PLAIN = '# O\n1 O\nNew B-LOC\nYork I-LOC\n\n#tbt O\n" O\nAna B-PER\n'


def laid_out(line):
    return "".join(
        "".join(line.format(word, tag, n) for n, (word, tag) in enumerate(zip(*row, strict=True), 1)) + "\n"
        for row in ROWS
    )


@pytest.fixture
def augment(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def augment(name, content, output, *flags):
        if content is not None:
            Path(name).write_bytes(content.encode())
        code = main(["augment", "--method=noise", f"--data={name}", f"--output={output}", *flags])
        return capsys.readouterr().err if code else Path(output).read_text()

    return augment


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", PLAIN),
        ("a.iob", "\ufeff-DOCSTART- O\n\n" + PLAIN.replace("\n\n", "\n \n\n\n").replace("\n", "\r\n")),
        ("a.conll", "# id 7 domain=en\n" + laid_out("{0} _ _ {1}\n")),
        ("a.conll", "# note\n" + PLAIN.replace(" ", "   ")),
        ("eng.testa", "-DOCSTART- -X- -X- O\n\n" + laid_out("{0} NN B-NP {1}\n")),
        ("train.txt", PLAIN),
        ("train.tsv", "word\ttag\n" + laid_out("{0}\t{1}\n")),
        ("a.bio", laid_out("{1}\t{0}\n")),
        ("a.iob2", "# text = So\n" + laid_out("{2}\t{0}\t{1}\tO\n")),
    ],
)
def test_layouts_need_no_flags(augment, name, content):
    rows = map(json.loads, augment(name, content, "out.jsonl").splitlines())
    assert [(row["tokens"], row["tags"]) for row in rows if not row["is_adversarial"]] == ROWS


@pytest.mark.parametrize("line", ["{0} NN B-NP {1}\n", "{1}\t{0}\n", "{2}\t{0}\t{1}\t-\n"])
def test_a_file_comes_back_as_it_was_laid_out(augment, line):
    content = "-DOCSTART- O\n\n# from the news\n" + laid_out(line)
    everything = [word for words, _ in ROWS for word in words]
    assert augment("a.conll", content, "out.conll", "--protected-words", *everything) == content


def test_a_copy_follows_its_original_and_starts_no_document(augment):
    sentence = "Please VB O\ndeliver VB O\neverything NN O\ntomorrow NN B-DAY"
    start, original, copy, end = augment("a.conll", f"-DOCSTART- O\n\n{sentence}", "out.conll").split("\n\n")
    assert (start, original, end) == ("-DOCSTART- O", sentence, "")
    assert copy != original
    assert {len(line.split(" ")) for line in copy.splitlines()} == {3}


def test_numbered_tags_are_written_by_name(augment):
    rows = Dataset.from_dict({"words": [["to", "Rome"]], "ner": [[0, 1]]})
    rows.cast_column("ner", List(ClassLabel(names=["O", "B-LOC"]))).to_parquet("a.parquet")
    written = augment(
        "a.parquet",
        None,
        "out.conll",
    )
    assert written.startswith("to\tO\nRome\tB-LOC\n\n")


def test_what_does_not_fit_is_refused(augment):
    assert "line 3 has 1 field," in augment("a.conll", "to O\nRome B-LOC\nnow\n", "out.conll")
    assert "a tag for each word" in augment("a.csv", "text,label\nA fine film,1\n", "out.conll")
    assert "rename it to .conll" in augment("a.txt", "The DT\ncat NN\n, ,\n\nIt PRP\nsat VBD\n", "out.conll")
    assert not Path("out.conll").exists()


def test_a_table_whose_classes_look_like_tags_is_no_conll_file(read):
    assert read("a.tsv", "text\tlabel\nrare\tO\nusual\tB-neg\n")[1] == {"text": "usual", "label": "B-neg"}
