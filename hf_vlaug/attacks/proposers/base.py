"""A proposer says which edits could be made at a site. A search chooses among them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor

from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site

Offer = list[Change]


class Proposer(SearchPart, ABC):
    prefers_first = True  # Its offers come in order of preference.
    deletes_any_word = False

    @abstractmethod
    def sites(self, row: TextRow) -> list[Site]:
        """Return the sites at which it may have edits."""

    @abstractmethod
    def offers(self, row: TextRow, draft: Draft, sites: Sequence[Site]) -> Steps[list[Offer]]:
        """Return the edits at each site."""

    def next_try(self, changes: Sequence[Change], gains: Mapping[str, float]) -> int:
        """With no gradient to go by, choose among a site's edits from what the words tried so far have gained."""
        return 0


class WordProposer(Proposer):
    """Its edits put whole words in, and may change the meaning."""

    most_sites: int | None = None  # That a search should ask about in one step, where each costs a model's pass.
    edit_kinds: Iterable[str] = ("replace",)

    @abstractmethod
    def suggest(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[list[str]]]:
        """Return the words for each site, the best first. `gradients` has the victim's there, if they were taken."""

    def words(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor] = ()
    ) -> Steps[list[list[str]]]:
        found, protection = (yield from self.suggest(row, draft, sites, gradients)), row.rules.protection
        return [list(filter(protection.allows, words)) for words in found] if protection else found

    def sites(self, row: TextRow) -> list[Site]:
        return [site for site in row.sites if not site.is_gap or "insert" in self.edit_kinds]

    def offers(self, row: TextRow, draft: Draft, sites: Sequence[Site]) -> Steps[list[Offer]]:
        wanted = [site for site in sites if ("insert" if site.is_gap else "replace") in self.edit_kinds]
        words = dict(zip(wanted, (yield from self.words(row, draft, wanted)), strict=True))
        spellings = (map(site.spell, [*[""] * self._may_delete(site), *words.get(site, ())]) for site in sites)
        return [[(site, word) for word in dict.fromkeys(own)] for site, own in zip(sites, spellings, strict=True)]

    def _may_delete(self, site: Site) -> bool:
        return self.deletes_any_word and not site.is_gap
