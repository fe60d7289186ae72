"""Attacks, Augmenter, training, the metrics and the example all read a label in one way, and only once."""

import json
import math
import runpy
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from datasets import ClassLabel, Dataset

from hf_vlaug import AdversarialCallback, Augmenter, GreyBoxTrainer, GreyBoxTrainingArguments, load_metric
from hf_vlaug.cli.main import main
from tests import tiny
from tests.training.scripts import make_trainer, refreshes, tiny_attack

pytestmark = pytest.mark.filterwarnings("ignore:Labels are")
SCRIPT = str(Path(__file__).parents[2] / "examples/train_classifier.py")
NUMBERS = [("1", "0"), ("1", "2"), ("-1", "1")]


@pytest.fixture
def named(make_victim):
    def make(names):
        model, tokenizer = make_victim()
        model.config.id2label = dict(enumerate(names))
        model.config.label2id = {name: index for index, name in enumerate(names)}
        return model, tokenizer

    return make


def spellings(name, index):
    if name.lstrip("-").isdecimal():
        n = int(name)
        return [n, float(n), name, f" {n} ", f"{n}.0", f"{n:+}", np.int64(n), torch.tensor(n), pa.scalar(n)]
    truths = [name == "TRUE", np.bool_(name == "TRUE")] if name in ("TRUE", "FALSE") else [bool(index)]
    return [name, name.lower(), f" {name.title()} ", name[:3], index, f"{index}.0", np.float32(index), *truths]


@pytest.mark.parametrize("names", [*NUMBERS[1:], ("TRUE", "FALSE"), ("NEGATIVE", "POSITIVE")], ids="/".join)
def test_every_spelling_reads_alike(names, named, make_attack, tmp_path, monkeypatch):
    victim = named(names)
    texts = tiny.reviews(18)[0]
    # Each label is the victim's own answer, so a misread one shows as a skipped row, or as lost accuracy.
    forms = [cycle(spellings(name, index)) for index, name in enumerate(names)]
    labels = [next(forms[tiny.predict(*victim, text)]) for text in texts]
    gaps = [None, math.nan, "NaN", "", pd.NA, pd.NaT]
    texts, labels = texts + texts[: len(gaps)], labels + gaps
    expected = [False] * 18 + [True] * len(gaps)
    attack = make_attack(victim=victim, max_queries=2)
    assert [result.status == "skipped" for result in attack(texts, labels)] == expected
    annotated = Augmenter(attack, mode="annotate")({"text": texts, "label": labels})
    assert [status == "skipped" for status in annotated["adv_status"]] == expected

    monkeypatch.chdir(tmp_path)
    cells = [label.item() if torch.is_tensor(label) else label for label in labels[:18]] + gaps
    pd.DataFrame({"text": texts, "label": cells}).to_csv("rows.csv", index=False)
    for part in victim:
        part.save_pretrained("model")
    flags = ["--model_name_or_path=model", "--train_file=rows.csv", "--validation_file=rows.csv", "--output_dir=out"]
    flags += ["--do_eval", "--use_cpu", "--max_steps=1", "--learning_rate=0", "--adversarial_ratio=0"]
    for more in ([], ["--do_train"]):
        monkeypatch.setattr(sys, "argv", ["", *flags, *more])
        runpy.run_path(SCRIPT, run_name="__main__")
        assert json.loads(Path("out/eval_results.json").read_text())["eval_accuracy"] == 1


@pytest.mark.parametrize("names", NUMBERS[::2], ids="/".join)
def test_class_indices_are_never_read_as_names(names, named, make_attack, encoder, tmp_path):
    texts, indices = tiny.reviews(8)
    rows = Dataset.from_dict({"text": texts, "label": [*indices[:-1], -1]})
    rows = rows.cast_column("label", ClassLabel(names=list(names)))
    annotated = rows.map(Augmenter(make_attack(victim=named(names), max_queries=2), mode="annotate"), batched=True)
    assert [status == "skipped" for status in annotated["adv_status"]] == [False] * 7 + [True]

    callback = AdversarialCallback(attack=tiny_attack(encoder), warmup_steps=1, refresh_rows=8)
    trainer = make_trainer(named(names), tmp_path / "callback", [callback], max_steps=2)
    trainer.train()
    assert refreshes(trainer)[0]["adv/pool_size"] > 0

    arguments = GreyBoxTrainingArguments(str(tmp_path / "greybox"), use_cpu=True, preset="strong", report_to=[])
    options = {"attack_options": {"min_similarity": -1, "similarity_model": None}, "victim": named(names)}
    generator, words = tiny.masked_lm_generator()
    with pytest.warns(UserWarning, match="1 of 8 rows"):
        scores = GreyBoxTrainer(generator, arguments, None, rows, words, **options).evaluate()
    assert scores["eval_clean_accuracy"] == 1
    assert scores["eval_edits"] > 0


@pytest.mark.parametrize("names", NUMBERS, ids="/".join)
def test_the_metrics_read_a_label_once(names, named):
    texts, indices = tiny.reviews(8)
    references = [*(names[index] for index in indices[:-1]), pd.NA]
    transfer = load_metric("transfer", model=named(names))
    transfer.add(prediction=texts[0], reference=references[0])
    assert transfer.compute(predictions=texts, references=references) == {"transfer_accuracy": 1}

    accuracy = load_metric("accuracy_under_attack", class_names=names)
    found = accuracy.compute(predictions=np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]]), references=[0, 1, 1, pd.NA])
    assert [found[f"accuracy_under_attack_{name}"] for name in names] == [1, 0.5]


@pytest.mark.parametrize(
    ("names", "cells", "is_warned"),
    [(("TRUE", "FALSE"), ("True", "False"), False), (("-1", "1"), (-1, 1), False), (("bad", "good"), (-1, 1), True)],
)
def test_the_command_line_reads_a_file_by_name(names, cells, is_warned, named, model_folders, tmp_path, capsys):
    for part in named(names):
        part.save_pretrained(tmp_path / "model")
    texts, indices = tiny.reviews(4)
    pd.DataFrame({"text": texts, "label": [cells[i] for i in indices]}).to_csv(tmp_path / "rows.csv", index=False)
    paths = model_folders | {"model": tmp_path / "model", "data": tmp_path / "rows.csv", "output": tmp_path / "out.csv"}
    flags = [f"--{name.replace('_', '-')}={path}" for name, path in paths.items()]
    assert main(["attack", *flags, "--preset=strong", "--max-queries=2"]) == 0
    skipped = (pd.read_csv(tmp_path / "out.csv")["adv_status"] == "skipped").tolist()
    assert skipped == [is_warned and index == 0 for index in indices]
    assert ("-1 means unlabelled" in capsys.readouterr().err) == is_warned


def test_every_shard_reads_numbers_as_the_whole_file_does(named, model_folders, tmp_path):
    for part in named(("1", "2")):
        part.save_pretrained(tmp_path / "model")
    rows = sorted(zip(*tiny.reviews(16), strict=True), key=lambda row: row[1])  # The first shard has only "1".
    pd.DataFrame([{"text": text, "label": index + 1} for text, index in rows]).to_csv(
        tmp_path / "rows.csv", index=False
    )
    paths = model_folders | {"model": tmp_path / "model", "data": tmp_path / "rows.csv", "output": tmp_path / "out.csv"}
    assert (
        main(["attack", *(f"--{name.replace('_', '-')}={path}" for name, path in paths.items()), "--max-queries=1"])
        == 0
    )
    assert "skipped" not in set(pd.read_csv(tmp_path / "out.csv")["adv_status"])
