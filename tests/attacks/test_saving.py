import json
import re
import shutil
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import regex
import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from hf_vlaug import TYC, BertAttack, GreyBoxAttack, TextFooler, VLAttack
from hf_vlaug.hub.attack_files import read_saved
from hf_vlaug.runtime.fetching import UnreachableError, find_file
from tests import tiny, tiny_translation

ROWS = tiny.reviews(6)
UNGUARDED = {"min_similarity": -1, "similarity_model": None}


@pytest.fixture
def named(model_folders, tmp_path):
    """Make an attack whose models all have names."""

    def make(attack_class=VLAttack, preset="strong", victim=model_folders["model"], **options):
        helpers = {name: model_folders[name] for name in ("similarity_model", "meaning_model", "fluency_model")}
        if attack_class in (VLAttack, BertAttack):
            helpers["masked_lm"] = model_folders["masked_lm"]
        if attack_class is TextFooler:
            tiny.word_table().save(helpers.setdefault("word_vectors", tmp_path / "vectors.txt"))
        if attack_class is GreyBoxAttack:
            for part in tiny.masked_lm_generator(victim=victim, id2label={0: "NEGATIVE", 1: "POSITIVE"}):
                part.save_pretrained(victim := tmp_path / "generator")
        return attack_class.from_pretrained(victim, preset, **helpers | options)

    return make


@pytest.mark.parametrize("attack_class", [VLAttack, TextFooler, BertAttack, TYC, GreyBoxAttack])
def test_every_attack_comes_back_with_its_settings(named, tmp_path, attack_class, no_warnings):
    attack = named(attack_class, max_edits=2, protected_words=["Soup"], seed=3)
    attack.save_pretrained(tmp_path / "saved")
    loaded = attack_class.from_pretrained(tmp_path / "saved")
    assert loaded.config == attack.config
    assert loaded(*ROWS) == attack(*ROWS)
    assert {path.suffix for path in (tmp_path / "saved").iterdir()} <= {".json", ".safetensors"}
    assert attack_class.from_pretrained(tmp_path / "saved", seed=4).config == replace(attack.config, seed=4)
    assert attack_class.from_pretrained(tmp_path / "saved", max_queries=9).config.max_query_tokens is None
    assert attack_class.from_pretrained(tmp_path / "saved", "paper").config.max_edits is None


def test_the_blank_is_not_fitted_again_unless_the_victim_has_changed(named, model_folders, tmp_path, monkeypatch):
    victim = shutil.copytree(model_folders["model"], tmp_path / "victim")
    attack = named(preset="strong", victim=victim)
    attack.save_pretrained(tmp_path / "saved")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "empty"))
    assert torch.equal(
        VLAttack.from_pretrained(tmp_path / "saved").recipe.search.fitted()["blank"],
        attack.recipe.search.fitted()["blank"],
    )
    assert not (tmp_path / "empty").exists()

    attack.model.classifier.weight.data *= 2
    attack.model.save_pretrained(victim)
    with pytest.warns(UserWarning, match="other weights"):
        VLAttack.from_pretrained(tmp_path / "saved")
    assert (tmp_path / "empty").exists()


def test_what_was_in_memory_must_be_given_again(make_victim, tmp_path):
    victim, guards = make_victim(), [lambda old, new: [True] * len(new)]
    TYC(*victim, "strong", guards=guards, **UNGUARDED).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match='does not record "guards"'):
        TYC.from_pretrained(tmp_path)
    with pytest.raises(ValueError, match="records no victim"):
        TYC.from_pretrained(tmp_path, guards=guards)
    assert TYC.from_pretrained(tmp_path, guards=guards, victim=victim).model is victim[0]
    with pytest.raises(ValueError, match="is a saved TYC"):
        VLAttack.from_pretrained(tmp_path)


def test_a_folder_that_holds_its_victim_can_move(tmp_path, no_warnings):
    attack = VLAttack(*tiny_translation.trained(), "strong", prefix="hund", **UNGUARDED)
    for part in (attack.model, attack.tokenizer, attack):
        part.save_pretrained(tmp_path / "here")
    loaded, rows = (
        VLAttack.from_pretrained(shutil.move(tmp_path / "here", tmp_path / "there")),
        tiny_translation.pairs(3),
    )
    assert loaded.config == attack.config
    assert [result.text for result in loaded(*rows)] == [result.text for result in attack(*rows)]


