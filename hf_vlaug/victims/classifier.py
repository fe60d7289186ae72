"""Any sequence classifier, seen as logits and embedding gradients."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.internals.accelerate import has_autocast_forward
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.precision import mixed_precision
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.base import ModelVictim, Output
from hf_vlaug.victims.embeddings import altered_embeddings, embedding_layers
from hf_vlaug.victims.shortcuts.last_layer import checked_products, computed_only_at, has_adapter
from hf_vlaug.victims.tokens import Tokens, tokenize

_PROBES = [("It was a good day.",), ("It was not a bad day, and it was not a good one.",)]
Margin = Callable[[Tensor, Sequence[Any]], Tensor]  # From a batch's logits and targets to one number a row.


class Gradient(NamedTuple):
    """The margin's gradient at each token's embedding, of shape (length, width), and that pass's logits."""

    tokens: Tokens
    values: Tensor
    output: Output


def require_single_label(config: PreTrainedConfig) -> None:
    if config.num_labels < 2 or config.problem_type == "regression":
        raise ValueError("This model has a regression head. An attack needs a classifier with two or more classes.")
    if config.problem_type == "multi_label_classification":
        raise ValueError("This model has a multi-label head. An attack needs a classifier that picks one class a text.")


class ClassifierVictim(ModelVictim):
    task = "text-classification"

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, batch_tokens: int | None = None):
        if not hasattr(model, "config") or tokenizer is None:
            raise TypeError(
                "this attack needs a transformers classifier and its tokenizer. To load them by name, use "
                "from_pretrained. Only TextFooler and BertAttack also take a function from texts to probabilities."
            )
        require_single_label(model.config)
        super().__init__(model, tokenizer, batch_tokens)
        self._padding: Literal["right", "left", None] = None
        with self.borrowed():
            self._padding = self._find_harmless_padding()
            (probe,) = self.tokenize([_PROBES[1]])
            run = partial(self.forward, [probe], exact=True)
            self._shortcut = checked_products(model, run, torch.zeros(1, dtype=torch.long), len(probe.ids))

    @property
    def is_always_exact(self) -> bool:
        return super().is_always_exact and not self._shortcut

    @property
    def id2label(self) -> Mapping[int, str]:
        return self.model.config.id2label

    def outputs(self, rows: Sequence[Texts], exact: bool = False) -> list[Output]:
        return self.logits(self.tokenize(rows), exact)

    def tokenize(self, rows: Sequence[Texts]) -> list[Tokens]:
        return tokenize(self.tokenizer, rows, self.window)

    def logits(self, rows: Sequence[Tokens], exact: bool = False) -> list[Output]:
        results: list[Output] = [[] for _ in rows]
        for batch in self.batches(rows):
            logits = self.forward([rows[index] for index in batch], exact=exact)
            for index, values in zip(batch, logits.tolist(), strict=True):
                results[index] = values
        return results

    def gradients(
        self, rows: Sequence[Tokens], margin: Margin, targets: Sequence[Any], blank: Tensor | None = None
    ) -> list[Gradient]:
        """Differentiate each row's margin. No weight gradient is computed, and no `.grad` is touched."""
        results: dict[int, Gradient] = {}
        for batch in self.batches(rows, with_gradients=True):
            found = self.batch_gradients(
                [rows[index] for index in batch], margin, [targets[index] for index in batch], blank
            )
            results.update(zip(batch, found, strict=True))
        return [results[index] for index in range(len(rows))]

    def batch_gradients(
        self, rows: Sequence[Tokens], margin: Margin, targets: Sequence[Any], blank: Tensor | None = None
    ) -> list[Gradient]:
        width = max(len(row.ids) for row in rows)
        offsets = torch.zeros(len(rows), width, self.width, device=self.device, requires_grad=True)
        with torch.enable_grad():
            logits = self.forward(rows, blank, offsets)
            (gradient,) = torch.autograd.grad(margin(logits, targets).sum(), offsets)
        results = []
        for row, values, row_logits in zip(rows, gradient, logits.tolist(), strict=True):
            values = values[-len(row.ids) :] if self._padding == "left" else values[: len(row.ids)]
            results.append(Gradient(row, values.clone(), row_logits))  # A view would keep the whole batch.
        return results

    def differentiable_logits(self, rows: Sequence[Tokens], offsets: Sequence[Tensor] | None = None) -> Tensor:
        """Classify `rows` in the model's current mode, with one (length, width) tensor added to each's embeddings."""
        batches, found = list(self._alike(rows, self.batch_tokens * 8, 1.0)), []
        for batch in batches:
            padded = None
            if offsets is not None:
                padded = pad_sequence([offsets[i] for i in batch], True, padding_side=self._padding or "right")
            found.append(self.forward([rows[index] for index in batch], offsets=padded))
        return torch.cat(found)[torch.tensor([index for batch in batches for index in batch]).argsort()]

    def batches(self, rows: Sequence[Tokens], with_gradients: bool = False) -> Iterator[list[int]]:
        budget = self.batch_tokens // 4 if with_gradients else self.batch_tokens  # Backward keeps every layer's values.
        return self._alike(rows, budget, batching.tolerated_padding(self.device))

    def _alike(self, rows: Sequence[Tokens], budget: int, max_padding: float) -> Iterator[list[int]]:
        max_padding = max_padding if self._padding else 0.0
        # BART and T5 pool at the last end-of-text token, and want as many of those in every row of a batch.
        ending = self.tokenizer.eos_token_id if self.model.config.is_encoder_decoder else None
        groups = defaultdict(list)
        for index, row in enumerate(rows):
            groups[row.ids.count(ending) if ending is not None else 0].append(index)
        for group in groups.values():
            for batch in batching.plan_batches([len(rows[i].ids) for i in group], budget, max_padding):
                yield [group[index] for index in batch]

    def forward(
        self, rows: Sequence[Tokens], blank: Tensor | None = None, offsets: Tensor | None = None, exact: bool = False
    ) -> Tensor:
        """Run one batch, with `blank` as the embedding at each row's blanks, and `offsets` added to all."""
        device, left = self.device, self._padding == "left"
        with ExitStack() as stack:
            ids = batching.pad([row.ids for row in rows], stack.enter_context(self._pad_id(rows)), device, left)
            inputs = {
                "input_ids": ids,
                "attention_mask": batching.pad([[1] * len(r.ids) for r in rows], 0, device, left),
            }
            if rows[0].type_ids is not None:
                inputs["token_type_ids"] = batching.pad([row.type_ids or [] for row in rows], 0, device, left)
            if blank is not None or offsets is not None:
                flags = [[index in row.blanks for index in range(len(row.ids))] for row in rows]
                is_blank = batching.pad(flags, False, device, left)
                stack.enter_context(altered_embeddings(embedding_layers(self.model), ids, is_blank, blank, offsets))
            if getattr(self.model.base_model, "attention_type", None) == "block_sparse":
                # A short batch makes BigBird switch to full attention for good.
                stack.callback(self.model.base_model.set_attention_type, "block_sparse")
            if not exact and self._shortcut and not has_adapter(self.model):
                stack.enter_context(computed_only_at(self._shortcut, ids.new_zeros(len(rows)), ids.shape[1]))
            stack.enter_context(mixed_precision(device, enabled=not exact))
            output = self.model(**inputs, return_dict=True)
        return output.logits.float() if hasattr(output, "logits") else torch.zeros(len(rows))  # Refused for its shape.

    @contextmanager
    def _pad_id(self, rows: Sequence[Tokens]) -> Iterator[int]:
        """A decoder pools its last token that is not `config.pad_token_id`. If it has none, lend it an unused id."""
        config = self.model.config.get_text_config()
        if getattr(config, "pad_token_id", None) is not None:
            yield config.pad_token_id
            return
        last_ids = {row.ids[-1] for row in rows}
        config.pad_token_id = next(token for token in range(len(last_ids) + 1) if token not in last_ids)
        try:
            yield config.pad_token_id
        finally:
            config.pad_token_id = None

    def _find_harmless_padding(self) -> Literal["right", "left", None]:
        """Find the side on which padding leaves logits alone. With none, only rows of one length share a batch."""
        short, long = self.tokenize(_PROBES)
        is_other_task = type(self.model).__name__.endswith(("ForQuestionAnswering", "ForMultipleChoice"))
        if is_other_task or (alone := self.forward([short], exact=True)).shape != (1, self.model.config.num_labels):
            raise ValueError(
                f"{type(self.model).__name__} does not give one score a class. "
                "Load the model with AutoModelForSequenceClassification."
            )
        is_full_precision = next(self.model.parameters()).itemsize >= 4 and not has_autocast_forward(self.model)
        tolerance = alone.abs().max() * (1e-4 if is_full_precision else 3e-2)
        if getattr(self.model.base_model, "attention_type", None) == "block_sparse":
            return None  # Its blocks depend on the batch's length.
        # Padding goes on the left only where the head reads the last position, as XLNet's does.
        reads_last = getattr(self.model.config, "summary_type", None) == "last"
        side: Literal["right", "left"] = "left" if reads_last else "right"
        self._padding = side
        padded = self.forward([short, long], exact=True)[:1]
        return side if (padded - alone).abs().max() <= tolerance else None
