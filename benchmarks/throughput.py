"""Measure rows a second by batch size, on randomly initialised models of real sizes. It downloads nothing.

The victim cannot be fooled, so every row does the same work: `paper` takes 3 steps, and `strong` 16 queries.
"""

import argparse
import random
import string
import tempfile
import time
from itertools import islice, product

import torch
from transformers import BertConfig, BertForMaskedLM, BertForSequenceClassification, BertModel, BertTokenizer

from hf_vlaug import VLAttack

WORDS_A_ROW = 30
FIXED_WORK = {"paper": {"max_edits": 3}, "strong": {"max_queries": 16}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 64, 512], help="texts a forward pass")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    words = ["".join(letters) for letters in islice(product(string.ascii_lowercase, repeat=4), 30_000)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase, *words]
    tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}, model_max_length=512)
    victim = BertForSequenceClassification(BertConfig()).to(arguments.device)
    victim.classifier.bias.data[0] = 10
    masked_lm = BertForMaskedLM(BertConfig(num_hidden_layers=6))
    rng = random.Random(0)
    texts = [" ".join(rng.choices(words, k=WORDS_A_ROW)) for _ in range(arguments.rows)]

    with tempfile.TemporaryDirectory() as encoder:
        BertModel(BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)).save_pretrained(encoder)
        tokenizer.save_pretrained(encoder)
        helpers = {"masked_lm": (masked_lm, tokenizer), "similarity_model": encoder}
        for (preset, limits), size in product(FIXED_WORK.items(), arguments.batch_sizes):
            attack = VLAttack(victim, tokenizer, preset, batch_tokens=size * (WORDS_A_ROW + 2), **helpers, **limits)
            attack(texts[:1], [0])  # Warms up the kernels.
            started = time.perf_counter()
            queries = sum(result.queries for result in attack(texts, [0] * len(texts)))
            seconds = time.perf_counter() - started
            print(f"{preset}, batches of {size}: {len(texts) / seconds:.1f} rows/s, {queries / seconds:.0f} queries/s")


if __name__ == "__main__":
    main()
