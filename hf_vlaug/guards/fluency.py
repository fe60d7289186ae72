"""Refuse edits that a language model finds much less natural than the original."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.guards.base import ModelGuard
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import to_device, to_host
from hf_vlaug.runtime.loading import Device, ModelSource, load_trained, shared_helper, usable_device
from hf_vlaug.runtime.precision import exempt, reduced
from hf_vlaug.text.diff import changed_passages
from hf_vlaug.victims.tokens import model_window

DEFAULT_LANGUAGE_MODEL = "distilbert/distilgpt2"
_CONTEXT_WORDS = 24
_REMEMBERED_TOKENS = 500_000


class FluencyGuard(ModelGuard[str, float]):
    """Accepts a candidate if no edited sentence's perplexity grew by more than `max_ratio`."""

    name = "fluency"

    def __init__(
        self, model: ModelSource, max_ratio: float, batch_tokens: int | None = None, device: Device = None
    ) -> None:
        loaded = model if isinstance(model, tuple) else shared_helper(_load, model, usable_device(device))
        super().__init__(*loaded, max_ratio)
        starts = [token for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id) if token is not None]
        if not starts:
            raise ValueError("the fluency model must be a causal LM whose tokenizer has a start or end token.")
        self._batch_tokens = batch_tokens
        self._start: int = starts[0]
        self._surprises: dict[int, float] = {}  # Of each token, by a hash of the text up to it.
        self._window = model_window(self.model, self.tokenizer)

    def _judge(self, pairs: list[tuple[str, str]]) -> list[bool]:
        passages = [changed_passages(*pair, _CONTEXT_WORDS) for pair in pairs]
        surprise = self._score([text for row in passages for passage in row for text in passage])
        return [all(surprise[new] - surprise[old] <= math.log(self._threshold) for old, new in row) for row in passages]

    def _compute(self, keys: list[str]) -> list[float]:
        """Return each text's mean negative log-probability a token."""
        return [-total / max(count, 1) for total, count in self.log_probabilities(keys)]

    def log_probabilities(self, texts: list[str]) -> list[tuple[float, int]]:
        """Return each text's log-probability and its count of tokens, as far as the model's window reaches."""
        encoded = self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]
        rows = [[self._start, *ids][: self._window] for ids in encoded]
        if len(self._surprises) > _REMEMBERED_TOKENS:
            self._surprises.clear()
        beginnings = [list(accumulate(row, lambda earlier, token: hash((earlier, token))))[1:] for row in rows]
        self._surprises.update(self._fresh_surprises(rows, beginnings))
        return [(-sum(map(self._surprises.__getitem__, keys)), len(keys)) for keys in beginnings]

    def reset(self, device: torch.device) -> None:
        super().reset(device)
        self._surprises.clear()

    def _fresh_surprises(self, rows: list[list[int]], beginnings: list[list[int]]) -> dict[int, float]:
        """An edited text begins as its original does, and the output layer need not read that part again."""
        device, output = self.model.device, self.model.get_output_embeddings()
        budget = self._batch_tokens or batching.default_token_budget(device)
        fresh: dict[int, tuple[int, int]] = {}
        found = []
        for batch, shape in batching.plan_shapes(list(map(len, rows)), budget, device, self._window, parts=4):
            own = {
                key: (owner, place)
                for owner, index in enumerate(batch)
                for place, key in enumerate(beginnings[index])
                if key not in self._surprises and key not in fresh
            }
            if own:
                fresh |= own
                ids = batching.pad(
                    batching.filled([rows[i] for i in batch], shape.rows), self._start, device, width=shape.length
                )
                owners, places = to_device(list(own.values()), device).T
                with reduced(self.model, device), _in_full_precision_at(output, owners, places):
                    # No token reads what follows it, so the padding needs no mask.
                    logits = self.model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
                found.append(cross_entropy(logits[0].float(), ids[owners, places + 1], reduction="none"))
        return dict(zip(fresh, (value for part in to_host(found) for value in part.tolist()), strict=True))


@contextmanager
def _in_full_precision_at(output: nn.Module, owners: Tensor, places: Tensor) -> Iterator[None]:
    """Run the output layer only where a token follows. GPT-2's logits are near -100, where bf16 has steps of 0.5."""
    with ExitStack() as inside:

        def enter(_: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
            inside.enter_context(exempt(output, inputs[0].device))
            return (inputs[0][owners, places][None].to(next(output.parameters()).dtype),)

        with output.register_forward_pre_hook(enter):
            yield


def _load(name: str, device: torch.device) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    model, tokenizer = load_trained(AutoModelForCausalLM, name, "causal LM")
    return model.to(device), tokenizer
