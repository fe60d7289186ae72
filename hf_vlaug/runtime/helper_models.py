"""Helper models are loaded once a process, in silence, and shared between attacks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import torch
from transformers.utils import logging

from hf_vlaug.runtime.hub_options import fetching
from hf_vlaug.runtime.loading import ModelName

Helper = TypeVar("Helper")
HELPER_LOCK = RLock()  # A pass hooks into its model, so attacks in two threads take turns.
_MOST_KEPT = 8


def shared_helper(load: Callable[[str, torch.device], Helper], name: ModelName, device: torch.device) -> Helper:
    """Return `load(name, device)`. A folder is loaded again if one of its files has changed."""
    files = sorted(path.absolute() for path in Path(name).glob("*")) if Path(name).is_dir() else []
    state = tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in files if path.is_file())
    with HELPER_LOCK:
        return _loaded(load, os.fspath(name), device, state)


@lru_cache(_MOST_KEPT)
def _loaded(load: Callable[[str, torch.device], Any], name: str, device: torch.device, state: object) -> Any:
    with _silence(), fetching(name), torch.inference_mode(False):
        return load(name, device)


@contextmanager
def _silence() -> Iterator[None]:
    """We check what a load report would say. The Hub's download bars stay."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda make, args, options: make(*args, **options | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
