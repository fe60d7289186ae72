import copy
import json
import os
import random
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import ClassLabel, Dataset
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from hf_vlaug import VLAttack, audit
from hf_vlaug.auditing.row_tests import AuditRunner
from hf_vlaug.cli.main import main
from hf_vlaug.runtime.jobs import ShardedRun
from hf_vlaug.runtime.shards import Shards
from tests import tiny

TEXTS, LABELS = tiny.reviews(40)
ROWS = {"text": TEXTS, "label": LABELS}
NAMES = ["bad", "good"]
QUICK = {"thesaurus": {word: ["fine", "bland"] for word in (*tiny.GOOD, *tiny.BAD)}, "progress": False}
KNOWN = dict(zip(TEXTS, LABELS, strict=True))


def brittle(texts):
    """Right on the rows as they are, and "bad" for any other text."""
    return [NAMES[KNOWN.get(text, 0)] for text in texts]


def always_bad(texts):
    return ["bad"] * len(texts)


def audited(predict, data=ROWS, **options):
    return audit(predict, data, **{"class_names": NAMES, "tests": ["noise", "typos"], "progress": False} | options)


@pytest.fixture(scope="module")
def result():
    return audit(*tiny.trained_victim("wordpiece"), ROWS, **QUICK)


@pytest.fixture(scope="module")
def weak():
    return audited(brittle)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, model_folders):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS)[:16].to_csv("dev.csv", index=False)

    quick = "--tests=typos", "--max-queries=3"

    def run(*flags):
        code = main(["audit", "--model", model_folders["model"], "--data", "dev.csv", *quick, *flags])
        return code, *capsys.readouterr()

    return run


def test_the_figures_are_those_of_plain_transformers(result):
    model, tokenizer = tiny.trained_victim("wordpiece")

    def answer(text):
        return model.config.id2label[model(**tokenizer(text, return_tensors="pt")).logits.argmax().item()]

    stored, figures = result.to_dict(), result._figures
    assert (stored["format_version"], stored["rows"], list(stored["tests"])) == (
        2,
        40,
        ["noise", "typos", "synonyms", "evasion"],
    )
    right = [answer(text) == model.config.id2label[label] for text, label in KNOWN.items()]
    assert stored["clean"]["accuracy"] == sum(right) / len(right)
    for test, entry in stored["tests"].items():
        examples = [own.outcome for own in figures.by_test[test]]
        assert (
            entry["accuracy"]
            == sum(answer(e.edited[0]) == e.label for e in examples) / 40
            < stored["clean"]["accuracy"]
        )
        assert entry["interval"][0] <= entry["accuracy"] < entry["interval"][1]
        assert all(e.queries <= 101 and (e.edits <= 2 or test == "noise") for e in examples)
        assert [(TEXTS[e.row],) for e in examples] == [e.texts for e in examples]
    assert not any(text in json.dumps(stored) for text in TEXTS)


def test_larger_logits_and_another_order_of_rows_change_no_figure(result):
    model, tokenizer = copy.deepcopy(tiny.trained_victim("wordpiece"))
    with torch.no_grad():
        for parameter in model.classifier.parameters():
            parameter *= 10
    again = audit(model, tokenizer, pd.DataFrame(ROWS)[::-1], baseline=result, **QUICK)
    assert again.passed
    outcomes = [[own["outcomes"] for own in found.to_dict()["tests"].values()] for found in (again, result)]
    assert outcomes[0] == outcomes[1]
    assert "No figure differs" in repr(again)


def test_a_test_gives_the_same_alone(result):
    alone = audit(*tiny.trained_victim("wordpiece"), ROWS, tests=["evasion"], progress=False)
    assert alone.to_dict()["tests"] == {"evasion": result.to_dict()["tests"]["evasion"]}


