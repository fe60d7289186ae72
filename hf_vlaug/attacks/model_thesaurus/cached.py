"""A model-made thesaurus that grows by the words that are met, and is kept in the Hugging Face cache."""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import xxhash
from huggingface_hub import constants

from hf_vlaug.edits.thesaurus.english import EnglishTable
from hf_vlaug.edits.thesaurus.forms import forms_between
from hf_vlaug.edits.thesaurus.tables import Table, is_ready_made
from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.grammar import is_stop_word
from hf_vlaug.text.languages import is_real_word

_SHORTEST = 3
_EXCLUDED = re.compile(
    # These carry a sentence's logic.
    r"(?:al)?though|however|unless|except|whereas|despite|neverthe?less|nonetheless|consequently|therefore|thus|yet"
    r"|ever|always|(?:any|every|some)(?:thing|one|body|where)|either|every|another|others?"
    # A near word for a group of people is often an insult.
    r"|(?:asian|oriental|african|negro|colou?red|caucasian|hispanic|latino|indian|jew|arab|muslim|gay|lesbian|queer)s?"
    r"|wom[ae]n|m[ae]n|(?:girl|boy|male|female|black|white)s?|lad(?:y|ies)"
    r"|jewish|homosexual\w*|gyps\w+|blind|deaf|cripple\w*|handicapped|retard\w*"
    # Languages and peoples.
    r"|\w{2,}(?<!ic)ians?|\w{3,}(?:nese|guese|mese)"
    r"|(?:americ|mexic|germ|kore|europe|cub|rom)ans?|(?:engl|brit|ir|scott|span|dan|swed|finn|turk|kurd)ish"
    r"|french|dutch|greek|swiss|welsh|thai|latin|arabic|hebrew|hindi|mandarin|(?:iraq|israel|pakistan)i"
    r"|\w*(?:shit|fuck)\w*|bitch\w*|bastards?|ass|asshole|crap\w*|damn\w*|goddamn|piss\w*|whores?|dick|cock|pussy"
)


def may_be_swapped(word: str, language: str | None) -> bool:
    """Only a language's listed words may, so the cache holds no secret of the user's."""
    is_content = len(word) >= _SHORTEST and word.isalpha() and not is_stop_word(word) and not _EXCLUDED.fullmatch(word)
    return is_content and not is_fixed(word, language) and (language is None or is_real_word(word, language))


Synonymy = dict[str, list[str]]  # Each synonym, with the forms in which it is one. With none listed, in any.

_FORMAT_VERSION = 1  # When the method changes, raise it, so that older entries are found again.
_ENGLISH = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/nli-MiniLM2-L6-H768",
    "distilbert/distilbert-base-uncased",
)
_MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
    "",
)


@dataclass(frozen=True, kw_only=True)
class Thesaurus:
    """Names the models that find synonyms, each by Hub id or folder. Those left out suit the texts' `language`.

    Models cannot tell a synonym from a converse or a sister term, such as "borrow" and "lend". Read what they find.

    Args:
        similarity_model: A sentence-transformers model, whose token embeddings give the words that are near.
        meaning_model: An NLI classifier, which keeps those that entail each other.
        masked_lm: For English: a masked LM, which tells a word's part of speech and inflection.
    """

    similarity_model: str | os.PathLike[str] | None = None
    meaning_model: str | os.PathLike[str] | None = None
    masked_lm: str | os.PathLike[str] | None = None

    def table(self, language: str | None) -> Table:
        return EnglishTable() if self == Thesaurus() and is_ready_made(language) else CachedTable(self, language)


class CachedTable:
    """No model is loaded until a word is met that the cache lacks."""

    def __init__(self, thesaurus: Thesaurus, language: str | None) -> None:
        if language is None:
            raise ValueError("synonyms need a language with a word list, or a table of your own as thesaurus.")
        defaults = _ENGLISH if language == "en" else _MULTILINGUAL
        self._models = [os.fspath(name or default) for name, default in zip(astuple(thesaurus), defaults, strict=True)]
        self._language = language
        self._entries: dict[str, Synonymy] = {}
        self._learnt: set[str] = set()
        self._bytes_read = 0

    def synonyms(self, word: str, before: str, after: str) -> list[str]:
        """Only a word that was learnt has any, so nothing depends on what else is in the cache."""
        entry, forms = self._entries.get(word, {}) if word in self._learnt else {}, forms_between(before, after)
        return [other for other, own in entry.items() if not own or not forms.isdisjoint(own)]

    def digest(self) -> str:
        """A model in a folder may have been changed. One on the Hub is known by its name."""
        files = [file for name in self._models if name and Path(name).is_dir() for file in sorted(Path(name).iterdir())]
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return xxhash.xxh3_64_hexdigest(repr((_FORMAT_VERSION, self._language, self._models, stamps)).encode())

    def learn(self, words: Collection[str]) -> None:
        self._learnt.update(usable := {word for word in words if may_be_swapped(word, self._language)})
        if not (wanted := sorted(usable - self._entries.keys())):
            return
        path = Path(constants.HF_ASSETS_CACHE, "hf_vlaug", f"thesaurus-v{_FORMAT_VERSION}", f"{self.digest()}.jsonl")
        self._read(path)
        if missing := [word for word in wanted if word not in self._entries]:
            from hf_vlaug.attacks.model_thesaurus.finding import find_synonyms  # It imports torch.

            for found in find_synonyms(missing, self._language, *self._models):
                with suppress(OSError):  # A read-only cache only costs time.
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("ab", buffering=0) as file:
                        file.write(f"\n{json.dumps(found)}\n".encode())
                self._read(path)  # Where processes race, the first entry stands for all.
                self._entries = found | self._entries

    def _read(self, path: Path) -> None:
        with suppress(OSError), path.open("rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                if line.endswith(b"\n"):  # Otherwise it is still being written.
                    self._bytes_read += len(line)
                    with suppress(ValueError, TypeError, AttributeError):  # A damaged line is found again.
                        for word, synonyms in json.loads(line).items():
                            self._entries.setdefault(word, dict(synonyms))
