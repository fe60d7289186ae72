"""Tiny tokenizers and models, built and trained on the spot, so that tests need no download."""

import copy
import os
import random
import string
from functools import cache, wraps
from itertools import pairwise
from pathlib import Path

import torch
import transformers
from filelock import FileLock
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    BertTokenizer,
    PreTrainedTokenizerFast,
)

from hf_vlaug import LSTMGenerator, MaskedLMGenerator, MaskPredictConfig, WordTable, train_word_tokenizer
from hf_vlaug.training.greybox.trained_models import generator_for
from hf_vlaug.victims.classifier import ClassifierVictim

GOOD = ["great", "lovely", "superb", "tasty", "fine", "warm"]
BAD = ["awful", "cold", "dull", "poor", "stale", "rude"]
THINGS = ["soup", "film", "room", "meal", "scene", "staff", "ramen", "cinema"]
FILLERS = ["the", "a", "was", "and", "this", "very", "in", "for", "we", "it", "today", "again", "of", "were"]
WORDS = GOOD + BAD + THINGS + FILLERS
# A thesaurus with which any review can be flipped.
ANY_FOR_ANY = dict.fromkeys(GOOD + BAD, GOOD + BAD) | dict.fromkeys(THINGS, THINGS)
WINDOW = 512
IS_LOWEST_TRANSFORMERS = transformers.__version__.startswith("5.17.")
_HELPER = {"num_hidden_layers": 1}
FAMILIES = {"wordpiece": "bert", "bpe": "roberta", "sentencepiece": "xlm-roberta", "decoder": "gpt2"}


def trained_once(train):
    """Share a trained model between the workers and subprocesses of one run of the tests."""

    @cache
    @wraps(train)
    def shared(*arguments):
        if not (folder := os.environ.get("HF_VLAUG_TEST_MODELS")):
            return train(*arguments)
        path = Path(folder, "-".join([train.__name__, *arguments]))
        with FileLock(f"{path}.lock"):
            if not path.exists():
                torch.save(train(*arguments), path)
        return torch.load(path, weights_only=False)

    return shared


def reviews(count, seed=0, length=8):
    """Return texts in which one word decides the label, and those labels."""
    rng = random.Random(seed)
    texts, labels = [], []
    for row in range(count):
        words = [rng.choice(THINGS + FILLERS) for _ in range(rng.randint(length // 2, length))]
        words.insert(rng.randint(0, len(words)), rng.choice(GOOD if row % 2 else BAD))
        texts.append(" ".join(words).capitalize() + ".")
        labels.append(row % 2)
    return texts, labels


def make_tokenizer(family):
    cased = WORDS + [word.capitalize() for word in WORDS]
    if family == "wordpiece":
        pieces = [*string.ascii_lowercase, *string.digits]
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *pieces, *string.punctuation]
        tokens = dict.fromkeys([*tokens, *(f"##{piece}" for piece in pieces)])
        return BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}, model_max_length=WINDOW)
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family == "sentencepiece":
        pieces = [(f"▁{word}", -3.0) for word in cased] + [(c, -8.0) for c in "▁" + string.printable[:94]]
        backend = Tokenizer(models.Unigram([(token, 0.0) for token in specials] + pieces, unk_id=3))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    else:
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(special_tokens=specials, initial_alphabet=alphabet, show_progress=False)
        backend.train_from_iterator([*cased, *(f" {word}" for word in cased)], trainer)
    common = {"tokenizer_object": backend, "model_max_length": WINDOW, "eos_token": "</s>"}
    if family == "decoder":  # As GPT-2's: no padding, mask or framing tokens.
        return PreTrainedTokenizerFast(**common)
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return PreTrainedTokenizerFast(**common, bos_token="<s>", pad_token="<pad>", unk_token="<unk>", mask_token="<mask>")


def make_config(model_type, tokenizer, **overrides):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    sizes |= {"max_position_embeddings": WINDOW + 2 * ("roberta" in model_type), "initializer_range": 0.1}
    if model_type == "xlnet":
        sizes = {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 64, "initializer_range": 0.1}
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos")}
    return AutoConfig.for_model(model_type, **{"vocab_size": len(tokenizer), **ids, **sizes, **overrides})


