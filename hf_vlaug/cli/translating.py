"""Translate a file line by line."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

from hf_vlaug.cli.libraries import quieten
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.data.source import file_format
from hf_vlaug.victims.loading import load_translator
from hf_vlaug.victims.translator import TooLongError, Translator, translate

_LINES_AT_ONCE = 1000


def translate_file(
    model: str,
    path: Path | None,
    output: Path | None,
    *,
    encoding: str = "utf-8",
    prefix: str = "",
    device: str | None = None,
    batch_tokens: int | None = None,
    **generation: int,
) -> None:
    """A path that is None stands for standard input or output."""
    quieten("transformers")
    if path and not path.exists():
        raise ValueError(f'there is no file "{path}".')
    translator = Translator(*load_translator(model, device), batch_tokens)
    if "num_iterations" in generation and not translator.is_mask_predict:
        raise ValueError(f'--num-iterations is for mask-predict, and "{model}" is another kind of model.')
    with (
        (gzip.open if file_format(path)[1] else open)(path, "rb") if path else nullcontext(sys.stdin.buffer) as raw,
        appearing_whole(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        for lines in _translations(translator, io.TextIOWrapper(raw, encoding, newline="\n"), prefix, generation):
            file.write("".join(" ".join(line.splitlines()) + "\n" for line in lines).encode())
            file.flush()


def _translations(
    translator: Translator, file: io.TextIOWrapper, prefix: str, generation: dict[str, int]
) -> Iterator[list[str]]:
    done = 0
    try:
        while lines := [
            line.removeprefix("\ufeff").strip() for line in islice(file, 1 if file.isatty() else _LINES_AT_ONCE)
        ]:
            yield translate(translator, lines, prefix, **generation)
            done += len(lines)
    except TooLongError as error:
        raise ValueError(f"line {done + error.index + 1} {error.problem}") from None
    except (EOFError, zlib.error) as error:
        raise ValueError(f"the input is not a whole gzip file: {error}") from None
    except UnicodeError:
        raise ValueError(
            f"the input is not {file.encoding} text. Name its encoding, as in --encoding cp1252."
        ) from None
