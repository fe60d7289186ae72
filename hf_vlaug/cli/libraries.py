"""Set up the Hugging Face libraries for the command line."""

import sys

import datasets
import huggingface_hub
import transformers


def quieten_libraries() -> None:
    """Their notes would bury ours. Download bars stay, on a terminal."""
    for library in (datasets, transformers, huggingface_hub):
        library.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    datasets.disable_progress_bars()
    if sys.stderr.isatty():
        huggingface_hub.utils.enable_progress_bars()
