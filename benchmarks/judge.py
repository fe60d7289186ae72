"""Ask FLAN-T5 whether adversarial sentiment examples still have their label. No attack or guard uses that model."""

from functools import cache
from statistics import mean
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

NAME = "google/flan-t5-base"
CLASSES = ("negative", "positive")
_AT_ONCE = 12


@cache
def _loaded() -> tuple[Any, Any]:
    return AutoModelForSeq2SeqLM.from_pretrained(NAME), AutoTokenizer.from_pretrained(NAME)


def sentiments(texts: set[str]) -> dict[str, int]:
    """Return the class whose word the model would rather write first."""
    (model, tokenizer), waiting, found = _loaded(), sorted(sorted(texts), key=len), {}
    first_tokens = [ids[0] for ids in tokenizer(list(CLASSES)).input_ids]
    while some := waiting[len(found) : len(found) + _AT_ONCE]:
        questions = [f"Review: {text}\nIs this review {' or '.join(CLASSES)}?" for text in some]
        with torch.no_grad():
            inputs = tokenizer(questions, padding=True, return_tensors="pt")
            written = model.generate(**inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True)
        found.update(zip(some, written.logits[0][:, first_tokens].argmax(dim=1).tolist(), strict=True))
    return found


def judge(rows: list[dict[str, Any]]) -> dict[str, float]:
    """Rows have `label`, `text`, `adv_text` and `adv_status`. A success counts only if its original is read rightly."""
    fooled = [row for row in rows if row["adv_status"] == "success"]
    before = sentiments({row["text"] for row in fooled})
    counted = [row for row in fooled if before[row["text"]] == row["label"]]
    after = sentiments({row["adv_text"] for row in counted})
    kept = mean([after[row["adv_text"]] == row["label"] for row in counted] or [0])
    success = mean(row["adv_status"] == "success" for row in rows if row["adv_status"] != "skipped")
    return {"judged": len(counted), "success": success, "kept": kept, "valid_yield": success * kept}
