"""Speak to the person who runs a command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

import regex
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

Tick = Callable[[], object]  # Called once as each row ends.


def printable(text: str) -> str:
    """Put `text` on one line, without the control characters that a terminal would obey."""
    return regex.sub(r"\p{Cc}+", " ", text)


def tell(console: Console, line: str) -> None:
    console.print(printable(line), soft_wrap=True)


@contextmanager
def progress_bar(title: str, rows: int, is_quiet: bool = False) -> Iterator[Tick]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True, quiet=is_quiet, force_jupyter=False), speed_estimate_period=300
    ) as progress:
        task = progress.add_task(title, total=rows)
        yield lambda: progress.advance(task)


@contextmanager
def loading_models(is_quiet: bool = False) -> Iterator[None]:
    with Console(stderr=True, quiet=is_quiet, force_jupyter=False).status("Loading and calibrating the models"):
        yield


def quieten(*names: str) -> None:
    """Import "datasets" or "transformers", whose notes would bury ours. Download bars stay, on a terminal."""
    from huggingface_hub import utils

    for name in names:
        logging = import_module(f"{name}.utils.logging")
        logging.set_verbosity_error()
        logging.disable_progress_bar()
    utils.logging.set_verbosity_error()
    if sys.stderr.isatty():
        utils.enable_progress_bars()
