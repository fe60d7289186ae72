"""A function's model may change between two runs, with no sign in its name or its file."""

import zlib
from pathlib import Path

import pytest

from hf_vlaug import audit
from hf_vlaug.cli.main import main
from tests import tiny

ROWS = dict(zip(("text", "label"), tiny.reviews(16), strict=True))
MODULE = """
import glob, os

def classes(texts):
    if os.environ.get("STOP") and glob.glob(".*shards/*.arrow"):
        raise KeyboardInterrupt
    return [int(any(word in text for word in os.environ["WORDS"].split())) for text in texts]
"""


class Service:
    def __init__(self, is_graded):
        self.is_graded, self.is_fragile, self.asked, self.stops_in = is_graded, False, [], None

    def __call__(self, texts):
        if self.stops_in and list(self.stops_in.glob(".*/*.arrow")):
            raise KeyboardInterrupt
        self.asked += texts
        return list(map(self.answer, texts))

    def answer(self, text):
        """Both models agree on every unedited text."""
        is_good = any(word in text.lower() for word in tiny.GOOD) ^ (self.is_fragile and text not in ROWS["text"])
        return 0.1 + 0.6 * is_good + zlib.crc32(text.encode()) % 997 / 5000 if self.is_graded else int(is_good)


@pytest.mark.parametrize("is_graded", [True, False])
@pytest.mark.parametrize("changes", [True, False])
def test_an_audit_never_mixes_two_models(tmp_path, recwarn, is_graded, changes):
    service, options = Service(is_graded), {"class_names": ["bad", "good"], "tests": ["typos"], "progress": False}
    service.stops_in = tmp_path
    with pytest.raises(KeyboardInterrupt):
        audit(service, ROWS, output=tmp_path / "audit.json", **options)
    service.stops_in, service.is_fragile, service.asked = None, changes, []
    resumed, count = audit(service, ROWS, output=tmp_path / "audit.json", **options), len(service.asked)
    assert resumed.to_dict() == audit(service, ROWS, **options).to_dict()
    assert any("done again" in str(warning.message) for warning in recwarn) == changes
    if is_graded and not changes:
        assert count < 0.75 * (len(service.asked) - count)


@pytest.mark.parametrize("role", ["model", "label-model"])
def test_an_attack_never_mixes_two_models(tmp_path, monkeypatch, model_folders, role):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("changing.py").write_text(MODULE)
    Path("rows.csv").write_text("text,label\n" + "".join(map('"{}",{}\n'.format, *ROWS.values())))
    models = {"model": model_folders["model"], role: "changing:classes"}
    command = ["augment", "--data=rows.csv", "--preset=typos", "--class-names", "bad", "good"]
    command += [f"--{name}={value}" for name, value in models.items()]
    monkeypatch.setenv("WORDS", " ".join(tiny.GOOD))
    with monkeypatch.context() as patch:
        patch.setenv("STOP", "1")
        assert main([*command, "--output=resumed.csv"]) == 130
    monkeypatch.setenv("WORDS", "a e")
    assert main([*command, "--output=resumed.csv"]) == main([*command, "--output=fresh.csv"]) == 0
    assert Path("resumed.csv").read_text() == Path("fresh.csv").read_text()
