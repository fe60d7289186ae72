"""What the writers of the three generators share."""

from abc import abstractmethod
from collections.abc import Set
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.whole_texts import Writer
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft


class GeneratorWriter(Writer):
    generator: Any
    tokenizer: PreTrainedTokenizerBase

    @abstractmethod
    def drafts(
        self, row: TextRow, count: int, spent: Set[Change] = frozenset(), may_copy: bool = False
    ) -> Steps[list[Draft]]:
        """With `may_copy`, a generator that would rather copy the text gives none."""

    def reset(self, device: torch.device) -> None:
        self.generator.to(device)

    def digests(self) -> tuple[object, ...]:
        return (digest_model(self.generator, self.tokenizer),)
