import shutil
from pathlib import Path

import pytest

from hf_vlaug.runtime.shards import Shards, claimed

STORED = Path(__file__).parents[1] / "stored"
ORIGIN = {"data": "d", "weights": "w", "settings": {"seed": 0}}
pytestmark = pytest.mark.filterwarnings("ignore:.*is damaged")


def test_a_change_to_any_byte_is_noticed_before_arrow_reads_it(tmp_path, monkeypatch):
    shards = Shards(shutil.copytree(STORED / "v2/shards", tmp_path / "shards"), ORIGIN)
    whole = shards.path(0).read_bytes()
    assert shards.finished() == {0: 2}
    monkeypatch.delattr("pyarrow.ipc.open_file")
    for at, byte in enumerate(whole):
        shards.path(0).write_bytes(whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :])
        assert shards.finished() == {}
    with pytest.raises(OSError, match="is damaged"):
        shards.read(0)


@pytest.mark.parametrize(("old", "new"), [(b"A fine film.", b"A fine fil\xff."), (b'"scores":', b'"scores";')])
def test_a_shard_with_no_checksum_is_checked_as_far_as_it_can_be(tmp_path, old, new):
    shards = Shards(shutil.copytree(STORED / "v1/shards", tmp_path / "shards"), ORIGIN)
    shards.path(0).write_bytes(shards.path(0).read_bytes().replace(old, new))
    assert shards.finished() == {}


def test_a_folder_has_one_run_at_a_time_and_no_lock_is_left(tmp_path):
    folder = tmp_path / "new" / ".out.csv.shards"
    with claimed(folder):
        for _ in range(2):  # A refused run must leave the first one's lock in place.
            with pytest.raises(OSError, match="another run is at work"), claimed(folder):
                pass
    with claimed(folder):
        pass
    assert list(folder.parent.iterdir()) == []
