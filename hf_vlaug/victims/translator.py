"""Any encoder-decoder that writes text, seen as its translations, each pair's loss and its embedding gradients."""

import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from hf_vlaug.data.labels import Labelling
from hf_vlaug.models.mask_predict.configuration_mask_predict import MaskPredictConfig
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import IGNORED, affordable, to_host, within_memory
from hf_vlaug.runtime.precision import reduced
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.base import ModelVictim
from hf_vlaug.victims.blank import calibration_sentences, fit_blank_by
from hf_vlaug.victims.embeddings import altered_embeddings, embedding_layers
from hf_vlaug.victims.tokens import Tokens, tokenize

Half = Literal["source", "decoder"]


class Pair(NamedTuple):
    """Token ids without padding. Only mask-predict has a `decoder` input and a true `length`."""

    source: tuple[int, ...]
    labels: tuple[int, ...]
    decoder: tuple[int, ...] = ()
    length: int = 0

    def spliced(self, half: Half, start: int, end: int, ids: Sequence[int]) -> "Pair":
        """Put `ids` in place of a run of tokens. In the decoder's input, each label moves with its token."""
        if half == "source":
            return self._replace(source=(*self.source[:start], *ids, *self.source[end:]))
        labels = (*self.labels[:start], *[IGNORED] * len(ids), *self.labels[end:])
        return self._replace(decoder=(*self.decoder[:start], *ids, *self.decoder[end:]), labels=labels)


def translates(model: object) -> bool:
    config = getattr(model, "config", None)
    return bool(getattr(config, "is_encoder_decoder", False)) and model.can_generate()  # type: ignore[attr-defined]


def task_prefixes(model: PreTrainedModel) -> list[str]:
    tasks = getattr(model.config, "task_specific_params", None) or {}
    return [task["prefix"] for task in tasks.values() if task.get("prefix")]


