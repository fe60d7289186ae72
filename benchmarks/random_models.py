"""Untrained models and made-up rows on which an attack does about as much work as on film review sentences."""

import random
import string
from itertools import islice, product
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM, BertTokenizer
from transformers import AutoModelForSequenceClassification as AutoClassifier

# Words in the vocabulary, and the width. Both have the real models' six layers, as each layer costs the host the same.
SIZES = {"tiny": (2_000, 16), "base": (30_000, 768)}


def random_attack_parts(size: str, count: int, device: str, folder: str) -> tuple[Any, dict[str, Any], list[str]]:
    """Return the victim with its tokenizer, the helper models, and `count` texts of class 0."""
    torch.manual_seed(0)
    vocabulary, width = SIZES[size]
    words = ["".join(letters) for letters in islice(product(string.ascii_lowercase, repeat=4), 0, None, 13)][
        :vocabulary
    ]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase, *string.punctuation]
    tokens += [*(f"##{letter}" for letter in string.ascii_lowercase), *words]  # So that typos differ.
    tokenizer = BertTokenizer(
        vocab={token: i for i, token in enumerate(tokens)}, model_max_length=512, eos_token="[SEP]"
    )
    rng = random.Random(0)
    texts = [" ".join(rng.choices(words[:1000], k=rng.randint(8, 36))) + "." for _ in range(2 * count + 2)]

    def model(auto_class: Any, kind: str = "bert", width: int = width, **settings: Any) -> Any:
        sizes = {"hidden_size": width, "num_hidden_layers": 6, "num_attention_heads": max(width // 64, 1)}
        sizes |= {
            "intermediate_size": 4 * width,
            "initializer_range": width**-0.5,
            "bos_token_id": 2,
            "eos_token_id": 3,
        }
        return (
            auto_class.from_config(AutoConfig.for_model(kind, vocab_size=len(tokens), **sizes, **settings))
            .eval()
            .to(device)
        )

    @torch.no_grad()
    def leads(classifier: Any, *sides: list[str]) -> torch.Tensor:
        chunks = ([side[at : at + 64] for side in sides] for at in range(0, len(sides[0]), 64))
        inputs = (tokenizer(*chunk, padding=True, return_tensors="pt").to(device) for chunk in chunks)
        return torch.cat([classifier(**batch).logits.diff()[:, 0] for batch in inputs])

    victim, nli = model(AutoClassifier), model(AutoClassifier, id2label={0: "contradiction", 1: "entailment"})
    margins = leads(victim, texts)
    victim.classifier.bias.data[0] += (boundary := margins.median())
    nli.classifier.bias.data[0] += leads(nli, texts[:64], texts[:64]).quantile(0.25)  # It refuses about half.
    masked_lm = model(AutoModelForMaskedLM)
    masked_lm.cls.predictions.transform.LayerNorm.weight.data *= 0.5
    masked_lm.get_output_embeddings().bias.data[-len(words) :] = (
        8 - 1.3 * torch.arange(1, len(words) + 1).log()
    )  # Zipf's law.
    encoder = model(AutoModel, width=max(width // 2, 16))
    table = encoder.get_input_embeddings().weight.data
    table.copy_(torch.randn(len(table), 16) @ torch.randn(16, table.shape[1]) / 16)  # So that words have neighbours.
    for part in (encoder, tokenizer):
        part.save_pretrained(folder)
    helpers = {
        "masked_lm": (masked_lm, tokenizer),
        "thesaurus": {word: rng.sample(words, 3) for word in words[:1000:3]},
        "meaning_model": (nli, tokenizer),
        "fluency_model": (model(AutoModelForCausalLM, "gpt2"), tokenizer),
        "similarity_model": SentenceTransformer(folder, device=device),
    }
    return (
        (victim, tokenizer),
        helpers,
        [text for text, margin in zip(texts, margins, strict=True) if margin < boundary][:count],
    )
