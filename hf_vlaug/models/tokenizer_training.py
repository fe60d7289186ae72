"""Train a vocabulary for a model that starts from nothing."""

import io
from collections.abc import Iterable

import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

_WORD_SPECIALS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
_TOKEN = r"\w+(?:['’-]\w+)*|['’]\w+|\S"  # "didn't" is one token, and so is each part of "did n't" and "it 's".
_JOINT_SPECIALS = {"pad_token": "<pad>", "unk_token": "<unk>", "eos_token": "</s>", "mask_token": "<mask>"}
_MOST_SENTENCES = 5_000_000  # Of a larger corpus, sentencepiece draws so many.


def train_word_tokenizer(
    texts: Iterable[str | None], vocab_size: int = 30_000, min_frequency: int = 2, model_max_length: int = 256
) -> PreTrainedTokenizerFast:
    """Return a lower-casing tokenizer of the commonest words in `texts`. It reloads through `AutoTokenizer`."""
    if isinstance(texts, str):
        raise TypeError("texts must be a list of strings, not a single string.")
    backend = Tokenizer(models.WordLevel(unk_token=_WORD_SPECIALS["unk_token"]))
    backend.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), behavior="removed", invert=True)
    trainer = trainers.WordLevelTrainer(
        vocab_size=vocab_size,
        min_frequency=min_frequency,
        special_tokens=[*_WORD_SPECIALS.values()],
        show_progress=False,
    )
    backend.train_from_iterator(filter(None, texts), trainer)
    if backend.get_vocab_size() <= len(_WORD_SPECIALS):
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
        **_WORD_SPECIALS,
    )


def train_joint_tokenizer(
    texts: Iterable[str | None], vocab_size: int = 8_000, model_max_length: int = 256
) -> PreTrainedTokenizerFast:
    """Train sentencepiece's unigram model on the texts of both languages. It reloads through `AutoTokenizer`.

    A small corpus gives fewer pieces than `vocab_size`.
    """
    if isinstance(texts, str):
        raise TypeError("texts must be a list of strings, not a single string.")
    normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    )
    trained = io.BytesIO()
    sentencepiece.set_random_generator_seed(0)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=map(normalizer.normalize_str, filter(None, texts)),
            model_writer=trained,
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            input_sentence_size=_MOST_SENTENCES,
            pad_id=0,
            unk_id=1,
            eos_id=2,
            bos_id=-1,
            control_symbols=[_JOINT_SPECIALS["mask_token"]],
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        reason = "there is no text" if "empty()" in str(error) else str(error).rpartition("] ")[2]
        raise ValueError(f"cannot train a vocabulary of {vocab_size} pieces: {reason}") from None
    pieces = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    scored = [(pieces.id_to_piece(index), pieces.get_score(index)) for index in range(len(pieces))]
    backend = Tokenizer(models.Unigram(scored, unk_id=pieces.unk_id()))
    backend.normalizer, backend.decoder = normalizer, decoders.Metaspace()
    # With ">" apart, a "<mask>" in the user's text cannot match our token.
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Split(">", "isolated")])
    end = _JOINT_SPECIALS["eos_token"]
    backend.post_processor = processors.TemplateProcessing(single=f"$A {end}", special_tokens=[(end, pieces.eos_id())])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        **_JOINT_SPECIALS,
    )
