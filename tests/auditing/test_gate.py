"""What the gate must fail, and what it must pass. Each victim reads a row's number, which no test edits."""

import copy
import random
import re
import sys

import pandas as pd
import pytest
import torch

from hf_vlaug import AuditResult, audit
from hf_vlaug.auditing.baseline import as_stored
from hf_vlaug.auditing.gate import Gate
from hf_vlaug.auditing.options import AuditOptions
from hf_vlaug.cli.main import main
from tests import tiny

QUICK = {"tests": ["noise"], "progress": False}
INTENTS = ["refund", "delivery", "account"]


def rows_of(labels):
    return {"text": [f"Please look at the payment {number} today" for number in range(len(labels))], "label": labels}


def by_number(answer):
    return lambda texts: [answer(int(re.search(r"\d+", text)[0])) for text in texts]


def fraud_under(limit):
    return by_number(lambda number: "fraud" if number < limit else "ok")


def fraud_audit(predict, frauds, count, **options):
    data = rows_of(["fraud"] * frauds + ["ok"] * (count - frauds))
    return audit(predict, data, class_names=["ok", "fraud"], **QUICK | options)


def quits(_):
    sys.exit(0)


@pytest.mark.parametrize(("frauds", "rows", "flagged"), [(40, 500, 100), (12, 3000, 12), (4, 500, 4)])
def test_a_lost_class_fails_whatever_the_total_does(frauds, rows, flagged):
    found = fraud_audit(fraud_under(0), frauds, rows, baseline=fraud_under(flagged))
    assert any('"fraud" (100% to 0%)' in failure for failure in found.failures)
    stored = found.to_dict()
    assert stored["rows_by_class"]["fraud"] == frauds
    assert stored["clean"]["accuracy"] == pytest.approx(1 - frauds / rows)
    assert stored["clean"]["macro_f1"] == pytest.approx((rows - frauds) / (2 * rows - frauds))


def test_a_comparison_that_could_not_have_failed_does_not_pass():
    (failure,) = fraud_audit(fraud_under(2), 2, 3, baseline=fraud_under(2)).failures
    assert "too few rows" in failure
    inverted = by_number(lambda number: "ok" if number < 3 else "fraud")
    assert not fraud_audit(inverted, 3, 6, baseline=fraud_under(3)).passed


def test_the_loss_that_the_rows_could_show_is_the_one_that_fails():
    first = fraud_audit(fraud_under(200), 200, 400)
    least = fraud_audit(fraud_under(200), 200, 400, baseline=first).to_dict()["clean"]["baseline"]["least_loss_shown"]
    lost = int(400 * least)
    assert fraud_audit(fraud_under(200 - lost + 1), 200, 400, baseline=first).passed
    assert not fraud_audit(fraud_under(200 - lost - 1), 200, 400, baseline=first).passed


def seeded(seed, wrong):
    """It is wrong on that share of the rows, and another seed on others."""
    return by_number(lambda n: "fraud" if (n < 500) != (random.Random(f"{seed} {n}").random() < wrong) else "ok")


def test_the_luck_of_training_is_a_margin_or_the_spread_of_several_baselines():
    new, usual, lucky, unlucky = (
        fraud_audit(seeded(0, wrong), 500, 1000, rows=1000)._figures for wrong in (0.16, 0.1, 0.05, 0.15)
    )

    def passes(*baselines, **options):  # So many rows are slow to audit, so each model is audited once.
        gate = Gate.of(list(map(as_stored, baselines)), None, AuditOptions(tests=new.tests, **options))
        return AuditResult(new, gate).passed

    assert [passes(usual), passes(usual, margin=0.07), passes(usual, usual), passes(lucky, unlucky)] == [0, 1, 0, 1]


def test_a_victim_that_quits_is_an_error(tmp_path, capsys):
    pd.DataFrame(rows_of(["ok", "fraud"])).to_csv(data := tmp_path / "rows.csv", index=False)
    assert main(["audit", f"--model={__name__}:quits", f"--data={data}", "--class-names", "ok", "fraud"]) == 1
    assert "exit" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:There is no label column")
@pytest.mark.parametrize(("column", "cells"), [("is_fraud", [0, 1]), ("verdict", ["ok", "fraud"])])
def test_labels_under_another_name_are_not_passed_over(column, cells):
    data = {"text": rows_of(cells * 10)["text"], column: cells * 10}
    options = {"class_names": ["ok", "fraud"], "fail_under": 0.9, **QUICK}
    with pytest.raises(ValueError, match=column):
        audit(fraud_under(5), data, **options)
    assert audit(fraud_under(5), data, labels="predicted", **options).passed


def test_a_test_that_edited_nothing_is_not_tested():
    data = {"text": [f"请查看付款{number}" for number in range(20)], "label": ["fraud"] * 10 + ["ok"] * 10}
    options = {"class_names": ["ok", "fraud"], "tests": ["typos"], "progress": False}
    found = audit(fraud_under(10), data, fail_under={"typos": 0.1}, **options)
    assert found.to_dict()["tests"]["typos"]["accuracy"] is None
    assert found.failures == ["typos has a floor, but was not tested: it could edit no row."]
    assert "not tested" in repr(found)