def test_the_gate_fails_a_worse_model_and_passes_a_better_one(weak):
    weaker = audited(always_bad)
    assert [entry["accuracy"] for entry in (weak.to_dict()["clean"], weak.to_dict()["tests"]["typos"])] == [1, 0.5]
    total, of_class = audited(always_bad, baseline=weak).failures
    assert total.startswith("clean fell from 100.0% to 50.0%")
    assert '"good" (100% to 0%)' in of_class
    better = audited(brittle, baseline=weaker.to_dict())
    assert better.passed
    beside = better.to_dict()["clean"]["baseline"]
    assert [beside[key] for key in ("accuracy", "lost", "gained", "verdict")] == [0.5, 0, 20, "better"]


@pytest.mark.parametrize(
    ("floors", "failed"),
    [
        (0.5, []),
        ({"Typos": 0.51}, ["typos is 50.0% (20 of 40), under 51.0%."]),
        ({"typos:each": 0.1, "clean:each": 1}, ['typos is under 10.0% for "good" (0 of 20).']),
        ({"typos:BAD": 1}, []),
        ({"typos:1": 0.1}, ['typos is under 10.0% for "good" (0 of 20).']),
    ],
)
def test_floors(floors, failed):
    assert audited(brittle, fail_under=floors, tests=["typos"]).failures == failed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 39}, r"other rows \(40 there, and 39 here\)"),
        ({"data": ROWS | {"label": LABELS[::-1]}}, "other rows"),
        ({"max_edits": 3}, "max_edits is 2 there, and 3 here"),
        ({"protected_words": ["soup"]}, "protected_words is"),
        ({"tests": ["typos"]}, "tests is"),
        ({"baseline": {"format_version": 3}}, "later release"),
        ({"baseline": {"format_version": 1}}, "damaged"),
        ({"fail_under": {"typo": 0.1}}, 'not "typo"'),
        ({"fail_under": {"typos:fair": 0.1}}, 'names the class "fair"'),
        ({"data": TEXTS, "baseline": None, "fail_under": {"clean": 0.9}}, "could never fail"),
        ({"data": {"text": ["a", 1], "label": [0, 1]}}, "mixes kinds"),
        ({"labels": LABELS}, "as a column"),
        ({"rows": 0}, "rows must be"),
        ({"target": ["bad", "good"]}, "target must be one class"),
        ({"fail_under": 40}, "from 0 to 1"),
        ({"max_queries": 1}, "at least 2"),  # The original takes one, so every row would hold.
        ({"target": "bad", "target_column": "label"}, "not both"),
        ({"data": ROWS | {"label": [None] * 40}}, "no row has a text and a label"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_query(options, message, weak):
    usual = {"data": ROWS, "class_names": NAMES, "tests": ["noise", "typos"], "baseline": weak}
    with pytest.raises(ValueError, match=message):
        audit(lambda _: pytest.fail("asked"), **usual | options)


def test_a_sample_keeps_rare_classes_whole_and_ignores_order_and_spelling():
    labels = ["a"] * 900 + ["b"] * 95 + ["c"] * 4 + ["d"]
    rows = [{"text": f"row {number}", "label": label} for number, label in enumerate(labels)]

    def sampled(data, **options):
        return audited(lambda texts: ["a"] * len(texts), data, class_names=list("abcd"), rows=48, **options).to_dict()

    chosen = sampled(rows)
    assert chosen["rows_by_class"] == {"a": 37, "b": 6, "c": 4, "d": 1}
    assert chosen["clean"]["accuracy"] == pytest.approx(0.9) == chosen["tests"]["typos"]["accuracy"]
    random.Random(0).shuffle(rows)
    numbered = Dataset.from_list([*rows, {"text": " ", "label": "a"}])
    numbered = numbered.cast_column("label", ClassLabel(names=list("dcba")))
    assert sampled(numbered)["rows_digest"] == chosen["rows_digest"] != sampled(numbered, seed=1)["rows_digest"]


def test_unlabelled_text_gives_consistency():
    found = audited(brittle, TEXTS)
    assert found.to_dict()["tests"]["typos"]["accuracy"] == 0.5
    assert "Consistency" in repr(found)
    assert "ccuracy" not in repr(found)


def test_a_tagger_is_right_on_a_row_only_with_all_its_entities(tmp_path):
    words = tiny.tagged_reviews(8)[0]
    tags = [tiny.tag(*tiny.trained_tagger(), row) for row in words]
    options = {"text_column": "words", "label_column": "tags", **QUICK}
    whole = audit(*tiny.trained_tagger(), {"words": words, "tags": tags}, **options)
    whole.save_report(tmp_path / "page.html")
    assert whole.to_dict()["tests"]["typos"]["accuracy"] < whole.to_dict()["clean"]["accuracy"] == 1
    kind = next(tag for tag in tags[0] if tag != "O")
    tags[0][tags[0].index("O")] = kind
    assert audit(*tiny.trained_tagger(), {"words": words, "tags": tags}, **options).to_dict()["clean"]["right"] == 7


def test_several_labels_pairs_and_a_target():
    model = tiny.trained_victim("wordpiece")
    rows = {"text": TEXTS[:6], "label": [[label] for label in LABELS[:6]], "second": TEXTS[:6]}
    several = audit(*model, rows, multi_label=True, pair_column="second", **QUICK).to_dict()
    assert (several["settings"]["labelling"], several["rows"]) == ("classes", 6)
    assert audited(brittle, target="bad").to_dict()["rows_by_class"] == {"good": 20}


def test_a_class_name_stays_text(tmp_path):
    names = ["<b>a|b</b> @all", "[x](http://x.y) *z*"]
    found = audited(
        lambda texts: [names[KNOWN.get(text, 0)] for text in texts], class_names=names, fail_under={":each": 1}
    )
    found.save_report(tmp_path / "page.html")
    markdown = MarkdownIt().enable("table").render(found.to_markdown())
    assert "&lt;b&gt;a|b&lt;/b&gt;" in markdown
    for shown in (markdown, found._repr_html_(), (tmp_path / "page.html").read_text("utf-8")):
        assert not any(markup in shown for markup in ("<b>a", "<a ", "<em>"))


def test_the_command_writes_its_files_and_gates(cli):
    Path("README.md").write_text("---\nlicense: mit  # Ours.\nversion: 1.10\n---\n# Mine\n")
    outputs = "--output=audit.json", "--report=audit.html", "--summary=audit.md", "--model-card=README.md"
    assert cli(*outputs)[0] == 0
    stored = json.loads(Path("audit.json").read_text())
    code, said, errors = cli(
        "--baseline=audit.json", *outputs[1:], "--fail-under", "clean=10%", "typos=100%", "typos=0"
    )
    assert (code, errors.count("failed: typos is")) == (3, 1)
    assert "within chance" in said
    assert "audit: failed" in Path("audit.md").read_text()
    assert Path("README.md").read_text().startswith("---\nlicense: mit  # Ours.\nversion: 1.10\nmodel-index:")
    assert "would replace" in cli("--summary=README.md")[2]
    card = ModelCard.load("README.md")
    assert (card.data.license, card.text.strip()) == ("mit", "# Mine")
    assert [r.metric_value for r in card.data.eval_results] == [
        e["accuracy"] for e in (stored["clean"], stored["tests"]["typos"])
    ]
    assert "would change the input" in cli("--baseline=audit.json", "--output=audit.json")[2]
    assert "other rows" in cli("--baseline=audit.json", "--limit=9")[2]
    assert not list(Path().glob(".*shards"))


def test_an_interrupted_audit_goes_on(cli, monkeypatch):
    cli("--output=whole.json")
    write, attack, counts = Shards.write, AuditRunner.run, []

    def stop_after_one(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Shards, "write", stop_after_one)
        assert cli("--output=audit.json")[0] == 130
    monkeypatch.setattr(AuditRunner, "run", lambda *shard: counts.append(len(shard[1].originals)) or attack(*shard))
    assert "Going on from 8 rows" in cli("--output=audit.json")[1]
    assert counts == [8]
    assert Path("audit.json").read_text() == Path("whole.json").read_text()


@pytest.mark.cpu
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forks_write_the_same_audit_and_what_they_leave_is_done_again(cli, monkeypatch):
    cli("--output=whole.json")
    write, parent = Shards.write, os.getpid()
    monkeypatch.setattr("hf_vlaug.runtime.jobs.workers_for", lambda _: 2)
    monkeypatch.setattr("hf_vlaug.auditing.audit.ROWS_WORTH_A_FORK", 1)

    def audit_with(fault, output):
        def note_the_writer(self, number, *rest):
            fault(number)
            Path(f"{output}-{number}-{'parent' if os.getpid() == parent else 'fork'}").touch()
            write(self, number, *rest)

        monkeypatch.setattr(Shards, "write", note_the_writer)
        return cli(f"--output={output}.json"), sorted(path.name for path in Path().glob(f"{output}-*"))

    def die(number):
        if number == 1 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)

    def refuse(_):
        raise OSError("the disk is full")

    assert audit_with(int, "a")[1] == ["a-0-fork", "a-1-fork"]
    assert audit_with(die, "b")[1][-1] == "b-1-parent"
    assert Path("a.json").read_text() == Path("b.json").read_text() == Path("whole.json").read_text()
    (code, _, errors), _ = audit_with(refuse, "c")
    assert (code, errors.count("the disk is full")) == (1, 1)


