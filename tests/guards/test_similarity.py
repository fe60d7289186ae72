import sys

import pytest

from hf_vlaug.guards.similarity import load_similarity


def test_an_edit_beyond_the_encoders_window_counts(encoder):
    head = "the soup was cold " * 30
    same, edited = load_similarity(encoder)([head + "a film"] * 2, [head + "a film", head + "lovely ramen today"], 512)
    assert same == pytest.approx(1.0)
    assert edited < 0.9999


def test_a_saved_model_without_tensorflow_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(OSError, match=r"pip install '\.\[use\]'"):
        load_similarity(tmp_path)
