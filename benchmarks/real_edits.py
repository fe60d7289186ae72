"""How many of the words that people really changed could our kinds have made, and by which style?

--size dev has the half of each set that the kinds were learnt from.
"""

import argparse
import random
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean

from benchmarks.rows import data_file, read_rows
from hf_vlaug import Noise
from hf_vlaug.edits.kind import Kind, KindSettings
from hf_vlaug.edits.registry import make_kinds
from hf_vlaug.text.diff import aligned
from hf_vlaug.text.edits import apply_edits
from hf_vlaug.text.word_sites import WordSite, WordSites

KINDS = ("typos", "formatting", "disguises", "lookalikes", "fumbles", "rebus", "speech")
DRAWS = 20_000  # For a style whose variants cannot be listed. One that is rarer than this counts as missed.
PAIRS = {"retyped": "pairs/retyped", "disguised": "pairs/disguised", "misheard": "pairs/misheard"}


def is_learnt_from(original: str) -> bool:
    return zlib.crc32(original.encode()) % 2 == 0


def real_pairs(data_dir: Path, is_dev: bool) -> dict[str, list[tuple[str, str]]]:
    """SNIPS's originals have no capitals or marks, and a recogniser need write none. There only the words count."""

    def bare(text: str) -> str:
        return " ".join(re.findall(r"[\w@&]+", text.lower()))

    sets = {
        name: [(row["original"], row["text"]) for row in read_rows(data_file(data_dir, path))]
        for name, path in PAIRS.items()
    }
    for row in read_rows(data_file(data_dir, "snips/rewritten")):
        if row["kind"] in ("misspellings", "abbreviations"):
            sets.setdefault(f"SNIPS {row['kind']}", []).append(
                (" ".join(row["original_tokens"]), " ".join(row["tokens"]))
            )
    return {
        name: [
            pair if name in ("retyped", "disguised") else (bare(pair[0]), bare(pair[1]))
            for pair in pairs
            if is_learnt_from(pair[0]) == is_dev
        ]
        for name, pairs in sets.items()
    }


def changed_words(original: str, typed: str) -> Iterator[tuple[int, int, str]]:
    """Yield the span of each change, with what stands there now. Words that were split or joined make one change."""
    spans, new = [word.span() for word in re.finditer(r"\S+", original)], typed.split()
    for is_equal, before, after in aligned(original.split(), new):
        if is_equal:
            continue
        if len(spans[before]) == len(new[after]):
            yield from ((*span, word) for span, word in zip(spans[before], new[after], strict=True))
        else:
            own = spans[before] or [(0, 0)]
            yield own[0][0], own[-1][1], " ".join(new[after])


def is_respelt(text: str, start: int, end: int, typed: str) -> bool:
    old, new = (re.sub(r"\W", "", own).lower() for own in (text[start:end], typed))
    return old.isalpha() and old != new != "" and " " not in text[start:end] + typed


def style_of(kinds: Sequence[Kind], text: str, start: int, end: int, typed: str) -> str | None:
    wanted = (text[:start] + typed + text[end:]).split()
    sites: Sequence[WordSite] = [site for site in WordSites(text) if start <= site.start < end]
    for kind in kinds:
        for edit, style in (found for site in sites for found in kind.edits(site).items()):
            if apply_edits(text, [edit]).split() == wanted:
                return f"{kind.name}.{style}"
    rng = random.Random(0)
    for kind in kinds:
        for style, site in ((style, site) for style in kind.open_styles for site in sites[:1]):
            word = typed.removeprefix(text[start : site.start]).removesuffix(text[site.end : end])
            if " " not in word and any(
                (edit := kind.draw(site, style, rng))
                and edit.text == word
                and apply_edits(text, [edit]).split() == wanted
                for _ in range(DRAWS)
            ):
                return f"{kind.name}.{style}"
    return None


def print_examples(data_dir: Path, kinds: Sequence[str]) -> None:
    """Print 100 edits of each kind, to be read: one each in requests and in reviews."""
    texts = [row["text"] for name in ("clinc/test", "uci/sentences") for row in read_rows(data_file(data_dir, name))]
    texts = random.Random(0).sample(texts, 3000)
    for kind in kinds:
        edited = (
            (text, own.edits[0]) for text, own in zip(texts, Noise([kind], 0.01)(texts), strict=True) if own.edits
        )
        print(f"\n{kind}")
        for text, edit in islice(edited, 100):
            before, after = text[: edit.start][-22:], text[edit.end :][:18]
            print(f"{before}[{text[edit.start : edit.end]}>{edit.text}]{after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--size", choices=("dev", "test"), default="test")
    parser.add_argument(
        "--sets", nargs="+", default=["retyped", "disguised", "SNIPS misspellings", "SNIPS abbreviations"]
    )
    parser.add_argument("--missed", action="store_true", help="print the words that no kind makes")
    parser.add_argument("--read", nargs="+", metavar="KIND", help="only print examples of these kinds or styles")
    if (arguments := parser.parse_args()).read:
        print_examples(arguments.data_dir, arguments.read)
        return
    kinds, sets = make_kinds(KINDS, KindSettings()), real_pairs(arguments.data_dir, arguments.size == "dev")
    for name in arguments.sets:
        changes = [(text, *change) for text, typed in sets[name] for change in changed_words(text, typed)]
        styles = [style_of(kinds, *change) for change in changes]
        counts = Counter(filter(None, styles))
        respelt = [style for change, style in zip(changes, styles, strict=True) if is_respelt(*change)]
        print(f"{name}, one word for one with other letters: {fmean(map(bool, respelt)):.1%} of {len(respelt)}")
        print(f"{name}: {counts.total() / len(changes):.1%} of {len(changes)};", dict(counts.most_common()), flush=True)
        if arguments.missed:
            print(
                *(f"{c[0][c[1] : c[2]]}>{c[3]}" for c, style in zip(changes, styles, strict=True) if not style),
                sep="; ",
            )


if __name__ == "__main__":
    main()
