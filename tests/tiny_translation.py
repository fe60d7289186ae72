"""A made-up language pair, translated word for word, and tiny models that have learnt it."""

import copy
import random
from functools import cache

import torch
from transformers import AutoModelForSeq2SeqLM, DataCollatorForSeq2Seq, T5Config

from hf_vlaug import MaskPredictCollator, MaskPredictConfig, train_joint_tokenizer
from tests.tiny import trained_once

ENGLISH = {"hund": "dog", "katze": "cat", "baum": "tree", "rot": "red", "klein": "small", "sieht": "sees"}
ENGLISH |= {"und": "and", "haus": "house", "wasser": "water", "spielt": "plays"}
WINDOW = 48


def pairs(count, seed=0):
    """Return sources and their targets."""
    rng = random.Random(seed)
    rows = [rng.sample(list(ENGLISH), rng.randint(3, 7)) for _ in range(count)]
    return [" ".join(row) for row in rows], [" ".join(map(ENGLISH.get, row)) for row in rows]


def rows(tokenizer, count, seed=0):
    return [dict(tokenizer(source, text_target=target)) for source, target in zip(*pairs(count, seed), strict=True)]


@cache
def _tokenizer():
    sources, targets = pairs(300)
    return train_joint_tokenizer([*sources, *targets, "abcdefghijklmnopqrstuvwxyz<>/."], 100, WINDOW)


def untrained(kind="mask_predict", **settings):
    torch.manual_seed(0)
    tokenizer = copy.deepcopy(_tokenizer())
    if kind == "t5":
        sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
        config = T5Config(vocab_size=len(tokenizer), eos_token_id=2, decoder_start_token_id=0, **sizes)
    else:
        sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
        sizes |= {"dropout": 0.0, "max_position_embeddings": WINDOW}
        config = MaskPredictConfig.from_preset("tiny", tokenizer, **sizes | settings)
    return AutoModelForSeq2SeqLM.from_config(config).eval(), tokenizer


@trained_once
def _trained(kind):
    model, tokenizer = untrained(kind)
    collate = DataCollatorForSeq2Seq(tokenizer) if kind == "t5" else MaskPredictCollator(tokenizer)
    optimizer, data = torch.optim.Adam(model.train().parameters(), 1e-2), rows(tokenizer, 480, seed=1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, 240)
    for step in range(60 if kind == "t5" else 240):
        model(**collate(data[step % 15 :: 15])).loss.backward()
        optimizer.step()
        schedule.step()
        model.zero_grad()
    return model.eval(), tokenizer


def trained(kind="mask_predict"):
    """Mask-predict gets nearly every sentence right. T5 has learnt only a little."""
    return copy.deepcopy(_trained(kind))


def translate(model, tokenizer, sources, **options):
    """Translate as a user would, with none of our helpers."""
    written = model.generate(**tokenizer(sources, padding=True, return_tensors="pt").to(model.device), **options)
    return tokenizer.batch_decode(written, skip_special_tokens=True)
