"""Cosine similarity between a text and its edited copy, by a sentence encoder."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
import xxhash
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import to_host
from hf_vlaug.runtime.digests import digest_tokenizer, digest_weights
from hf_vlaug.runtime.fetching import hub_options
from hf_vlaug.runtime.loading import (
    HELPER_LOCK,
    Device,
    ModelName,
    is_tf_hub_source,
    naming_failures,
    shared_helper,
    usable_device,
)
from hf_vlaug.runtime.precision import reduced
from hf_vlaug.text.words import count_words

EncoderSource: TypeAlias = ModelName | torch.nn.Module  # That is a `SentenceTransformer`.
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_tensorflow_process: int | None = None


class _Piece(NamedTuple):
    owner: int
    text: str
    length: int


class SentenceEncoder(ABC):
    def __call__(self, originals: Sequence[str], candidates: Sequence[str], token_budget: int) -> list[float]:
        distinct = list(dict.fromkeys([*originals, *candidates]))
        with HELPER_LOCK:
            vectors = self._embed(distinct, token_budget)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        rows = {text: row for row, text in enumerate(distinct)}
        left, right = (vectors[[rows[text] for text in texts]] for texts in (originals, candidates))
        return (left * right).sum(axis=1).clip(-1, 1).tolist()

    @abstractmethod
    def digest(self) -> str: ...

    def move_to(self, device: torch.device) -> None:  # noqa: B027
        """Only an encoder in torch has weights to move."""

    def token_table(self) -> tuple[PreTrainedTokenizerBase, Tensor]:
        """Return a tokenizer and its tokens' embeddings, by which words are compared."""
        return load_similarity(DEFAULT_ENCODER).token_table()  # A SavedModel does not show its own.

    def _embed(self, texts: list[str], token_budget: int) -> np.ndarray:
        raise NotImplementedError


def load_similarity(source: EncoderSource | None, device: Device = "cpu") -> SentenceEncoder:
    if source is None:
        return _Unmeasured()
    if isinstance(source, str | os.PathLike) and is_tf_hub_source(os.fspath(source)):
        return _TensorFlowEncoder(os.fspath(source))
    if isinstance(source, str | os.PathLike):
        return shared_helper(_load, source, usable_device(device))
    return _TorchEncoder(source)


def _load(name: str, device: torch.device) -> SentenceEncoder:
    from sentence_transformers import SentenceTransformer  # It takes over a second, and most jobs do without.

    options = hub_options()
    folder = options.pop("cache_dir", None)
    with naming_failures(name):
        return _TorchEncoder(SentenceTransformer(name, device=str(device), cache_folder=folder, **options))


class _Unmeasured(SentenceEncoder):
    """Loads nothing, and gives NaN."""

    def __call__(self, originals: Sequence[str], candidates: Sequence[str], token_budget: int) -> list[float]:
        return [math.nan] * len(candidates)

    def digest(self) -> str:
        return ""


class _TorchEncoder(SentenceEncoder):
    def __init__(self, model: Any) -> None:
        self.model = model

    def digest(self) -> str:
        model = self.model
        found = f"{digest_weights(model)} {digest_tokenizer(model.tokenizer)} {model.max_seq_length} {model!r}"
        own = model.truncate_dim, model.prompts.get(model.default_prompt_name)
        return f"{found} {own}" if any(own) else found

    def move_to(self, device: torch.device) -> None:
        self.model.to(device)

    def token_table(self) -> tuple[PreTrainedTokenizerBase, Tensor]:
        return self.model.tokenizer, self.model.transformers_model.get_input_embeddings().weight

    def _embed(self, texts: list[str], token_budget: int) -> np.ndarray:
        """Sum over each text's pieces, so that an edit beyond the encoder's window still counts."""
        pieces = self._cut(texts)
        lengths = [piece.length for piece in pieces]
        model, framing = self.model, self.model.tokenizer.num_special_tokens_to_add()
        device, found = model.device, []
        batches = list(batching.plan_shapes([n + framing for n in lengths], token_budget, device, model.max_seq_length))
        for batch, shape in batches:
            chosen = batching.filled([pieces[index].text for index in batch], shape.rows)
            if batching.wants_few_shapes(device, token_budget):  # `encode` pads to its longest text.
                chosen.append(" ".join("a" * (shape.length - framing)))
            with reduced(model, device):
                found.append(
                    model.encode(chosen, batch_size=len(chosen), convert_to_tensor=True, show_progress_bar=False)
                )
        vectors = np.array(batching.in_order(batches, to_host(found))) * np.array(lengths)[:, None]
        return np.add.reduceat(vectors, np.searchsorted([piece.owner for piece in pieces], range(len(texts))))

    def _cut(self, texts: list[str]) -> list[_Piece]:
        tokenizer = self.model.tokenizer
        size = self.model.max_seq_length - tokenizer.num_special_tokens_to_add()
        batch = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        pieces = []
        for owner, (text, offsets) in enumerate(zip(texts, batch["offset_mapping"], strict=True)):
            cuts = [0, *(start for start, _ in offsets[size::size]), len(text)]
            for number in range(len(cuts) - 1):
                length = max(min(size, len(offsets) - number * size), 1)
                pieces.append(_Piece(owner, text[cuts[number] : cuts[number + 1]], length))
        return pieces


class _TensorFlowEncoder(SentenceEncoder):
    """The Universal Sentence Encoder, or any TF-Hub model from strings to vectors."""

    def __init__(self, handle: str) -> None:
        self._handle = handle
        self._model: Any = None
        self._embed(["It was a good day."], 1)  # A wrong model is refused now, not in the middle of a run.

    def __getstate__(self) -> dict[str, Any]:
        return {"_handle": self._handle, "_model": None}  # A SavedModel cannot be pickled.

    def digest(self) -> str:
        """A published handle never changes, but a folder may be written again."""
        hasher = xxhash.xxh3_128(self._handle.encode())
        for name in ("saved_model.pb", "variables/variables.index"):  # The index has each tensor's checksum.
            if (path := Path(self._handle) / name).is_file():
                hasher.update(path.read_bytes())
        return hasher.hexdigest()

    def _embed(self, texts: list[str], token_budget: int) -> np.ndarray:
        hub, tf = _import_tensorflow()
        if self._model is None:
            with naming_failures(self._handle):
                self._model = hub.load(self._handle)
        batches = list(batching.plan_batches([count_words(text) + 1 for text in texts], token_budget, 1.0))
        try:
            found = [self._model(tf.constant([texts[index] for index in batch])).numpy() for batch in batches]
        except (TypeError, ValueError, AttributeError) as error:
            raise ValueError(f'"{self._handle}" is not a TF2 model from strings to vectors.') from error
        return np.concatenate(found, dtype=np.float32)[np.argsort(np.concatenate(batches))]


def _import_tensorflow() -> tuple[Any, Any]:
    global _tensorflow_process
    if _tensorflow_process not in (None, os.getpid()):
        raise ValueError("TensorFlow hangs in a forked worker. With a TF-Hub encoder, call map without num_proc.")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or it takes all the memory that the victim needs.
    try:
        import tensorflow
        import tensorflow_hub
    except ModuleNotFoundError as error:
        raise OSError(f"a TF-Hub encoder needs {error.name}. In a clone, run: pip install '.[use]'") from error
    _tensorflow_process = os.getpid()
    return tensorflow_hub, tensorflow
