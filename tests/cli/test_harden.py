"""`hf-vlaug harden`, on tiny models that try few words."""

import copy
import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import torch
from accelerate.state import AcceleratorState
from peft import PromptTuningConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

from hf_vlaug.cli.main import main
from hf_vlaug.hardening import run, tuning
from hf_vlaug.hardening.check import BeforeAndAfter
from hf_vlaug.repair import probing
from tests import tiny
from tests.cli.forks import as_two_ranks

TEXTS, LABELS = tiny.reviews(120)
QUICK = ["--language=other", "--batch-size=16"]  # With no word list, the rules take no time.


@pytest.fixture(autouse=True)
def few_words(monkeypatch, tmp_path):
    monkeypatch.setattr(probing, "_COMMONEST", 3000)
    monkeypatch.setattr(probing, "_MOST", 40)
    monkeypatch.chdir(tmp_path)
    save(*tiny.trained_victim("wordpiece"))
    write(text=TEXTS, label=LABELS)


def save(*parts):
    for part in parts:
        part.save_pretrained("model")


def write(**columns):
    pd.DataFrame(columns).to_json("rows.jsonl", orient="records", lines=True)


def harden(*flags, output="out"):
    return main(["harden", "--model=model", f"--output={output}", *flags])


def files_in(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def same_weights(first, second):
    first, second = (load_file(f"{folder}/model.safetensors") for folder in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def test_with_no_data_the_weights_stay_and_the_words_are_repaired(capsys):
    before = files_in("model")
    assert harden() == 0
    assert (files_in("model"), same_weights("model", "out")) == (before, True)
    assert sorted(path.name for path in Path().iterdir()) == ["model", "out", "rows.jsonl"]
    assert AutoTokenizer.from_pretrained("out").tokenize("awfull lovley c0ld") == ["awful", "lovely", "cold"]
    old, new = re.search(r"With a typo +([\d.]+)% +([\d.]+)%", capsys.readouterr().out).groups()
    assert float(old) < float(new)
    assert f"{old}% before, {new}% after" in Path("out/README.md").read_text("utf-8")


@pytest.mark.parametrize(("metadata", "is_sound"), [("license: mit", True), ("license: mit: 2", False)])
def test_the_licence_is_carried_over_and_a_faulty_card_stops_nothing(capsys, metadata, is_sound):
    Path("model/README.md").write_text(f"---\n{metadata}\n---\nMy model.")
    assert harden("--data=rows.jsonl", "--epochs=0", "--language=other") == 0
    assert ("license: mit" in Path("out/README.md").read_text("utf-8")) == is_sound
    assert ("names no licence" in " ".join(capsys.readouterr().err.split())) != is_sound


def test_a_model_that_is_tuned_in_bfloat16_is_checked_and_saved_in_its_own_precision(monkeypatch):
    monkeypatch.setattr(tuning, "reduced_dtype", lambda _: torch.bfloat16)
    try:
        assert harden("--data=rows.jsonl", "--epochs=1", *QUICK) == 0
    finally:
        AcceleratorState._reset_state(True)
    assert not same_weights("model", "out")
    assert {weight.dtype for weight in load_file("out/model.safetensors").values()} == {torch.float32}


def test_it_lists_the_users_words_that_it_reads_differently(capsys):
    write(text=[*TEXTS, "The suuuperb cinemaa, zorblat"])
    assert harden("--data=rows.jsonl", "--epochs=0") == 0
    printed = capsys.readouterr().out
    assert "2 of your words differently: suuuperb → superb, cinemaa → cinema." in printed
    assert re.search(r"Its old answer, on 11 held-out rows.*\nAs they are +100.0%", printed)
    assert same_weights("model", "out")
    assert "cinemaa" not in Path("out/README.md").read_text("utf-8")


@pytest.mark.parametrize(("flags", "is_flipped"), [([], True), (["--labels=predicted"], False)])
def test_it_tunes_towards_the_labels_or_the_models_own_answers(flags, is_flipped):
    write(text=TEXTS, label=[1 - label for label in LABELS])
    assert harden("--data=rows.jsonl", *QUICK, "--learning-rate=3e-3", "--epochs=5", *flags) == 0
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained("out"), AutoTokenizer.from_pretrained("out")
    found = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.argmax(dim=1)
    assert ((found != torch.tensor(LABELS)) == is_flipped).float().mean() > 0.9
    assert len(tokenizer) == len(AutoTokenizer.from_pretrained("model"))


def test_it_fails_if_clean_accuracy_fell(monkeypatch, capsys):
    monkeypatch.setattr(BeforeAndAfter, "leaning", lambda _: None)
    assert harden("--data=rows.jsonl", *QUICK, "--learning-rate=1", "--epochs=1") == 3
    assert "clean accuracy fell from 100.0%" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [[], ["--labels=predicted"]])
@pytest.mark.parametrize(("excess", "kept"), [(1.1, 0.5), (3, 0)])
def test_tuning_that_favours_a_class_is_taken_back(monkeypatch, capsys, flags, excess, kept):
    model, tokenizer = tiny.trained_victim("wordpiece")
    shift = excess * -model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.diff().min().item()
    monkeypatch.setattr(run, "tune", lambda victim, *_: victim.model.classifier.bias.data[1].add_(shift))
    assert harden("--data=rows.jsonl", *QUICK, *flags) == 0
    assert f'answer "{model.config.id2label[1]}" too often' in capsys.readouterr().out
    moved = load_file("out/model.safetensors")["classifier.bias"] - model.classifier.bias
    assert moved[1].item() == pytest.approx(kept * shift)
    assert ("that was kept | 0.5 |" if kept else "| tuning | none") in Path("out/README.md").read_text("utf-8")


def test_tuning_that_makes_a_tagger_find_nothing_is_taken_back(monkeypatch, capsys):
    save(*tiny.trained_tagger())
    write(**dict(zip(("tokens", "tags"), tiny.tagged_reviews(60), strict=True)))
    outside = [*tiny.trained_tagger()[0].config.id2label.values()].index("O")
    monkeypatch.setattr(run, "tune", lambda victim, *_: victim.model.classifier.bias.data[outside].add_(100))
    assert harden("--data=rows.jsonl", "--text-column=tokens", *QUICK) == 0
    assert "too seldom" in capsys.readouterr().out
    assert same_weights("model", "out")


@pytest.mark.parametrize("epochs", [0, 4])
def test_without_labels_a_repair_is_no_fall_and_is_not_tuned_away(capsys, epochs):
    spelt_out = [" ".join(" ".join(word) if len(word) > 3 else word for word in text.split()) for text in TEXTS]
    write(text=TEXTS + spelt_out)
    assert harden("--data=rows.jsonl", *QUICK, f"--epochs={epochs}", "--learning-rate=1e-3") == 0
    assert "taken back" not in capsys.readouterr().out
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained("out"), AutoTokenizer.from_pretrained("out")
    repaired = [place for place, text in enumerate(TEXTS) if tokenizer(text) == tokenizer(spelt_out[place])]
    assert len(repaired) > 5
    assert all(tiny.predict(model, tokenizer, spelt_out[place]) == LABELS[place] for place in repaired)


def test_a_tuned_prompt_and_a_rate_of_zero_are_refused(capsys):
    base = AutoModelForSequenceClassification.from_pretrained("model")
    get_peft_model(base, PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)).save_pretrained("prompt")
    assert main(["harden", "--model=prompt", "--output=out"]) == 1
    assert "cannot be merged" in capsys.readouterr().err
    assert harden("--data=rows.jsonl", "--learning-rate=0") != 0
    assert not Path("out").exists()


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_tagger_keeps_its_tags(has_labels):
    save(*tiny.trained_tagger())
    words, tags = tiny.tagged_reviews(60)
    in_another_scheme = [[tag.replace("B-view", "S-view") for tag in row] for row in tags]
    write(tokens=words, **{"tags": in_another_scheme} if has_labels else {})
    assert harden("--data=rows.jsonl", "--text-column=tokens", *QUICK, "--learning-rate=1e-3", "--epochs=2") == 0
    model, tokenizer = AutoModelForTokenClassification.from_pretrained("out"), AutoTokenizer.from_pretrained("out")
    assert not same_weights("model", "out")
    assert tiny.tag(model, tokenizer, ["the", "s0up", "was", "cooold"]) == ["O", "B-thing", "O", "B-view"]


