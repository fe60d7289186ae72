"""A user's function, named on the command line as package.module:function."""

import inspect
import re
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import xxhash


def names_a_function(name: str) -> bool:
    return re.fullmatch(r"[\w.]+:[\w.]+", name) is not None and not Path(name).exists()


class NamedFunction:
    """Its `repr` is the same in every process, and changes with its file, so that shards can be resumed safely."""

    def __init__(self, name: str) -> None:
        if not names_a_function(name):
            raise ValueError(f'"{name}" does not name a function. Write it as package.module:function.')
        if (here := str(Path.cwd())) not in sys.path:  # As for `python -m`.
            sys.path.append(here)
        try:
            self._function = resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ValueError(f'cannot load the function "{name}": {error}.') from None
        if not callable(self._function):
            raise ValueError(f'"{name}" is not a function, but {type(self._function).__name__}.')
        self._name, self._source = name, ""
        with suppress(OSError, TypeError):
            self._source = xxhash.xxh3_64_hexdigest(inspect.getsource(sys.modules[name.partition(":")[0]]).encode())

    def __call__(self, *sides: list[str]) -> Any:
        return self._function(*sides)

    def __repr__(self) -> str:
        return f"{self._name} {self._source}"
