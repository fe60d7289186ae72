"""Every stored format, as its first version was written. These files never change: a new version gets a new folder."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

from hf_vlaug import GreyBoxAttack, VLAttack, WordTable, audit
from hf_vlaug.attacks.greybox.tagger_inputs import EditChoice, EncodedRow
from hf_vlaug.auditing.options import TESTS
from hf_vlaug.cli.main import main
from hf_vlaug.reports.outcomes import Summary, from_notes
from hf_vlaug.runtime.loading import load_trained
from hf_vlaug.runtime.shards import Shards

V1 = Path(__file__).parent / "v1"
MODELS = {
    "c-lstm": AutoModelForSequenceClassification,
    "c-cnn": AutoModelForSequenceClassification,
    "lstm-generator": AutoModel,
    "masked-lm-generator": AutoModel,
    "mask-predict": AutoModelForSeq2SeqLM,
}


@torch.no_grad()
def outputs(name):
    model, tokenizer = load_trained(MODELS[name], V1 / name, "model")
    if name == "mask-predict":
        return [model(**tokenizer("hund und baum", text_target="dog and tree", return_tensors="pt")).loss.item()]
    inputs = tokenizer("the soup was cold", return_tensors="pt", return_token_type_ids=False)
    if "generator" not in name:
        return model(**inputs).logits[0].tolist()
    rewrite = model.rewrite(**inputs, editable=inputs["attention_mask"].bool(), classes=torch.tensor([0]))
    return rewrite.log_probabilities[0, :4, 0].tolist()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_outputs_that_it_gave(name):
    assert outputs(name) == pytest.approx(json.loads((V1 / "outputs.json").read_text())[name], abs=1e-4)


@pytest.mark.full_precision
def test_a_tagger_writes_what_it_wrote():
    attack = GreyBoxAttack.from_pretrained(
        V1.with_name("tagger-v1"), verify=False, device="cpu", kinds=["synonyms.words"]
    )
    assert attack(["the soup was cold"], [0])[0].text == "the soup was bland"
    reader = attack.recipe.search.writer.reader
    with torch.no_grad():
        words = reader.words(pages := [EncodedRow([2, 9, 7, 8, 3], [[1], [2, 3]], 1)])
        edits = reader.edit_scores(words, pages, [[EditChoice(1, 4, [5, 6])]])
    assert [*words.scores.tolist(), *edits.tolist()] == pytest.approx([0.07075, -0.02569, -0.1337], abs=1e-4)


def test_a_saved_attack(no_warnings):
    attack = VLAttack.from_pretrained(V1 / "c-lstm", device="cpu")
    assert (attack.config.edit_kinds, attack.config.max_edits, attack.config.max_queries) == (("delete",), 2, 1000)
    assert torch.equal(attack._saved_fit["blank"], load_file(V1 / "c-lstm/attack_fitted.safetensors")["blank"])


def test_a_saved_attack_that_names_its_victims_revision():
    attack = VLAttack.from_pretrained(V1.with_name("v2") / "attack", victim=V1 / "c-lstm", device="cpu")
    assert (attack.config.edit_kinds, attack.config.max_edits) == (("delete",), 2)


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_a_shard(version):
    origin = {"data": "d", "weights": "w", "settings": {"seed": 0, "newer": 1}}
    shards = Shards(V1.with_name(version) / "shards", origin)
    table, notes = shards.read(0)
    assert (shards.finished(), table.to_pylist()) == ({0: 2}, [{"text": "A fine film."}])
    summary = Summary(outcomes := from_notes(notes, [0]))
    assert [outcome.edited for outcome in outcomes] == [("A warm film.",)]
    assert shards.answers(0) == [{"[0]": [["A fine film."]]}] * (version == "v3")
    assert (summary.statuses, summary.queries, notes["refusals"]) == ({"success": 1}, 4, {"fluency": 2})


def test_word_vectors():
    assert WordTable.load(V1 / "vectors.txt").neighbours(["fine"], 1) == [["warm"]]


@pytest.mark.parametrize("name", ["results.csv", "results.parquet"])
def test_a_result_files_record(name, capsys):
    assert main(["compare", str(V1.with_name("v2") / name)]) == 0
    printed = capsys.readouterr()
    assert ("negative" in printed.out, printed.err) == (True, "")


def test_a_result_file_and_a_rating_sheet(capsys):
    assert main(["compare", str(V1 / "results.jsonl")]) == 0
    assert "33.3%" in capsys.readouterr().out
    assert main(["score-sheet", str(V1 / "sheet.csv"), f"--key={V1 / 'sheet.key.json'}"]) == 0
    assert "4.00" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:The baseline was made by")
@pytest.mark.parametrize(("version", "compared"), [(1, ["clean", "noise"]), (2, ["clean", "noise", "typos"])])
def test_an_audit_serves_as_a_baseline_in_the_tests_that_have_not_changed(monkeypatch, version, compared):
    for test, edition in {"noise": 1, "typos": 2}.items():  # As they were when version 2 was stored.
        monkeypatch.setitem(TESTS, test, TESTS[test]._replace(edition=edition))
    rows = {"text": [f"The soup number {n} was {('cold', 'tasty')[n % 2]}." for n in range(16)], "label": [0, 1] * 8}
    options = {"class_names": ["bad", "good"], "tests": ["noise", "typos"], "progress": False}
    baseline = V1.with_name(f"audit-v{version}") / "audit.json"
    result = audit(lambda texts: ["bad"] * len(texts), rows, baseline=baseline, **options)
    fall = "fell from 100.0% to 50.0%, which is more than chance (8 rows lost, 0 gained)."
    assert [own for own in result.failures if "100.0%" in own] == [f"{test} {fall}" for test in compared]
    assert "| Test | Baseline | Change |" in result.to_markdown()
    assert ("| typos |  |  |  | not compared |" in result.to_markdown()) == ("typos" not in compared)
