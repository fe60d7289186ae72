"""The page says only what holds for this model."""

import copy

from hf_vlaug import audit, harden_tokenizer
from tests import tiny
from tests.auditing.test_gate import bot_audit, fraud_audit, fraud_under

ROWS = dict(zip(("text", "label"), tiny.reviews(24), strict=True))


def page_of(result, folder):
    result.save_report(folder / "page.html")
    return (folder / "page.html").read_text("utf-8")


def test_what_a_model_has_had_is_not_advised(tmp_path):
    def advised():
        page = page_of(audit(model, tokenizer, ROWS, tests=["typos"], progress=False), tmp_path)
        return [remedy for remedy in ("hf-vlaug harden", "AdversarialCallback") if remedy in page]

    model, tokenizer = copy.deepcopy(tiny.trained_victim("wordpiece"))
    assert advised() == ["hf-vlaug harden"]
    tokenizer = harden_tokenizer(tokenizer, texts=ROWS["text"], language=None)
    assert advised() == ["AdversarialCallback"]
    tokenizer.add_special_tokens({"additional_special_tokens": ["[BLK]"]})
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    assert advised() == []


def test_a_hardened_tokenizer_costs_no_query_for_what_it_undoes():
    model, tokenizer = tiny.trained_victim("bpe")
    plain, hardened = (
        audit(model, own, ROWS, tests=["evasion"], progress=False).to_dict()
        for own in (tokenizer, harden_tokenizer(tokenizer))
    )
    assert (plain["defences"], hardened["defences"]) == ([], ["hardened tokenizer"])
    styles = plain["tests"]["evasion"]["by_style"]
    assert plain["tests"]["evasion"]["accuracy"] <= min(styles.values()) < plain["clean"]["accuracy"]
    assert {"invisible", "width"} <= set(styles) - set(hardened["tests"]["evasion"]["by_style"])


def test_more_rows_are_advised_only_where_there_are_more(tmp_path):
    assert "--rows" in page_of(fraud_audit(fraud_under(5), 10, 30, rows=12), tmp_path)
    assert "--rows" not in page_of(fraud_audit(fraud_under(5), 6, 12), tmp_path)


def test_clean_confusions_and_a_better_threshold_are_named(tmp_path):
    assert "5 of 10" in repr(fraud_audit(fraud_under(5), 10, 30))
    assert "A threshold of 0.5 would be right on 100%" in page_of(bot_audit(1, threshold=0.3), tmp_path)
    assert "A threshold of" not in page_of(bot_audit(1, threshold=0.6), tmp_path)
