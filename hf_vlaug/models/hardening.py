"""A tokenizer that undoes invisible characters, other fonts and mixed-script look-alikes."""

from copy import deepcopy
from functools import partial
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from hf_vlaug.models.hardened_files import save_checked
from hf_vlaug.models.hardening_rules import has_rules, rules


def harden_tokenizer(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerFast:
    """Return a copy that drops invisible characters, and reads other fonts and look-alikes as the word's own letters.

    Its vocabulary is the same, so the model needs no training. Ordinary text in any script, and emoji, keep their ids.
    `AutoTokenizer` loads it without this package; where that would lose the rules, saving is refused.
    """
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise TypeError(f"harden_tokenizer needs a transformers tokenizer, not {type(tokenizer).__name__}.")
    if not tokenizer.is_fast:
        raise ValueError(f"{type(tokenizer).__name__} is written in Python, so it cannot store rules. Use a fast one.")
    if hasattr(tokenizer, "set_infilling_processor"):
        raise ValueError(
            f"{type(tokenizer).__name__} resets its normaliser when it fills in code, so it cannot store rules. "
            "Load it with PreTrainedTokenizerFast.from_pretrained."
        )
    hardened = deepcopy(tokenizer)  # Its class may add language codes and the like.
    if not has_rules(hardened.backend_tokenizer):
        _add_rules(hardened.backend_tokenizer)
    hardened.save_pretrained = partial(save_checked, hardened)
    return hardened


def _add_rules(backend: Tokenizer) -> None:
    steps = [normalizers.Replace(Regex(pattern), text) for pattern, text in rules()]
    ours = normalizers.Sequence(steps)
    # An added token is normalised too. It would then match the plain word or, if nothing is left of it, everywhere.
    for token in backend.get_added_tokens_decoder().values():
        if token.normalized and ours.normalize_str(token.content) != token.content:
            fields: dict[str, Any] = token.__getstate__() | {"normalized": False}
            backend.add_tokens([AddedToken(**fields)])
    backend.normalizer = normalizers.Sequence([*steps, *([] if backend.normalizer is None else [backend.normalizer])])
