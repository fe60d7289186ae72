"""The Universal Sentence Encoder, or any TF-Hub model from strings to vectors. TensorFlow is imported on first use."""

import os
from pathlib import Path
from typing import Any

import torch
import xxhash

from hf_vlaug.runtime.loading import naming_failures

_tensorflow_process: int | None = None


class TFHubEncoder:
    def __init__(self, handle: str) -> None:
        self._handle = handle
        self._model: Any = None
        self(["It was a good day."])  # A wrong model is refused now, not in the middle of a run.

    def __getstate__(self) -> dict[str, Any]:
        return {"_handle": self._handle, "_model": None}  # A SavedModel cannot be pickled.

    def digest(self) -> str:
        """A published handle never changes, but a folder may be written again."""
        hasher = xxhash.xxh3_128(self._handle.encode())
        for name in ("saved_model.pb", "variables/variables.index"):  # The index has each tensor's checksum.
            if (path := Path(self._handle) / name).is_file():
                hasher.update(path.read_bytes())
        return hasher.hexdigest()

    def __call__(self, texts: list[str]) -> torch.Tensor:
        hub, tf = _import_tensorflow()
        if self._model is None:
            with naming_failures(self._handle):
                self._model = hub.load(self._handle)
        try:
            vectors = torch.tensor(self._model(tf.constant(texts)).numpy(), dtype=torch.float32)
        except (TypeError, ValueError, AttributeError) as error:
            raise ValueError(f'"{self._handle}" is not a TF2 model from strings to vectors.') from error
        return vectors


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
