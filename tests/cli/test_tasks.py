"""Each kind of victim and goal on the command line, through to the report and `compare`."""

import copy
import json

import pytest

from hf_vlaug import VLAttack
from hf_vlaug.cli.functions import named_victim
from hf_vlaug.cli.main import main
from tests import tiny

TEXTS, LABELS = tiny.reviews(6)


@pytest.fixture
def attack(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(victim, rows, *flags):
        for part in () if isinstance(victim, str) else victim:
            part.save_pretrained("model")
        (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        given = ["--model", victim if isinstance(victim, str) else "model", "--data", "rows.jsonl", "--preset", "typos"]
        assert main(["attack", *given, "--output", "out.jsonl", "--report", "page.html", *flags]) == 0
        said = capsys.readouterr().out
        assert main(["compare", "out.jsonl"]) == 0
        found = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
        assert "success" in {row["adv_status"] for row in found}
        return found, [said, capsys.readouterr().out, (tmp_path / "page.html").read_text()]

    return run


def test_a_file_with_no_labels_gives_consistency(attack):
    rows, shown = attack(tiny.trained_victim("wordpiece"), [{"text": text} for text in TEXTS])
    assert all("Consistency under attack" in text and "Accuracy" not in text for text in shown)
    assert all((row["adv_label"] != row["adv_original_label"]) == (row["adv_status"] == "success") for row in rows)


def test_a_named_support_vector_machine_names_its_classes_as_it_does_in_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_svm.py").write_text(
        "from sklearn import feature_extraction, pipeline, svm\n"
        "model = pipeline.make_pipeline(feature_extraction.text.CountVectorizer(), svm.LinearSVC())\n"
        "model.fit(['good soup', 'bad soup'], ['praise', 'blame'])"
    )
    attack = VLAttack(named_victim("my_svm:model"), preset="typos")
    assert attack.info.class_names == {0: "blame", 1: "praise"}
    assert attack(["good soup", "bad soup"], ["blame"] * 2)[0].reason == "already misclassified"


def test_a_function_is_named_by_its_module_and_a_column_gives_the_targets(attack, tmp_path):
    is_good = f"set(text.lower().strip('.').split()) & {set(tiny.GOOD)}"
    source = f"def predict(texts):\n    return ['ham' if {is_good} else 'spam' for text in texts]"
    (tmp_path / "my_filter.py").write_text(source)
    given = [{"text": text, "label": ["spam", "ham"][n], "aim": "spam"} for text, n in zip(TEXTS, LABELS, strict=True)]
    rows, (said, *_) = attack("my_filter:predict", given, "--class-names", "ham", "spam", "--target-column", "aim")
    assert [row["adv_status"] for row in rows] == ["skipped", "success"] * 3
    assert "3 already the target" in said


def test_a_tagger_gives_words_and_tags(attack):
    given = [{"tokens": words, "tags": tags} for words, tags in zip(*tiny.tagged_reviews(6), strict=True)]
    rows, shown = attack(tiny.trained_tagger(), given, "--text-column", "tokens", "--label-column", "tags")
    assert all(len(row["adv_text"]) == len(row["adv_tags"]) == len(row["adv_prediction"]) for row in rows)
    assert all("Rows with an entity right" in text for text in shown)
    assert "view" in shown[1]


def test_a_multi_label_adapter_loads_from_its_folder(attack):
    from peft import LoraConfig, get_peft_model

    model, tokenizer = copy.deepcopy(tiny.trained_victim("wordpiece"))
    model.save_pretrained("base")
    model.name_or_path = "base"
    adapted = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", init_lora_weights=False, lora_alpha=0.1))
    given = [{"text": text} for text in TEXTS]
    rows, _ = attack((adapted, tokenizer), given, "--multi-label")
    for row in rows:
        logits = adapted(**tokenizer(row["adv_text"], return_tensors="pt")).logits[0]
        assert row["adv_prediction"] == (logits > 0).nonzero()[:, 0].tolist()


@pytest.mark.parametrize("preset", ["strong", "typos"])
def test_a_figure_from_strong_carries_its_warning(attack, model_folders, preset):
    helpers = [f"--{name.replace('_', '-')}={model_folders[name]}" for name in ("masked_lm", "similarity_model")]
    _, shown = attack(
        tiny.trained_victim("wordpiece"), [{"text": text} for text in TEXTS], f"--preset={preset}", *helpers
    )
    assert ["may put in any word" in " ".join(text.split()) for text in shown] == [preset == "strong"] * 3
