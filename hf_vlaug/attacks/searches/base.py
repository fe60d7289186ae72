"""A search looks for a draft that meets the goal. It is trusted with nothing: what it finds is checked again."""

from abc import ABC, abstractmethod
from collections.abc import Set

from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft


class Search(SearchPart, ABC):
    takes_gradients = False

    @abstractmethod
    def find(self, row: AttackedRow, spent: Set[Change]) -> Steps[Draft | None]:
        """Return a draft that meets the goal and makes none of the `spent` changes, or None."""
