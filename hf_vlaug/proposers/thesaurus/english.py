"""The default English thesaurus, which comes ready-made. `python -m` on this module makes it anew, in 15 minutes.

A line of english.txt has a word and its synonyms, each with its forms: `wrong<tab>incorrect:adjective,noun<tab>...`.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

Synonymy = dict[str, list[str]]  # Each synonym, with the forms in which it is one. With none listed, in any.

ENGLISH_MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/nli-MiniLM2-L6-H768",
    "distilbert/distilbert-base-uncased",
)
_FILE = Path(__file__).with_suffix(".txt")


@cache
def english_entries() -> Mapping[str, Synonymy]:
    """It is complete: the models find no synonym for any other word."""
    entries = {}
    for line in _FILE.read_text("utf-8").splitlines():
        word, *others = line.split("\t")
        parts = (other.partition(":") for other in others)
        entries[word] = {other: forms.split(",") if forms else [] for other, _, forms in parts}
    return entries


def _write() -> None:
    from hf_vlaug.proposers.thesaurus.finding import find_synonyms  # These import torch.
    from hf_vlaug.runtime.precision import searching_in

    lines = []
    with searching_in("float32"):
        for found in find_synonyms(None, "en", *ENGLISH_MODELS):
            for word, synonyms in found.items():
                if synonyms:
                    lines.append("\t".join([word, *(f"{other}:{','.join(own)}" for other, own in synonyms.items())]))
    _FILE.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")


if __name__ == "__main__":
    _write()
