"""Any sequence classifier, seen as logits and embedding gradients."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate, pairwise, starmap
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.data.labels import Labelling
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import Batches, Shape, to_device, to_host
from hf_vlaug.runtime.digests import QUANTISED
from hf_vlaug.runtime.internals import has_autocast_forward, uncompiled, under_adapter
from hf_vlaug.runtime.precision import reduced, unreduced
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.base import ModelVictim, Output
from hf_vlaug.victims.embeddings import altered_embeddings, deletion_gain, embedding_layers
from hf_vlaug.victims.last_layer import checked_products, computed_only_at, has_adapter, ready_mask
from hf_vlaug.victims.tokens import Tokens, tokenize

_PROBES = [("It was a good day.",), ("It was not a bad day, and it was not a good one.",)]
_BATCHES_REMEMBERED = 16
Margin = Callable[[Tensor, Sequence[Any]], Tensor]  # From a batch's logits and targets to one number a row.


class BatchGradient(NamedTuple):
    """On the device: each row's values, and the batch's logits, norms and deletion gains."""

    values: Sequence[Tensor]
    figures: tuple[Tensor, Tensor, Tensor]


class Gradient(NamedTuple):
    """The margin's gradient at each token's embedding, of shape (length, width), and that pass's logits.

    `values` stays on the device. Each token's norm, and its gain by becoming the blank, are on the host.
    """

    tokens: Tokens
    values: Tensor
    output: Output
    norms: list[float]
    deletion_gains: list[float]


def require_single_label(config: PreTrainedConfig) -> None:
    if config.num_labels < 2 or config.problem_type == "regression":
        raise ValueError("This model has a regression head. An attack needs a classifier with two or more classes.")
    if config.problem_type == "multi_label_classification":
        raise ValueError("This model has a multi-label head. Here it must be a classifier that picks one class a text.")


def head_of(model: Any) -> str:
    """Return the name of a model's class, under any adapter or compiler."""
    return type(under_adapter(uncompiled(model))).__name__


def refuse_other_tasks(model: PreTrainedModel) -> None:
    for ending, task in {"QuestionAnswering": "question answering", "MultipleChoice": "multiple choice"}.items():
        if ending in head_of(model):
            raise ValueError(
                f"{head_of(model)} does not give one score a class: {task} is not supported. "
                "Load a classifier with AutoModelForSequenceClassification."
            )


