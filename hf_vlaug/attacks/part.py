"""What searches, rankers and proposers share."""

from collections.abc import Sequence

import torch
from torch import Tensor


class SearchPart:
    """A part of an attack that may hold models, or other parts."""

    _parts: Sequence["SearchPart"] = ()

    def __init__(self, *parts: "SearchPart | None") -> None:
        self._parts = [part for part in parts if part]

    def reset(self, device: torch.device) -> None:
        """Get ready for one call of an attack. The victim is borrowed."""
        for part in self._parts:
            part.reset(device)

    def digests(self) -> tuple[object, ...]:
        """Return a hash of each model and table that its results depend on."""
        return tuple(digest for part in self._parts for digest in part.digests())

    def fitted(self) -> dict[str, Tensor]:
        """Return what it has fitted to the victim, to be saved."""
        return {name: tensor for part in self._parts for name, tensor in part.fitted().items()}

    @property
    def blank(self) -> Tensor | None:
        """The embedding that it puts in a gap to take a gradient there, once it has been reset."""
        return next((part.blank for part in self._parts if part.blank is not None), None)
