"""Let `datasets` fingerprint an attack by a digest, where it would pickle every weight of three models."""

from typing import Any, Protocol

from datasets.utils._dill import pklregister  # Private: tests/augment/test_fingerprint.py guards it.


class Identified(Protocol):
    def _identity(self) -> tuple[object, ...]: ...


def fingerprint_by_digest(kind: type[Identified]) -> None:
    """Affects only the pickler that `datasets` hashes with. Workers and `pickle` still get the whole attack."""
    pklregister(kind)(_save_identity)


def _save_identity(pickler: Any, value: Identified) -> None:
    pickler.save(value._identity())
