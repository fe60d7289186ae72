"""Find synonyms with models: the nearest common words, of the same form, that entail the word both ways."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers.utils.logging import tqdm

from hf_vlaug.guards.meaning import MeaningGuard, entailments
from hf_vlaug.guards.similarity import SentenceEncoder, load_similarity
from hf_vlaug.lexicon.grammar import are_forms_of_one_word
from hf_vlaug.lexicon.vocabulary import whole_words
from hf_vlaug.proposers.language_model import Cloze, MaskedLM, load_masked_lm
from hf_vlaug.proposers.thesaurus.cached import Synonymy
from hf_vlaug.proposers.thesaurus.excluded import may_be_swapped
from hf_vlaug.proposers.thesaurus.forms import FRAMES, PHRASES, RARE_FORMS
from hf_vlaug.runtime.batching import default_token_budget
from hf_vlaug.runtime.loading import usable_device
from hf_vlaug.runtime.precision import searching_in, within_precision
from hf_vlaug.runtime.workers import is_worker

# Tuned on the words of SST-2's and CLINC's dev rows.
_NEAREST = 24
_JUDGED = 6
_LEAST_COSINE, _CLOSE_COSINE = 0.33, 0.5
_ENTAILMENT_IF_FAR, _ENTAILMENT_IF_CLOSE = 0.97, 0.88
_LEAST_SHARED_FORM = 0.5
_LEAST_OWN_FORM = 0.15
_SAME_STEM = 5  # Letters. Such words are near for their spelling.
_WORDS_AT_ONCE = 256


class _Index(NamedTuple):
    """The real words that the encoder has a token for, their vectors, and each one's chance of each form."""

    numbers: dict[str, int]
    vectors: Tensor
    forms: dict[str, np.ndarray]


class _Pairing(NamedTuple):
    word: str
    other: str
    cosine: float
    forms: list[str]  # The likeliest first.


def find_synonyms(
    words: Sequence[str], language: str, similarity_model: str, meaning_model: str, masked_lm: str
) -> Iterator[dict[str, Synonymy]]:
    """Yield the entries of some words at a time, so that an interrupted run keeps them."""
    device = usable_device("cpu" if is_worker() else None)
    with torch.random.fork_rng([]), torch.no_grad(), searching_in("float32"):  # Loading draws random numbers.
        tagger = load_masked_lm(masked_lm, device) if language == "en" else None
        index = _index(load_similarity(similarity_model, device), tagger, language)
        judge = MeaningGuard(meaning_model, device=device)
    with tqdm(total=len(words), desc="Finding synonyms", unit="word", leave=False, delay=5, disable=None) as bar:
        for first in range(0, len(words), _WORDS_AT_ONCE):
            chunk = words[first : first + _WORDS_AT_ONCE]
            found: dict[str, Synonymy] = {word: {} for word in chunk}
            for pair in within_precision(partial(_entailed, judge, _near(chunk, index)), "auto"):
                found[pair.word][pair.other] = pair.forms
            bar.update(len(chunk))
            yield found


def _near(words: Sequence[str], index: _Index) -> list[_Pairing]:
    known, others = [word for word in words if word in index.numbers], list(index.numbers)
    nearest = (index.vectors[[index.numbers[word] for word in known]] @ index.vectors.T).topk(
        min(_NEAREST, len(others))
    )
    pairs = []
    for word, cosines, numbers in zip(known, *(part.tolist() for part in nearest), strict=True):
        close = ((others[n], cosine) for n, cosine in zip(numbers, cosines, strict=True) if cosine >= _LEAST_COSINE)
        found = [(other, cosine, _shared_forms(word, other, index)) for other, cosine in close]
        pairs += [_Pairing(word, other, cosine, forms) for other, cosine, forms in found if forms is not None][:_JUDGED]
    return pairs


def _shared_forms(word: str, other: str, index: _Index) -> list[str] | None:
    """Return None if one cannot stand for the other."""
    if are_forms_of_one_word(word, other) or word.startswith(other[:_SAME_STEM]) or other.startswith(word[:_SAME_STEM]):
        return None
    if word not in index.forms or other not in index.forms:
        return [] if word[-2:] == other[-2:] else None  # With no better sign, the ending shows the form.
    shared = np.minimum(index.forms[word], index.forms[other])
    if shared.sum() < _LEAST_SHARED_FORM:
        return None
    ranked = sorted(zip(shared.tolist(), FRAMES, strict=True), reverse=True)
    return [form for chance, form in ranked if chance >= min(_LEAST_OWN_FORM, shared.max())]


def _entailed(judge: MeaningGuard, pairs: list[_Pairing]) -> list[_Pairing]:
    """The further apart two words are, the surer the judge must be."""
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
    return pairs


@lru_cache(maxsize=2)
def _index(encoder: SentenceEncoder, tagger: MaskedLM | None, language: str) -> _Index:
    tokenizer, embeddings = encoder.token_table()
    spelt = sorted(whole_words(tokenizer).items(), key=lambda entry: entry[1].islower())
    tokens = {word.lower(): token for token, word in spelt if may_be_swapped(word.lower(), language)}
    vectors = embeddings.detach()[list(tokens.values())].to("cpu", torch.float32)
    numbers = {word: number for number, word in enumerate(tokens)}
    return _Index(numbers, normalize(vectors - vectors.mean(dim=0)), _forms(tagger) if tagger else {})


def _forms(tagger: MaskedLM) -> dict[str, np.ndarray]:
    fits = np.zeros((len(FRAMES), len(tagger.words)))
    for line, (form, frames) in zip(fits, FRAMES.items(), strict=True):
        clozes = [Cloze(*frame.split("_"), len(tagger.words)) for frame in frames]  # type: ignore[call-arg, arg-type]
        for found in tagger.suggest(clozes, default_token_budget(tagger.model.device)):
            line[found.numbers] += found.log_probabilities / len(frames)
        line[:] = np.exp(line) / np.exp(line).sum() * (0.1 if form in RARE_FORMS else 1)
    return dict(zip(tagger.words.tolist(), (fits / fits.sum(axis=0)).T, strict=True))
