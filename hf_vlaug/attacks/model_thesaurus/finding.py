"""Find a word's synonyms with models: the nearest common words, of the same form, that entail it both ways."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import normalize
from transformers.utils.logging import tqdm

from hf_vlaug.attacks.masked_lm import Cloze, MaskedLM, load_masked_lm
from hf_vlaug.attacks.model_thesaurus.cached import Synonymy, may_be_swapped
from hf_vlaug.edits.thesaurus.forms import FRAMES, PHRASES, RARE_FORMS
from hf_vlaug.guards.meaning import MeaningGuard, entailments
from hf_vlaug.guards.similarity import SentenceEncoder, load_similarity
from hf_vlaug.runtime.batching import default_token_budget
from hf_vlaug.runtime.loading import usable_device
from hf_vlaug.runtime.map_workers import is_worker
from hf_vlaug.runtime.precision import searching_in, within_precision
from hf_vlaug.runtime.vocabulary import whole_words
from hf_vlaug.text.grammar import are_forms_of_one_word

# Tuned on the words of SST-2's and CLINC's dev rows.
_NEAREST = 24
_LEAST_COSINE, _CLOSE_COSINE = 0.33, 0.5
_ENTAILMENT_IF_FAR, _ENTAILMENT_IF_CLOSE = 0.97, 0.88
_LEAST_SHARED_FORM = 0.5
_LEAST_OWN_FORM = 0.15
_SAME_STEM = 5  # Letters. Such words are near for their spelling.


class SynonymCandidate(NamedTuple):
    word: str
    other: str
    cosine: float
    forms: tuple[str, ...]  # The likeliest first.


class WordIndex:
    """The words that an encoder has a token for, their vectors and, with a `tagger`, each one's chance of each form."""

    def __init__(self, encoder: SentenceEncoder, tagger: MaskedLM | None, language: str | None) -> None:
        tokenizer, embeddings = encoder.token_table()
        spelt = sorted(whole_words(tokenizer).items(), key=lambda entry: entry[1].islower())
        tokens = {word.lower(): token for token, word in spelt if may_be_swapped(word.lower(), language)}
        vectors = embeddings.detach()[list(tokens.values())].to("cpu", torch.float32)
        self.words, self._numbers = list(tokens), {word: number for number, word in enumerate(tokens)}
        self._vectors = normalize(vectors - vectors.mean(dim=0)).numpy()
        self._forms = chances_of_forms(tagger) if tagger else {}
        self._near: dict[str, list[SynonymCandidate]] = {}

    def near(self, word: str) -> list[SynonymCandidate]:
        """Return the words that could stand for lower-case `word`, the nearest first. Opposites are among them."""
        if word not in self._numbers:
            return []
        if word not in self._near:
            cosines = self._vectors @ self._vectors[self._numbers[word]]
            close = np.flatnonzero(cosines >= _LEAST_COSINE)
            nearest = ((self.words[n], float(cosines[n])) for n in close[np.argsort(-cosines[close])][:_NEAREST])
            found = ((other, cosine, self._shared_forms(word, other)) for other, cosine in nearest)
            self._near[word] = [
                SynonymCandidate(word, other, c, forms) for other, c, forms in found if forms is not None
            ]
        return self._near[word]

    def _shared_forms(self, word: str, other: str) -> tuple[str, ...] | None:
        """Return None if one cannot stand for the other."""
        if are_forms_of_one_word(word, other) or word.startswith(other[:_SAME_STEM]):
            return None
        if other.startswith(word[:_SAME_STEM]):
            return None
        if word not in self._forms or other not in self._forms:
            return () if word[-2:] == other[-2:] else None  # With no better sign, the ending shows the form.
        shared = np.minimum(self._forms[word], self._forms[other])
        if shared.sum() < _LEAST_SHARED_FORM:
            return None
        ranked = sorted(zip(shared.tolist(), FRAMES, strict=True), reverse=True)
        return tuple(form for chance, form in ranked if chance >= min(_LEAST_OWN_FORM, shared.max()))


shared_index = lru_cache(maxsize=2)(WordIndex)


def entailed(judge: MeaningGuard, pairs: Sequence[SynonymCandidate]) -> list[SynonymCandidate]:
    """Keep the pairs that entail each other. The further apart two words are, the surer the judge must be."""
    for way in (1, -1):
        phrases = [
            tuple((PHRASES[pair.forms[0]] if pair.forms else "_").replace("_", word) for word in pair[:2][::way])
            for pair in pairs
        ]
        least = np.interp(
            [pair.cosine for pair in pairs], [_LEAST_COSINE, _CLOSE_COSINE], [_ENTAILMENT_IF_FAR, _ENTAILMENT_IF_CLOSE]
        )
        pairs = [
            pair
            for pair, chance, floor in zip(pairs, entailments(judge, phrases), least, strict=True)
            if chance >= floor
        ]
    return list(pairs)


@lru_cache(maxsize=2)
@torch.no_grad()
@searching_in("float32")
def chances_of_forms(tagger: MaskedLM) -> dict[str, np.ndarray]:
    """Return each word's chance of each form, in the order of `FRAMES`."""
    fits = np.zeros((len(FRAMES), len(tagger.words)))
    for line, (form, frames) in zip(fits, FRAMES.items(), strict=True):
        clozes = [Cloze(*frame.split("_"), len(tagger.words)) for frame in frames]  # type: ignore[call-arg, arg-type]
        for found in tagger.suggest(clozes, default_token_budget(tagger.model.device)):
            line[found.numbers] += found.log_probabilities / len(frames)
        line[:] = np.exp(line) / np.exp(line).sum() * (0.1 if form in RARE_FORMS else 1)
    return dict(zip(tagger.words.tolist(), (fits / fits.sum(axis=0)).T, strict=True))


_JUDGED = 6  # Of a word's nearest.
_WORDS_AT_ONCE = 256


def find_synonyms(
    words: Sequence[str], language: str, similarity_model: str, meaning_model: str, masked_lm: str
) -> Iterator[dict[str, Synonymy]]:
    """Yield the entries of some words at a time, so that an interrupted run keeps them."""
    device = usable_device("cpu" if is_worker() else None)
    with torch.random.fork_rng([]), torch.no_grad(), searching_in("float32"):  # Loading draws random numbers.
        tagger = load_masked_lm(masked_lm, device) if language == "en" else None
        index = shared_index(load_similarity(similarity_model, device), tagger, language)
        judge = MeaningGuard(meaning_model, device=device)
    with tqdm(total=len(words), desc="Finding synonyms", unit="word", leave=False, delay=5, disable=None) as bar:
        for first in range(0, len(words), _WORDS_AT_ONCE):
            chunk = words[first : first + _WORDS_AT_ONCE]
            found: dict[str, Synonymy] = {word: {} for word in chunk}
            near = [pair for word in chunk for pair in index.near(word)[:_JUDGED]]
            for pair in within_precision(partial(entailed, judge, near), "auto"):
                found[pair.word][pair.other] = list(pair.forms)
            bar.update(len(chunk))
            yield found
