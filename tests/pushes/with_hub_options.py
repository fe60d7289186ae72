"""Run by test_pushes.py, which starts the mock."""

import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import HfApi, constants, get_session
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer

from hf_vlaug import GreyBoxAttack, VLAttack, harden_tokenizer
from tests import tiny
from tests.pushes.mock_hub import TOKEN
from tests.pushes.with_mock import only_the_mock  # noqa: F401

NAME = "user/secret"


def test_a_private_revision_loads_and_the_token_is_kept_nowhere(make_victim, model_folders, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    api, (model, tokenizer), files = HfApi(token=TOKEN), make_victim(), tmp_path / "files"
    api.create_repo(NAME, private=True)

    def upload(**folders):
        for folder, parts in folders.items():
            for part in parts:
                part.save_pretrained(files / folder.replace("top", ""))
        return api.upload_folder(repo_id=NAME, folder_path=files).oid

    old = model.classifier.weight.detach().clone()
    first = upload(top=(model, tokenizer), inner=(model, tokenizer), generator=tiny.masked_lm_generator())
    model.classifier.weight.data *= 2
    adapted = get_peft_model(make_victim()[0], LoraConfig(task_type="SEQ_CLS", target_modules=["query"]))
    adapted.peft_config["default"].base_model_name_or_path = model_folders["model"]
    adapted.save_pretrained(files / "adapter")
    upload(top=[model], inner=[model])

    with pytest.raises(OSError, match="cannot load"):
        VLAttack.from_pretrained(NAME, "typos")
    access = {"token": TOKEN, "cache_dir": tmp_path / "cache"}
    assert torch.equal(VLAttack.from_pretrained(NAME, "typos", **access).model.classifier.weight, 2 * old)
    assert VLAttack.from_pretrained(NAME, "typos", subfolder="adapter", **access).model.peft_config
    GreyBoxAttack.from_pretrained(NAME, verify=False, subfolder="generator", **access)
    attack = VLAttack.from_pretrained(NAME, "typos", revision=first, subfolder="inner", max_edits=1, **access)
    assert torch.equal(attack.model.classifier.weight, old)
    assert not list(Path(constants.HF_HUB_CACHE).glob("*secret/snapshots/*/*"))

    upload(attack=[attack])
    loaded = VLAttack.from_pretrained(NAME, subfolder="attack", force_download=True, **access)
    monkeypatch.setattr("socket.socket.connect", None)
    offline = VLAttack.from_pretrained(NAME, subfolder="attack", cache_dir=tmp_path / "cache", local_files_only=True)
    for own in (loaded, offline):
        assert (own.config.max_edits, torch.equal(own.model.classifier.weight, old)) == (1, True)

    shutil.rmtree(files)
    for part in (attack, attack.model, attack.tokenizer):
        part.save_pretrained(files)
    assert not [file for file in files.iterdir() if TOKEN.encode() in file.read_bytes()]
    assert TOKEN not in repr([attack.info, attack.info.fingerprint()])


def test_local_files_only_asks_the_hub_nothing(make_victim, tmp_path):
    model, tokenizer = make_victim()
    for part in (model, tokenizer):
        part.push_to_hub("base")
    adapted = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", target_modules=["query"]))
    adapted.peft_config["default"].base_model_name_or_path = "user/base"
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    HfApi().create_repo("user/adapter")
    HfApi().upload_folder(repo_id="user/adapter", folder_path=tmp_path / "adapter", ignore_patterns="*.md")
    names, asked = ("user/base", "user/adapter"), []
    for name in names:
        VLAttack.from_pretrained(name, "typos", cache_dir=tmp_path / "cache")
    get_session().event_hooks["request"].append(lambda request: asked.append(request.url))
    offline = [VLAttack.from_pretrained(n, "typos", cache_dir=tmp_path / "cache", local_files_only=True) for n in names]
    assert not asked
    assert [hasattr(attack.model, "peft_config") for attack in offline] == [False, True]


def test_a_hardened_tokenizer_is_pushed_with_its_rules(tmp_path):
    plain = tiny.make_tokenizer("wordpiece")
    harden_tokenizer(plain).push_to_hub("pushed")
    harden_tokenizer(plain).save_pretrained(tmp_path / "saved", push_to_hub=True)
    for name in ("user/pushed", "user/saved"):
        assert AutoTokenizer.from_pretrained(name)("c\u043eld") == plain("cold")
