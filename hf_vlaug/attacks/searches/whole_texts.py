"""Try the whole texts that a writer offers, in its order: a generator's, or the rewrites of a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Set

from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft


class WholeTextWriter(SearchPart, ABC):
    edits_stand_alone = True  # So a success may drop those that it does not need.

    @abstractmethod
    def drafts(self, row: TextRow, count: int, spent: Set[Change] = frozenset()) -> Steps[list[Draft]]:
        """Return about `count` drafts within the row's limits, the best first."""


class WholeTextSearch(Search):
    def __init__(self, writer: WholeTextWriter, count: int = 0) -> None:
        super().__init__(writer)
        self.writer, self._count = writer, count

    def find(self, row: AttackedRow, spent: Set[Change]) -> Steps[Draft | None]:
        success = yield from row.first_success((yield from self.writer.drafts(row, self._count, spent)))
        return (yield from row.pruned(success)) if success and self.writer.edits_stand_alone else success
