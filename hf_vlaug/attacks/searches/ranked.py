"""What the searches of VL-Attack share: a proposer's words, ranked by the victim's gradient."""

from abc import ABC

import torch
from torch import Tensor

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.ranking import Ranker
from hf_vlaug.runtime.scheduler import Steps


class RankedSearch(Search, ABC):
    def __init__(self, ranker: Ranker) -> None:
        self.ranker = ranker

    def first_pass(self, row: Row) -> Steps[object]:
        return row.gradient(row.original)

    def reset(self, device: torch.device) -> None:
        self.ranker.proposer.reset(device)
        self.ranker.reset()
        self.blank = self.ranker.blank

    def digests(self) -> tuple[object, ...]:
        return (self.ranker.proposer.digest(),)

    def fitted(self) -> dict[str, Tensor]:
        return self.ranker.calibrations.get(self.ranker.victim).to_file()
