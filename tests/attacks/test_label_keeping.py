import copy
import math

import pytest

from hf_vlaug import TextFooler, VLAttack, harden_tokenizer
from hf_vlaug.reports.outcomes import Outcome
from hf_vlaug.reports.page import write_page
from hf_vlaug.reports.runs import AttackRun
from hf_vlaug.reports.terminal import show_edits
from hf_vlaug.runtime import loading
from hf_vlaug.text.edits import Edit
from tests import tiny

ROWS = tiny.reviews(16)


@pytest.mark.parametrize("preset", ["typos", "evasion"])
def test_no_helper_model_is_loaded(make_victim, monkeypatch, preset):
    monkeypatch.setattr(loading, "_loaded", None)
    attack = VLAttack(*make_victim("bpe"), preset)
    found = [result for result in attack(*ROWS) if result.status == "success"]
    assert attack.info.preset == preset
    assert found
    assert all(math.isnan(result.similarity) for result in found)


@pytest.mark.full_precision
def test_scaling_the_logits_changes_nothing(make_victim):
    model, tokenizer = make_victim()
    confident = copy.deepcopy(model)
    for weight in confident.classifier.parameters():
        weight.data *= 8
    plain, scaled = ([r.text for r in VLAttack(m, tokenizer, "typos")(*ROWS)] for m in (model, confident))
    assert plain == scaled != ROWS[0]


def test_evasion_edits_a_script_without_spaces(make_victim):
    model, tokenizer = make_victim("bpe")
    texts = [f"这个电影很好看{word}" for word in "人口山水火木土金日月"]
    seen = []
    attack = VLAttack(model, tokenizer, "evasion")
    outputs = attack.recipe.victim.outputs
    attack.recipe.victim.outputs = lambda rows, *more: seen.extend(rows) or outputs(rows, *more)
    attack(texts, [tiny.predict(model, tokenizer, text) for text in texts])
    assert len({text for (text,) in seen} - set(texts)) > len(texts)


def test_a_hardened_tokenizer_leaves_evasion_nothing(make_victim):
    model, tokenizer = make_victim("bpe")
    kinds = ["invisible", "lookalikes.homoglyphs"]
    before, after = (
        VLAttack(model, t, "evasion", kinds=kinds)(*ROWS) for t in (tokenizer, harden_tokenizer(tokenizer))
    )
    assert "success" in {result.status for result in before} - {result.status for result in after}


def test_other_attacks_refuse_these_presets(make_victim):
    with pytest.raises(ValueError, match="for VLAttack"):
        TextFooler(*make_victim(), "typos")


def test_a_reader_sees_what_is_hidden(tmp_path):
    edits = [Edit("replace", 0, 4, "fr\u200bee"), Edit("replace", 5, 9, "c\u0430sh")]
    shown = "[-free-]{+fr<U+200B>ee+} [-cash-]{+c<\u0430 U+0430>sh+} сор ❤️"
    assert show_edits("free cash сор ❤️", edits).plain == shown
    outcome = Outcome("success", 2, 2, math.nan, 3, ("free cash",), ("fr\u200bee c\u0430sh",), "a", "b")
    write_page([AttackRun([outcome], name="run")], tmp_path / "page.html", {})
    page = (tmp_path / "page.html").read_text("utf-8")
    assert (page.count("U+200B"), page.count("U+0430"), "\u200b" in page, ">nan<" in page) == (2, 2, False, False)