@pytest.mark.cpu
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forks_do_not_hang_after_threads_and_warn_once(cli, monkeypatch, request):
    pd.DataFrame({"text": TEXTS, "label": [1 - label for label in LABELS]})[:16].to_csv("dev.csv", index=False)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    torch.ones(1000, 1000).exp().sum()
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "true")
    monkeypatch.setattr("hf_vlaug.runtime.jobs.workers_for", lambda _: 2)
    monkeypatch.setattr("hf_vlaug.auditing.audit.ROWS_WORTH_A_FORK", 1)
    fill, parent = ShardedRun._fill, os.getpid()

    def fill_in_a_fork(*shard):
        assert os.getpid() != parent
        signal.alarm(60)  # A fork that waits for ever ends, and leaves its shard to the parent.
        torch.ones(1000, 1000).exp().sum()
        fill(*shard)

    monkeypatch.setattr(ShardedRun, "_fill", fill_in_a_fork)
    code, _, errors = cli()
    assert (code, errors.count("far under chance")) == (0, 1)


def test_the_victim_of_a_saved_attack_is_audited(cli, model_folders):
    VLAttack.from_pretrained(model_folders["model"], "typos", max_edits=1).save_pretrained("saved")
    assert cli("--output=audit.json")[0] == cli("--model=saved", "--baseline=audit.json")[0] == 0


