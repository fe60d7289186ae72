import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny

pytestmark = [pytest.mark.cpu, pytest.mark.xfail(tiny.IS_LOWEST_TRANSFORMERS, reason="it cannot resume CPU ranks")]


def launch_two(module, folder, *arguments):
    """Return what each rank wrote."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    environment |= {"HF_ASSETS_CACHE": str(folder / "assets")}
    command = [sys.executable, "-m", module, folder, *arguments]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, check=True, timeout=360)
    return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(2)]


def check_grey_box_training(first, second):
    assert first == second
    for found in first:
        assert (found["world_size"], found["rows"]) == (2, 11)
        assert found["digests"][0] == found["digests"][1]
        assert "defence_loss" in found["log"]


def check_translator(first, second):
    assert first["weights"] == second["weights"]
    assert first["moved"] > 0
    assert [(rank["passes"], len(rank["edited"])) for rank in (first, second)] == [(8, 4)] * 2
    assert first["edited"] != second["edited"]


def test_each_rank_attacks_its_own_share_and_they_stay_in_step(model_folders, tmp_path):
    ranks = launch_two("tests.training.scripts", tmp_path, model_folders["model"], model_folders["similarity_model"])
    check_grey_box_training(*(rank["greybox"] for rank in ranks))  # A launch of its own would take 20 s.
    check_translator(*(rank["translator"] for rank in ranks))
    assert ranks[0]["sharded"]["moved"] == ranks[1]["sharded"]["moved"] > 0
    assert all(rank["sharded"]["edited"] for rank in ranks)
    for data in ("table", "stream"):
        first, second = (rank[data] for rank in ranks)
        assert first["world_size"] == 2
        assert (first["weights"], first["robust"]) == (second["weights"], second["robust"])
        assert first["resumes"]
        assert second["resumes"]
        assert [entry["adv/rows"] for entry in first["refreshes"]] == [24, 24]
        for rank in (first, second):
            assert 0 < len(rank["attacked"]) <= 24  # Twelve rows at each refresh.
            assert rank["refreshes"][0]["adv/pool_size"] > 12
        assert first["attacked"] != second["attacked"]
