import json
import runpy
import sys
from pathlib import Path

import pytest
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_vlaug import VLAttack
from tests import tiny_translation as tiny

SCRIPT = str(Path(__file__).parents[3] / "examples/train_mask_predict.py")
PAIRS = list(zip(*tiny.pairs(24), strict=True))
LONG = json.dumps({"translation": {"de": "hund " * 60, "en": "dog"}})


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [json.dumps({"translation": {"de": source, "en": target}}) for source, target in PAIRS]
    Path("rows.jsonl").write_text("\n".join([*lines, '{"translation": {"de": "hund", "en": null}}', LONG]))
    Path("rows.csv").write_text("\n".join(["Sentences of May", "", "DE;EN", *map(";".join, PAIRS), ";"]))
    for part in tiny.trained():
        part.save_pretrained("trained")

    def run(*more):
        flags = ["--source_lang=de", "--target_lang=en", "--output_dir=out", "--use_cpu", "--num_iterations=2"]
        monkeypatch.setattr(sys, "argv", ["", *flags, *more])
        runpy.run_path(SCRIPT, run_name="__main__")

    return run


def test_it_trains_a_new_model_adversarially_from_a_teacher(run_example, capsys):
    flags = ["--adversarial", "--max_steps=10", "--teacher=trained", "--average_checkpoints=2", "--logging_steps=10"]
    flags += ["--val_max_target_length=9", "--eval_strategy=steps", "--eval_steps=5", "--load_best_model_at_end"]
    run_example("--train_file=rows.jsonl", "--validation_file=rows.csv", "--max_eval_samples=2", *flags)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained("out"), AutoTokenizer.from_pretrained("out")
    assert (model.config.vocab_size, model.generation_config.num_iterations) == (len(tokenizer), 2)
    assert "[BLK]" in tokenizer.get_vocab()
    assert model.generation_config.max_length == 256
    out = capsys.readouterr().out
    assert "1 of 26 rows left out, as a side is blank" in out
    assert "1 of 25 rows left out, as the source is too long for the teacher" in out
    with pytest.raises(SystemExit, match="an earlier run's checkpoints"):
        run_example("--train_file=rows.jsonl", "--average_checkpoints=2")
    assert "adv/rows" in Path("out/trainer_state.json").read_text()


def test_it_scores_and_translates_with_a_trained_model(run_example):
    sources = ["", "hund und baum", PAIRS[0][0], ""]
    Path("test.jsonl").write_text("\n".join(json.dumps({"de": text}) for text in sources))
    run_example("--model_name_or_path=trained", "--validation_file=rows.csv", "--test_file=test.jsonl")
    assert json.loads(Path("out/eval_results.json").read_text())["eval_bleu"] > 75
    expected = tiny.translate(*tiny.trained(), sources, num_iterations=2)
    assert Path("out/generated_predictions.txt").read_text().splitlines() == expected


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--source_lang=fr", 'no column "fr" in this dataset; it has "de"'),
        ("--label_smoothing_factor=0.1", "length loss"),
        ("--max_source_length=2", "No train row is left"),
        ("--average_checkpoints=3 --save_strategy=no", "needs a --save_strategy"),
        ("--pad_to_max_length", "not used.*--pad_to_max_length"),
        ("--do_predict", "Pass --do_train"),
    ],
)
def test_a_mistake_gives_one_line(run_example, flag, message):
    with pytest.raises(SystemExit, match=message):
        run_example("--train_file=rows.jsonl", *flag.split())


def test_the_source_prefix_is_saved_and_never_edited(run_example):
    prefix = "rot und klein "
    run_example("--train_file=rows.csv", "--model_name_or_path=trained", "--max_steps=1", f"--source_prefix={prefix}")
    attack = VLAttack.from_pretrained("out", "strong", min_similarity=-1, similarity_model=None, max_edit_ratio=1)
    results = attack([prefix + source for source, _ in PAIRS[:4]], [target for _, target in PAIRS[:4]])
    assert min(edit.start for result in results for edit in result.edits) >= len(prefix)
