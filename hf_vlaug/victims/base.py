"""What an attack needs from a victim, and what all transformers models share, whatever their task."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Protocol

import numpy as np
import regex
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.data.labels import Labelling
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import default_token_budget, to_device
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.internals import uncompiled
from hf_vlaug.runtime.precision import own_precision, reduced_dtype, unplanned_kernels, warn_if_emulated
from hf_vlaug.runtime.vocabulary import encode_words
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.tokens import Span, Tokens, model_window, settings_kept

Output = list[float]  # A classifier's logits, or a translation's loss.


def best_class(output: Output) -> int | None:
    """A function that names no class gives NaN."""
    return None if math.isnan(output[0]) else output.index(max(output))


class TextWindow(Protocol):
    """Says what can be seen of a text. That is all that an unchecked attack needs."""

    task: str  # The Hub's name for it.
    labelling: Labelling  # By which a goal is chosen.

    @property
    def device(self) -> torch.device: ...

    @property
    def batch_tokens(self) -> int: ...

    @property
    def special_tokens(self) -> Sequence[str]: ...

    @property
    def unknown_id(self) -> int | None: ...

    def identity(self) -> object: ...

    def borrowed(self) -> AbstractContextManager[None]: ...

    def tokenize(self, rows: Sequence[Texts]) -> list[Tokens]: ...


class Victim(TextWindow, Protocol):
    @property
    def is_always_exact(self) -> bool:
        """Tell whether `outputs` takes no shortcut, so that nothing need be run again for the final check."""

    def tells_confidence(self, output: Output) -> bool:
        """A function may give a class alone."""

    def outputs(self, rows: Sequence[Texts], exact: bool = False) -> list[Output]:
        """With `exact`, the model runs as it is: its own `forward`, in its own precision."""


class ModelVictim:
    """A model and its tokenizer. Use it inside `borrowed()`, which leaves both as they were found."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, batch_tokens: int | None = None):
        if any(weight.is_meta for weight in model.get_input_embeddings().parameters()):
            raise ValueError("this model's embeddings are offloaded. In its device_map, keep them on a device.")
        warn_if_emulated(model)
        self.given_model = model
        self.model: PreTrainedModel = uncompiled(model)
        self.tokenizer = tokenizer
        self.window = model_window(model, tokenizer)
        self._batch_tokens = batch_tokens
        with settings_kept(tokenizer):
            # Stands in the ids where a blank goes. Models treat special ids specially, so it is a plain one.
            self.placeholder = encode_words(tokenizer, ["a"])[0][0]

    @property
    def device(self) -> torch.device:
        return next(self.model.get_input_embeddings().parameters()).device

    @property
    def batch_tokens(self) -> int:
        return self._batch_tokens or batching.default_token_budget(self.device)

    @property
    def is_always_exact(self) -> bool:
        return reduced_dtype(self.model) is None

    @property
    def special_tokens(self) -> list[str]:
        return self.tokenizer.all_special_tokens

    @property
    def unknown_id(self) -> int | None:
        return self.tokenizer.unk_token_id

    @cached_property
    def width(self) -> int:
        return self.embed([self.placeholder]).shape[1]

    def identity(self) -> object:
        return digest_model(self.model, self.tokenizer)

    def tells_confidence(self, output: Output) -> bool:
        return True

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        # A trainable weight makes autograd keep its layer's input, though we never ask for that gradient.
        trainable = [weight for weight in self.model.parameters() if weight.requires_grad and not weight.is_inference()]
        for weight in trainable:
            weight.requires_grad = False
        try:
            with (
                evaluating(self.model),
                settings_kept(self.tokenizer),
                torch.inference_mode(False),
                torch.no_grad(),
                own_precision(self.device),
                unplanned_kernels(),
            ):
                yield
        finally:
            for weight in trainable:
                weight.requires_grad = True

    def embed(self, ids: Sequence[int] | np.ndarray | Tensor) -> Tensor:
        """Return embeddings as the model's first layer gives them, scaled if it scales them."""
        return self.model.get_input_embeddings()(
            ids if isinstance(ids, Tensor) else to_device(np.asarray(ids, np.int64), self.device)
        ).float()

    def embed_words(self, words: Sequence[Sequence[int]]) -> Tensor:
        """Return the mean embedding of each word's pieces."""
        flat = self.embed([piece for word in words for piece in word])
        if len(flat) == len(words):
            return flat
        starts = to_device(np.cumsum([0, *map(len, words[:-1])]), flat.device)
        return torch.nn.functional.embedding_bag(torch.arange(len(flat), device=flat.device), flat, starts)


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


class WholeTextWindow:
    """Its tokens are whitespace-separated words, and it reads the whole text. `device` is for the helper models."""

    task = "text-classification"
    labelling: Labelling = "class"
    unknown_id = None

    def __init__(
        self,
        id2label: Mapping[int, str],
        device: torch.device,
        batch_tokens: int | None,
        special_tokens: Sequence[str] = (),
    ) -> None:
        self.id2label, self.device, self.special_tokens = dict(id2label), device, special_tokens
        self.batch_tokens = batch_tokens or default_token_budget(device)

    def identity(self) -> object:
        return self.id2label

    def borrowed(self) -> AbstractContextManager[None]:
        return torch.no_grad()

    def tokenize(self, rows: Sequence[Texts]) -> list[Tokens]:
        tokens = []
        for texts in rows:
            words = ((side, word) for side, text in enumerate(texts) for word in regex.finditer(r"\S+", text))
            spans: list[Span | None] = [Span(side, *word.span()) for side, word in words]
            tokens.append(Tokens([0] * len(spans), None, spans))
        return tokens
