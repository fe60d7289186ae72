"""`hf-vlaug translate`."""

import gzip
import io
import sys
import zlib
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.cli.flags import add_device_flag, add_encoding_flag, add_option_flags, count, given
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.data.source import file_format
from hf_vlaug.runtime.console import quieten

if TYPE_CHECKING:
    from hf_vlaug.victims.translator import Translator

HELP = "Translate each line of a file, or of standard input."
_LINES_AT_ONCE = 1000


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a mask-predict or other translation model: a Hub id or a folder")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("input", nargs="?", default=SUPPRESS, metavar="FILE", help="a sentence a line (standard input)")
    source.add_argument("--input", metavar="FILE", help="the same")
    add("--output", type=Path, metavar="FILE", help="(standard output)")
    add_encoding_flag(parser, "the input")
    add("--num-beams", type=count, metavar="N", help="for mask-predict, the lengths tried (5)")
    add("--num-iterations", type=count, metavar="N", help="mask-predict's passes (10)")
    add("--prefix", default="", metavar="TEXT", help="put before each line, as T5 needs")
    add_option_flags(parser, (own for own in fields(AttackConfig) if own.name == "batch_tokens"))
    add_device_flag(parser)


def run(flags: Namespace, console: Console) -> None:
    path = None if flags.input in (None, "-") else Path(flags.input)
    if path and not path.exists():
        raise ValueError(f'there is no file "{path}".')
    quieten("transformers")
    from hf_vlaug.victims.loading import load_translator
    from hf_vlaug.victims.translator import Translator

    translator = Translator(*load_translator(flags.model, flags.device), flags.batch_tokens)
    if flags.num_iterations and not translator.is_mask_predict:
        raise ValueError(f'--num-iterations is for mask-predict, and "{flags.model}" is another kind of model.')
    with (
        (gzip.open if file_format(path)[1] else open)(path, "rb") if path else nullcontext(sys.stdin.buffer) as raw,
        appearing_whole(flags.output) if flags.output else nullcontext(sys.stdout.buffer) as file,
    ):
        for lines in _translations(translator, io.TextIOWrapper(raw, flags.encoding, newline="\n"), flags):
            file.write("".join(" ".join(line.splitlines()) + "\n" for line in lines).encode())
            file.flush()


def _translations(translator: "Translator", file: io.TextIOWrapper, flags: Namespace) -> Iterator[list[str]]:
    from hf_vlaug.victims.translator import TooLongError, translate

    done = 0
    try:
        while lines := [
            line.removeprefix("\ufeff").strip() for line in islice(file, 1 if file.isatty() else _LINES_AT_ONCE)
        ]:
            yield translate(translator, lines, flags.prefix, **given(flags, ("num_beams", "num_iterations")))
            done += len(lines)
    except TooLongError as error:
        raise ValueError(f"line {done + error.index + 1} {error.problem}") from None
    except (EOFError, zlib.error) as error:
        raise ValueError(f"the input is not a whole gzip file: {error}") from None
    except UnicodeError:
        raise ValueError(
            f"the input is not {file.encoding} text. Name its encoding, as in --encoding cp1252."
        ) from None
