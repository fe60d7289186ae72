"""Write a file that appears whole or not at all."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def check_writable(flag: str, path: Path, inputs: Iterable[Path], suffixes: tuple[str, ...] = ()) -> None:
    """Refuse, before any work, a path that cannot be written or that would replace an input."""
    for data in inputs:
        if data.exists() and (data.resolve() in path.resolve().parents or (path.exists() and path.samefile(data))):
            raise ValueError(f'{flag} "{path}" would change the input. Choose another path.')
    if path.is_dir():
        raise ValueError(f'{flag} "{path}" must be a file, but it is a folder.')
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f'{flag} "{path}" must be a file that ends in {" or ".join(suffixes)}.')
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f'cannot write "{path}": "{folder}" is not a writable folder.')


@contextmanager
def appearing_whole(path: Path) -> Iterator[IO[bytes]]:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Remove what a process left, that was killed as it wrote `path`."""
    path = path.resolve()
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        partial.unlink(missing_ok=True)
