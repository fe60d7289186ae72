"""Get from a row's token ids to text that an attack can edit, and back."""

from itertools import groupby

from rapidfuzz.distance import Indel
from transformers import PreTrainedTokenizerBase

from hf_vlaug.text.draft import Texts
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.token_text import TokenText
from hf_vlaug.victims.tokens import tokenize

_LEAST_LIKENESS = 0.5


def to_texts(text: TokenText, row: TokenRow) -> Texts | None:
    """Return the text or pair that encodes to these ids, or else most nearly. None is for ids with another frame."""
    tokenizer = text.tokenizer
    framing = set(tokenizer("a", "a")["input_ids"]) & set(tokenizer.all_special_ids)
    runs = [list(run) for is_framing, run in groupby(row.ids, framing.__contains__) if not is_framing]
    if not runs:
        return None
    inner = [place for place, token in enumerate(row.ids) if token not in framing]
    whole = [list(row.ids[inner[0] : inner[-1] + 1])]  # Users join fields with the separator, into one text.
    nearest, best = None, _LEAST_LIKENESS
    for sides in (runs, whole) if len(runs) == 2 else (whole,):
        texts = tuple(map(text.decode, sides))
        if (again := to_example(tokenizer, texts, row)) == row:
            return texts
        # Unknown tokens, and a cut in mid-character, do not come back as they were.
        frames = [[token for token in ids if token in framing] for ids in (row.ids, again.ids)]
        if frames[0] == frames[1] and (likeness := Indel.normalized_similarity(row.ids, again.ids)) > best:
            nearest, best = texts, likeness
    return nearest


def to_example(tokenizer: PreTrainedTokenizerBase, texts: Texts, like: TokenRow) -> TokenRow:
    (tokens,) = tokenize(tokenizer, [texts], None, locates=False)
    type_ids = (tokens.type_ids or [0] * len(tokens.ids)) if like.type_ids else ()
    return like._replace(ids=tuple(tokens.ids), type_ids=tuple(type_ids))
