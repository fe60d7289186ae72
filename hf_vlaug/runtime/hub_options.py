"""The Hub arguments of one `from_pretrained`. They hold for the length of that call, so no object keeps a token."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_PLACE = ("revision", "subfolder")
_FOR_EVERY_MODEL = ("token", "cache_dir", "local_files_only")
_OPTIONS: ContextVar[tuple[str, Mapping[str, Any]]] = ContextVar("hub_options", default=("", {}))


@contextmanager
def fetching(name: str | os.PathLike[str], **options: Any) -> Iterator[None]:
    """Load `name` with these options. Other models get those that are not about one repository."""
    outer = {key: value for key, value in _OPTIONS.get()[1].items() if key in _FOR_EVERY_MODEL}
    given = {key: value for key, value in options.items() if value or (key, value) == ("token", False)}
    mark = _OPTIONS.set((os.fspath(name), outer | given))
    try:
        yield
    finally:
        _OPTIONS.reset(mark)


def hub_options(name: str | os.PathLike[str] = "") -> dict[str, Any]:
    """With no `name`, return those for every model."""
    named, options = _OPTIONS.get()
    return {key: value for key, value in options.items() if named == os.fspath(name) or key in _FOR_EVERY_MODEL}


def note_place(model: Any, name: str | os.PathLike[str]) -> None:
    """A model remembers only its repository's name, which would load another revision."""
    if place := {key: value for key, value in hub_options(name).items() if key in _PLACE}:
        model.hub_place = place


def place_of(model: Any) -> dict[str, str]:
    return getattr(model, "hub_place", {})


def is_place(place: object) -> bool:
    return isinstance(place, dict) and all(key in _PLACE and isinstance(value, str) for key, value in place.items())
