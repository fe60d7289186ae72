import json
from pathlib import Path

import pytest

from hf_vlaug.cli.main import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        capsys.readouterr()
        code = main(arguments)
        printed = capsys.readouterr()
        return code, " ".join(printed.out.split()), printed.err

    return run


@pytest.fixture
def write_results(cli):
    """Write a result file from (original, label, adversarial text or None, edits)."""

    def write(name, rows, **others):
        lines = [
            {"id": number, "review": text, "label": label, "adv_text": edited or text}
            | {"adv_status": "success" if edited else "failed", "adv_edits": edits, "adv_similarity": 0.9}
            | {"adv_prediction": 1 - label if edited else label, "adv_queries": 5, **others}
            for number, (text, label, edited, edits) in enumerate(rows)
        ]
        Path(name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    return write
