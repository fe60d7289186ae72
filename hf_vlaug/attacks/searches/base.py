"""A search looks for a draft that meets the goal. It is trusted with nothing: what it finds is checked again."""

from abc import ABC, abstractmethod
from collections.abc import Set

import torch
from torch import Tensor

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft


class Search(ABC):
    row_class = Row
    blank: Tensor | None = None  # For a search that takes gradients in gaps.

    @abstractmethod
    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        """Return a draft that meets the goal and makes none of the `spent` changes, or None."""

    def first_pass(self, row: Row) -> Steps[object]:
        """Ask about the original in the way that the search would."""
        return row.margins([row.original])

    def near_misses(self, found: list[Draft]) -> list[Draft]:
        """Return those of its drafts that are of use though none succeeded."""
        return []

    def reset(self, device: torch.device) -> None:  # noqa: B027
        """Get ready for one call of an attack. The victim is borrowed."""

    def digests(self) -> tuple[object, ...]:
        """Return a hash of each model of its own."""
        return ()

    def fitted(self) -> dict[str, Tensor]:
        """Return what it has fitted to the victim, to be saved."""
        return {}
