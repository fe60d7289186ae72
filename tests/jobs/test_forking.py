import os
import signal
import sys
import warnings
from contextlib import nullcontext

import pytest

from hf_vlaug.jobs.forking import share_out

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
