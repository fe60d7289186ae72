"""Ask a masked language model which words fit a place."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import Shape, to_device, to_host
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.loading import HELPER_LOCK, ModelSource, load_trained, shared_helper
from hf_vlaug.runtime.precision import reduced, searching_in
from hf_vlaug.runtime.vocabulary import reads_english, whole_words
from hf_vlaug.victims.last_layer import checked_products, computed_only_at, ready_mask
from hf_vlaug.victims.tokens import model_window

_ENGLISH = "distilbert/distilbert-base-uncased"
MULTILINGUAL_MASKED_LM = "distilbert/distilbert-base-multilingual-cased"
_RARE_WORD = -9.0  # Stands for the log-probability of a word that the vocabulary lacks.
_LIKELY_WORD = -2.5  # A word need not be likelier than this, however sure the masked LM is of the old one.
# A token and its id identify a family's vocabulary, even after tokens were added to it.
_BY_VOCABULARY = {
    ("the", 1996): _ENGLISH,
    ("the", 1103): "distilbert/distilbert-base-cased",
    ("the", 10105): MULTILINGUAL_MASKED_LM,
    ("Ġthe", 5): "distilbert/distilroberta-base",
    ("▁the", 70): "FacebookAI/xlm-roberta-base",
}


def choose_masked_lm(tokenizer: PreTrainedTokenizerBase | None) -> str:
    """Name a small masked LM that shares the victim's vocabulary or, failing that, its language."""
    if tokenizer is None:
        return _ENGLISH
    vocabulary = tokenizer.get_vocab()
    for (token, token_id), name in _BY_VOCABULARY.items():
        if vocabulary.get(token) == token_id:
            return name
    return _ENGLISH if reads_english(tokenizer) else MULTILINGUAL_MASKED_LM


class Cloze(NamedTuple):
    """The text on each side of one missing word, how many words to suggest for it, and the word that stood there."""

    before: str
    after: str
    top_k: int
    word: str = ""


class Passage(NamedTuple):
    """An unmasked text, the offsets at which words of it start, and how many words to suggest for each."""

    text: str
    starts: tuple[int, ...]
    top_k: int


class Suggestions(NamedTuple):
    """`numbers` are the words' places in `MaskedLM.words`. `own` is for the cloze's own word, if it is there."""

    words: list[str]
    numbers: np.ndarray
    log_probabilities: np.ndarray
    own: float | None = None

    @property
    def par(self) -> float:
        """The log-probability at which a new word fits as well as the old one."""
        return min(max(self.own or _RARE_WORD, _RARE_WORD), _LIKELY_WORD)


