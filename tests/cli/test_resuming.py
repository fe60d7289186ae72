import errno
import json
import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from hf_vlaug.cli.main import main
from hf_vlaug.runtime.jobs import count_shards
from hf_vlaug.runtime.shards import Shards, claimed
from tests import tiny

ROOT, SHARDS = Path(__file__).parents[2], Path(".out.jsonl.shards")
pytestmark = pytest.mark.cpu


def write_rows(count, seed=0):
    rows = [f"{text},{label}" for text, label in zip(*tiny.reviews(count, seed), strict=True)]
    Path("rows.csv").write_text("\n".join(["text,label", *rows]))


def untimed_report():
    return re.sub(r"[\d.]+ s on", "", Path("out.html").read_text())


@pytest.fixture
def flags(model_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(20)
    model = f"--model={model_folders['model']}"
    return [
        model,
        f"--data={tmp_path / 'rows.csv'}",
        "--preset=typos",
        "--max-queries=4",
        "--device=cpu",
        "--output=out.jsonl",
    ]


@pytest.fixture
def run(flags, capsys):
    def run(command, *more):
        capsys.readouterr()
        return main([command, *flags, *more]), *(" ".join(text.split()) for text in capsys.readouterr())

    return run


@pytest.fixture
def stop(run, monkeypatch):
    """Run until the second shard cannot be written."""

    def stop(command, error=KeyboardInterrupt):
        def fsync(descriptor):
            if any(SHARDS.glob("*.arrow")):
                raise error

        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", fsync)
            return run(command)

    return stop


@pytest.mark.parametrize(
    ("command", "error", "code"),
    [("attack", KeyboardInterrupt, 130), ("augment", OSError(errno.ENOSPC, "No space left on device"), 1)],
)
def test_the_same_command_goes_on_where_it_stopped(run, stop, command, error, code):
    more = ["--report=out.html"] * (command == "attack")
    _, whole, _ = run(command, "--output=whole.jsonl", *more)
    report = more and untimed_report()
    found, _, err = stop(command, error)
    assert (found, [path.name for path in SHARDS.iterdir()], Path("out.jsonl").exists()) == (
        code,
        ["000000.arrow"],
        False,
    )
    assert f'saved in "{SHARDS}"; the same command goes on' in err
    found, out, err = run(command, *more)
    assert (found, "Going on from 10 rows" in out, "10/10" in err) == (0, True, True)
    assert Path("out.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert whole[whole.index("Rows 20") : whole.index("Rows a second")] in out
    assert not SHARDS.exists()
    assert not more or untimed_report() == report


def test_work_from_other_data_weights_or_settings_is_refused_and_kept(run, stop):
    stop("augment")
    saved = (SHARDS / "000000.arrow").read_bytes()
    for part in tiny.trained_word_classifier("cnn"):
        part.save_pretrained("other")
    assert "other settings (seed is 0 there, and 1 here)" in run("augment", "--seed=1")[2]
    assert "other settings (mode is" in run("attack")[2]
    assert "made with other weights" in run("augment", "--model=other")[2]
    assert "made with other data" in run("augment", "--limit=19")[2]
    assert "made with other data" in run("augment", "--label-names", "positive", "negative")[2]
    write_rows(20, seed=1)
    assert "made with other data" in run("augment")[2]
    assert (SHARDS / "000000.arrow").read_bytes() == saved


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data.replace(b"success", b"sucxess", 1)])
def test_a_damaged_shard_is_made_again(run, stop, damage):
    stop("attack")
    shard = SHARDS / "000000.arrow"
    shard.write_bytes(damage(shard.read_bytes()))
    code, out, err = run("attack", "--batch-tokens=64")
    assert (code, "Going on" in out, err.count("is damaged")) == (0, False, 1)
    assert len(Path("out.jsonl").read_text().splitlines()) == 20


def test_a_second_run_is_told_of_the_first(run):
    with claimed(SHARDS):
        code, _, err = run("attack")
    assert (code, f'another run is at work in "{SHARDS}"' in err) == (1, True)
    assert run("attack")[0] == 0


def test_a_huge_text_is_skipped_with_its_reason_and_kept(run):
    Path("rows.csv").write_text(f"text,label\n{'great ' * 40_000},1\nA great film,1")
    assert "Rows skipped 1: 1 too large" in run("attack")[1]
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["adv_text"] == "great " * 40_000


def test_shards_stay_few_and_small():
    sizes = {rows: count_shards(rows, is_cpu=True) for rows in (1, 16, 100, 1000, 100_000, 10_000_000)}
    assert sizes == {1: 1, 16: 2, 100: 2, 1000: 16, 100_000: 1024, 10_000_000: 2048}


def test_after_a_kill_two_machines_write_what_one_process_would(run, flags):
    """Each machine is a launch on loopback, with a working folder of its own. The second holds the earlier work."""
    write_rows(130)
    run("augment", "--output=whole.jsonl")
    for machine in "01":
        Path(machine).mkdir()
    quiet = {
        "env": os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)},
        "stdout": subprocess.PIPE,
        "text": True,
    }

    def die_after_one_shard():
        write = Shards.write
        Shards.write = lambda *shard: [write(*shard), os.kill(os.getpid(), signal.SIGKILL)]
        torch.set_num_threads(1)
        os.chdir("1")
        main(["augment", *flags])

    (killed := multiprocessing.get_context("fork").Process(target=die_after_one_shard)).start()
    killed.join()
    assert killed.exitcode == -signal.SIGKILL

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes=2",
        "--num_machines=2",
    ]
    launch += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    machines = [
        subprocess.Popen([*launch, f"--machine_rank={rank}", "-m", "hf_vlaug", "augment", *flags], cwd=rank, **quiet)
        for rank in "01"
    ]
    try:
        first, second = (machine.communicate(timeout=400)[0] for machine in machines)
    finally:
        for machine in machines:
            machine.terminate()
    assert [machine.returncode for machine in machines] == [0, 0]
    assert ("Going on from" in first, "Rows" in second) == (True, False)
    assert list(Path().glob("[01]/*")) == [Path("0/out.jsonl")]
    found, expected = (
        [json.loads(line) for line in Path(n).read_text().splitlines()] for n in ("0/out.jsonl", "whole.jsonl")
    )
    assert found == expected
