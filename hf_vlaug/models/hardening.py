"""A tokenizer that undoes invisible characters and mixed-script look-alikes."""

import json
import unicodedata
from collections.abc import Iterator
from string import ascii_letters

from tokenizers import Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from hf_vlaug.text.disguises import FULL_WIDTH_OFFSET, HOMOGLYPHS, INVISIBLE, NEAR_HOMOGLYPHS, script_of

_REST_OF_WORD = r"[\p{L}\p{M}]{0,40}"
_LATIN = "[a-zA-Zà-öø-ž]"
_HIDDEN = rf"[{INVISIBLE}&&[^\x{{200E}}\x{{200F}}\x{{061C}}\x{{202A}}-\x{{202E}}\x{{2066}}-\x{{2069}}]]"
_UNJOINED = r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Armenian}\p{Georgian}\x{AC00}-\x{D7A3}&&\p{L}]"
_NO_BREAKS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # Their writers mark word ends with a zero-width space.
# Each pattern starts with what it removes, which lets the engine skip ahead. Its context is looked at afterwards.
_INVISIBLE_RULES = (
    # These mean nothing anywhere, but for a subdivision's flag, which is spelt in tags.
    r"[\x{2060}-\x{2064}\x{FEFF}\x{00AD}]+",
    r"[\x{E0000}-\x{E007F}](?<!\x{1F3F4}[\x{E0000}-\x{E007F}]{1,8})",
    rf"\x{{200B}}(?<![{_NO_BREAKS}].)",
    r"[\x{FE0E}\x{FE0F}\x{034F}](?<=[[\p{L}\p{M}]&&[^\p{Common}\p{Hebrew}\p{Arabic}]].)",
    r"[\x{FE0E}\x{FE0F}](?<=[\p{Hebrew}\p{Arabic}].)",
    # Joiners and selectors shape emoji and many scripts, but not these.
    rf"{_HIDDEN}(?<=(?:{_UNJOINED}\p{{M}}{{0,2}}|[\p{{Hiragana}}\p{{Katakana}}]).){_HIDDEN}*",
    r"[\x{200C}\x{200D}](?<=[\p{Han}0-9].)",
    rf"{_HIDDEN}(?<![^\s\x{{21}}-\x{{2F}}].){_HIDDEN}{{0,40}}(?={_UNJOINED})",
    # Marks of direction belong between words.
    rf"{INVISIBLE}(?<={_UNJOINED}.){INVISIBLE}{{0,40}}(?={_UNJOINED})",
)
_CARRIED_OVER = (
    "model_max_length",
    "model_input_names",
    "padding_side",
    "truncation_side",
    "clean_up_tokenization_spaces",
    "split_special_tokens",
    "chat_template",
)


def harden_tokenizer(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerFast:
    """Return a copy that drops invisible characters, and reads look-alikes from another script as the word's own.

    Its vocabulary is the same, so the model needs no training. It saves as a plain tokenizer, which `AutoTokenizer`
    loads without this package. Ordinary text in any script, and emoji, keep their ids.
    """
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise TypeError(f"harden_tokenizer needs a transformers tokenizer, not {type(tokenizer).__name__}.")
    if not tokenizer.is_fast:
        raise ValueError(f"{type(tokenizer).__name__} is written in Python, so it cannot store rules. Use a fast one.")
    backend = Tokenizer.from_str(saved := tokenizer.backend_tokenizer.to_str())
    if json.dumps(_INVISIBLE_RULES[0]) not in saved:
        rules = [normalizers.Replace(Regex(pattern), text) for pattern, text in _rules()]
        backend.normalizer = normalizers.Sequence(
            [*rules, *([] if backend.normalizer is None else [backend.normalizer])]
        )
    # A model's own tokenizer class would build its normaliser afresh when it is loaded, and lose ours.
    settings = {name: getattr(tokenizer, name) for name in _CARRIED_OVER}
    settings |= {**tokenizer.special_tokens_map, "extra_special_tokens": list(tokenizer.extra_special_tokens)}
    return PreTrainedTokenizerFast(tokenizer_object=backend, name_or_path=tokenizer.name_or_path, **settings)


def _rules() -> Iterator[tuple[str, str]]:
    """Yield each pattern, and what takes its place. A word's script is that of its letters that have no twin."""
    yield from ((pattern, "") for pattern in _INVISIBLE_RULES)
    twins = "".join(HOMOGLYPHS.values())
    for letter, others in NEAR_HOMOGLYPHS.items():
        # Not after a capital, as in "PPARγc".
        yield rf"[{others}](?<=[a-z].|\b[A-Z].)(?=[a-z{twins}])", letter
    foreign = rf"[\p{{Cyrillic}}\p{{Greek}}\p{{Armenian}}&&[^{twins}]]"
    for letter in ascii_letters:
        others = HOMOGLYPHS.get(letter, "") + _in_other_fonts(letter)
        # An apostrophe also parts scripts, as in "iPhone'а". Only English's own endings reach across one.
        across = "(?=['’][a-z])" + "|(?<=[a-zA-Z]['’].)" * (letter in "dmst")
        yield f"[{others}](?:{_in_word(_LATIN)}|{across}){_not_in_word(foreign)}", letter
    for script in ("Cyrillic", "Greek"):
        own, latin = rf"[\p{{{script}}}&&[^{twins}{''.join(NEAR_HOMOGLYPHS.values())}]]", "".join(HOMOGLYPHS)
        for letter, others in HOMOGLYPHS.items():
            if twin := next((other for other in others if script_of(other) == script.upper()), None):
                # A run of Latin letters is a word of its own, as in "PCщик".
                alone = r"(?<!\p{Latin}.)(?!\p{Latin})" if letter.islower() else r"(?<!\p{Latin}.)(?=\p{Ll})"
                yield letter + alone + _in_word(own) + _not_in_word(rf"[\p{{Latin}}&&[^{latin}]]"), twin


def _in_other_fonts(letter: str) -> str:
    """Return the letter's full-width form, and its bold, italic and other mathematical ones."""
    forms = "".join(form for form in map(chr, range(0x1D400, 0x1D6A4)) if unicodedata.normalize("NFKC", form) == letter)
    return forms + chr(ord(letter) + FULL_WIDTH_OFFSET) + "ɡ" * (letter == "g")


def _in_word(letters: str) -> str:
    return f"(?:(?={_REST_OF_WORD}{letters})|(?<={letters}{_REST_OF_WORD}))"


def _not_in_word(letters: str) -> str:
    return f"(?!{_REST_OF_WORD}{letters})(?<!{letters}{_REST_OF_WORD})"
