import random
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants

from hf_vlaug.hub.attack_files import read_tensors, write_tensors
from hf_vlaug.victims import calibration
from hf_vlaug.victims.blank import mask_as_blank, with_random_blanks
from hf_vlaug.victims.calibration import Calibrations, calibrate
from hf_vlaug.victims.classifier import ClassifierVictim
from tests import tiny


@pytest.fixture
def victim(make_victim):
    victim = ClassifierVictim(*make_victim())
    with victim.borrowed():
        yield victim


@pytest.fixture
def fits(monkeypatch, tmp_path):
    made = []
    monkeypatch.setattr("hf_vlaug.victims.blank._STEPS", 2)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(calibration, "calibrate", lambda victim: made.append(calibrate(victim)) or made[-1])
    return made


def test_the_fitted_blank_disturbs_unseen_texts_less_than_its_starting_point():
    victim = ClassifierVictim(*tiny.untrained_victim("bert", "wordpiece"))
    with victim.borrowed():
        rows = victim.tokenize([(text,) for text in tiny.reviews(64, length=20)[0]])
        blanked = [with_random_blanks(victim, row, random.Random(seed)) for seed, row in enumerate(rows)]
        fitted, mask = (
            (victim.forward(blanked, blank) - victim.forward(rows)).diff().abs().mean()
            for blank in (calibrate(victim).blank, mask_as_blank(victim))
        )
    assert fitted < mask


def test_escape_directions_lead_to_the_other_classes_words(victim):
    escapes = calibrate(victim).class_gradients.to(victim.device)
    good, bad = (victim.embed(victim.tokenizer.convert_tokens_to_ids(words)) for words in (tiny.GOOD, tiny.BAD))
    assert (good @ escapes[0]).min() > (bad @ escapes[0]).max()
    assert (bad @ escapes[1]).min() > (good @ escapes[1]).max()


def test_a_trained_blank_token_is_used_as_it_is(make_victim):
    model, tokenizer = make_victim()
    tokenizer.add_tokens(["[BLK]"], special_tokens=True)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    victim = ClassifierVictim(model, tokenizer)
    with victim.borrowed():
        assert torch.equal(calibrate(victim).blank, model.get_input_embeddings().weight[-1].float().cpu())


def test_a_calibration_is_reused_until_the_weights_change(victim, fits):
    calibrations = Calibrations(victim)
    first = calibrations.get()
    assert torch.equal(Calibrations(victim).get().blank, first.blank)
    assert len(fits) == 1
    victim.model.classifier.weight.mul_(2)
    calibrations.get()
    assert len(fits) == 2


def test_a_damaged_or_unwritable_cache_only_costs_a_fit(victim, fits, monkeypatch):
    Calibrations(victim).get()
    (stored,) = Path(constants.HF_ASSETS_CACHE).rglob("*.safetensors")
    stored.write_bytes(stored.read_bytes()[:-4] + bytes(4))
    Calibrations(victim).get()
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(stored))
    Calibrations(victim).get()
    assert len(fits) == 3


def test_one_changed_byte_anywhere_in_a_file_never_changes_its_tensors(tmp_path):
    write_tensors(path := tmp_path / "fit.safetensors", {"blank": torch.arange(8.0)}, 1)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert read_tensors(path, needs_checksum=True)["blank"].tolist() == list(range(8))
        except OSError:
            refused += 1
    assert refused > len(whole) / 2
