import multiprocessing
import os
import signal
import sys
import time
import warnings
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
import torch

from hf_vlaug.runtime.cores import share_out, workers_for

pytestmark = [pytest.mark.cpu, pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")]


def test_a_slow_shard_holds_up_no_other_and_ticks_and_warnings_come_back(tmp_path):
    def work(number, tick):
        while number == 7 and len(list(tmp_path.iterdir())) < 7:
            time.sleep(0.01)
        warnings.warn(f"shard {number}", stacklevel=1)
        (tmp_path / str(number)).write_text(str(os.getpid()))
        tick()

    ticks = []
    with pytest.warns(UserWarning, match="shard") as seen:
        share_out(range(8), work, 2, lambda: ticks.append(1))
    assert sorted(str(w.message) for w in seen if w.category is UserWarning) == [f"shard {n}" for n in range(8)]
    assert len(ticks) == 8
    workers = [(tmp_path / str(number)).read_text() for number in range(8)]
    assert len({workers[7], str(os.getpid()), *workers[:7]}) == 3


def test_a_failure_loses_no_earlier_warning_and_stops_the_work(tmp_path):
    def work(number, _):
        (tmp_path / str(number)).touch()
        warnings.warn("a shard", stacklevel=1)
        raise MemoryError

    with pytest.warns(UserWarning, match="a shard"):
        share_out(range(8), work, 2, int)
    assert len(list(tmp_path.iterdir())) <= 2


@pytest.mark.parametrize("is_idle", [False, True])
def test_a_killed_worker_ends_the_others(tmp_path, is_idle):
    """An idle one holds the lock of the queue. The other is deaf to SIGTERM, as one that has just been forked is."""

    def work(number, _):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        (tmp_path / f"{number}-{os.getpid()}").touch()
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        if number:
            time.sleep(0.1)
            os.kill(int(next(tmp_path.glob("0-*")).name[2:]), signal.SIGKILL)
        if number or not is_idle:
            time.sleep(30)
            (tmp_path / "outlived").touch()

    share_out(range(2), work, 2, int)
    assert not (tmp_path / "outlived").exists()
    assert not any(psutil.pid_exists(int(path.name[2:])) for path in tmp_path.iterdir())


def test_where_no_pool_can_be_made_the_work_is_left_to_the_caller(tmp_path, monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    share_out(range(2), lambda number, _: (tmp_path / str(number)).touch(), 2, int)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("end", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_a_command_that_is_stopped_ends_and_so_do_its_workers(tmp_path, end, code):
    def work(number, _):
        (tmp_path / str(number)).touch()
        time.sleep(60)

    def run():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            share_out(range(2), work, 2, int)
        except KeyboardInterrupt:
            sys.exit(130)

    command = multiprocessing.get_context("fork").Process(target=run)
    command.start()
    while len(list(tmp_path.iterdir())) < 2 and command.is_alive():
        time.sleep(0.05)
    workers = psutil.Process(command.pid).children()
    os.kill(command.pid, end)
    command.join(30)
    assert (command.exitcode, len(workers)) == (code, 2)
    deadline = time.monotonic() + 30
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)


@pytest.fixture
def host(monkeypatch, tmp_path):
    """It has 64 cores and 500 GB. Return the folder of its control groups."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * 10**9))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=500 * 10**6))
    monkeypatch.setattr("hf_vlaug.runtime.resources._GROUPS", tmp_path)
    monkeypatch.setattr("hf_vlaug.runtime.resources._MEMBERSHIP", tmp_path / "own")
    (tmp_path / "own").write_text("2:memory:/job\n1:cpu,cpuacct:/job\n0::/pod/job\n")
    return tmp_path


@pytest.mark.parametrize(
    ("threads", "shards", "gigabytes", "forks"),
    [(2, 8, 9, 2), (1, 8, 9, 0), (2, 1, 9, 0), (12, 8, 9, 8), (64, 8, 9, 0), (4, 8, 1.6, 3), (4, 8, 1.1, 0)],
)
def test_forks_are_made_where_they_fill_most_cores(host, monkeypatch, threads, shards, gigabytes, forks):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=int(gigabytes * 1e9)))
    assert workers_for(shards) == forks


@pytest.mark.parametrize(
    ("files", "forks"),
    [
        ({"cpu.max": "max 100000", "memory.max": "max", "cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 64),
        ({"pod/cpu.max": "200000 100000"}, 2),
        ({"cpu,cpuacct/cpu.cfs_quota_us": "250000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 3),
        ({"pod/job/memory.max": 10**9, "pod/job/memory.current": 10**8}, 0),
        ({"memory/job/memory.limit_in_bytes": 10**9, "memory/job/memory.usage_in_bytes": 0}, 0),
        ({"memory.max": 10**11, "memory.current": 10**11, "memory.stat": f"anon 1\ninactive_file {10**11}"}, 64),
    ],
)
def test_a_container_forks_by_its_own_limits(host, files, forks):
    for name, content in files.items():
        (host / name).parent.mkdir(parents=True, exist_ok=True)
        (host / name).write_text(f"{content}\n")
    assert workers_for(128) == forks