def untrained_victim(model_type, family, **overrides):
    torch.manual_seed(0)
    tokenizer = make_tokenizer(family)
    config = make_config(model_type, tokenizer, **overrides)
    return AutoModelForSequenceClassification.from_config(config).eval(), tokenizer


@trained_once
def trained_victim(family):
    """Return a classifier of `reviews`, alone or as the second of a pair. Copy it before changing it."""
    model, tokenizer = untrained_victim(FAMILIES[family], family, id2label={0: "NEGATIVE", 1: "POSITIVE"})
    own_pad, model.config.pad_token_id = model.config.pad_token_id, 0 if family == "wordpiece" else 1
    # Training the embeddings alone leaves a model smooth enough for first-order scores to work.
    optimizer = torch.optim.Adam(model.get_input_embeddings().parameters(), 2e-2)
    for step in range(160):
        texts, labels = reviews(24, seed=1000 + step, length=120 if step % 16 == 15 else 10)
        rows = tokenizer(*([["We were in a room."] * len(texts)] if step % 4 == 1 else []), texts)
        width = max(map(len, rows["input_ids"]))
        fills = {"input_ids": model.config.pad_token_id}
        batch = {
            name: torch.tensor([row + [fills.get(name, 0)] * (width - len(row)) for row in values])
            for name, values in rows.items()
        }
        with model.get_input_embeddings().register_forward_hook(lambda _, __, e: e + 0.1 * torch.randn_like(e)):
            model(**batch, labels=torch.tensor(labels)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        model.zero_grad()
    model.config.pad_token_id = own_pad
    return model, tokenizer


@cache
def masked_lm(family):
    torch.manual_seed(0)
    family = "wordpiece" if family == "decoder" else family
    tokenizer = make_tokenizer(family)
    return AutoModelForMaskedLM.from_config(make_config(FAMILIES[family], tokenizer, **_HELPER)).eval(), tokenizer


@cache
def lenient_nli():
    """Return an NLI model that sees entailment everywhere, so that only the word rules refuse."""
    model, tokenizer = untrained_victim("bert", "wordpiece", id2label={0: "CONTRADICTION", 1: "ENTAILMENT"}, **_HELPER)
    model.classifier.bias.data[1] = 10
    return model, tokenizer


@cache
def causal_lm():
    torch.manual_seed(0)
    tokenizer = make_tokenizer("decoder")
    return AutoModelForCausalLM.from_config(make_config("gpt2", tokenizer)).eval(), tokenizer


@cache
def word_table():
    """Return vectors in which a word's neighbours are those of its kind, opposites included."""
    kinds = torch.tensor([0] * len(GOOD + BAD) + [1] * len(THINGS) + [2] * len(FILLERS))
    noise = torch.randn(len(WORDS), 8, generator=torch.Generator().manual_seed(0))
    return WordTable(WORDS, torch.eye(8)[kinds] + 0.1 * noise)


def save_encoder(folder):
    torch.manual_seed(0)
    tokenizer = make_tokenizer("wordpiece")
    AutoModel.from_config(make_config("bert", tokenizer, **_HELPER)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    from sentence_transformers import SentenceTransformer  # Slow, and most subprocesses have no use for it.

    encoder = SentenceTransformer(str(folder), device="cpu")
    encoder.max_seq_length = 64
    encoder.save(str(folder), create_model_card=False)
    return encoder


def start_threads(*_):
    """A hook for a model that workers get. On Python 3.15, dill can send a function only by its module's name."""
    torch.ones(100_000).add_(1)


def predict(model, tokenizer, text, pair=None):
    """Classify one text as a user would, with none of our code."""
    inputs = tokenizer(text, pair, truncation=True, return_tensors="pt").to(model.device)
    with torch.no_grad():
        return model(**inputs).logits.argmax().item()


def masked_lm_generator(family="wordpiece", **settings):
    torch.manual_seed(0)
    model, tokenizer = copy.deepcopy(masked_lm(family))
    return MaskedLMGenerator.from_masked_lm(model, tokenizer, word_table(), **{"neighbours": 8, **settings}), tokenizer


def tagger_generator(model, tokenizer):
    torch.manual_seed(0)
    return generator_for(ClassifierVictim(model, tokenizer), None, None, {})


@cache
def word_tokenizer():
    return train_word_tokenizer([*reviews(200)[0], *WORDS, *WORDS])


def lstm_generator(**settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "embedding_size": 24, "num_hidden_layers": 1}
    return LSTMGenerator.from_tokenizer(word_tokenizer(), **{**sizes, **settings}), copy.deepcopy(word_tokenizer())


@trained_once
def trained_word_classifier(kind):
    """Return a C-LSTM or a C-CNN for `reviews`. Copy it before changing it."""
    torch.manual_seed(0)
    tokenizer = copy.deepcopy(word_tokenizer())
    sizes = {"vocab_size": len(tokenizer), "embedding_size": 16, "hidden_size": 8, "dropout": 0.1}
    config = AutoConfig.for_model(f"vlaug_{kind}_classifier", id2label={0: "NEGATIVE", 1: "POSITIVE"}, **sizes)
    model = AutoModelForSequenceClassification.from_config(config)
    optimizer = torch.optim.Adam(model.parameters(), 2e-2)
    for step in range(60):
        texts, labels = reviews(24, seed=1000 + step)
        model(**tokenizer(texts, padding=True, return_tensors="pt"), labels=torch.tensor(labels)).loss.backward()
        optimizer.step()
        model.zero_grad()
    return model.eval(), tokenizer


def untrained_translator(kind, family):
    """Return a model that reads `reviews`. Whatever its weights, some edit raises its loss."""
    torch.manual_seed(0)
    tokenizer = make_tokenizer(family)
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
    sizes |= {"max_position_embeddings": WINDOW}
    if kind == "mask_predict":
        config = MaskPredictConfig.from_preset("tiny", tokenizer, **sizes)
    else:
        config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), init_std=0.3, **sizes)
    config.label_smoothing = 0.0
    return AutoModelForSeq2SeqLM.from_config(config).eval(), tokenizer