class Translator(ModelVictim):
    """A row's texts are its source and its target."""

    task = "translation"
    labelling: Labelling = "reference"
    prefix = ""  # Names the task before each source, as T5's do. It is no part of the sentence.

    def prefix_length(self, source: str) -> int:
        prefixes = [self.prefix, *task_prefixes(self.model)]
        return max((len(prefix) for prefix in prefixes if source.startswith(prefix)), default=0)

    @property
    def is_mask_predict(self) -> bool:
        return isinstance(self.model.config, MaskPredictConfig)

    def tokenize(self, rows: Sequence[Texts]) -> list[Tokens]:
        """Tokenise the sources. Nothing is cut, as the target translates all of it."""
        return tokenize(self.tokenizer, [texts[:1] for texts in rows], None)

    def pairs(self, rows: Sequence[Texts]) -> list[Pair]:
        """Mask-predict's decoder input is wholly masked, as in its first pass."""
        sources, targets = map(list, zip(*rows, strict=True))
        encoded = self.tokenizer(sources, text_target=targets, verbose=False)
        pairs = [Pair(*map(tuple, ids)) for ids in zip(encoded["input_ids"], encoded["labels"], strict=True)]  # type: ignore[arg-type]
        if not self.is_mask_predict:
            return pairs
        config = self.model.config
        labels = (tuple(token for token in pair.labels if token != config.eos_token_id) for pair in pairs)
        return [
            Pair(p.source, ids, (config.mask_token_id,) * len(ids), len(ids))
            for p, ids in zip(pairs, labels, strict=True)
        ]

    def fits(self, pair: Pair, more: int = 0) -> bool:
        return self.window is None or max(len(pair.source), len(pair.labels)) + more <= self.window

    def outputs(self, rows: Sequence[Texts], exact: bool = False) -> list[list[float]]:
        """Return each row's loss."""
        pairs = self.pairs(rows)

        def losses(batch: list[int]) -> list[list[float]]:
            return to_host([self._losses([pairs[index] for index in batch], exact)])[0][:, None].tolist()

        return batching.by_batch(self.batches(pairs), losses)

    def gradients(
        self, pairs: Sequence[Pair], half: Half, blanks: Sequence[Sequence[int]], blank: Tensor
    ) -> list[Tensor]:
        """Differentiate each pair's loss at one half's embeddings, with `blank` at the positions in `blanks`."""

        def gradients(batch: list[int]) -> list[Tensor]:
            chosen = [pairs[index] for index in batch]
            lengths = [len(getattr(pair, half)) for pair in chosen]
            offsets = torch.zeros(len(batch), max(lengths), len(blank), device=self.device, requires_grad=True)
            with torch.enable_grad():
                losses = self._losses(chosen, False, (half, [blanks[index] for index in batch], blank, offsets))
                (gradient,) = torch.autograd.grad(losses.sum(), offsets)
            to_host([gradient.abs().sum()])  # Refuses what is not finite.
            return [row[:length] for row, length in zip(gradient, lengths, strict=True)]

        return batching.by_batch(self.batches(pairs), gradients)

    def fill(self, clozes: Sequence[tuple[Pair, int]], half: Half, among: Tensor, count: int) -> list[list[int]]:
        """Mask-predict is its own masked LM. Return its likeliest ids in `among`, at one position of each pair."""
        model, pairs = self.model, [pair for pair, _ in clozes]

        def likeliest(batch: list[int]) -> list[list[int]]:
            ids, is_real = self.padded([pairs[index].source for index in batch])
            with reduced(model, self.device):
                states, _ = model.encode(ids, is_real)
                if half == "decoder":
                    memories = model.decoder.remember(states, is_real)
                    states = model.decode(*self.padded([pairs[index].decoder for index in batch]), memories)
                logits = model.lm_head(states[range(len(batch)), [clozes[index][1] for index in batch]])[:, among]
            return among[logits.topk(min(count, len(among))).indices].tolist()

        return batching.by_batch(self.batches(pairs), likeliest)

    def fit_blank(self) -> Tensor:
        """Fit one vector so that inserting it into a source leaves the loss of copying that source as it was."""
        rows = [(sentence, sentence) for sentence in calibration_sentences()]
        rows = [texts for texts, pair in zip(rows, self.pairs(rows), strict=True) if self.fits(pair)]
        if len(rows) < 8:
            return torch.zeros(self.width, device=self.device)
        pairs, targets = self.pairs(rows), torch.tensor(self.outputs(rows), device=self.device)[:, 0]

        def gradient_of_drift(blank: Tensor, chosen: list[int], blanked: list[Tokens]) -> Tensor:
            edited = [pairs[index]._replace(source=tuple(row.ids)) for index, row in zip(chosen, blanked, strict=True)]
            gradient, longest = torch.zeros_like(blank), max(max(len(p.source), len(p.labels)) for p in edited)
            for first in range(0, len(edited), at_once := max(affordable(self.batch_tokens) // longest, 1)):
                part = slice(first, first + at_once)
                with torch.enable_grad():
                    losses = self._losses(
                        edited[part], False, ("source", [r.blanks for r in blanked[part]], blank, None)
                    )
                    gradient += torch.autograd.grad((losses - targets[chosen[part]]).abs().sum(), blank)[0]
            return gradient

        return fit_blank_by(self, self.tokenize(rows), random.Random(0), gradient_of_drift)

    def batches(self, pairs: Sequence[Pair]) -> Iterator[list[int]]:
        lengths = [max(len(pair.source), len(pair.labels)) for pair in pairs]
        return batching.plan_batches(lengths, self.batch_tokens, max(batching.tolerated_padding(self.device), 0.3))

    def padded(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        ids = batching.pad(rows, IGNORED, self.device)
        return ids.masked_fill(ids < 0, self.model.config.pad_token_id or 0), ids >= 0

    def _losses(
        self,
        pairs: Sequence[Pair],
        exact: bool,
        change: tuple[Half, Sequence[Sequence[int]], Tensor, Tensor | None] | None = None,
    ) -> Tensor:
        """Return each pair's mean loss over its counted tokens, without smoothing. Mask-predict's counts length."""
        model, device = self.model, self.device
        source, is_source = self.padded([pair.source for pair in pairs])
        labels = batching.pad([pair.labels for pair in pairs], IGNORED, device)
        decoder, is_target = self.padded([pair.decoder for pair in pairs])

        def altering(half: Half, ids: Tensor) -> AbstractContextManager[None]:
            if change is None or change[0] != half:
                return nullcontext()
            is_blank = torch.tensor([[at in row for at in range(ids.shape[1])] for row in change[1]], device=device)
            return altered_embeddings(embedding_layers(model), ids, is_blank, *change[2:])

        with nullcontext() if exact else reduced(model, device):
            if self.is_mask_predict:
                with altering("source", source):
                    states, length_logits = model.encode(source, is_source)
                with altering("decoder", decoder):
                    states = model.decode(decoder, is_target, model.decoder.remember(states, is_source))
                is_counted = (decoder == model.config.mask_token_id) & (labels >= 0)
                logits = model.lm_head(states[is_counted])
                lengths = torch.tensor([pair.length for pair in pairs], device=device)
                more = model.config.length_loss_weight * cross_entropy(length_logits, lengths, reduction="none")
            else:
                with altering("source", source):
                    encoded = model.get_encoder()(input_ids=source, attention_mask=is_source.long(), return_dict=True)
                is_counted, more = labels >= 0, torch.zeros(len(pairs), device=device)
                logits = model(encoder_outputs=encoded, attention_mask=is_source.long(), labels=labels).logits[
                    is_counted
                ]
        each = cross_entropy(logits.float(), labels[is_counted], reduction="none")
        return (
            each.new_zeros(labels.shape).masked_scatter(is_counted, each).sum(dim=1)
            / is_counted.sum(dim=1).clamp(min=1)
            + more
        )


class TooLongError(ValueError):
    """`index` is the text's position among those given."""

    def __init__(self, index: int, tokens: int, window: int) -> None:
        super().__init__(index, tokens, window)
        self.index = index
        self.problem = f"has {tokens} tokens, and the model takes at most {window}. Split it into sentences."

    def __str__(self) -> str:
        return f"text {self.index} of the batch {self.problem}"


def encode_sources(translator: Translator, texts: Sequence[str | None], prefix: str = "") -> dict[int, list[int]]:
    """Return the ids of each text that is not blank, by its position. Nothing is ever cut."""
    present = {index: prefix + text for index, text in enumerate(texts) if text and text.strip()}
    with translator.borrowed():
        rows = translator.tokenizer(list(present.values()), verbose=False)["input_ids"] if present else []
    for index, ids in zip(present, rows, strict=True):
        if translator.window and len(ids) > translator.window:
            raise TooLongError(index, len(ids), translator.window)
    return dict(zip(present, rows, strict=True))


def translate(translator: Translator, texts: Sequence[str | None], prefix: str = "", **generation: Any) -> list[str]:
    """A blank text comes back empty."""
    sources, found = list(encode_sources(translator, texts, prefix).items()), [""] * len(texts)

    def translate_all() -> None:
        for batch in batching.plan_batches([len(ids) for _, ids in sources], translator.batch_tokens, 0.3):
            ids, is_real = translator.padded([sources[number][1] for number in batch])
            # Many models would stop after 20 tokens.
            most = min(translator.window or torch.inf, 3 * ids.shape[1] + 20)
            is_set = translator.is_mask_predict or {"max_length", "max_new_tokens"} & set(generation)
            limit = {} if is_set else {"max_length": most}
            written = translator.model.generate(input_ids=ids, attention_mask=is_real.long(), **limit, **generation)
            for number, text in zip(
                batch, translator.tokenizer.batch_decode(written, skip_special_tokens=True), strict=True
            ):
                found[sources[number][0]] = text.strip()

    with translator.borrowed():
        within_memory(translate_all, translator.batch_tokens)
    return found
