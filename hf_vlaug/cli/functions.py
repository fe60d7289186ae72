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


def _imported(name: str) -> Any:
    if not names_a_function(name):
        raise ValueError(f'"{name}" does not name a function. Write it as package.module:function.')
    if (here := str(Path.cwd())) not in sys.path:  # As for `python -m`.
        sys.path.append(here)
    try:
        return resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f'cannot load the function "{name}": {error}.') from None


def named_victim(name: str) -> Any:
    """A pipeline or a model is taken as it is, for its gradients or its classes."""
    from hf_vlaug.victims.wrapping import function_of, is_pipeline  # It imports torch.

    found = _imported(name)
    is_model = is_pipeline(found) or inspect.ismethod(found) or function_of(found) not in (None, found)
    return found if is_model else NamedFunction(name)


class NamedFunction:
    """Its name is the same in every process, and changes with its file, so shards of another file are refused."""

    def __init__(self, name: str) -> None:
        self._function = _imported(name)
        if not callable(self._function):
            raise ValueError(f'"{name}" is not a function, but {type(self._function).__name__}.')
        self.__self__ = self._function  # An object that can be called may name its classes.
        source = ""
        with suppress(OSError, TypeError):
            source = xxhash.xxh3_64_hexdigest(inspect.getsource(sys.modules[name.partition(":")[0]]).encode())
        self.__qualname__ = f"{name} {source}"

    def __call__(self, *sides: list[str]) -> Any:
        return self._function(*sides)

    def __repr__(self) -> str:
        return self.__qualname__
