import os
import signal
import sys
import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from hf_vlaug.runtime.forking import forks_for, share_out

pytestmark = [pytest.mark.cpu, pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")]


def test_a_fork_that_is_killed_while_it_holds_the_lock_stops_no_other(tmp_path):
    class Fatal(UserWarning):
        def __str__(self):  # A warning is put into words under the lock.
            os.kill(os.getpid(), signal.SIGKILL)

    def work(number, tick):
        signal.alarm(20)  # A fork that waits for ever ends, and leaves its shards undone.
        warnings.showwarning(Fatal() if number == 0 else f"shard {number}", UserWarning, __file__, 1)
        (tmp_path / str(number)).touch()

    with pytest.warns(UserWarning, match="shard") as seen:
        share_out(range(6), work, 2, nullcontext(int))
    assert sorted(path.name for path in tmp_path.iterdir()) == list("12345")
    assert sorted(str(w.message) for w in seen if w.category is UserWarning) == [f"shard {n}" for n in range(1, 6)]


@pytest.fixture
def host(monkeypatch, tmp_path):
    """It has 64 cores and 500 GB. Return the folder of its control groups."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * 10**9))
    monkeypatch.setattr("hf_vlaug.runtime.resources._GROUPS", tmp_path)
    monkeypatch.setattr("hf_vlaug.runtime.resources._MEMBERSHIP", tmp_path / "own")
    (tmp_path / "own").write_text("2:memory:/job\n1:cpu,cpuacct:/job\n0::/pod/job\n")
    return tmp_path


@pytest.mark.parametrize(
    ("threads", "shards", "gigabytes", "forks"),
    [(2, 8, 9, 2), (1, 8, 9, 0), (2, 2, 9, 0), (12, 8, 9, 8), (64, 8, 9, 0), (4, 8, 1.6, 3), (4, 8, 1.1, 0)],
)
def test_forks_are_made_where_they_fill_most_cores(host, monkeypatch, threads, shards, gigabytes, forks):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=int(gigabytes * 1e9)))
    assert forks_for(shards, torch.nn.Linear(2, 2)) == forks
    assert forks_for(shards, torch.nn.Linear(2, 2, device="meta")) == 0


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
    assert forks_for(128, torch.nn.Linear(2, 2)) == forks
