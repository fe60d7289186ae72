"""Load the thesaurus's models, and find the entries of many words."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from transformers.utils.logging import tqdm

from hf_vlaug.attacks.found_synonyms.cached import Synonymy
from hf_vlaug.attacks.found_synonyms.pairing import entailed, shared_index
from hf_vlaug.attacks.language_model import load_masked_lm
from hf_vlaug.guards.meaning import MeaningGuard
from hf_vlaug.guards.similarity import load_similarity
from hf_vlaug.runtime.loading import usable_device
from hf_vlaug.runtime.precision import searching_in, within_precision
from hf_vlaug.runtime.workers import is_worker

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