def test_a_tagger_that_invents_entities_fails():
    model, tokenizer = tiny.trained_tagger()
    words = [random.Random(seed).sample(tiny.FILLERS, 5) for seed in range(30)]
    words += tiny.tagged_reviews(10)[0]
    data = {"text": words, "label": [tiny.tag(model, tokenizer, row) for row in words]}
    eager = copy.deepcopy(model)
    with torch.no_grad():
        eager.classifier.bias[tiny.TAGS.index("O")] -= 100
    found = audit(eager, tokenizer, data, baseline=model, **QUICK)
    assert found.to_dict()["rows"] == 40
    assert any('"(none)" (100% to 0%)' in failure for failure in found.failures)


def bot(sharpness):
    """It is 75% sure of each of the first 60 rows' intents, and 45% sure of one for each of the others."""

    def probabilities(number):
        best = 0.75 if number < 60 else 0.45
        found = torch.full((3,), (1 - best) / 2).index_fill(0, torch.tensor(number % 3), best)
        return (found.log() * sharpness).softmax(dim=0).tolist()

    return by_number(probabilities)


def bot_audit(sharpness, **options):
    data = rows_of(INTENTS * 20 + ["other"] * 40)
    return audit(bot(sharpness), data, class_names=INTENTS, other_label="other", **QUICK | options)


def test_behind_a_threshold_confidence_counts():
    first = bot_audit(1, threshold=0.5)
    routing = first.to_dict()["clean"]["routing"]
    assert [routing[key] for key in ("rightly_routed", "wrongly_routed", "passed_on")] == pytest.approx([0.6, 0, 0.4])
    by_threshold = {line["threshold"]: line["accuracy"] for line in first.to_dict()["thresholds"]}
    assert [by_threshold[least] for least in (0.4, 0.7, 0.8)] == pytest.approx([0.6, 1, 0.4])
    assert any('"other" (100% to 0%)' in own for own in bot_audit(4, threshold=0.5, baseline=first).failures)
    assert bot_audit(4, baseline=bot_audit(1)).passed


def test_a_threshold_that_passes_on_too_much_fails_though_the_total_rises():
    data = rows_of(INTENTS * 20 + ["other"] * 140)
    options = {"class_names": INTENTS, "other_label": "other", **QUICK}
    found = audit(bot(1), data, threshold=0.9, baseline=audit(bot(1), data, threshold=0.4, **options), **options)
    assert found.to_dict()["clean"]["baseline"]["verdict"] == "better"
    assert any("in scope fell from 100.0% to 0.0%" in failure for failure in found.failures)


def test_an_old_model_is_a_baseline_on_data_with_a_new_class():
    data = rows_of(["fraud"] * 20 + ["ok"] * 20)
    old = copy.deepcopy(tiny.trained_victim("wordpiece")[0])
    new, tokenizer = tiny.untrained_victim("bert", "wordpiece", id2label=dict(enumerate(["ok", "bad", "fraud"])))
    old.config.id2label, old.config.label2id = {0: "ok", 1: "bad"}, {"ok": 0, "bad": 1}
    with torch.no_grad():
        old.classifier.bias[0] += 100
        new.classifier.bias[2] += 100
    found = audit(new, tokenizer, data, baseline=old, **QUICK)
    assert found.to_dict()["clean"]["baseline"]["accuracy"] == 0.5
    assert any('"ok" (100% to 0%)' in failure for failure in found.failures)


def many_intents(first_behind_by):
    """Of ten intents, it scores the first so far behind the second, on the first's own rows."""

    def probabilities(number):
        logits = torch.zeros(10).index_fill(0, torch.tensor(number % 10), 5)
        logits[1] += (5 + first_behind_by) * (number % 10 == 0)
        logits[0] -= max(first_behind_by - 1, 0) * (number % 10 == 0)
        return logits.softmax(dim=0).tolist()

    return by_number(probabilities)


@pytest.mark.parametrize(("behind", "passes"), [(0.5, True), (5, False)])
def test_a_class_that_slips_just_behind_another_is_luck_but_one_that_is_gone_is_not(behind, passes):
    names = [f"intent {letter}" for letter in "abcdefghij"]
    data, options = rows_of(names * 20), {"class_names": names, **QUICK}
    assert audit(many_intents(behind), data, baseline=many_intents(-0.5), **options).passed == passes
    assert not audit(many_intents(behind), data, baseline=many_intents(-0.5), margin=0, **options).passed
    assert not audit(many_intents(behind), data, baseline=many_intents(-4), **options).passed  # It had been clear.


@pytest.mark.parametrize(("sunk", "passes"), [(25, True), (150, False)])
def test_a_small_shift_in_confidence_is_luck_unless_it_costs_much(sunk, passes):
    def sure_but_for(chance):
        def probabilities(number):
            best = chance if number < sunk else 0.9
            return [best if place == number % 3 else (1 - best) / 2 for place in range(3)]

        return by_number(probabilities)

    data, options = rows_of(INTENTS * 50), {"class_names": INTENTS, "threshold": 0.5, **QUICK}
    assert audit(sure_but_for(0.45), data, baseline=sure_but_for(0.6), **options).passed == passes
    assert not audit(sure_but_for(0.45), data, baseline=sure_but_for(0.6), margin=0, **options).passed
    assert not audit(sure_but_for(0.45), data, baseline=sure_but_for(0.95), **options).passed


def test_one_bad_baseline_does_not_open_the_gate():
    baselines = [fraud_audit(fraud_under(limit), 200, 400) for limit in (200, 200, 100)]
    assert not fraud_audit(fraud_under(60), 200, 400, baseline=baselines).passed


def test_with_no_margin_a_class_has_none_either():
    traded = by_number(lambda number: "fraud" if number < 150 else "ok")
    assert not fraud_audit(traded, 200, 400, baseline=fraud_under(250), margin=0).passed
