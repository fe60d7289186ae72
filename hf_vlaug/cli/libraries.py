"""Set up the Hugging Face libraries for a command."""

import sys
from importlib import import_module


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
