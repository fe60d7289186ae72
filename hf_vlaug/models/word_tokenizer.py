"""A vocabulary of whole words, for the models that start from nothing."""

from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

_SPECIALS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_TOKEN = r"\w+(?:['’-]\w+)*|['’]\w+|\S"  # "didn't" is one token, and so is each part of "did n't" and "it 's".


def train_word_tokenizer(
    texts: Iterable[str | None], vocab_size: int = 30_000, min_frequency: int = 2, model_max_length: int = 256
) -> PreTrainedTokenizerFast:
    """Return a lower-casing tokenizer of the commonest words in `texts`. It reloads through `AutoTokenizer`."""
    if isinstance(texts, str):
        raise TypeError("texts must be a list of strings, not a single string.")
    backend = Tokenizer(models.WordLevel(unk_token=_SPECIALS["unk_token"]))
    backend.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), behavior="removed", invert=True)
    trainer = trainers.WordLevelTrainer(
        vocab_size=vocab_size, min_frequency=min_frequency, special_tokens=[*_SPECIALS.values()], show_progress=False
    )
    backend.train_from_iterator(filter(None, texts), trainer)
    if backend.get_vocab_size() <= len(_SPECIALS):
        raise ValueError(f"no word occurs {min_frequency} times in these texts, so the vocabulary would be empty.")
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B [SEP]",
        special_tokens=[(token, backend.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        **_SPECIALS,
    )
