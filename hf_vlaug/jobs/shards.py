"""A folder of finished shards. Each is an Arrow file that says what it was made from."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from hf_vlaug.data.files import appearing_whole

FORMAT_VERSION = 1
_STAMP, _NOTES = b"hf_vlaug", b"hf_vlaug_notes"


class Shards:
    """`origin` has the digests `data` and `weights`, and the `settings`. A shard of another origin is refused."""

    def __init__(self, folder: Path, origin: Mapping[str, Any]) -> None:
        self.folder, self.origin = folder, json.loads(json.dumps(origin))

    def finished(self) -> dict[int, int]:
        """Return each whole shard's number, and how many shards its run has."""
        found = {}
        for path in self.folder.glob("*.arrow"):
            try:
                with pa.OSFile(str(path)) as file:
                    stamp = self._checked(pa.ipc.open_file(file).schema)
            except (pa.ArrowInvalid, OSError):  # It is made again.
                continue
            if path == self.path(stamp["number"]):
                found[stamp["number"]] = stamp["count"]
        return found

    def write(self, number: int, count: int, table: pa.Table, notes: object) -> None:
        stamp = {"format_version": FORMAT_VERSION, "number": number, "count": count, **self.origin}
        metadata = {**table.schema.metadata, _STAMP: json.dumps(stamp), _NOTES: json.dumps(notes)}
        table = table.replace_schema_metadata(metadata)
        with appearing_whole(self.path(number)) as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)

    def read(self, number: int) -> tuple[pa.Table, Any]:
        with pa.OSFile(str(self.path(number))) as file:
            table = pa.ipc.open_file(file).read_all()
        self._checked(table.schema)
        metadata = {key: value for key, value in table.schema.metadata.items() if key not in (_STAMP, _NOTES)}
        return table.replace_schema_metadata(metadata), json.loads(table.schema.metadata[_NOTES])

    def path(self, number: int) -> Path:
        return self.folder / f"{number:06d}.arrow"

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _checked(self, schema: pa.Schema) -> dict[str, Any]:
        stamp = json.loads((schema.metadata or {}).get(_STAMP, b"{}"))
        if stamp.get("format_version") != FORMAT_VERSION:
            raise ValueError(f'"{self.folder}" has work in a format that is not known. Upgrade hf-vlaug, or delete it.')
        if other := difference(stamp, self.origin):
            raise ValueError(
                f'"{self.folder}" holds unfinished work, made with {other}. Run that command again, choose another '
                "output, or delete that folder to start afresh."
            )
        return stamp


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Say how two origins differ. A setting that only one has came with another release."""
    for name, value in old["settings"].items():
        if new["settings"].get(name, value) != value:
            return f"other settings ({name} is {value!r} there, and {new['settings'][name]!r} here)"
    return next((f"other {part}" for part in ("data", "weights") if old[part] != new[part]), None)
