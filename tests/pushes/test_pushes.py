"""The libraries read the Hub's address as they are imported, so the pushes run in a process of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path
from threading import Thread

from tests.pushes.mock_hub import TOKEN, MockHub


def test_everything_goes_to_a_mock_hub_and_comes_back(tmp_path):
    with MockHub() as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        settings = {
            name: value for name, value in os.environ.items() if not re.search("(?i)^HF_|^HUGGING|_PROXY$", name)
        }
        settings |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
        settings |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            *map(str, Path(__file__).parent.glob("with_*.py")),
        ]
        done = subprocess.run(command, cwd=Path(__file__).parents[2], env=settings, timeout=360)
        hub.shutdown()
    assert done.returncode == 0
    private = {name for (_, name), is_private in hub.private.items() if is_private}
    assert private == {"user/rows", "user/attack", "user/secret"}
    suffixes = {Path(path).suffix for files in hub.repos.values() for path in files}
    assert suffixes == {".json", ".safetensors", ".md", ".py", ".parquet"}
