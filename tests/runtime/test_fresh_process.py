import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtime.fresh_process import examples

pytestmark = pytest.mark.cpu


@pytest.fixture(scope="module")
def found(model_folders, tmp_path_factory):
    output = tmp_path_factory.mktemp("fresh") / "found.json"
    threaded = {name: value for name, value in os.environ.items() if name != "TOKENIZERS_PARALLELISM"}
    threaded["PYTHONHASHSEED"] = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    command = [sys.executable, "-m", "tests.runtime.fresh_process", json.dumps(model_folders), output]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=threaded, check=True, timeout=240)
    return json.loads(output.read_text())


def test_an_audit_does_not_wait_for_a_library_that_it_has_no_use_for(found):
    assert "sentence_transformers" not in found["modules"]


def test_results_ignore_the_hash_seed(found, model_folders):
    assert "success" in found["examples"]
    assert examples(**model_folders) == found["examples"]


def test_workers_forked_after_threaded_work_neither_hang_nor_differ(found):
    alone, in_workers = found["mapped"]
    assert (len(alone), found["threads"]) == (8, 2)
    assert in_workers == alone