TAGS = ["O", "B-thing", "I-thing", "B-view"]


def tagged_reviews(count, seed=0):
    """Return lists of words, and their tags: a run of things is one entity, and the deciding word another."""
    rows = [text.lower().rstrip(".").split() for text in reviews(count, seed)[0]]
    kinds = dict.fromkeys(THINGS, "B-thing") | dict.fromkeys(GOOD + BAD, "B-view")
    tags = [
        [
            "I-thing" if {before, word} <= set(THINGS) else kinds.get(word, "O")
            for before, word in pairwise(["", *words])
        ]
        for words in rows
    ]
    return rows, tags


def encode_tagged(tokenizer, rows, tags, **options):
    batch = tokenizer(rows, is_split_into_words=True, **options)
    batch["labels"] = [
        [
            -100 if word in (None, before) else TAGS.index(own[word])
            for before, word in pairwise([None, *batch.word_ids(n)])
        ]
        for n, own in enumerate(tags)
    ]
    return batch


@trained_once
def trained_tagger():
    """Return a tagger of `tagged_reviews`, which misreads a misspelt word. Copy it before changing it."""
    torch.manual_seed(0)
    tokenizer = make_tokenizer("wordpiece")
    model = AutoModelForTokenClassification.from_config(make_config("bert", tokenizer, id2label=dict(enumerate(TAGS))))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(30):
        batch = encode_tagged(tokenizer, *tagged_reviews(16, seed=1000 + step), padding=True)
        model(**batch.convert_to_tensors("pt")).loss.backward()
        optimizer.step()
        model.zero_grad()
    return model.eval(), tokenizer


@torch.no_grad()
def tag(model, tokenizer, words):
    inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    found = model(**inputs.to(model.device)).logits[0].argmax(dim=1)
    return [TAGS[found[inputs.word_to_tokens(n).start]] for n in range(len(words))]


def entities(words, tags):
    """Return each entity's type and words, as seqeval would read them."""
    found = []
    for word, before, own in zip(words, ["O", *tags], tags, strict=False):
        if own.startswith("I-") and own[2:] == before[2:]:
            found[-1][1].append(word)
        elif own != "O":
            found.append((own[2:], [word]))
    return found
