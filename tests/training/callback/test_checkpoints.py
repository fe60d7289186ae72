"""A checkpoint says which rows the pool has and how they were edited, and holds none of them."""

import base64
import json
import zlib
from functools import partial
from pathlib import Path

import pytest
from datasets import Dataset

from hf_vlaug import AdversarialCallback, VLAttack
from tests import tiny
from tests.training.scripts import refreshes, same_weights, tokenised, watch

STORED = Path(__file__).parents[2] / "stored"


def pooled():
    attack = partial(VLAttack, preset="typos", max_queries=4)
    return [AdversarialCallback(kinds=[], attack=attack, warmup_steps=2, refresh_steps=4, refresh_rows=24)]


def saved_in(checkpoint):
    """Return all that the callback saved, unpacked."""
    saved = json.loads((checkpoint / "trainer_state.json").read_text())["stateful_callbacks"]["hf_vlaug"]
    return "".join(zlib.decompress(base64.b64decode(part)).decode() for part in [saved["pool"], *saved["recent"]])


@pytest.mark.full_precision
@pytest.mark.parametrize("streamed", [False, True])
def test_a_checkpoint_resumes_without_holding_rows(make_trainer, make_victim, tmp_path, streamed):
    rows = tokenised(make_victim()[1], 96, pairs=True).remove_columns("text")
    options = {"dataset": rows.to_iterable_dataset() if streamed else rows, "max_steps": 7}
    whole = make_trainer(pooled(), save_strategy="steps", save_steps=5, **options)
    whole.train()
    saved = saved_in(tmp_path / "checkpoint-5")
    assert len(saved) > 100
    assert not any(str(ids[at : at + 5])[1:-1] in saved for ids in rows["input_ids"] for at in range(len(ids) - 4))
    resumed = make_trainer(pooled(), **options)
    resumed.train(str(tmp_path / "checkpoint-5"))
    assert same_weights(whole.model, resumed.model)


@pytest.fixture
def resume_with(make_trainer, tmp_path):
    """Resume from a stored pool on copies of one text, and return the rows that were trained on."""

    def resume(version, text, **changes):
        tokenizer = tiny.make_tokenizer("wordpiece")
        options = {"dataset": Dataset.from_dict({**tokenizer([text] * 8), "label": [1] * 8}), "save_strategy": "steps"}
        settings = {"kinds": [], "attack": "typos", "warmup_steps": 0, "refresh_steps": 9, "blank_probability": 0}
        make_trainer([], max_steps=1, **options).train()
        path = tmp_path / "checkpoint-1" / "trainer_state.json"
        stored = json.loads((STORED / version / "trainer_state.json").read_text())["stateful_callbacks"]
        state = json.loads(path.read_text())
        path.write_text(json.dumps(state | {"stateful_callbacks": state["stateful_callbacks"] | stored}))
        trainer = make_trainer([AdversarialCallback(**settings | changes)], max_steps=6, **options)
        seen = watch(trainer)
        trainer.train(str(path.parent))
        return {text for _, batch in seen for text in tokenizer.batch_decode(batch["input_ids"], True)}

    return resume


def test_a_pool_of_whole_rows_resumes_and_is_not_saved_again(resume_with, tmp_path):
    assert resume_with("v1", "the soup was cold") == {"the soup was cold", "fine"}
    assert saved_in(tmp_path / "checkpoint-6") == "[]"


def test_a_pool_of_edits_resumes_on_its_own_rows_alone(resume_with):
    assert resume_with("v2", "the soup was cold") == {"the soup was cold", "the soup was very stale"}
    with pytest.warns(UserWarning, match="not where they were"):
        assert resume_with("v2", "the film was fine") == {"the film was fine"}


def test_without_an_attack_a_stored_pool_is_dropped(resume_with, tmp_path):
    assert "fine" not in resume_with("v1", "the soup was cold", kinds="typos", attack=None, refresh_steps=None)
    assert "hf_vlaug" not in (tmp_path / "checkpoint-6" / "trainer_state.json").read_text()


@pytest.mark.full_precision
def test_refresh_rows_alone_keeps_a_pool_of_safe_that_resumes(make_trainer, small_safe, tmp_path):
    options = {"thesaurus": tiny.ANY_FOR_ANY, "refresh_rows": 8}
    whole = make_trainer([AdversarialCallback(**options)], save_strategy="steps", save_steps=3, max_steps=4)
    whole.train()
    (entry,) = refreshes(whole)
    assert (entry["step"], entry["adv/rows"]) == (1, 8)
    assert entry["adv/pool_size"] > 0
    resumed = make_trainer([AdversarialCallback(**options)], max_steps=4)
    resumed.train(str(tmp_path / "checkpoint-3"))
    assert same_weights(whole.model, resumed.model)
