"""The entry point. It turns what a user can put right into one line and an exit code."""

import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from hf_vlaug.cli.arguments import parse_arguments
from hf_vlaug.cli.commands import run
from hf_vlaug.data.columns import MissingColumnError
from hf_vlaug.text.listing import one_line


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    # On SIGTERM, unwind as on Ctrl-C, so that no partial file stays behind.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(), TemporaryDirectory(prefix="hf-vlaug-", ignore_cleanup_errors=True) as scratch:
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            if failure := run(arguments, Path(scratch)):
                _say("failed", failure)
                return 3
    except MissingColumnError as error:
        _say("error", f'{error.problem} Pass --{error.role}-column "{error.suggestion}".')
    except (ValueError, OSError) as error:
        _say("error", error, error)
    except RuntimeError as error:
        from accelerate.utils.memory import should_reduce_batch_size

        if not should_reduce_batch_size(error):
            raise
        _say("error", "the device ran out of memory, even for the models and one text alone.", error)
    except KeyboardInterrupt as error:
        _say("stopped", "the output is not complete.", error)
        return 130
    else:
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 1


def _say(level: str, message: object, cause: BaseException | None = None) -> None:
    notes = getattr(cause, "__notes__", [])
    text = " ".join([f"{str(message).rstrip('.')}.", *notes]) if notes else str(message)
    print(one_line(f"hf-vlaug: {level}: {text}"), file=sys.stderr)
