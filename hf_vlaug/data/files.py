"""Files that appear whole and never in place of an input, and temporary ones that never stay behind."""

import glob
import os
import re
import secrets
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

Name = str | os.PathLike[str]
_MARKS_OF_A_MODEL = re.compile(r"(adapter|attack|tokenizer)_config\.json|model.*\.safetensors|pytorch_model.*\.bin")
_LOADED_IF_THERE = re.compile(r"(.*config|tokenizer|vocab|modules|added_tokens|special_tokens_map|.*\.index)\.json")
_NEVER_LOADED = re.compile(r".*\.(csv|tsv|jsonl|parquet|xlsx|conll|html?|md|gz)", re.IGNORECASE)
_MARKS_OF_A_RESULT = re.compile(rb'"(rows_digest|adv_status|is_adversarial|text_columns)":')

_SWEEP = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def check_writable(
    flag: str, path: Path, inputs: Iterable[Name], suffixes: tuple[str, ...] = (), models: Iterable[Name] = ()
) -> None:
    """Refuse, before any work, a path that cannot be written or that would replace an input.

    Args:
        inputs: Files, and folders of data. What names neither is passed over, as a Hub id is.
        models: A model's folder may take new files, unlike one of data, which would read them as rows.
    """
    if is_stream(path) and not path.is_file():
        return
    real, models = Path(os.path.realpath(path)), list(models)
    is_read = any(
        _is_same(path, name) or (Path(name).is_dir() and Path(name).resolve() in real.parents) for name in inputs
    )
    if is_read or any(_is_same(path, name) for name in models):
        raise ValueError(f'{flag} "{path}" would change the input. Choose another path.')
    if path.is_dir():
        raise ValueError(f'{flag} "{path}" must be a file, but it is a folder.')
    if _is_part_of_a_model(path, real, models) or (real.suffix == ".py" and real.exists()):
        raise ValueError(f'{flag} "{path}" would change the input: it is a model\'s file. Choose another path.')
    if is_stream(path):
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f'{flag} "{path}" must be a file that ends in {" or ".join(suffixes)}.')
    _refuse_read_only(path)
    check_folder_above(path)


def check_folder_above(path: Path) -> None:
    """Refuse a path whose nearest existing folder cannot take it."""
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f'cannot write "{path}": "{folder}" is not a writable folder.')


def _is_same(path: Path, other: Name | int) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(path.stat(), os.fstat(other) if isinstance(other, int) else Path(other).stat())
    return False


def _is_part_of_a_model(path: Path, real: Path, models: list[Name]) -> bool:
    """A model need not be named to be read: an adapter, a saved attack or a function may load it."""
    named = {Path(name).resolve() for name in models if Path(name).is_dir()}
    near = {folder for file in (path.parent.resolve() / path.name, real) for folder in file.parents[:2]}
    found = {f for f in near if any(_MARKS_OF_A_MODEL.fullmatch(file.name) for file in f.glob("*.*"))}
    if not path.exists():
        return real.parent in named | found and bool(_LOADED_IF_THERE.fullmatch(real.name))
    files = (file for folder in named | found for pattern in ("*", "*/*") for file in folder.glob(pattern))
    if all(_NEVER_LOADED.fullmatch(file.name) for file in files if _is_same(path, file)):
        return False
    with path.open("rb") as file:  # An earlier run's audit.json may give way.
        return bool(start := file.read(100_000)) and not _MARKS_OF_A_RESULT.search(start)


def _refuse_read_only(path: Path) -> None:
    """Renaming a file over it would succeed, and so would anything that root does."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise ValueError(f'"{path}" is read-only. Choose another path, or make it writable.')


def is_stream(path: Path) -> bool:
    """Tell a pipe, a terminal or an open file, such as /dev/stdout, from a file that can be replaced."""
    is_open = re.match(r"/dev/(std|fd/)|/proc/\w+/fd/", str(path.absolute()))
    return path.exists() and bool(is_open or not (path.is_file() or path.is_dir()))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The system's error for a full disk names no file."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename and path.name not in str(error.filename)):
            raise
        raise OSError(f'cannot write "{path}": {os.strerror(error.errno)}.') from error


@contextmanager
def appending(path: Path) -> Iterator[IO[bytes]]:
    # Opened a second time, a file that is also standard output would be written over by what is printed next.
    own = next((number for number in (1, 2) if _is_same(path, number)), None)
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.dup(own), "ab") if own else path.open("ab") as file:
            yield file


@contextmanager
def appearing_whole(path: Path) -> Iterator[IO[bytes]]:
    with appending(path) if is_stream(path) else _replacing(path) as file:
        yield file


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    _refuse_read_only(path)
    real = path.resolve()
    partial = real.with_name(f".{real.name}.{secrets.token_hex(4)}.partial")
    with naming(path):
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if real.exists():
                shutil.copymode(real, partial)
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Remove what a process left, that was killed as it wrote `path`."""
    path = path.resolve()
    for partial in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        partial.unlink(missing_ok=True)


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
