"""Check the ready-made thesaurus: its pairs against WordNet, and its swaps on people's own text.

The part `senses` fails unless the two words of every pair share a sense. That keeps out converses, units, kin and
sister terms as a class, as WordNet gives each of those a sense of its own. The part `swaps` prints some to be read.
"""

import argparse
import random
import re
from collections import defaultdict
from pathlib import Path

from benchmarks.rows import data_file, read_rows
from hf_vlaug import Noise
from hf_vlaug.edits.thesaurus.english import senses as our_senses
from hf_vlaug.reports.terminal import show_edits

FILES = {"noun": "noun", "mass noun": "noun", "verb": "verb", "adjective": "adj", "adverb": "adv"}
SETS = {
    "test": {
        "HINT3": [f"hint3/{bot}_{part}" for bot in ("curekart", "sofmattress") for part in ("test", "other")],
        "CLINC": ["clinc/test"],
    },
    "dev": {
        "HINT3": ["hint3/curekart_train", "hint3/sofmattress_train"],
        "CLINC": ["clinc/dev"],
        "others": ["sms/train", "goemotions/dev", "sst2/dev"],
    },
}


class WordNet:
    def __init__(self, folder: Path) -> None:
        self._senses: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._similar: dict[str, set[str]] = {}
        for name in set(FILES.values()):
            for line in (folder / f"data.{name}").read_text().splitlines():
                if line[0] != " ":
                    sense, _, _, count, *rest = line.partition("|")[0].split()
                    for word in rest[: 2 * int(count, 16) : 2]:
                        self._senses[name, word.partition("(")[0].lower().replace("_", " ")].add(sense)
                    if name == "adj":
                        self._similar[sense] = set(re.findall(r"& (\d{8})", line))

    def are_synonyms(self, word: str, other: str, name: str) -> bool:
        """An adjective's synonyms are one link away. Sisters, such as "weekly" and "monthly", are two."""
        own, others = (self._of(spelt, name) for spelt in (word, other))
        near = {linked for sense in own for linked in self._similar[sense]} if name == "adj" else set()
        return not others.isdisjoint(own | near)

    def _of(self, word: str, name: str) -> set[str]:
        stem = re.sub("(?:er|est)$", "", word) if name == "adj" else word
        bases = {word} if stem == word else {word, stem, f"{stem}e", stem[:-1]}
        return {sense for base in bases for sense in self._senses[name, base]}


def senses(arguments: argparse.Namespace) -> None:
    wordnet = WordNet(arguments.wordnet)
    pairs = {
        (word, other, FILES[sense.part_of_speech])
        for sense in our_senses()
        for word in sense.words
        for other in (*sense.words, *sense.stand_ins)
        if other != word
    }
    faults = sorted(pair for pair in pairs if not wordnet.are_synonyms(*pair))
    print(f"{len(pairs)} pairs for {len({word for word, *_ in pairs})} words; {len(faults)} share no sense")
    if faults:
        raise SystemExit(f"not synonyms: {faults}")


def swaps(arguments: argparse.Namespace) -> None:
    """One swap a distinct message, in random order."""
    for title, names in SETS[arguments.size].items():
        rows = {row["text"]: row for name in names for row in read_rows(data_file(arguments.data_dir, name))}
        results = Noise(["synonyms.words"], rate=0.001)(list(rows))
        edited = [(text, result) for text, result in zip(rows, results, strict=True) if result.edits]
        print(f"{title}: {len(edited)} of {len(rows)} messages have a swap")
        for text, result in random.Random(0).sample(edited, min(100, len(edited))):
            print(f"  {rows[text].get('label', '')}\t{show_edits(text, result.edits)}")


def main() -> None:
    parts = {part.__name__: part for part in (senses, swaps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data-dir", type=Path, default=Path("data"), help="for swaps")
    parser.add_argument("--size", choices=SETS, default="test", help="dev rows are for tuning")
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="Debian's wordnet-base")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments)


if __name__ == "__main__":
    main()