class ClassifierVictim(ModelVictim):
    """It picks one class a text. A subclass may read the text, or the model's output, in another way."""

    task = "text-classification"
    labelling: Labelling = "class"
    side_counts: tuple[int, ...] = (1, 2)  # How many texts a row may have.
    passes_a_row = 1
    pools_one_token = True  # Of the text as it is, which the shortcuts count on.

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        batch_tokens: int | None = None,
        class_names: Sequence[str] | None = None,
    ) -> None:
        if not hasattr(model, "config") or tokenizer is None:
            raise TypeError(
                "this attack needs a transformers classifier and its tokenizer. To load them by name, use "
                "from_pretrained. VLAttack, TextFooler and BertAttack also take a pipeline or a function."
            )
        self._check_head(model)
        super().__init__(model, tokenizer, batch_tokens)
        self._class_names: dict[int, str] = dict(enumerate(class_names or ()))
        self._padding: Literal["right", "left", None] = None
        self._shortcut: Any = None
        self._lately_read: dict[Texts, Tokens] = {}
        self._tokens_read = 0
        self._is_quantised = any(type(part).__module__.startswith("torch.ao.nn.quantized") for part in model.modules())
        with self.borrowed():
            self._padding = self._find_harmless_padding()
            if self.pools_one_token:
                (probe,) = self.tokenize([_PROBES[1]])
                run = partial(self.forward, [probe], exact=True)
                self._shortcut = checked_products(self.model, run, torch.zeros(1, dtype=torch.long), len(probe.ids))

    def _check_head(self, model: PreTrainedModel) -> None:
        refuse_other_tasks(model)
        require_single_label(model.config)

    def _encode(self, rows: Sequence[Texts], locates: bool) -> list[Tokens]:
        return tokenize(self.tokenizer, rows, self.window, locates)

    def _scores(self, rows: Sequence[Tokens], inputs: dict[str, Tensor]) -> Tensor:
        return self.model(**inputs, return_dict=True).logits.float()

    def _has_a_score_a_class(self, scores: Tensor) -> bool:
        return scores.shape == (1, len(self.id2label))

    @property
    def is_always_exact(self) -> bool:
        return super().is_always_exact and not self._shortcut

    @property
    def id2label(self) -> Mapping[int, str]:
        return self._class_names or self.model.config.id2label

    def outputs(self, rows: Sequence[Texts], exact: bool = False) -> list[Output]:
        return self.logits(self._unlocated(rows), exact)

    def tokenize(self, rows: Sequence[Texts]) -> list[Tokens]:
        return self._encode(rows, locates=True)

    def readings(self, rows: Sequence[Texts]) -> list[object]:
        """Return all that the model sees of each row."""
        return [(tokens.ids, tokens.words) for tokens in self._unlocated(rows)]

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        try:
            with super().borrowed():
                yield
        finally:
            self._lately_read.clear()  # The tokenizer may change before the next time.

    def _unlocated(self, rows: Sequence[Texts]) -> list[Tokens]:
        """A search compares a draft's tokens, runs it, and checks it again, all within a few batches."""
        known = self._lately_read
        if not known or self._tokens_read > _BATCHES_REMEMBERED * self.batch_tokens:
            known.clear()
            self._tokens_read = 0
        if fresh := [texts for texts in dict.fromkeys(rows) if texts not in known]:
            known.update(zip(fresh, self._encode(fresh, locates=False), strict=True))
            self._tokens_read += sum(len(known[texts].ids) for texts in fresh)
        return [known[texts] for texts in rows]

    def logits(self, rows: Sequence[Tokens], exact: bool = False) -> list[Output]:
        batches = list(self.batches(rows))
        found = to_host([self.forward([rows[i] for i in batch], exact=exact, shape=shape) for batch, shape in batches])
        return batching.in_order(batches, [logits.tolist() for logits in found])

    def gradients(
        self, rows: Sequence[Tokens], margin: Margin, targets: Sequence[Any], blank: Tensor | None = None
    ) -> list[Gradient]:
        """Differentiate each row's margin. No weight gradient is computed, and no `.grad` is touched."""
        batches = list(self.batches(rows, with_gradients=True))
        found = [
            self.batch_gradient([rows[i] for i in batch], shape, margin, [targets[i] for i in batch], blank)
            for batch, shape in batches
        ]
        return self.by_row(rows, batches, found, to_host([figure for part in found for figure in part.figures]))

    def batch_gradient(
        self, rows: Sequence[Tokens], shape: Shape, margin: Margin, targets: Sequence[Any], blank: Tensor | None
    ) -> BatchGradient:
        if self._is_quantised:
            raise ValueError(QUANTISED)
        offsets = torch.zeros(*shape, self.width, device=self.device, requires_grad=True)
        with torch.enable_grad():
            logits = self.forward(rows, blank, offsets, shape=shape)
            (gradient,) = torch.autograd.grad(margin(logits, targets).sum(), offsets)
        lengths = [len(row.ids) for row in rows]
        firsts = (
            number * shape.length + (self._padding == "left") * (shape.length - size)
            for number, size in enumerate(lengths)
        )
        places = np.concatenate([np.arange(first, first + size) for first, size in zip(firsts, lengths, strict=True)])
        values = gradient.flatten(0, 1)[to_device(places, self.device)]
        embeddings = self.embed([token for row in rows for token in row.ids])
        figures = logits, values.norm(dim=1), deletion_gain(embeddings, values, 0 if blank is None else blank)
        split: Any = torch.split_with_sizes_copy  # Views would keep the whole batch.
        return BatchGradient(split(values, lengths), figures)

    @staticmethod
    def by_row(
        rows: Sequence[Tokens], batches: Batches, found: Sequence[BatchGradient], figures: Sequence[np.ndarray]
    ) -> list[Gradient]:
        """`figures` are those of `found`, brought to the host."""
        gradients = []
        for number, ((batch, _), part) in enumerate(zip(batches, found, strict=True)):
            logits, norms, gains = (figure.tolist() for figure in figures[3 * number : 3 * number + 3])
            spans = starmap(slice, pairwise(accumulate((len(rows[index].ids) for index in batch), initial=0)))
            parts = zip(batch, part.values, logits, spans, strict=True)
            gradients.append(
                [Gradient(rows[i], values, output, norms[own], gains[own]) for i, values, output, own in parts]
            )
        return batching.in_order(batches, gradients)

    def differentiable_logits(self, rows: Sequence[Tokens], offsets: Sequence[Tensor] | None = None) -> Tensor:
        """Classify `rows` in the caller's mode and precision, with a (length, width) offset to each's embeddings."""
        batches, found = [], []
        for group in self._alike(rows):
            lengths = [len(rows[index].ids) for index in group]
            for batch in batching.plan_batches(lengths, self.batch_tokens * 8, 1.0 if self._padding else 0.0):
                batches.append(batch := [group[index] for index in batch])
                side = self._padding or "right"
                padded = None if offsets is None else pad_sequence([offsets[i] for i in batch], True, padding_side=side)
                found.append(self._run([rows[index] for index in batch], None, padded, takes_shortcut=True))
        return torch.cat(found)[torch.tensor([index for batch in batches for index in batch]).argsort()]

    def batches(self, rows: Sequence[Tokens], with_gradients: bool = False) -> Iterator[tuple[list[int], Shape]]:
        parts = 4 * self.passes_a_row if with_gradients else 1  # Backward keeps every layer's values, of every pass.
        for group in self._alike(rows):
            lengths = [len(rows[index].ids) for index in group]
            window = self.window if self._padding else lengths[0]
            for batch, shape in batching.plan_shapes(lengths, self.batch_tokens, self.device, window, parts):
                yield [group[index] for index in batch], shape

    def _alike(self, rows: Sequence[Tokens]) -> Iterable[list[int]]:
        """Group the rows that may share a batch."""
        # BART and T5 pool at the last end-of-text token, and want as many of those in every row of a batch.
        ending = self.tokenizer.eos_token_id if self.model.config.is_encoder_decoder else None
        groups = defaultdict(list)
        for index, row in enumerate(rows):
            groups[ending is not None and row.ids.count(ending), self._padding or len(row.ids)].append(index)
        return groups.values()

    def forward(
        self,
        rows: Sequence[Tokens],
        blank: Tensor | None = None,
        offsets: Tensor | None = None,
        exact: bool = False,
        shape: Shape | None = None,
    ) -> Tensor:
        """Run one batch, with `blank` as the embedding at each row's blanks, and `offsets` added to all."""
        count, length = shape or (len(rows), 0)
        with unreduced(self.model) if exact else reduced(self.model, self.device):
            return self._run(batching.filled(rows, count), blank, offsets, not exact, length)[: len(rows)]

    def _run(
        self,
        rows: Sequence[Tokens],
        blank: Tensor | None,
        offsets: Tensor | None,
        takes_shortcut: bool,
        length: int = 0,
    ) -> Tensor:
        pad = partial(batching.pad, device=self.device, left=self._padding == "left", width=length)
        with ExitStack() as stack:
            ids = pad([row.ids for row in rows], stack.enter_context(self._pad_id(rows)))
            inputs = {"input_ids": ids, "attention_mask": pad([[1] * len(row.ids) for row in rows], 0)}
            if rows[0].type_ids is not None:
                inputs["token_type_ids"] = pad([row.type_ids or [] for row in rows], 0)
            if blank is not None or offsets is not None:
                is_blank = pad([[at in row.blanks for at in range(len(row.ids))] for row in rows], False)
                stack.enter_context(altered_embeddings(embedding_layers(self.model), ids, is_blank, blank, offsets))
            if getattr(self.model.base_model, "attention_type", None) == "block_sparse":
                # A short batch makes BigBird switch to full attention for good.
                stack.callback(self.model.base_model.set_attention_type, "block_sparse")
            if takes_shortcut and self._shortcut and not has_adapter(self.model):
                stack.enter_context(computed_only_at(self._shortcut, ids.new_zeros(len(rows)), ids.shape[1]))
                inputs["attention_mask"] = ready_mask(self.model, inputs["attention_mask"], self.batch_tokens)
            return self._scores(rows, inputs)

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
        if not self._has_a_score_a_class(alone := self.forward([short], exact=True)):
            raise ValueError(
                f"{type(self.model).__name__} does not give one score for each of {len(self.id2label)} classes. "
                "Load the model with AutoModelForSequenceClassification, and name as many classes as it has."
            )
        is_full_precision = next(self.model.parameters()).itemsize >= 4 and not has_autocast_forward(self.model)
        tolerance = alone.abs().max() * (1e-4 if is_full_precision else 3e-2)
        if getattr(self.model.base_model, "attention_type", None) == "block_sparse":
            return None  # Its blocks depend on the batch's length.
        # Padding goes on the left only where the head reads the last position, as XLNet's does.
        reads_last = getattr(self.model.config, "summary_type", None) == "last"
        side: Literal["right", "left"] = "left" if reads_last else "right"
        self._padding = side
        padded = self.forward([short, long], exact=True)[:1, : alone.shape[1]]
        return side if (padded - alone).abs().max() <= tolerance else None