def test_a_generator_never_replaces_another_model(named, model_folders, tmp_path):
    with pytest.raises(ValueError, match="would replace another model"):
        named(GreyBoxAttack).save_pretrained(shutil.copytree(model_folders["model"], tmp_path / "victim"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade hf-vlaug"),
        ({"helpers": {"similarity_model": "http://127.0.0.1:9/encoder"}}, "names a helper"),
        ({"victim_place": {"cache_dir": "elsewhere"}}, "is damaged"),
        ({"surplus": 1}, "is damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(named, tmp_path, change, message):
    named(TYC).save_pretrained(tmp_path)
    path = tmp_path / "attack_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(OSError, match=message):
        TYC.from_pretrained(tmp_path)


def test_patterns_are_saved(named, tmp_path):
    attack = named(protected_words=["soup", re.compile(r"gr\w+", re.IGNORECASE), regex.compile(r"\p{Lu}+")])
    attack.save_pretrained(tmp_path)
    assert VLAttack.from_pretrained(tmp_path).info.settings == attack.info.settings


def edit_file(folder, change):
    fields = json.loads((folder / "attack_config.json").read_text())
    change(fields)
    (folder / "attack_config.json").write_text(json.dumps(fields))


def test_the_preset_that_is_reported_is_the_one_that_ran(named, tmp_path):
    named().save_pretrained(tmp_path)
    edit_file(tmp_path, lambda fields: fields.update(preset="safe"))
    assert VLAttack.from_pretrained(tmp_path).info.preset == "strong"
    assert named(preset="safe", max_edits=1).info.preset == "safe"
    assert named(preset="safe", min_entailment=None).info.preset == "safe (changed: min_entailment)"


def test_a_misspelt_setting_is_named(named, tmp_path):
    named().save_pretrained(tmp_path)
    edit_file(tmp_path, lambda fields: fields["settings"].update(max_edit=1))
    with pytest.raises(ValueError, match=r'attack_config\.json .* unknown option "max_edit"'):
        VLAttack.from_pretrained(tmp_path)


def test_a_changed_byte_in_the_fitted_blank_is_noticed(named, tmp_path):
    named().save_pretrained(tmp_path)
    data = bytearray((tmp_path / "attack_fitted.safetensors").read_bytes())
    data[-3] ^= 1
    (tmp_path / "attack_fitted.safetensors").write_bytes(data)
    with pytest.raises(OSError, match="is damaged"):
        VLAttack.from_pretrained(tmp_path)


def test_what_could_not_be_fetched_is_not_taken_to_be_absent(tmp_path, monkeypatch, no_warnings):
    repo, commit = tmp_path / "models--someone--model", "0" * 40
    for file in ("refs/main", f"snapshots/{commit}/config.json"):
        (repo / file).parent.mkdir(parents=True)
        (repo / file).write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.warns(UserWarning, match="could not fetch attack_config.json"):
        assert read_saved("someone/model") is None
    with monkeypatch.context() as patch:
        patch.setattr("hf_vlaug.hub.attack_files.is_offline_mode", lambda: False)
        with pytest.raises(OSError, match="Try again"):
            read_saved("someone/model")
    (repo / f"snapshots/{commit}/attack_fitted.safetensors").touch()
    with pytest.raises(OSError, match="It holds a saved attack"):
        read_saved("someone/model")
    (repo / ".no_exist" / commit).mkdir(parents=True)
    (repo / ".no_exist" / commit / "attack_config.json").touch()
    assert read_saved("someone/model") is None


@pytest.mark.parametrize("status", [404, 500])
def test_a_mirrors_plain_404_means_that_there_is_none(status, monkeypatch, tmp_path):
    def download(*_):
        answer = HfHubHTTPError("no", response=SimpleNamespace(status_code=status, request=None, headers={}))
        raise LocalEntryNotFoundError("not here") from answer

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("hf_vlaug.runtime.fetching.hf_hub_download", download)
    with nullcontext() if status == 404 else pytest.raises(UnreachableError):
        assert find_file("someone/model", "attack_config.json") is None
