"""What `translate` does with its arguments."""

import gzip
import io
import sys
import zlib
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import IO

from rich.console import Console

from hf_vlaug.cli.libraries import quieten_libraries
from hf_vlaug.data.files import appearing_whole, check_writable
from hf_vlaug.data.reading import file_format
from hf_vlaug.victims.generation import TooLongError, translate
from hf_vlaug.victims.loading import load_translator
from hf_vlaug.victims.translator import Translator

_LINES_AT_ONCE = 1000


def run(arguments: Namespace, console: Console, scratch: Path) -> None:
    quieten_libraries()
    path = None if arguments.input in (None, "-") else Path(arguments.input)
    if path and not path.exists():
        raise ValueError(f'there is no file "{path}".')
    if arguments.output:
        check_writable("--output", arguments.output, [path] if path else [])
    translator = Translator(*load_translator(arguments.model, arguments.device), arguments.batch_tokens)
    if arguments.num_iterations and not translator.is_mask_predict:
        raise ValueError(f'--num-iterations is for mask-predict, and "{arguments.model}" is another kind of model.')
    with (
        (gzip.open if file_format(path)[1] else open)(path, "rb") if path else nullcontext(sys.stdin.buffer) as raw,
        appearing_whole(arguments.output) if arguments.output else nullcontext(sys.stdout.buffer) as output,
    ):
        for lines in _translations(translator, io.TextIOWrapper(raw, arguments.encoding, newline="\n"), arguments):
            output.write("".join(" ".join(line.splitlines()) + "\n" for line in lines).encode())
            output.flush()


def _translations(translator: Translator, file: IO[str], arguments: Namespace) -> Iterator[list[str]]:
    settings = {name: value for name in ("num_beams", "num_iterations") if (value := getattr(arguments, name))}
    done = 0
    try:
        while lines := [
            line.removeprefix("\ufeff").strip() for line in islice(file, 1 if file.isatty() else _LINES_AT_ONCE)
        ]:
            yield translate(translator, lines, arguments.prefix, **settings)
            done += len(lines)
    except TooLongError as error:
        raise ValueError(f"line {done + error.index + 1} {error.problem}") from None
    except (EOFError, zlib.error) as error:
        raise ValueError(f"the input is not a whole gzip file: {error}") from None
    except UnicodeError:
        raise ValueError(
            f"the input is not {arguments.encoding} text. Name its encoding, as in --encoding cp1252."
        ) from None
