import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from datasets import ClassLabel, Dataset

from hf_vlaug import Augmenter, Noise
from hf_vlaug.cli.main import main
from hf_vlaug.text.edits import apply_edits

TEXTS = [f"Please tell me when parcel {number} will finally reach our little house?" for number in range(40)]


def test_a_row_depends_on_its_text_and_the_seed_alone():
    texts = [result.text for result in Noise()(TEXTS)]
    assert [result.text for result in pickle.loads(pickle.dumps(Noise()))(TEXTS[::-1])] == texts[::-1]
    assert sum(result.text == text for result, text in zip(Noise(seed=1)(TEXTS), texts, strict=True)) < 5


@pytest.mark.parametrize(("rate", "edits"), [(0.01, 1), (0.125, 1.5), (0.5, 6)])
def test_the_rate_is_edits_a_word(rate, edits):
    assert sum(len(result.edits) for result in Noise(rate=rate)(TEXTS)) / 40 == pytest.approx(edits, abs=0.2)


def test_every_row_gets_a_result():
    results = Noise(num_examples=3)([TEXTS[0], "", None, "42", "word " * 50_000])
    assert [result.reason or result.status for result in results] == [
        "unchecked",
        "blank",
        "blank",
        "failed",
        "too large",
    ]
    assert len({example.text for example in (results[0], *results[0].alternatives)} - {TEXTS[0]}) == 3


@pytest.mark.parametrize(("edit", "sides"), [("first", {0}), ("second", {1}), ("both", {0, 1})])
def test_pairs(edit, sides):
    results = Noise(edit=edit)(TEXTS, text_pairs=TEXTS)
    assert {edit.side for result in results for edit in result.edits} == sides
    assert [result.pair for result in results] == [
        apply_edits(t, r.edits, 1) for t, r in zip(TEXTS, results, strict=True)
    ]


def test_protected_words_are_neither_edited_nor_written():
    for result in Noise(rate=1, protected_words=["little house?", "pls", "plz"])(TEXTS):
        assert result.text.endswith(" little house?")
        assert "pls" not in result.text.lower().split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": ["typo"]}, "kinds must be among"),
        ({"kinds": []}, "one kind or more"),
        ({"kinds": "typos.fat"}, "has the styles"),
        ({"rate": 10}, "rate must be"),
        ({"language": "sv"}, "language=None"),
        ({"keyboard": "dvorak"}, "keyboard must be"),
        ({"thesaurus": {"a": ["b"]}}, 'the kind "synonyms"'),
        ({"kinds": "formatting.shorthand", "language": "de"}, "English alone"),
        ({"kinds": "synonyms", "language": None}, "a table of your own"),
    ],
)
def test_a_wrong_setting_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        Noise(**options)


@pytest.mark.cpu
def test_map_needs_no_labels_and_gives_the_same_in_workers_and_streams():
    rows = Dataset.from_dict({"text": TEXTS})
    augmenter = Augmenter(Noise())
    expected = rows.map(augmenter, batched=True).to_list()
    assert [row["is_adversarial"] for row in expected] == [False, True] * 40
    assert rows.map(augmenter, batched=True, num_proc=2).to_list() == expected
    assert list(rows.to_iterable_dataset().map(augmenter, batched=True, batch_size=7)) == expected


def test_the_cache_follows_the_settings_and_labels_are_copied():
    rows = Dataset.from_dict({"text": TEXTS[:2], "label": [1, 0]}).cast_column("label", ClassLabel(names=["a", "b"]))
    sources = [Noise(), Noise(), Noise(seed=1), *(Noise("synonyms", thesaurus={"tell": [w]}) for w in ("show", "say"))]
    mapped = [rows.map(Augmenter(source), batched=True) for source in sources]
    assert [[other._fingerprint for other in mapped].index(one._fingerprint) for one in mapped] == [0, 0, 2, 3, 4]
    assert (list(mapped[0]["label"]), mapped[0].features["label"]) == ([1, 1, 0, 0], rows.features["label"])


@pytest.mark.parametrize(("command", "count"), [("augment", 4), ("attack", 2)])
@pytest.mark.parametrize("header", ["text", "Text;Label"])
def test_the_command_needs_no_model(tmp_path, monkeypatch, command, count, header):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("\n".join([header, *(text + ";x" * (";" in header) for text in TEXTS[:2])]))
    flags = ["--method=noise", "--kinds", "typos", "--rate=20%", "--language=other", "--seed=3"]
    assert main([command, *flags, "--data=a.csv", "--output=b.jsonl"]) == 0
    rows = [json.loads(line) for line in Path("b.jsonl").read_text().splitlines()]
    assert len(rows) == count
    assert Noise("typos", 0.2, seed=3, language=None)(TEXTS[1:2])[0].text in rows[-1].values()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method=noise", "--model=m"], "takes no --model"),
        (["--method=noise", "--masked-lm=m"], "takes no --masked-lm"),
        (["--model=m", "--rate=0.1"], "takes no --rate"),
        (["--method=tyc", "--model=m", "--kinds", "typos"], "takes no --kinds"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message, capsys):
    with pytest.raises(SystemExit):
        main(["augment", *flags, "--data=a.csv", "--output=b.csv"])
    assert message in capsys.readouterr().err


def test_checking_the_flags_does_not_wait_for_torch():
    code = "import sys, hf_vlaug_command, hf_vlaug.cli.augment; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
