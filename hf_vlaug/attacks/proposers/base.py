"""A proposer is one kind of edit. It says which words could stand at a place; a search chooses among them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_vlaug.attacks.language_model import MaskedLM
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site

Offer = dict[str, float]  # Words, the preferred first. A weight under 1 marks one that may fit less well.


class Supplies(NamedTuple):
    """What `VLAttack` makes a proposer from. `load_masked_lm` gives None where no word will be asked for."""

    victim: Any
    top_k: int
    load_masked_lm: Callable[[], MaskedLM | None]


class Proposer(ABC):
    most_sites: int | None = None  # That a search should ask about in one step, where each costs a model's pass.

    def propose(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor] = ()
    ) -> Steps[list[Offer]]:
        """Return an offer for each site. `gradients` has the victim's at each, if the search has taken them."""
        offers, protection = (yield from self.offers(row, draft, sites, gradients)), row.rules.protection
        if not protection:
            return offers
        return [{word: weight for word, weight in offer.items() if protection.allows(word)} for offer in offers]

    @abstractmethod
    def offers(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[Offer]]: ...

    def has_offers(self, draft: Draft, site: Site) -> bool:
        """Tell, with no model's pass, whether a site is worth asking about."""
        return True

    def phrases(self, row: TextRow) -> list[Change]:
        """Return edits that add several words, each at an exact site."""
        return []

    def digest(self) -> str | None:
        """Return a hash of the models and tables that the offers depend on."""
        return None

    def reset(self, device: torch.device) -> None:  # noqa: B027
        """Get ready for one call of an attack."""
