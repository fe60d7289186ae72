"""`harden_tokenizer`."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from hf_vlaug.attacks.config import KeyboardOptions
from hf_vlaug.repair.characters import character_rules, has_rules
from hf_vlaug.repair.lexicon import Lexicon
from hf_vlaug.repair.patterns import CLEAR_MARKS, Rule
from hf_vlaug.repair.probing import moving_words
from hf_vlaug.repair.saving import save_checked
from hf_vlaug.repair.words import word_rules
from hf_vlaug.text.arguments import is_missing
from hf_vlaug.text.languages import ROWS_JUDGED, check_language
from hf_vlaug.text.protection import Protected, read_protected
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.wrapping import as_victim


def harden_tokenizer(
    tokenizer: PreTrainedTokenizerBase,
    *,
    texts: Iterable[Any] | None = None,
    model: Any = None,
    language: str | None = "en",
    protected_words: Collection[Protected] = (),
    progress: bool = True,
) -> PreTrainedTokenizerFast:
    """Return a copy that drops invisible characters, and reads other fonts and look-alikes as the word's own letters.

    Given `texts` or `model`, it also reads misspelt, stretched, mixed-case, spelt-out, split, joined and symbol-laden
    forms of the words that matter as those words. Where it is not sure, it leaves a word alone.

    Its vocabulary is the same, so the model needs no training. `AutoTokenizer` loads it without this package; where
    that would lose the rules, saving is refused.

    Args:
        texts: Strings, or lists of words. Their commonest words are restored, and their own slang stays.
        model: The tokenizer's classifier or tagger. The words that it reacts to are restored.
        language: Whose word list tells a slip from a word. With None, slips are left alone.
        protected_words: Words, phrases and compiled patterns that are never repaired.
    """
    check_can_be_hardened(tokenizer)
    language, protected = KeyboardOptions.of(language=language).language, read_protected(protected_words)
    if texts is None and model is None:
        return _with_rules(tokenizer, None if has_rules(tokenizer.backend_tokenizer) else character_rules())
    if model is not None and language is None:
        raise ValueError("model needs a language, from whose list it is given words. Pass texts alone.")
    if isinstance(texts, str | Mapping) or hasattr(texts, "columns"):
        raise TypeError('texts must be a list of texts, not one string or a table. Give train["text"].')
    given = () if texts is None else texts
    strings = (_as_string(text) for text in given if not is_missing(text))
    check_language(first := list(islice(strings, ROWS_JUDGED)), language)
    moving = [] if model is None else moving_words(_victim(model, tokenizer), str(language), not progress)
    return repairing(tokenizer, chain(first, strings), moving, language, protected)


def repairing(
    tokenizer: PreTrainedTokenizerBase,
    texts: Iterable[str],
    moving: Sequence[str],
    language: str | None,
    protected: Collection[Protected],
) -> PreTrainedTokenizerFast:
    """`moving` has the words that the model reacts to. Any earlier rules give way."""
    vocabulary = tokenizer.batch_decode([[token] for token in tokenizer.get_vocab().values()])
    if not (lexicon := Lexicon(language, texts, moving, set(map(str.strip, vocabulary)))).targets:
        raise ValueError("there is no word to restore: give texts that hold words, or a model that reacts to some.")
    return _with_rules(tokenizer, chain(character_rules(), word_rules(lexicon, protected)))


def _with_rules(tokenizer: PreTrainedTokenizerBase, rules: Iterable[Rule] | None) -> PreTrainedTokenizerFast:
    hardened = deepcopy(tokenizer)  # Its class may add language codes and the like.
    if rules is not None:
        _set_rules(hardened.backend_tokenizer, rules)
    hardened.save_pretrained = partial(save_checked, hardened)
    return hardened


def check_can_be_hardened(tokenizer: PreTrainedTokenizerBase) -> None:
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise TypeError(f"harden_tokenizer needs a transformers tokenizer, not {type(tokenizer).__name__}.")
    if not tokenizer.is_fast:
        raise ValueError(f"{type(tokenizer).__name__} is written in Python, so it cannot store rules. Use a fast one.")
    if hasattr(tokenizer, "set_infilling_processor"):
        raise ValueError(
            f"{type(tokenizer).__name__} resets its normaliser when it fills in code, so it cannot store rules. "
            "Load it with PreTrainedTokenizerFast.from_pretrained."
        )


def repairs_words(backend: Tokenizer) -> bool:
    return backend.normalizer is not None and CLEAR_MARKS[0].encode() in backend.normalizer.__getstate__()


def rules_of(backend: Tokenizer) -> normalizers.Sequence:
    """Return the steps that hardening put before the tokenizer's own."""
    return normalizers.Sequence(_steps(backend)[0])


def _steps(backend: Tokenizer) -> tuple[list[Any], list[Any]]:
    """Return our steps, and the tokenizer's own. Ours end with the last that names our marks, or the Latin script."""
    normalizer = backend.normalizer
    if not has_rules(backend):
        return [], [normalizer] * (normalizer is not None)
    states = json.loads(normalizer.__getstate__())["normalizers"]
    patterns = [state.get("pattern", {}).get("Regex", "") for state in states]
    count = 1 + max(at for at, own in enumerate(patterns) if own == CLEAR_MARKS[0] or r"\p{Latin}" in own)
    steps = [normalizer[at] for at in range(len(states))]
    return steps[:count], steps[count:]


def _set_rules(backend: Tokenizer, rules: Iterable[Rule]) -> None:
    steps = [normalizers.Replace(Regex(pattern), text) for pattern, text in rules]
    ours = normalizers.Sequence(steps)
    # An added token is normalised too. It would then match the plain word or, if nothing is left of it, everywhere.
    for token in backend.get_added_tokens_decoder().values():
        if token.normalized and ours.normalize_str(token.content) != token.content:
            fields: dict[str, Any] = token.__getstate__() | {"normalized": False}
            backend.add_tokens([AddedToken(**fields)])
    backend.normalizer = normalizers.Sequence([*steps, *_steps(backend)[1]])


def _victim(model: Any, tokenizer: PreTrainedTokenizerBase) -> ClassifierVictim:
    victim = as_victim(model, tokenizer, None)
    assert isinstance(victim, ClassifierVictim)
    return victim


def _as_string(text: Any) -> str:
    if isinstance(text, list | tuple | np.ndarray) and all(isinstance(word, str) for word in text):
        return " ".join(text)
    if not isinstance(text, str):
        raise TypeError(f'texts must hold strings or lists of words, not {type(text).__name__}. Give train["text"].')
    return text
