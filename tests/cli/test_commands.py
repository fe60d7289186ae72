import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset

from hf_vlaug.cli.main import main
from hf_vlaug.reports.record import read_record
from tests import tiny


@pytest.fixture
def run(model_folders, capsys, tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    texts, labels = tiny.reviews(6)
    lines = [f"{text};{('Negative', 'Positive')[label]}" for text, label in zip(texts, labels, strict=True)]
    Path("reviews.csv").write_text("\n".join(["Text;Label", *lines, ";Positive", "A film;", "A great film;Negative"]))
    flags = [f"--{name.replace('_', '-')}={folder}" for name, folder in model_folders.items()]

    def run(command, *arguments):
        capsys.readouterr()
        data = [] if command == "demo" else ["--data=reviews.csv"]
        code = main(
            [command, *flags, *data, "--preset=strong", "--device", pytestconfig.getoption("device"), *arguments]
        )
        printed = capsys.readouterr()
        return code, " ".join(printed.out.split()), printed.err

    return run


@pytest.fixture
def compare(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def compare(*arguments):
        assert main(["compare", *arguments]) == 0
        printed = capsys.readouterr()
        return " ".join(printed.out.split()), printed.err

    return compare


def read_rows(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_attack_annotates_every_row_and_sums_up(run):
    code, out, err = run("attack", "--output", "new/results.jsonl")
    rows = read_rows("new/results.jsonl")
    assert code == 0
    assert [row["adv_status"] for row in rows] == ["success"] * 6 + ["skipped"] * 3
    edited = sum(row["adv_edits"] / len(row["Text"].split()) for row in rows[:6]) / 6
    for line in (
        "Read 9 rows",
        "Rows skipped 3: 1 blank, 1 unlabelled, 1 already misclassified",
        "Accuracy before attack 85.7%",
        "Accuracy under attack 0.0%",
        f"Words edited {edited:.1%}",
        f"Similarity {sum(row['adv_similarity'] for row in rows[:6]) / 6:.3f}",
        f"Queries a row {sum(row['adv_queries'] for row in rows[:6]) / 6:.1f}",
        "Rows a second",
    ):
        assert line in out
    assert "9/9" in err


def test_augment_numbers_sources_across_shards_and_keeps_class_names(run, monkeypatch):
    monkeypatch.setattr("hf_vlaug.runtime.jobs._USUAL_ROWS_ON_A_CPU", 2)
    texts, labels = tiny.reviews(5)
    classes = ClassLabel(names=["positive", "negative"])
    rows = Dataset.from_dict({"text": texts, "label": [1 - label for label in labels]}).cast_column("label", classes)
    rows.to_parquet("in.parquet")
    assert run("augment", "--data=in.parquet", "--output=out.parquet", "--limit=3")[0] == 0
    augmented = Dataset.from_parquet("out.parquet", cache_dir="cache")
    assert list(augmented["source_id"]) == [0, 0, 1, 1, 2, 2]
    assert augmented.features["label"] == classes


def test_flags_reach_the_attack(run):
    run("attack", "--output=few.jsonl", "--method=hotflip", "--max-queries=1")
    assert "success" not in {row["adv_status"] for row in read_rows("few.jsonl")}
    run("attack", "--output=longer.jsonl", "--edit-kinds", "insert")
    assert all(
        len(row["adv_text"].split()) - len(row["Text"].split()) == row["adv_edits"] for row in read_rows("longer.jsonl")
    )


@pytest.mark.parametrize("method", ["textfooler", "bert-attack", "tyc"])
def test_each_baseline_runs_by_name(run, method):
    tiny.word_table().save("vectors.txt")
    code, _, err = run("attack", f"--method={method}", "--word-vectors=vectors.txt", "--output=out.jsonl")
    assert (code, "warning" in err) == (0, False)
    assert "success" in {row["adv_status"] for row in read_rows("out.jsonl")}
    with pytest.raises(SystemExit, match="2"):
        run("attack", f"--method={method}", "--edit-kinds=insert")


def test_a_report_is_written_where_nothing_was_measured(run):
    Path("reviews.csv").write_text("text,label\nA film,\n")
    code, out, _ = run("attack", "--report=empty.html")
    assert (code, "Accuracy under attack n/a" in out, Path("empty.html").exists()) == (0, True, True)


def test_a_prefix_is_refused_for_a_classifier(run):
    assert "--prefix is for a translation model" in run("attack", "--prefix=say")[2]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_the_report_and_compare_agree_with_the_summary(run, capsys, suffix):
    _, out, _ = run("attack", f"--output=out.{suffix}", "--report=report.html")
    assert main(["compare", f"out.{suffix}"]) == 0
    compared = " ".join(capsys.readouterr().out.split())
    page = " ".join(re.sub(r"<[^>]*>", " ", Path("report.html").read_text()).split())
    lines = re.findall(r"(?:Accuracy \w+ attack|Words edited|Similarity|Queries a row) [\d.%]+", out)
    assert len(lines) == 5
    for line in [*lines, "Already misclassified 1", "Skipped otherwise 2", "positive 100.0%", "negative 75.0%"]:
        assert line in compared
        assert line.lower() in page.lower()


def test_rows_per_class_tops_up_and_keep_marks_the_hardest(run):
    code, out, _ = run("augment", "--rows-per-class=15", "--limit=5", "--output=even.csv")
    assert code == 0
    assert "Wrote 30 rows" in out
    assert run("augment", "--keep=hardest", "--limit=4", "--max-queries=2", "--output=all.jsonl")[0] == 0
    assert '"is_hardest"' in Path("all.jsonl").read_text()


def test_a_label_model_and_a_rewriter_may_be_functions(run, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("own_parts.py").write_text(
        "judge = lambda texts: ['positive'] * len(texts)\nrewrite = lambda texts: [['Cold.', 'Great.']] * len(texts)"
    )
    flags = "--label-model=own_parts:judge", "--min-similarity=-1", "--limit=4"
    code, out, _ = run("attack", *flags, "--rewriter=own_parts:rewrite")
    assert (code, "2 succeeded, 2 failed" in out, "2 by label" in out) == (0, True, True)
    assert 'cannot load the function "own_parts:gone"' in run("attack", "--rewriter=own_parts:gone")[2]


def test_demo_shows_safe_and_typos_by_default(model_folders, capsys):
    assert main(["demo", *(f"--{name.replace('_', '-')}={folder}" for name, folder in model_folders.items())]) == 0
    assert re.findall(r"--preset (\w+):", capsys.readouterr().out) == ["safe", "typos"]


def test_demo_shows_edits_and_a_summary(run):
    code, out, _ = run("demo")
    assert code == 0
    assert "{+" in out
    assert "Accuracy under attack" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--text-column=review"],
            'no column "review" in this dataset; it has "Text" and "Label". Pass --text-column "Text"',
        ),
        (["--label-column=Text"], "unknown labels"),
        (["--data=missing.csv"], 'cannot read "missing.csv": there is no such file'),
        (["--model=./no/such/folder"], 'cannot load the model "./no/such/folder": there is no such folder'),
        (["--model=."], 'cannot load the model "."'),
        (["--masked-lm=./no/such/folder"], "no/such/folder"),
        (["--similarity-model=./no/such/folder"], "no/such/folder"),
        (["--device=abacus"], '"abacus" is not a device'),
        (["--device=cuda:99"], 'no device "cuda:99"'),
        (["--max-edit-ratio=30"], "max_edit_ratio must be"),
        (["--output=./reviews.csv"], "would change the input"),
        (["--output=link.csv"], "would change the input"),
        (["--report=reviews.csv"], "would change the input"),
        (["--report=page.jsonl"], "must be a file that ends in .html"),
        (["--method=textfooler", "--word-vectors=reviews.csv"], 'line 2 of "reviews.csv" is not a word followed by'),
        (["--output=out.xls"], "must be a file that ends in"),
        (["--output=reviews.csv/../out.jsonl/out.jsonl"], "not a writable folder"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mistake_gives_one_line_and_changes_nothing(run, arguments, message):
    Path("out.jsonl").write_text("earlier")
    Path("link.csv").symlink_to("reviews.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, _, err = run("attack", "--output=out.jsonl", *arguments)
    assert code == 1
    assert len(err.strip().splitlines()) == 1
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_run_keeps_the_old_output(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("hf_vlaug.attacks.base.Attack.__call__", interrupt)
    Path("out.jsonl").write_text("earlier")
    assert run("augment", "--output=out.jsonl")[0] == 130
    assert sorted(path.name for path in Path().iterdir()) == ["out.jsonl", "reviews.csv"]
    assert Path("out.jsonl").read_text() == "earlier"


@pytest.mark.parametrize("start", [("-m", "hf_vlaug"), ("-c", "import hf_vlaug_command; hf_vlaug_command.main()")])
def test_help_does_not_import_torch(start):
    done = subprocess.run([sys.executable, "-X", "importtime", *start, "attack", "--help"], capture_output=True)
    assert b"--text-column" in done.stdout
    assert b"hf_vlaug.cli.attack_flags" in done.stderr
    assert not re.search(rb"\| +(torch|datasets)\n", done.stderr)


def test_a_script_registers_our_models_whatever_its_arguments(tmp_path):
    """The real models would take seconds to import, so the script stops where that begins."""
    script = tmp_path / "script.py"
    script.write_text("import sys\nsys.modules['hf_vlaug.models'] = None\nimport hf_vlaug")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run([sys.executable, script, "-m", "hf_vlaug"], capture_output=True, env=environment)
    assert b"import of hf_vlaug.models halted" in done.stderr


def test_the_summary_counts_each_guards_refusals(run):
    code, out, _ = run("attack", "--preset=strong", "--max-queries=20", "--max-perplexity-ratio=0.01", "--limit=2")
    assert code == 0
    assert "0 succeeded, 2 failed" in out
    assert re.search(r"Edits refused (\d+): \1 by fluency", out)


@pytest.mark.parametrize("suffix", ["csv", "jsonl.gz", "parquet"])
def test_compare_needs_no_flags_for_a_file_with_a_record(run, compare, suffix):
    """The pair has a twin, and the first text is open to edits but gets none."""
    lines = [f"We;{text};{text};{label}" for text, label in zip(*tiny.reviews(4), strict=True)]
    Path("reviews.csv").write_text("\n".join(["first;twin;second;gold", *lines]))
    columns = ["--text-column=first", "--pair-column=3", "--label-column=gold", "--protected-words=We", "--edit=both"]
    _, out, _ = run("attack", *columns, f"--output=out.{suffix}")
    compared, err = compare(f"out.{suffix}")
    assert re.search(r"Words edited [\d.]+%", out)[0] in compared
    assert ("negative 100.0% -> 0.0% of 2" in compared, err) == (True, "")
    assert read_record(Path(f"out.{suffix}")).text_columns == ["first", "second"]


def test_compare_shows_the_settings_that_differ_and_lends_class_names(run, compare):
    Path("reviews.csv").write_text("text,label\nA great film,1\nA dull film,0")
    for seed in "01":
        run("attack", f"--output={seed}.jsonl", f"--seed={seed}")
    Path("bare.jsonl").write_bytes(Path("0.jsonl").read_bytes())
    compared, err = compare(*sorted(map(str, Path().glob("*.json*"))))
    assert (compared.endswith("Settings that differ 0.jsonl 1.jsonl seed 0 1"), err) == (True, "")
    assert re.search(r"positive( 100.0% -> \S+ of 1){3}", compared)
    assert " good 100.0%" in compare("0.jsonl", "--label-names", "bad", "good")[0]


def test_a_record_that_does_not_match_its_file_is_not_trusted(run, compare):
    for suffix in ("jsonl", "parquet"):
        run("attack", f"--output=out.{suffix}")
    table, text = pq.read_table("out.parquet"), Path("out.jsonl").read_text()
    pq.write_table(table.slice(1), "fewer.parquet")
    pq.write_table(table.set_column(1, "Label", [["other"] * 9]), "relabelled.parquet")
    Path("out.jsonl").write_text(text.replace('"Text"', '"review"'))
    Path("damaged.jsonl").write_text(text)
    Path("damaged.jsonl.meta.json").write_text('{"format_version": 1}')
    for name in ("out.jsonl", "fewer.parquet", "relabelled.parquet", "damaged.jsonl"):
        compared, err = compare(name)
        assert ("Accuracy under attack 0.0%" in compared, "the rows alone are read" in err) == (True, True)


def test_adv_label_spells_the_prediction_as_the_labels_do(run):
    run("attack", "--output=out.jsonl")
    rows = read_rows("out.jsonl")
    assert [row["adv_label"] for row in rows] == [("Negative", "Positive", None)[row["adv_prediction"]] for row in rows]
    code, _, err = run("attack", "--data=out.jsonl", "--output=again.jsonl")
    assert (code, "adv_label" in err) == (0, False)
    assert Path("again.jsonl").read_text().count("adv_label") == 9


def test_the_users_own_adv_label_is_kept(run):
    Path("reviews.csv").write_text("text,label,adv_label\nA great film,1,Mine")
    for data, output in (("reviews.csv", "out.jsonl"), ("out.jsonl", "again.jsonl")):
        code, _, err = run("attack", f"--data={data}", f"--output={output}")
        assert (code, err.count('"adv_label" is kept'), read_rows(output)[0]["adv_label"]) == (0, 1, "Mine")


def test_label_names_give_the_order_of_the_numbers(run):
    Path("reviews.csv").write_text("text,label\nA great film,0")
    run("attack", "--output=out.jsonl", "--label-names", "pos", "neg")
    assert [(row["adv_status"], row["adv_prediction"], row["adv_label"]) for row in read_rows("out.jsonl")] == [
        ("success", 1, "neg")
    ]


def test_augmenting_an_output_again_adds_no_duplicates(run, monkeypatch):
    monkeypatch.setattr("hf_vlaug.runtime.jobs._USUAL_ROWS_ON_A_CPU", 5)
    run("augment", "--output=once.csv")
    monkeypatch.setattr("hf_vlaug.runtime.jobs._USUAL_ROWS_ON_A_CPU", 1)
    code, _, err = run("augment", "--data=once.csv", "--output=twice.csv")
    assert (code, "augmented before" in err) == (0, False)
    lines = Path("twice.csv").read_text().splitlines()
    assert len(set(lines)) == len(lines) > 10


def test_a_mistake_in_the_rows_is_found_before_the_slow_imports(model_folders, tmp_path):
    cases = [
        ("attack", "review,label\nGood,1", 'no column "text"'),
        ("audit", "review,label\nGood,1", 'no column "text"'),
        ("attack", "text,label,adv_text\nGood,1,Mine", '"adv_text" of its own'),
        ("augment", "text,label,source_id\nGood,1,7", '"source_id" of its own'),
        ("augment", "text,label,input_ids\nGood,1,7", "Tokenise it afterwards"),
    ]
    script = """
import sys, hf_vlaug_command
from hf_vlaug.cli.main import main
for number, command in enumerate(sys.argv[2:]):
    main([command, f"--data={number}.csv", "--output=out.json", "--model", sys.argv[1]])
    print("imported:", *sorted({"torch", "transformers", "datasets"} & set(sys.modules)))
"""
    for number, (_, text, _) in enumerate(cases):
        (tmp_path / f"{number}.csv").write_text(text)
    command = [sys.executable, "-c", script, model_folders["model"], *(case[0] for case in cases)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert re.findall("imported:(.*)", done.stdout) == [""] * len(cases)
    for line, (*_, message) in zip(done.stderr.splitlines(), cases, strict=True):
        assert message in line


def test_a_wrong_label_on_the_last_row_is_found_before_any_row_is_attacked(run, monkeypatch):
    monkeypatch.setattr("hf_vlaug.attacks.base.Attack.__call__", lambda *_, **__: pytest.fail("attacked"))
    Path("reviews.csv").write_text("text,label\n" + "Good,negative\n" * 2000 + "Good,happy")
    assert 'unknown label "happy"' in run("attack", "--label-names", "negative", "positive")[2]


def test_an_unforeseen_error_is_one_line_too(run, monkeypatch):
    monkeypatch.setattr("hf_vlaug.cli.sharded_rows.load_attack", lambda *_: {}["weights"])
    code, _, err = run("attack")
    assert (code, err.count("\n"), "KeyError: 'weights'" in err) == (1, 1, True)
    monkeypatch.setenv("HF_VLAUG_TRACEBACK", "1")
    with pytest.raises(KeyError):
        run("attack")
