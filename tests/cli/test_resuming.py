import errno
import json
import os
import re
import runpy
import signal
import sys
from functools import partial
from pathlib import Path

import pytest

from hf_vlaug.cli.main import main
from hf_vlaug.runtime.jobs import count_shards
from hf_vlaug.runtime.shards import Shards, claimed
from tests import tiny
from tests.cli.forks import as_two_ranks, free_port, in_forks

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


def test_a_damaged_shard_is_made_again(run, stop):
    stop("attack")
    shard = SHARDS / "000000.arrow"
    shard.write_bytes(shard.read_bytes()[:100])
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


def test_after_a_kill_two_machines_write_what_one_process_would(flags, capfd):
    """Each machine is a launch on loopback, with a working folder of its own. The second holds the earlier work."""
    write_rows(260)
    port = free_port()
    command = ["augment", "--method=noise", f"--data={Path('rows.csv').resolve()}", "--output=out.jsonl"]
    main([*command, "--output=whole.jsonl"])
    for machine in "01":
        Path(machine).mkdir()

    def die_after_one_shard():
        write = Shards.write
        Shards.write = lambda *shard: [write(*shard), os.kill(os.getpid(), signal.SIGKILL)]
        os.chdir("1")
        main(command)

    def launch(rank):
        os.chdir(rank)
        os.environ.update(OMP_NUM_THREADS="1", PYTHONPATH=str(ROOT))
        where = [f"--machine_rank={rank}", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
        sys.argv[1:] = ["--multi_gpu", "--num_processes=2", "--num_machines=2", *where, "-m", "hf_vlaug", *command]
        runpy.run_module("accelerate.commands.launch", run_name="__main__")

    assert in_forks(die_after_one_shard) == [-signal.SIGKILL]
    capfd.readouterr()
    assert in_forks(partial(launch, "0"), partial(launch, "1")) == [0, 0]
    said = capfd.readouterr().out
    assert (said.count("Going on from"), said.count("Rows skipped")) == (1, 1)
    assert list(Path().glob("[01]/*")) == [Path("0/out.jsonl")]
    assert Path("0/out.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()


def test_two_processes_write_the_audit_that_one_would(flags):
    command = ["audit", *(flag for flag in flags if "preset" not in flag), "--tests=typos", "--fail-under=1"]

    assert main([*command, "--output=whole.json"]) == 3
    assert as_two_ranks(partial(main, [*command, "--output=shared.json"])) == [3, 0]
    assert Path("shared.json").read_text() == Path("whole.json").read_text()
