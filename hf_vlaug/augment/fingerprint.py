"""Let `datasets` fingerprint an attack by a digest, where it would pickle every weight of three models."""

from typing import Any

from datasets.utils._dill import pklregister  # Private: tests/augment/test_fingerprint.py guards it.

from hf_vlaug.attacks.base import Attack


def fingerprint_by_digest(attack_class: type[Attack]) -> None:
    """Affects only the pickler that `datasets` hashes with. Workers and `pickle` still get the whole attack."""
    pklregister(attack_class)(_save_identity)


def _save_identity(pickler: Any, attack: Attack) -> None:
    pickler.save(attack._identity())
