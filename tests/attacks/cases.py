"""Every attack, with a judge of its examples that uses none of our code."""

import torch

from hf_vlaug import TYC, BertAttack, GreyBoxAttack, TextFooler
from hf_vlaug.attacks.vl.config import HOTFLIP
from tests import tiny


class Classification:
    found = "success"

    def __init__(self, make_attack, victim, family, options):
        self._make_attack, self._family, self.options = make_attack, family, options
        self.model, self.tokenizer = victim

    def attack(self, **options):
        return self._make_attack(self._family, (self.model, self.tokenizer), **self.options | options)

    def labels(self, texts):
        return [tiny.predict(self.model, self.tokenizer, text) for text in texts]

    def reviews(self, count):
        return tiny.reviews(count)

    def meets_goal(self, result, original, label):
        return result.prediction == tiny.predict(self.model, self.tokenizer, result.text, result.pair) != label


class Function(Classification):
    def attack(self, **options):
        def predict(*sides):
            inputs = self.tokenizer(*sides, padding=True, truncation=True, return_tensors="pt")
            return self.model(**inputs.to(self.model.device)).logits.float().softmax(dim=1)

        return self._make_attack(self._family, [predict], **self.options | options)


class Unchecked(Classification):
    found = "unchecked"

    def attack(self, **options):
        return self._make_attack(self._family, [None], **self.options | options)

    def meets_goal(self, result, original, label):
        return (result.prediction, result.queries) == (None, 0)


class Translation(Classification):
    def labels(self, texts):
        return ["the soup was fine"] * len(texts)

    def reviews(self, count):
        texts, _ = tiny.reviews(count)
        return texts, self.labels(texts)

    @torch.no_grad()
    def meets_goal(self, result, original, label):
        inputs = (self.tokenizer(text, text_target=label, return_tensors="pt") for text in (original, result.text))
        before, after = (self.model(**row.to(self.model.device)).loss for row in inputs)
        return result.prediction is None and after > before


class Tagging(Classification):
    def attack(self, **options):
        generator = tiny.tagger_generator(self.model, self.tokenizer)
        return super().attack(**{"generator": generator, **options})


def _capped(attack_class, **options):
    return {"attack_class": attack_class, "max_queries": 60, **options}


_AS_OTHERS = {"max_edit_ratio": 0.3, "min_similarity": 0.5}
# Each has its kind, its options and its tokenizers. `strong` meets them all, and the others share them out.
ATTACKS = {
    "safe": (
        Classification,
        {"preset": "safe", "thesaurus": tiny.ANY_FOR_ANY, "max_confidence": 1.0},
        ["wordpiece"],
    ),
    "strong": (Classification, {"preset": "strong"}, tiny.FAMILIES),
    "paper": (Classification, {"preset": "paper"}, ["decoder"]),
    "typos": (Classification, {"preset": "typos", **_AS_OTHERS}, ["wordpiece"]),
    "synonyms": (
        Classification,
        {"preset": "synonyms", "thesaurus": tiny.ANY_FOR_ANY, **_AS_OTHERS},
        ["sentencepiece"],
    ),
    "evasion": (Classification, {"preset": "evasion", **_AS_OTHERS}, ["bpe"]),
    "hotflip": (Classification, {"preset": "paper", **HOTFLIP}, ["sentencepiece"]),
    "textfooler": (Classification, _capped(TextFooler), ["sentencepiece"]),
    "bert-attack": (Classification, _capped(BertAttack), ["bpe"]),
    "tyc": (Classification, _capped(TYC, max_steps=8), ["wordpiece", "decoder"]),
    "greybox": (Classification, _capped(GreyBoxAttack), ["wordpiece", "bpe"]),
    "tagger": (Tagging, _capped(GreyBoxAttack, min_similarity=0.5, num_candidates=8, kinds=["typos"]), ["bpe"]),
    "blind": (Function, {"preset": "strong", "max_queries": 40}, ["wordpiece"]),
    "function": (Function, _capped(TextFooler), ["wordpiece"]),
    "unchecked": (Unchecked, _capped(GreyBoxAttack, verify=False, min_similarity=0.5), ["bpe"]),
    "bart": (Translation, {"max_edit_ratio": 0.3, "max_edits": 2}, ["bpe"]),
    "mask_predict": (Translation, {"max_edit_ratio": 0.3, "max_edits": 2, "blank": "mask"}, ["sentencepiece"]),
}
