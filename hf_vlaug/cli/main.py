"""The entry point. It turns what a user can put right into one line and an exit code."""

import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence

import psutil

from hf_vlaug.cli.arguments import parse_arguments
from hf_vlaug.data.columns import MissingColumnError
from hf_vlaug.data.files import scratch_folder
from hf_vlaug.runtime.allowance import cores_allowed
from hf_vlaug.text.listing import one_line

# Advice names both, as in "verify=False (--no-verify)". The command shows the flag alone.
_KEYWORD_AND_FLAG = re.compile(r'\b\w+(?:=(?:"[\w-]*"|[\w-]*)|_\w+) \((--[a-z][a-z0-9 -]*)\)')


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console's encoding may lack a character of the user's texts.
            stream.reconfigure(errors="backslashreplace")
    if "torch" not in sys.modules and cores_allowed() < (psutil.cpu_count(logical=False) or 0):
        for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):  # torch and tokenizers go by the host's cores.
            os.environ.setdefault(name, str(cores_allowed()))
    arguments = parse_arguments(argv)
    said = set()

    def say(level: str, message: object) -> None:
        notes = getattr(message, "__notes__", [])
        text = " ".join([f"{_cause(message).rstrip('.')}.", *notes]) if notes else _cause(message)
        text = _KEYWORD_AND_FLAG.sub(r"\1", one_line(text))
        if (line := f"hf-vlaug: {level}: {text}") not in said:
            said.add(line)
            print(line, file=sys.stderr)

    # On SIGTERM, unwind as on Ctrl-C, so that no partial file stays behind.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(), scratch_folder() as scratch:
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            from hf_vlaug.cli.commands import run  # Help and usage errors do not wait for it.

            if failure := run(arguments, scratch):
                say("failed", failure)
            return 3 if failure else 0
    except Exception as error:
        if os.environ.get("HF_VLAUG_TRACEBACK"):
            raise
        say("error", error)
        return 1
    except KeyboardInterrupt as error:
        say("stopped", error)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _cause(error: object) -> str:
    if isinstance(error, MissingColumnError):
        return f'{error.problem} Pass --{error.role}-column "{error.suggestion}".'
    if isinstance(error, KeyboardInterrupt):
        return "the output is not complete."
    if isinstance(error, str | Warning | ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "this machine ran out of memory. Use fewer or shorter rows, or a smaller model."
    if isinstance(error, RuntimeError):
        from accelerate.utils.memory import should_reduce_batch_size

        if should_reduce_batch_size(error):
            return "the device ran out of memory, even for the models and one text alone. Choose another --device."
    return f"{type(error).__name__}: {str(error).rstrip('.')}. To see where, run again with HF_VLAUG_TRACEBACK=1."
