"""One subword vocabulary for both languages."""

import io
from collections.abc import Iterable

import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

_SPECIALS = {"pad_token": "<pad>", "unk_token": "<unk>", "eos_token": "</s>", "mask_token": "<mask>"}
_MOST_SENTENCES = 5_000_000  # Of a larger corpus, sentencepiece draws so many.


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
            control_symbols=[_SPECIALS["mask_token"]],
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
    end = _SPECIALS["eos_token"]
    backend.post_processor = processors.TemplateProcessing(single=f"$A {end}", special_tokens=[(end, pieces.eos_id())])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=model_max_length,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
        **_SPECIALS,
    )
