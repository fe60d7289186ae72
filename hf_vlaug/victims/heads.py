"""Models whose head gives something other than one class a text: a single logit, several labels, or a tag a word."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_vlaug.data.labels import Labelling
from hf_vlaug.runtime import batching
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.tagged import located_words
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.tokens import Span, Tokens


class SingleLogitVictim(ClassifierVictim):
    """Above 0 is the second class, as a sigmoid above a half."""

    @property
    def id2label(self) -> Mapping[int, str]:
        name = self.model.config.id2label[0]
        return self._class_names or dict(enumerate([name, "LABEL_1"] if name == "LABEL_0" else [f"not {name}", name]))

    def _check_head(self, model: PreTrainedModel) -> None:
        """It was chosen for its head."""

    def _scores(self, rows: Sequence[Tokens], inputs: dict[str, Tensor]) -> Tensor:
        logit = super()._scores(rows, inputs)
        return torch.cat([-logit, logit], dim=1) / 2


class MultiLabelVictim(ClassifierVictim):
    labelling: Labelling = "classes"

    def identity(self) -> object:
        return f"{super().identity()}-multi-label"

    def _check_head(self, model: PreTrainedModel) -> None:
        """It was chosen for its head."""


class TaggerVictim(ClassifierVictim):
    """A word has its first token's tag. A row's scores are each word's in turn, and 0 for one that is not read."""

    task = "token-classification"
    labelling: Labelling = "tags"
    side_counts = (1,)
    pools_one_token = False

    def _check_head(self, model: PreTrainedModel) -> None:
        """It was chosen for its head."""

    def _has_a_score_a_class(self, scores: Tensor) -> bool:
        return self.model.config.num_labels == len(self.id2label)

    @cached_property
    def _lead(self) -> str:
        """A byte-level tokenizer that was not loaded with `add_prefix_space` would run the words together."""
        if not self.tokenizer.is_fast:
            raise ValueError("a tagger needs a fast tokenizer, which knows each token's word.")
        return " " * (self.tokenizer(["a", "a"], is_split_into_words=True).input_ids != self.tokenizer("a a").input_ids)

    def _encode(self, rows: Sequence[Texts], locates: bool) -> list[Tokens]:
        located = [located_words(texts[0]) for texts in rows]
        words = [[self._lead * bool(start) + word for start, word in row] for row in located]
        limit = {"truncation": self.window is not None, "max_length": self.window}
        batch, found = self.tokenizer(words, is_split_into_words=True, **limit), []
        for number, (encoding, row) in enumerate(zip(batch.encodings, located, strict=True)):
            spans: list[Span | None] = []
            for word, offsets in zip(encoding.word_ids, encoding.offsets, strict=True):
                start = 0 if word is None else row[word][0]
                shift = start - len(self._lead) * bool(start)
                spans.append(None if word is None else Span(0, *(max(shift + at, start) for at in offsets)))
            firsts = {word: token for token, word in reversed(list(enumerate(encoding.word_ids)))}
            type_ids = batch["token_type_ids"][number] if "token_type_ids" in batch else None
            found.append(Tokens(encoding.ids, type_ids, spans, words=tuple(firsts.get(n, -1) for n in range(len(row)))))
        return found

    def _scores(self, rows: Sequence[Tokens], inputs: dict[str, Tensor]) -> Tensor:
        logits = super()._scores(rows, inputs)
        firsts = batching.pad([list(row.words) for row in rows], -1, logits.device)
        padding = (inputs["attention_mask"].cumsum(dim=1) == 0).sum(dim=1, keepdim=True)  # On the left.
        places = (firsts.clamp(min=0) + padding)[..., None].expand(-1, -1, logits.shape[2])
        return logits.gather(1, places).masked_fill(firsts[..., None] < 0, 0).flatten(1)
