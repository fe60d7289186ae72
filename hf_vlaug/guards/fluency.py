"""Refuse edits that a language model finds much less natural than the original."""

import math

from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM

from hf_vlaug.guards.scoring import ModelGuard
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.loading import Device, ModelSource, load_trained
from hf_vlaug.runtime.precision import mixed_precision
from hf_vlaug.text.passages import changed_passages
from hf_vlaug.victims.tokens import model_window

DEFAULT_LANGUAGE_MODEL = "distilbert/distilgpt2"
_CONTEXT_WORDS = 24


class FluencyGuard(ModelGuard[str, float]):
    """Accepts a candidate if no edited sentence's perplexity grew by more than `max_ratio`."""

    name = "fluency"

    def __init__(
        self, model: ModelSource, max_ratio: float, batch_tokens: int | None = None, device: Device = None
    ) -> None:
        loaded = model if isinstance(model, tuple) else load_trained(AutoModelForCausalLM, model, "causal LM")
        super().__init__(*loaded, max_ratio)
        starts = [token for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id) if token is not None]
        if not starts:
            raise ValueError("the fluency model must be a causal LM whose tokenizer has a start or end token.")
        self.model.to(device)
        self._batch_tokens = batch_tokens
        self._start: int = starts[0]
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
        device = self.model.device
        totals = [0.0] * len(rows)
        # Logits over a whole vocabulary are large.
        budget = (self._batch_tokens or batching.default_token_budget(device)) // 4
        for batch in batching.plan_batches(list(map(len, rows)), budget, batching.tolerated_padding(device)):
            targets = batching.pad([rows[index] for index in batch], -100, device)
            with mixed_precision(device):
                logits = self.model(
                    input_ids=targets.clamp(min=0), attention_mask=targets >= 0, use_cache=False
                ).logits[:, :-1]
            losses = cross_entropy(logits.float().flatten(0, 1), targets[:, 1:].flatten(), reduction="none")
            for index, total in zip(batch, losses.view(len(batch), -1).sum(dim=1).tolist(), strict=True):
                totals[index] = -total
        return [(total, len(row) - 1) for total, row in zip(totals, rows, strict=True)]
