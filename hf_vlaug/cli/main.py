"""The entry point. It turns what a user can put right into one line and an exit code."""

import signal
import sys
import warnings
from collections.abc import Sequence

from hf_vlaug.attacks.config import VLAttackConfig
from hf_vlaug.augment.columns import MissingColumnError
from hf_vlaug.cli.arguments import attack_options, build_parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    # On SIGTERM, unwind as on Ctrl-C, so that no partial file stays behind.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            VLAttackConfig.from_preset(arguments.preset, **attack_options(arguments))
            from hf_vlaug.cli import commands  # Takes seconds, so it follows the checks that need nothing.

            commands.run(arguments)
    except MissingColumnError as error:
        _say("error", f'{error.problem} Pass --{error.role}-column "{error.suggestion}".')
    except (ValueError, OSError) as error:
        _say("error", error)
    except KeyboardInterrupt:
        _say("stopped", "no output was written.")
        return 130
    else:
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 1


def _say(level: str, message: object) -> None:
    words = "".join(letter if letter.isprintable() else " " for letter in str(message)).split()
    print(f"hf-vlaug: {level}:", *words, file=sys.stderr)
