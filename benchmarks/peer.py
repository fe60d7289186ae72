"""Run a TextAttack recipe on our victim and rows. This runs in TextAttack's own environment; see docs/benchmarks.md.

Four things differ from TextAttack as shipped, and each makes it faster or matches our set-up:

- Batches are padded to their longest text, not to 512 tokens.
- The masked LM is DistilBERT, as ours is.
- The similarity filter is ours: a MiniLM cosine of 0.5 or more, over the whole text.
- BERT-Attack tries at most 512 combinations of a word's pieces.
"""

import argparse
import gzip
import json
import sys
import time
from itertools import islice, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from transformers import AutoModel, AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer

# isort: split
# TextAttack moves the model cache, unless transformers has read its place already.
from textattack import attack_recipes, attack_results
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder
from textattack.models.wrappers import HuggingFaceModelWrapper
from textattack.transformations import WordSwapMaskedLM

RECIPES = {"bae": "BAEGarg2019", "bert-attack": "BERTAttackLi2020", "deepwordbug": "DeepWordBugGao2018"}
MINILM, DISTILBERT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"


def padding_less(name: str) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(name)
    usual = tokenizer.set_truncation_and_padding

    def shortened(padding_strategy: Any, **others: Any) -> None:
        is_full = padding_strategy.value == "max_length"
        usual(padding_strategy=padding_strategy.LONGEST if is_full else padding_strategy, **others)

    tokenizer.set_truncation_and_padding = shortened
    return tokenizer


class OurFilter(SentenceEncoder):
    def __init__(self, **_: Any) -> None:
        super().__init__(threshold=0.5, metric="cosine")
        self.model, self._parts = self, (AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM))

    def encode(self, sentences: list[str]) -> torch.Tensor:
        """TextAttack repeats the original for each candidate, so each text is read once."""
        (tokenizer, encoder), numbers = self._parts, {text: n for n, text in enumerate(dict.fromkeys(sentences))}
        inputs = tokenizer(list(numbers), padding=True, truncation=True, max_length=256, return_tensors="pt")
        with torch.no_grad():
            batches = zip(inputs.input_ids.split(32), inputs.attention_mask.split(32), strict=True)
            sums = [torch.einsum("btw,bt->bw", encoder(ids, mask)[0], mask.float()) for ids, mask in batches]
        return torch.cat(sums)[[numbers[text] for text in sentences]]


def swap_by_distilbert(**settings: Any) -> WordSwapMaskedLM:
    model = AutoModelForMaskedLM.from_pretrained(DISTILBERT)
    model.config.model_type = "bert"  # TextAttack goes by this to tell a word's pieces apart.
    return WordSwapMaskedLM(**settings | {"masked_language_model": model, "tokenizer": padding_less(DISTILBERT)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--limit", type=int, required=True)
    parser.add_argument("--victim", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    recipe, model = getattr(attack_recipes, RECIPES[arguments.recipe]), arguments.victim
    victim = HuggingFaceModelWrapper(AutoModelForSequenceClassification.from_pretrained(model), padding_less(model))
    ours = {"WordSwapMaskedLM": swap_by_distilbert, "UniversalSentenceEncoder": OurFilter}
    with patch.dict(vars(sys.modules[recipe.__module__]), ours):
        attack = recipe.build(victim)
    with gzip.open(arguments.data) as file:
        rows = list(map(json.loads, islice(file, arguments.limit)))

    statuses = {attack_results.SuccessfulAttackResult: "success", attack_results.SkippedAttackResult: "skipped"}
    capped = SimpleNamespace(product=lambda *choices: islice(product(*choices), 512))
    with patch.object(sys.modules[WordSwapMaskedLM.__module__], "itertools", capped):
        started = time.process_time()
        results = [attack.attack(row["text"], row["label"]) for row in rows]
        seconds = time.process_time() - started
    for row, result in zip(rows, results, strict=True):
        status = statuses.get(type(result), "failed")
        row.update(adv_text=result.perturbed_text(), adv_status=status, adv_queries=result.num_queries)
    arguments.output.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    held = sum(row["adv_status"] == "failed" for row in rows)
    print(json.dumps({"accuracy_under_attack": held / len(rows), "cpu_seconds": seconds}))


if __name__ == "__main__":
    main()
