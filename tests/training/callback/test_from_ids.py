"""The callback sees ids alone. It edits no word that `Noise` might leave in the text that they were made from."""

import re

import pytest
import torch
from datasets import Dataset

from hf_vlaug import AdversarialCallback, VLAttack
from tests import tiny
from tests.training.scripts import make_trainer, watch

NOT_PROSE = [
    *("paypal.me", "shop.example.co.za/order?item=table&size=large", "first.last+news@mail.example", "@some_name"),
    *("report.final.tar.zst", r"C:\Program Files\tools", "~/notes/draft", ".gitignore", "#sunday", "localhost:port"),
    *("{first name}", "{{ user.name }}", "${HOME}", "%(count)s", "<full name>", "[order number]", "((address))"),
    *("`print hello`", "print(value, other)", "--force", "snake_case", "key=value", "mailto:bob", "the.example.org"),
]


@pytest.fixture
def edited(tmp_path):
    """Return, for each text, its edited versions without their spaces. The tokenizer is an uncased WordPiece."""

    def run(texts, copies=12, **options):
        model, tokenizer = victim = tiny.untrained_victim("bert", "wordpiece")
        rows = {**tokenizer(texts * copies), "label": [0] * len(texts) * copies}

        def fooled_by_any_edit(_, __, batch, output):
            is_edited = [
                [token for token in ids if token] not in rows["input_ids"] for ids in batch["input_ids"].tolist()
            ]
            output["logits"] = output.logits + 9 * torch.eye(2)[list(map(int, is_edited))]

        model.register_forward_hook(fooled_by_any_edit, with_kwargs=True)
        callback = AdversarialCallback(**{"kinds": "typos", "warmup_steps": 0, "blank_probability": 0} | options)
        arguments = {"per_device_train_batch_size": len(rows["label"]), "train_sampling_strategy": "sequential"}
        trainer = make_trainer(victim, tmp_path, [callback], Dataset.from_dict(rows), max_steps=1, **arguments)
        seen = watch(trainer)
        trainer.train()
        found = [text.replace(" ", "") for text in tokenizer.batch_decode(seen[1][1]["input_ids"], True)]
        return [set(found[number :: len(texts)]) for number in range(len(texts))]

    return run


def test_links_paths_code_and_placeholders_stay(edited):
    found = edited([f"kindly open {part} with every cinema" for part in NOT_PROSE], copies=8)
    for part, versions in zip(NOT_PROSE, found, strict=True):
        assert all(part.lower().replace(" ", "") in version for version in versions), part
        assert len(versions) > 2


def test_ordinary_sentences_are_edited_beside_their_marks(edited):
    text = 'Hello, friend! Transfer $5 (second attempt). Really? "Splendid" dinner. The waiter smiled.'
    (versions,) = edited([text], copies=100)
    words = ["hello", "friend", "transfer", "second", "splendid", "dinner", "waiter", "smiled"]
    assert [word for word in words if all(word in version for version in versions)] == []


def test_a_possible_name_or_acronym_is_only_misspelt(edited):
    thesaurus = {"bill": ["legislation"], "chase": ["hunt"], "soup": ["ramen"]}
    texts = ["ask Bill for soup", "Chase charged twice", "IT is ignoring me", "he is ignoring me"]
    kinds = ["synonyms.words", "formatting.contractions"]
    assert edited(texts, kinds=kinds, thesaurus=thesaurus) == [
        {"askbillforramen"},
        {"chasechargedtwice"},
        {"itisignoringme"},
        {"he'signoringme"},
    ]
    assert "chase" not in "".join(*edited(["Chase"], kinds=["synonyms.words", "typos.swap"], thesaurus=thesaurus))


def test_without_capitals_a_titled_name_is_not_reworded_and_an_unknown_word_stays(edited):
    thesaurus = {"doctor": ["physician"], "rude": ["impolite"], "soup": ["ramen"]}
    found = edited(["Doctor Adams has soup", "tell Mr. Rude of soup"], kinds=["synonyms.words"], thesaurus=thesaurus)
    assert found == [{"doctoradamshasramen"}, {"tellmr.rudeoframen"}]
    (versions,) = edited(["call getUserName today"], kinds=["typos"], copies=30)
    assert len(versions) > 1
    assert all("getusername" in version for version in versions)


PATTERNS = {
    "SKU-[A-Z]+": "SKU-WIDGET",
    "Ref: [A-Z]+ [A-Z]+": "Ref: NORTH TOWER",
    "Plan - [A-Z][a-z]+": "Plan - Golden",
    r"CAFÉ \w+": "CAFÉ central",
    "Alpha,[A-Z]+": "Alpha,OMEGA",
}


@pytest.mark.parametrize("through", ["steps", "preset", "own attack"])
def test_a_pattern_protects_what_the_tokenizer_has_changed(edited, through):
    patterns = list(map(re.compile, PATTERNS))
    options = {
        "steps": {"protected_words": patterns},
        "preset": {"protected_words": patterns, "kinds": [], "attack": "typos"},
        "own attack": {"kinds": [], "attack": lambda *victim: VLAttack(*victim, "typos", protected_words=patterns)},
    }
    parts = [*PATTERNS.values(), "paypal.me"]
    found = edited([f"order {part} today" for part in parts], copies=4, adversarial_ratio=0.9, **options[through])
    assert sum(map(len, found)) > len(parts)
    bare = [part.lower().replace(" ", "").replace("é", "e") for part in parts]
    assert all(any(part in version for part in bare) for versions in found for version in versions)


GERMAN = ["ich habe keine Rechnung bekommen", "das Essen war leider nicht warm", "wir möchten den Vertrag kündigen"]


@pytest.mark.parametrize("streamed", [False, True])
def test_rows_in_another_language_are_refused(make_trainer, make_victim, streamed):
    victim = make_victim()
    rows = Dataset.from_dict({**victim[1](GERMAN * 4), "label": [0] * 12})
    trainer = make_trainer([AdversarialCallback()], victim, dataset=rows.to_iterable_dataset() if streamed else rows)
    with pytest.raises(ValueError, match='language="de"'):
        trainer.train()
    assert trainer.state.global_step == 0


@pytest.mark.parametrize("attack", ["safe", "strong", None])
def test_the_language_reaches_the_attack(edited, monkeypatch, attack):
    def stop(self, *_, **options):
        raise InterruptedError(options["language"])

    monkeypatch.setattr(VLAttack, "__init__", stop)
    with pytest.raises(InterruptedError, match=r"^de$"):
        edited(GERMAN, language="de", attack=attack, refresh_rows=2)
