import pytest

from hf_vlaug.guards.similarity import Similarity


def test_an_edit_beyond_the_encoders_window_counts(encoder):
    head = "the soup was cold " * 30
    same, edited = Similarity(encoder)([head + "a film"] * 2, [head + "a film", head + "lovely ramen today"], 512)
    assert same == pytest.approx(1.0)
    assert edited < 0.9999
