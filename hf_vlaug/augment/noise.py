"""Random edits that keep the label, with no victim."""

import random
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import nan
from typing import Any

import xxhash

from hf_vlaug.attacks.config import SIDES, EditOptions, KeyboardOptions, Side
from hf_vlaug.attacks.options import SHARE, Allowed, option
from hf_vlaug.attacks.result import MAX_CHARACTERS, AttackResult, Keep, check_keep, with_words
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.data.cells import list_in
from hf_vlaug.data.tags import read_tagged
from hf_vlaug.edits.chance import count_near
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.random_edits import RandomEdits
from hf_vlaug.edits.registry import USUAL_KINDS, check_texts, make_kinds, read_kinds
from hf_vlaug.text.arguments import as_list, as_texts
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.edits import Edit, apply_edits
from hf_vlaug.text.protection import Protection
from hf_vlaug.text.tagged import Tagged
from hf_vlaug.text.word_sites import WordSites
from hf_vlaug.text.words import count_words, find_words

_TRIES_AN_EXAMPLE = 5


@dataclass(frozen=True, kw_only=True)
class NoiseConfig(KeyboardOptions, EditOptions):
    kinds: Collection[str] = option(USUAL_KINDS, Allowed("one kind or more", bool), read=read_kinds)
    rate: float = option(0.1, SHARE, "for noise: edits a word")
    edit: Side = option("both", SIDES)


class Noise:
    """Typos and the like, at random: `dataset.map(Augmenter(Noise()), batched=True)`. It needs no model or labels.

    Args:
        kinds: Any of "typos", "fumbles", "formatting" (those three by default), "synonyms", "asides", "rebus",
            "speech", "scans", "disguises", "lookalikes" and "invisible", or one style, as "typos.swap".
        rate: Edits a word, on average. Every row that can take an edit gets at least one.
        num_examples: The most copies of a row. They all differ.
        seed: A row's noise depends on the seed and its text alone.
        protected_words: Words, phrases and compiled patterns that are never edited.
        edit: Which text of a pair is edited: "first", "second" or "both".
        language: Chooses the list of real words, such as "de". None is for a language that has no list.
        keyboard: "qwerty", "qwertz" or "azerty". By default, the language's.
        thesaurus: For "synonyms": a mapping from a word to its synonyms, a file, or a `Thesaurus`.
        misspell_entities: For lists of words with tags: whether a word inside an entity may be misspelt.
    """

    def __init__(
        self,
        kinds: Collection[str] = NoiseConfig.kinds,
        rate: float = NoiseConfig.rate,
        num_examples: int = NoiseConfig.num_examples,
        seed: int = NoiseConfig.seed,
        *,
        thesaurus: Any = None,
        **options: Any,
    ) -> None:
        self._config = config = NoiseConfig.of(kinds=kinds, rate=rate, num_examples=num_examples, seed=seed, **options)
        self._kinds = make_kinds(config.kinds, KindSettings(config.language, config.keyboard, thesaurus))
        self._protection = Protection(config.protected_words)
        self._random = RandomEdits(self._kinds, self._protection)

    @property
    def info(self) -> SourceInfo:
        return SourceInfo(
            name="Noise",
            settings=self._config.portable(),
            kinds=self._kinds,
            digests=lambda: tuple(kind.digest() for kind in self._kinds),
        )

    def __call__(
        self,
        texts: Iterable[Any],
        labels: Any = None,
        text_pairs: Iterable[str | None] | None = None,
        *,
        num_examples: int | None = None,
        keep: Keep = "successes",
        progress: Callable[[], object] | None = None,
    ) -> list[AttackResult]:
        """Return one result a text: "unchecked", or "failed" where nothing can be edited.

        A text may be a list of words, and `labels` then has its tags. Other labels are not read.
        `keep` changes nothing, as every copy is kept.
        """
        check_keep(keep)
        config = self._config if num_examples is None else replace(self._config, num_examples=num_examples)
        tagged = self._tagged(given := as_list("texts", texts), labels)
        if tagged and text_pairs is not None:
            raise ValueError("lists of words take no text_pairs.")
        sides = [
            [row.text for row in tagged] or as_texts("texts", given),
            *([] if text_pairs is None else [as_texts("text_pairs", text_pairs)]),
        ]
        if len(sides[0]) != len(sides[-1]):
            raise ValueError(f"there are {len(sides[0])} texts but {len(sides[-1])} text_pairs.")
        check_texts(self._kinds, (sides[side] for side in config.editable_sides(len(sides))))
        for kind in self._kinds:
            usable = (text for side in sides for text in side if len(text) <= MAX_CHARACTERS)
            if kind.uses_models:
                kind.learn(text[start:end] for text in usable for start, end, _ in find_words(text))
        results = []
        for row, words in zip_longest(zip(*sides, strict=True), tagged):
            result = self._noisy(row, config, words)
            results.append(with_words(result, words, labels is not None) if words else result)
            if progress:
                progress()
        return results

    def _tagged(self, texts: list[Any], labels: Any) -> list[Tagged]:
        if not any(not isinstance(text, str) and list_in(text) is not None for text in texts):
            return []
        tags = [None] * len(texts) if labels is None else as_list("labels", labels)
        if len(tags) != len(texts):
            raise ValueError(f"there are {len(texts)} texts but {len(tags)} labels.")
        return [read_tagged(*row, self._config.misspell_entities) for row in zip(texts, tags, strict=True)]

    def _noisy(self, texts: Texts, config: NoiseConfig, tagged: Tagged | None) -> AttackResult:
        if (is_large := sum(map(len, texts)) > MAX_CHARACTERS) or not all(map(str.strip, texts)):
            return replace(_result(texts, ()), status="skipped", reason="too large" if is_large else "blank")
        sides = config.editable_sides(len(texts))
        sites = [
            WordSites(texts[n], n, config.language, self._protection.spans(texts[n]), tagged=tagged) for n in sides
        ]
        rng = random.Random(xxhash.xxh3_64_intdigest("\0".join([str(config.seed), *texts]).encode()))
        edits = config.rate * sum(count_words(texts[side]) for side in sides)
        found: dict[tuple[str, str | None], AttackResult] = {}
        for _ in range(config.num_examples * _TRIES_AN_EXAMPLE):
            result = _result(texts, tuple(self._random.edits(sites, count_near(edits, rng), rng, tagged)))
            found.setdefault((result.text, result.pair), result)
            if len(found) == config.num_examples or not result.edits:
                break
        first, *others = found.values()
        return replace(first, alternatives=tuple(other for other in others if other.edits)) if others else first


def _result(texts: Texts, edits: tuple[Edit, ...]) -> AttackResult:
    pair = apply_edits(texts[1], edits, 1) if len(texts) > 1 else None
    status, similarity = ("unchecked", nan) if edits else ("failed", 1.0)
    return AttackResult(apply_edits(texts[0], edits), status, edits, similarity=similarity, pair=pair)  # type: ignore[arg-type]
