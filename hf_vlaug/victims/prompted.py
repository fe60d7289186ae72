"""Models that classify by reading more than the text: a language model's prompt, or an NLI model's hypotheses."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
import xxhash
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.runtime.batching import to_device
from hf_vlaug.runtime.internals import under_adapter
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.victims.classifier import ClassifierVictim, head_of
from hf_vlaug.victims.tokens import Span, Tokens, settings_kept, tokenize

HYPOTHESIS = "This example is {}."  # The default of transformers' zero-shot pipeline.
_FIELD = re.compile(r"(\{(?:text|pair|)\})")
_SIDES = {"{}": 0, "{text}": 0, "{pair}": 1}


class PromptedVictim(ClassifierVictim):
    """A class's score is the logit of its word's first token, as the next one after the prompt."""

    pools_one_token = False

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        batch_tokens: int | None,
        words: Mapping[str, str],
        prompt: str,
    ) -> None:
        self._parts = _FIELD.split(prompt.rstrip(" "))  # A space belongs to the word that follows it.
        sides = sorted(map(_SIDES.__getitem__, self._parts[1::2]))
        if sides not in ([0], [0, 1]):
            raise ValueError(f"prompt must hold {{text}} once and, for pairs, {{pair}} once, not {prompt!r:.80}.")
        if tokenizer is None or not tokenizer.is_fast:
            raise ValueError("a prompted model needs a fast tokenizer, which knows where each token stands.")
        self.side_counts = (len(sides),)
        self._is_framed = not (tokenizer.bos_token and prompt.startswith(tokenizer.bos_token))  # As a chat template is.
        with settings_kept(tokenizer):
            self._word_ids = [self._first_token(model, tokenizer, word) for word in words.values()]
        if alike := [w for w, n in zip(words.values(), self._word_ids, strict=True) if self._word_ids.count(n) > 1]:
            raise ValueError(f"the class words {quoted_list(alike)} begin with the same token. Choose other words.")
        super().__init__(model, tokenizer, batch_tokens, list(words))

    def identity(self) -> object:
        return xxhash.xxh3_128_hexdigest(repr((super().identity(), self._parts, self._word_ids)).encode())

    def _check_head(self, model: PreTrainedModel) -> None:
        if not model.can_generate():
            raise ValueError(f"prompt is for a causal or sequence-to-sequence language model, not {head_of(model)}.")

    def _first_token(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, word: str) -> int:
        before = "" if model.config.is_encoder_decoder else self._written(("a", "a"))[0]
        asked = [before, before + " " * bool(before[-1:].strip()) + word]
        old, new = tokenizer(asked, add_special_tokens=False)["input_ids"]
        if len(new) <= len(old) or new[len(old)] == tokenizer.unk_token_id:
            raise ValueError(f'the model has no token for the class word "{word}". Choose another word.')
        return new[len(old)]

    def _written(self, texts: Texts) -> tuple[str, list[Span]]:
        """Return the filled prompt, and where each text stands in it."""
        written, places = self._parts[0], []
        for field, following in zip(self._parts[1::2], self._parts[2::2], strict=True):
            text = texts[min(_SIDES[field], len(texts) - 1)]  # Calibration has single texts.
            places += [Span(_SIDES[field], len(written), len(written) + len(text))] * (_SIDES[field] < len(texts))
            written += text + following
        return written, places

    def _encode(self, rows: Sequence[Texts], locates: bool) -> list[Tokens]:
        prompts, found = list(map(self._written, rows)), []
        batch = self.tokenizer([text for text, _ in prompts], add_special_tokens=self._is_framed, verbose=False)
        for encoding, (_, places) in zip(batch.encodings, prompts, strict=True):
            tokens = Tokens(encoding.ids, None, [_within(places, *offsets) for offsets in encoding.offsets])
            found.append(tokens.with_blanks([], self.placeholder, self.window))  # This cuts the text, not the prompt.
        return found

    def _scores(self, rows: Sequence[Tokens], inputs: dict[str, Tensor]) -> Tensor:
        model, device, words = self.model, self.device, to_device(self._word_ids, self.device)
        if model.config.is_encoder_decoder:
            settings = model.generation_config
            start = [n for n in (settings.decoder_start_token_id, settings.forced_bos_token_id) if n is not None]
            inputs["decoder_input_ids"] = to_device([start] * len(rows), device)
            return model(**inputs, use_cache=False).logits[:, -1, words].float()
        lasts = [len(row.ids) - 1 for row in rows]
        plain = under_adapter(model)
        if "logits_to_keep" in inspect.signature(plain.forward).parameters:  # Those of all tokens take gigabytes.
            kept = sorted(set(lasts))
            inputs["logits_to_keep"], lasts = to_device(kept, device), list(map(kept.index, lasts))
        logits = model(**inputs, use_cache=False).logits
        return logits[torch.arange(len(rows), device=device), to_device(lasts, device)][:, words].float()


def _within(places: list[Span], start: int, end: int) -> Span | None:
    for side, first, last in places:
        if start < last and end > first:
            return Span(side, max(start, first) - first, min(end, last) - first)
    return None


class ZeroShotVictim(ClassifierVictim):
    """A class's score is the logit with which the text entails its hypothesis. That takes one pass a class."""

    pools_one_token = False
    side_counts = (1,)

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        batch_tokens: int | None,
        words: Mapping[str, str],
        template: str,
    ) -> None:
        names = [str(name) for _, name in sorted(model.config.id2label.items())]
        if (entailment := entailment_class(names)) is None:
            raise ValueError(f'a zero-shot model needs a class named "entailment"; it has {quoted_list(names)}.')
        self._entailment, self._hypotheses = entailment, list(map(template.format, words.values()))
        self.passes_a_row = len(words)
        with settings_kept(tokenizer):
            rows = tokenize(tokenizer, [("a", hypothesis) for hypothesis in self._hypotheses], None)
        self._tails = [_from(row, row.index_of_gap(0, 1)) for row in rows]
        self._longest = max(range(len(rows)), key=lambda number: len(rows[number].ids))
        super().__init__(model, tokenizer, batch_tokens, list(words))

    def identity(self) -> object:
        return xxhash.xxh3_128_hexdigest(repr((super().identity(), self._hypotheses)).encode())

    def _encode(self, rows: Sequence[Texts], locates: bool) -> list[Tokens]:
        """A row's tokens hold the longest hypothesis, which no edit can reach."""
        found = tokenize(self.tokenizer, [(texts[0], self._hypotheses[self._longest]) for texts in rows], None)
        hidden = (replace(row, spans=[span if span and not span.side else None for span in row.spans]) for row in found)
        return [row.with_blanks([], self.placeholder, self.window) for row in hidden]

    def _run(
        self,
        rows: Sequence[Tokens],
        blank: Tensor | None,
        offsets: Tensor | None,
        takes_shortcut: bool,
        length: int = 0,
    ) -> Tensor:
        cut, scores = -len(self._tails[self._longest].ids), []
        for tail in self._tails:
            own = [
                replace(
                    row,
                    ids=row.ids[:cut] + tail.ids,
                    type_ids=row.type_ids and row.type_ids[:cut] + (tail.type_ids or []),
                )
                for row in rows
            ]
            width = max(len(row.ids) for row in own)
            scores.append(super()._run(own, blank, None if offsets is None else offsets[:, :width], False))
        return torch.stack(scores, dim=1)[..., self._entailment]


def entailment_class(names: Sequence[str]) -> int | None:
    """Return None unless these are the classes of an NLI model."""
    return next((number for number, name in enumerate(names) if name.casefold().startswith("entail")), None)


def _from(row: Tokens, start: int) -> Tokens:
    return Tokens(row.ids[start:], row.type_ids and row.type_ids[start:], row.spans[start:])
