"""A temporary folder that outlasts no process, however that ends, as it holds the user's texts."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_SWEEP = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A killed process cannot tidy up. Its pipe closes all the same, and a small one that waits on that does it."""
    folder = TemporaryDirectory(prefix="hf-vlaug-", ignore_cleanup_errors=True)
    command = [sys.executable, "-I", "-S", "-c", _SWEEP, folder.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as sweeper:
        try:
            yield Path(folder.name)
        finally:
            folder.cleanup()
            sweeper.kill()  # A fork may hold the pipe open.
