import pytest

from hf_vlaug.cli.advice import reworded


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("It is gone. Name it with victim= (--model).", "It is gone. Name it with --model."),
        ("Check the order. Pass label_names to Augmenter.", "Check the order. Pass --label-names."),
        ("It is not UTF-8. Name it, as in --encoding cp1252. Nothing is lost.", "It is not UTF-8. Nothing is lost."),
        ("It writes text. In Python, VLAttack takes it.", "It writes text."),
        ('No column "label_names. Pass --x". It has "a" and "".', None),
        ('A stray " mark. Pass --model.', None),
    ],
)
def test_advice_fits_the_command(message, shown):
    assert reworded(message, ["--model", "--label-names"]) == (shown or message)
