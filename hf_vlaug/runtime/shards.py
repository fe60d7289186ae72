"""A folder of finished shards. Each is a checksum, and then an Arrow file that says what it was made from."""

import json
import shutil
import warnings
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash
from filelock import FileLock, Timeout

from hf_vlaug.data.files import appearing_whole

FORMAT_VERSION = 3
_STAMP, _NOTES, _ANSWERS = b"hf_vlaug", b"hf_vlaug_notes", b"hf_vlaug_answers"
_MAGIC, _MAGIC_OF_VERSION_1 = b"hf-vlaug", b"ARROW1"


class Shards:
    """`origin` has the digests `data` and `weights`, and the `settings`. A shard of another origin is refused."""

    def __init__(self, folder: Path, origin: Mapping[str, Any]) -> None:
        self.folder, self.origin = folder, json.loads(json.dumps(origin))

    def finished(self) -> dict[int, int]:
        """Return each whole shard's number, and how many shards its run has."""
        found = {}
        for path in self.folder.glob("*.arrow"):
            try:
                stamp = self._load(path)[0]
            except OSError as error:
                warnings.warn(f"{error} Its rows are done again.", stacklevel=1)
                continue
            if path == self.path(stamp["number"]):
                found[stamp["number"]] = stamp["count"]
        return found

    def write(self, number: int, count: int, table: pa.Table, notes: object, answers: Sequence[object] = ()) -> None:
        """`answers` has what each of the user's functions said, by which a change of its model is noticed."""
        stamp = {"format_version": FORMAT_VERSION, "number": number, "count": count, **self.origin}
        metadata = {**(table.schema.metadata or {}), _STAMP: json.dumps(stamp), _NOTES: json.dumps(notes)}
        metadata[_ANSWERS] = b64encode(zlib.compress(json.dumps(answers).encode()))
        table, sink = table.replace_schema_metadata(metadata), pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        body = sink.getvalue()
        with appearing_whole(self.path(number)) as file:
            file.writelines([_header(body), body])

    def read(self, number: int) -> tuple[pa.Table, Any]:
        return self._load(self.path(number))[1:3]

    def answers(self, number: int) -> list[Any]:
        packed = self._load(self.path(number))[3]
        return json.loads(zlib.decompress(b64decode(packed))) if packed else []

    def path(self, number: int) -> Path:
        return self.folder / f"{number:06d}.arrow"

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _load(self, path: Path) -> tuple[dict[str, Any], pa.Table, Any, bytes]:
        """Arrow trusts what it parses, and may crash on a changed byte, so the checksum comes first."""
        data, damaged = path.read_bytes(), OSError(f'"{path}" is damaged.')
        body = pa.py_buffer(data)
        if not data.startswith(_MAGIC_OF_VERSION_1):  # That had no checksum.
            body = body[len(_header(b"")) :]
            if not data.startswith(_header(body)):
                raise damaged
        try:
            table = pa.ipc.open_file(body).read_all()
            table.validate(full=True)
            metadata = dict(table.schema.metadata or {})
            stamp, notes = json.loads(metadata.pop(_STAMP)), json.loads(metadata.pop(_NOTES))
        except (pa.ArrowException, OSError, ValueError, KeyError):
            raise damaged from None
        if stamp.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f'"{self.folder}" has work in a format that is not known. Upgrade hf-vlaug, or delete it.')
        if other := difference(stamp, self.origin):
            raise ValueError(
                f'"{self.folder}" holds unfinished work, made with {other}. Run that command again, choose another '
                "output, or delete that folder to start afresh."
            )
        answers = metadata.pop(_ANSWERS, b"")
        return stamp, table.replace_schema_metadata(metadata), notes, answers


def _header(body: bytes | pa.Buffer) -> bytes:
    return _MAGIC + xxhash.xxh3_128_digest(body)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder of shards. The system frees the lock of a process that is killed."""
    path = folder / "lock"
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise OSError(f'another run is at work in "{folder}". Wait for it to end, or choose another output.') from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # The folder stays if it holds work.
                path.unlink()
                folder.rmdir()


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Say how two origins differ. A setting that only one has came with another release."""
    for name, value in old["settings"].items():
        if new["settings"].get(name, value) != value:
            return f"other settings ({name} is {value!r} there, and {new['settings'][name]!r} here)"
    return next((f"other {part}" for part in ("data", "weights") if old[part] != new[part]), None)
