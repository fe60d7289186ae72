"""The entry point. It turns what a user can put right into one line and an exit code."""

import argparse
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import psutil
from rich.console import Console

from hf_vlaug.cli.flags import flag, given
from hf_vlaug.data.columns import MissingColumnError
from hf_vlaug.data.files import check_writable, is_stream
from hf_vlaug.runtime.resources import cores_allowed
from hf_vlaug.text.messages import one_line
from hf_vlaug.version import __version__

COMMANDS = ("demo", "audit", "harden", "attack", "augment", "translate", "compare", "export-sheet", "score-sheet")
# The flags, of any command, that name what it writes, the files that it reads, and its models.
_OUTPUTS = ("output", "report", "summary", "model_card")
_INPUTS = ("data", "input", "results", "baseline", "thesaurus", "word_vectors")
_HELPERS = ("masked_lm", "similarity_model", "meaning_model", "fluency_model", "label_model")
_MODELS = ("model", "baseline", "generator", *_HELPERS)
# Advice names both, as in "verify=False (--no-verify)". The command shows the flag alone.
_KEYWORD_AND_FLAG = re.compile(r'\b\w+(?:=(?:"[\w-]*"|[\w-]*)|_\w+) \((--[a-z][a-z0-9 -]*)\)')


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"hf-vlaug: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hf-vlaug", description="Adversarial examples for Hugging Face classifiers.")
    parser.add_argument("--version", action="version", version=f"hf-vlaug {__version__}")
    parsers = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        command = import_module(f"hf_vlaug.cli.{name.replace('-', '_')}")
        own = parsers.add_parser(name, help=command.HELP, description=command.HELP, allow_abbrev=False)
        command.add_flags(own)
        own.set_defaults(run=command.run, refuse=own.error)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console's encoding may lack a character of the user's texts.
            stream.reconfigure(errors="backslashreplace")
    if "torch" not in sys.modules and cores_allowed() < (psutil.cpu_count(logical=False) or 0):
        for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):  # torch and tokenizers go by the host's cores.
            os.environ.setdefault(name, str(cores_allowed()))
    flags = build_parser().parse_args(argv)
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
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            _check_outputs(flags)
            if failure := flags.run(flags, Console(highlight=False, markup=False, emoji=False)):
                say("failed", failure)
            return 3 if failure else 0
    except argparse.ArgumentError as error:
        return flags.refuse(str(error))
    except Exception as error:
        if os.environ.get("HF_VLAUG_TRACEBACK"):
            raise
        say("error", error)
        return 1
    except SystemExit as error:  # With the code 0, a gate would seem to have passed.
        say("error", f"your code called sys.exit({error.code!r}), so the command did not finish.")
        return 1
    except KeyboardInterrupt as error:
        say("stopped", error)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _check_outputs(flags: argparse.Namespace) -> None:
    """No command may write over what it reads. A failed audit must not become the baseline, so that is an input too."""

    def paths(*names: str) -> list[str]:
        values = given(flags, names).values()
        return [str(item) for value in values for item in (value if isinstance(value, list) else [value])]

    inputs = paths(*_INPUTS)
    inputs += ["/dev/stdin"] * (flags.command == "translate")
    outputs = given(flags, _OUTPUTS)
    for name, path in outputs.items():
        check_writable(flag(name), path, inputs, models=paths(*_MODELS))
    if flags.command == "attack" and flags.output and flags.output.suffix.lower() != ".parquet":
        check_writable("the record", Path(f"{flags.output}.meta.json"), inputs)
    files = [os.path.realpath(path) for path in outputs.values() if not is_stream(path)]
    if len(set(files)) < len(files):
        raise ValueError("two outputs name the same file. Give each its own.")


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
