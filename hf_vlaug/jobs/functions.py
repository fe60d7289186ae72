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
    """A pipeline is taken as it is, for its gradients."""
    from hf_vlaug.victims.holding import function_of, is_pipeline  # It imports torch.

    found = _imported(name)
    if is_pipeline(found):
        return found
    predict = function_of(found)
    if predict is None or predict is found:
        return NamedFunction(name)
    return NamedFunction(f"{name}.{getattr(predict, '__name__', 'decision_function')}", predict, found)


class NamedFunction:
    """Its `repr` is the same in every process, and changes with its file, so that shards can be resumed safely."""

    def __init__(self, name: str, function: Any = None, model: Any = None) -> None:
        self._function = _imported(name) if function is None else function
        if not callable(self._function):
            raise ValueError(f'"{name}" is not a function, but {type(self._function).__name__}.')
        self.__self__ = getattr(self._function, "__self__", model)  # A method's model may name its classes.
        self._name, self._source = name, ""
        with suppress(OSError, TypeError):
            self._source = xxhash.xxh3_64_hexdigest(inspect.getsource(sys.modules[name.partition(":")[0]]).encode())

    def __call__(self, *sides: list[str]) -> Any:
        return self._function(*sides)

    def __repr__(self) -> str:
        return f"{self._name} {self._source}"