class MaskedLM(SearchPart):
    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        if tokenizer.mask_token_id is None:
            raise ValueError("The masked LM's tokenizer has no mask token.")
        self.model, self.tokenizer = model.eval(), tokenizer
        words = whole_words(tokenizer)
        self.words, self._word_ids = np.array(list(words.values()), object), torch.tensor(list(words))
        self._numbers = {word: number for number, word in enumerate(self.words)}
        framed = tokenizer(tokenizer.mask_token)["input_ids"]
        self._mask = tokenizer.mask_token_id
        mask = framed.index(self._mask)
        self._opening, self._closing = framed[:mask], framed[mask + 1 :]
        self._window = model_window(model, tokenizer)
        self._reach = min(((self._window or 512) - len(framed)) // 2, 48)
        place = torch.tensor([mask])
        with torch.no_grad(), searching_in("float32"):
            probe = partial(self._project, [framed], Shape(1, len(framed)), place * 0, place)
            self._shortcut = checked_products(model, probe, place, len(framed))

    def has_word(self, word: str) -> bool:
        return word in self._numbers

    def word_vectors(self) -> Tensor:
        """Return the input embedding of each of `words`, on the host."""
        return self.model.get_input_embeddings().weight.detach().to("cpu", torch.float32)[self._word_ids]

    def reset(self, device: torch.device) -> None:
        self.model.to(device)

    def digests(self) -> tuple[object, ...]:
        return (digest_model(self.model, self.tokenizer),)

    def suggest(self, clozes: Sequence[Cloze], token_budget: int) -> list[Suggestions]:
        """Return the likeliest whole words for each cloze, best first."""
        # The mask goes in as an id, so a "[MASK]" in the user's text is never taken for it.
        halves = [half for cloze in clozes for half in (cloze.before.rstrip(), cloze.after)]
        owns = [self._numbers.get(cloze.word, self._numbers.get(cloze.word.lower())) for cloze in clozes]
        device, most = self.model.device, min(max(cloze.top_k for cloze in clozes), len(self.words))
        word_ids, found = self._word_ids.to(device), []
        with HELPER_LOCK:
            options = {"add_special_tokens": False, "return_attention_mask": False, "return_token_type_ids": False}
            ids = self.tokenizer(halves, split_special_tokens=True, verbose=False, **options)["input_ids"]
            lefts = [self._opening + before[-self._reach :] for before in ids[::2]]
            rights = [after[: self._reach] + self._closing for after in ids[1::2]]
            rows = [[*left, self._mask, *right] for left, right in zip(lefts, rights, strict=True)]
            batches = list(batching.plan_shapes(list(map(len, rows)), token_budget, device, self._window))
            for batch, shape in batches:
                positions = to_device([len(lefts[index]) for index in batching.filled(batch, shape.rows)], device)
                owners = torch.arange(len(batch), device=device)
                with computed_only_at(self._shortcut, positions, shape.length):
                    logits = self._project(
                        [rows[index] for index in batch], shape, owners, positions[: len(batch)], token_budget
                    )
                chances = logits.log_softmax(dim=-1).index_select(1, word_ids)
                found += [*chances.topk(most), chances[owners, to_device([owns[i] or 0 for i in batch], device)]]
        parts = to_host(found)
        by_row = batching.in_order(
            batches, map(zip, parts[::3], (part.astype(int) for part in parts[1::3]), parts[2::3])
        )
        return [
            Suggestions(
                self.words[numbers[:k]].tolist(), numbers[:k], scores[:k].copy(), None if own is None else float(chance)
            )
            for (scores, numbers, chance), own, (_, _, k, _) in zip(by_row, owns, clozes, strict=True)
        ]

    def suggest_unmasked(self, passages: Sequence[Passage], token_budget: int) -> list[list[list[str]]]:
        """Return the likeliest whole words at each word's first token, from one pass a passage."""
        texts, device = [passage.text for passage in passages], self.model.device
        results: list[list[list[str]]] = [[] for _ in passages]
        with HELPER_LOCK:
            encoded = self.tokenizer(texts, truncation=True, max_length=self._window, split_special_tokens=True)
            rows = encoded["input_ids"]
            for batch, shape in batching.plan_shapes(list(map(len, rows)), token_budget, device, self._window):
                starts = ((row, index, start) for row, index in enumerate(batch) for start in passages[index].starts)
                places = [(row, encoded.char_to_token(index, start)) for row, index, start in starts]
                owners, positions = to_device([(row, token or 0) for row, token in places], device).T
                logits = self._project([rows[index] for index in batch], shape, owners, positions)
                most = min(max(passages[index].top_k for index in batch), len(self.words))
                _, best = to_host(logits[:, self._word_ids.to(device)].topk(most))
                for (row, token), numbers in zip(places, best.astype(int), strict=True):
                    count = 0 if token is None else passages[batch[row]].top_k
                    results[batch[row]].append(self.words[numbers[:count]].tolist())
        return results

    def _project(
        self, rows: Sequence[list[int]], shape: Shape, owners: Tensor, positions: Tensor, token_budget: int = 0
    ) -> Tensor:
        """Project onto the vocabulary only at `positions`, each in the row that `owners` names."""

        def keep_positions(_: nn.Module, __: object, output: ModelOutput) -> ModelOutput:
            output["last_hidden_state"] = output[0][owners, positions, None]
            return output

        device, rows = self.model.device, batching.filled(rows, shape.rows)
        ids = batching.pad(rows, self.tokenizer.pad_token_id or 0, device, width=shape.length)
        attention_mask = batching.pad([[1] * len(row) for row in rows], 0, device, width=shape.length)
        if token_budget and self._shortcut:
            attention_mask = ready_mask(self.model, attention_mask, token_budget)
        with self.model.base_model.register_forward_hook(keep_positions), reduced(self.model, device):
            return self.model(input_ids=ids, attention_mask=attention_mask).logits[:, 0].float()


def load_masked_lm(source: ModelSource, device: torch.device) -> MaskedLM:
    return MaskedLM(*source) if isinstance(source, tuple) else shared_helper(_load, source, device)


def _load(name: str, device: torch.device) -> MaskedLM:
    model, tokenizer = load_trained(AutoModelForMaskedLM, name, "masked LM")
    return MaskedLM(model.to(device), tokenizer)