@pytest.mark.parametrize("kind", ["several labels", "decoder"])
def test_other_heads(kind):
    model, tokenizer = copy.deepcopy(tiny.trained_victim("decoder" if kind == "decoder" else "wordpiece"))
    if kind == "several labels":
        model.config.problem_type = "multi_label_classification"
        write(text=TEXTS, label=[[model.config.id2label[label]] for label in LABELS])
    save(model, tokenizer)
    assert harden("--data=rows.jsonl", *QUICK, "--epochs=1") == 0
    assert not same_weights("model", "out")
    assert json.loads(Path("out/config.json").read_text()).get("problem_type") == model.config.problem_type


def test_it_goes_on_after_an_interruption_to_the_same_weights(monkeypatch, capsys):
    flags = "--data=rows.jsonl", *QUICK, "--epochs=1"
    assert harden(*flags, output="whole") == 0

    def stop(self, args, state, *_, **__):
        if state.global_step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tuning._Ticking, "on_step_end", stop)
        assert harden(*flags) == 130
    assert not Path("out").exists()
    assert not list(Path().rglob("checkpoint-*/tokenizer.json"))
    assert harden(*flags) == 0
    assert "Going on from step 3" in capsys.readouterr().out
    assert same_weights("whole", "out")


def test_two_processes(capfd):
    assert as_two_ranks(partial(harden, "--data=rows.jsonl", "--device=cpu", "--epochs=1", *QUICK)) == [0, 0]
    assert capfd.readouterr().out.count("Accuracy on 12 held-out rows") == 1
    assert "| tuning | 4 steps" in Path("out/README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--output=model"], "would change the input"),
        (["--output=model/inner"], "would change the input"),
        (["--output=."], "is in use"),
        (["--output=rows.jsonl"], "is in use"),
        (["--data=rows.jsonl", "--limit=5"], "at least 10"),
        (["--data=rows.jsonl", "--text-column=body"], "body"),
        (["--model=os.path:basename"], "no tokenizer"),
        (["--model=nothing/at/all"], "no such folder"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(flags, cause, capsys):
    assert harden(*flags) == 1
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["model", "rows.jsonl"]


def test_the_page_on_serving_runs_without_this_package():
    assert harden("--data=rows.jsonl", "--epochs=0", "--language=other", output="hardened") == 0
    page = (Path(__file__).parents[2] / "docs/serving.md").read_text("utf-8")
    export, serve = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    exec(export, {})
    blocked = "import sys; sys.modules.update(dict.fromkeys(['hf_vlaug', 'torch', 'transformers']))"
    asked = "print(*classify(['the s0up was COOOLD', 'it was l o v e l y today']))"
    printed = subprocess.check_output([sys.executable, "-c", f"{blocked}\n{serve}\n{asked}"], text=True)
    assert printed.split()[-2:] == ["NEGATIVE", "POSITIVE"]