@pytest.mark.filterwarnings("ignore")
def test_an_answer_that_is_no_class_is_wrong():
    def unsure(texts):
        return [NAMES[KNOWN[text]] if text in KNOWN else "I cannot say" for text in texts]

    assert [entry["accuracy"] for entry in audited(unsure).to_dict()["tests"].values()] == [0, 0]
    mute = audited(lambda texts: unsure([t * (t in TEXTS[:4]) for t in texts]), TEXTS)
    assert (mute.to_dict()["rows"], mute.to_dict()["clean"]["right"]) == (40, 4)


def test_one_answer_for_all_is_no_gain_in_consistency():
    assert "same answer" in audited(always_bad, TEXTS, baseline=audited(brittle, TEXTS)).failures[0]


def test_a_function_is_not_compared_with_a_model(result):
    with pytest.raises(ValueError, match="is of a model"):
        audit(brittle, ROWS, class_names=NAMES, baseline=result, **QUICK)


def test_untidy_rows_give_the_same_audit(weak):
    rows = [{"text": text, "label": label, "note": [1, "a"][label]} for text, label in KNOWN.items()]
    untidy = [{"text": "No label here."}, {"text": float("nan"), "label": 0}, *rows]
    untidy += [{"text": f"Row {n} is unlabelled.", "label": -1} for n in range(99)]
    found = audited(brittle, untidy, rows=40, text_column=1, label_column=2, seed=np.int64(0))
    assert found.to_dict()["tests"] == weak.to_dict()["tests"]
