"""Ask a masked language model which words fit a place."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from hf_vlaug.lexicon.vocabulary import reads_english, whole_words
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.loading import ModelSource, load_trained
from hf_vlaug.runtime.precision import mixed_precision
from hf_vlaug.victims.shortcuts.last_layer import checked_products, computed_only_at
from hf_vlaug.victims.tokens import model_window

_ENGLISH = "distilbert/distilbert-base-uncased"
# A token and its id identify a family's vocabulary, even after tokens were added to it.
_BY_VOCABULARY = {
    ("the", 1996): _ENGLISH,
    ("the", 1103): "distilbert/distilbert-base-cased",
    ("the", 10105): "distilbert/distilbert-base-multilingual-cased",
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
    return _ENGLISH if reads_english(tokenizer) else "distilbert/distilbert-base-multilingual-cased"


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
    """`own` is the log-probability of the cloze's own word, if the vocabulary has that whole."""

    words: list[str]
    log_probabilities: list[float]
    own: float | None = None


class MaskedLM:
    def __init__(self, source: ModelSource) -> None:
        self.model, self.tokenizer = (
            source if isinstance(source, tuple) else load_trained(AutoModelForMaskedLM, source, "masked LM")
        )
        if self.tokenizer.mask_token_id is None:
            raise ValueError("The masked LM's tokenizer has no mask token.")
        self.model.eval()
        words = whole_words(self.tokenizer)
        self._word_ids = torch.tensor(list(words))
        self._spellings = list(words.values())
        self._numbers = {word: number for number, word in enumerate(self._spellings)}
        framed = self.tokenizer(self.tokenizer.mask_token)["input_ids"]
        mask = framed.index(self.tokenizer.mask_token_id)
        self._opening, self._closing = framed[:mask], framed[mask + 1 :]
        self._window = model_window(self.model, self.tokenizer)
        self._reach = min(((self._window or 512) - len(framed)) // 2, 48)
        place = torch.tensor([mask])
        with torch.no_grad():
            self._shortcut = checked_products(
                self.model, lambda: self._project([framed], place * 0, place), place, len(framed)
            )

    def digest(self) -> str:
        return digest_model(self.model, self.tokenizer)

    def suggest(self, clozes: Sequence[Cloze], token_budget: int) -> list[Suggestions]:
        """Return the likeliest whole words for each cloze, best first."""
        # The mask goes in as an id, so a "[MASK]" in the user's text is never taken for it.
        halves = [half for cloze in clozes for half in (cloze.before.rstrip(), cloze.after)]
        ids = self.tokenizer(halves, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]
        lefts = [self._opening + before[-self._reach :] for before in ids[::2]]
        rights = [after[: self._reach] + self._closing for after in ids[1::2]]
        rows = [[*left, self.tokenizer.mask_token_id, *right] for left, right in zip(lefts, rights, strict=True)]

        device = self.model.device
        word_ids = self._word_ids.to(device)
        results: dict[int, Suggestions] = {}
        for batch in batching.plan_batches(list(map(len, rows)), token_budget, batching.tolerated_padding(device)):
            logits = self._logits_at([rows[i] for i in batch], torch.tensor([len(lefts[i]) for i in batch]).to(device))
            most = min(max(clozes[index].top_k for index in batch), len(word_ids))
            chances = logits.log_softmax(dim=-1)[:, word_ids]
            best = chances.topk(most)
            numbers = [self._numbers.get(clozes[i].word, self._numbers.get(clozes[i].word.lower())) for i in batch]
            owns = chances[range(len(batch)), [number or 0 for number in numbers]].tolist()
            for place, (words, scores) in enumerate(zip(best.indices.tolist(), best.values.tolist(), strict=True)):
                count, own = clozes[batch[place]].top_k, None if numbers[place] is None else owns[place]
                results[batch[place]] = Suggestions([self._spellings[w] for w in words[:count]], scores[:count], own)
        return [results[index] for index in range(len(clozes))]

    def suggest_unmasked(self, passages: Sequence[Passage], token_budget: int) -> list[list[list[str]]]:
        """Return the likeliest whole words at each word's first token, from one pass a passage."""
        texts = [passage.text for passage in passages]
        encoded = self.tokenizer(texts, truncation=True, max_length=self._window, split_special_tokens=True)
        rows, device = encoded["input_ids"], self.model.device
        results: list[list[list[str]]] = [[] for _ in passages]
        for batch in batching.plan_batches(list(map(len, rows)), token_budget, batching.tolerated_padding(device)):
            places = [
                (row, encoded.char_to_token(index, start))
                for row, index in enumerate(batch)
                for start in passages[index].starts
            ]
            owners, positions = torch.tensor([(row, token or 0) for row, token in places], device=device).T
            logits = self._project([rows[index] for index in batch], owners, positions)
            most = min(max(passages[index].top_k for index in batch), len(self._spellings))
            best = logits[:, self._word_ids.to(device)].topk(most).indices
            for (row, token), ids in zip(places, best.tolist(), strict=True):
                likeliest = [] if token is None else ids[: passages[batch[row]].top_k]
                results[batch[row]].append([self._spellings[number] for number in likeliest])
        return results

    def _logits_at(self, rows: Sequence[list[int]], positions: Tensor) -> Tensor:
        """Run the last layer at each row's mask alone."""
        with computed_only_at(self._shortcut, positions, max(map(len, rows))):
            return self._project(rows, torch.arange(len(rows)), positions)

    def _project(self, rows: Sequence[list[int]], owners: Tensor, positions: Tensor) -> Tensor:
        """Project onto the vocabulary only at `positions`, each in the row that `owners` names."""

        def keep_positions(_: nn.Module, __: object, output: ModelOutput) -> ModelOutput:
            output["last_hidden_state"] = output[0][owners, positions, None]
            return output

        device = self.model.device
        ids = batching.pad(rows, self.tokenizer.pad_token_id or 0, device)
        attention_mask = batching.pad([[1] * len(row) for row in rows], 0, device)
        with self.model.base_model.register_forward_hook(keep_positions), mixed_precision(device):
            return self.model(input_ids=ids, attention_mask=attention_mask).logits[:, 0].float()
