"""What the callback must remember in order to resume. It lives in the Trainer's state, so every checkpoint has it.

A file of our own would not do: a callback is not told which checkpoint is resumed, and its turn to save comes
after a push to the Hub has begun.
"""

import base64
import json
import zlib
from collections.abc import Iterable
from typing import Any

from transformers import TrainerState

from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.pool import Pool

_FORMAT_VERSION = 1
_KEY = "hf_vlaug"  # Under the callback's class name, Trainer would rebuild the callback and lose its attack.


class SavedPool:
    def __init__(self, state: TrainerState) -> None:
        self._state = state
        fresh: dict[str, Any] = {
            "format_version": _FORMAT_VERSION,
            "refreshed_at": None,
            "pool": _pack([]),
            "recent": [],
        }
        self._stored: dict[str, Any] = state.stateful_callbacks.setdefault(_KEY, fresh)
        if self._stored["format_version"] > _FORMAT_VERSION:
            raise ValueError("This checkpoint was saved by a newer hf-vlaug. Upgrade the package to resume from it.")
        self.pool = Pool((key, _token_row(*row)) for key, row in _unpack(self._stored["pool"]))

    @property
    def refreshed_at(self) -> int | None:
        return self._stored["refreshed_at"]

    def keep_pool(self, pool: Pool, step: int) -> None:
        self.pool = pool
        self._stored.update(
            refreshed_at=step, pool=_pack((key, row[:3]) for key, row in pool.entries.items()), recent=[]
        )

    def add_recent(self, rows: Iterable[TokenRow]) -> None:
        self._stored["recent"].append(_pack(row[:3] for row in rows))

    def recent(self) -> list[TokenRow]:
        return [_token_row(*row) for chunk in self._stored["recent"] for row in _unpack(chunk)]

    def forget(self) -> None:
        """Keep training rows out of the `trainer_state.json` that users publish beside a finished model."""
        self._state.stateful_callbacks.pop(_KEY, None)


def _token_row(ids: list[int], type_ids: list[int], label: int) -> TokenRow:
    return TokenRow(tuple(ids), tuple(type_ids), label)


def _pack(items: Iterable[object]) -> str:
    """Trainer would give each token a line of its own."""
    return base64.b64encode(zlib.compress(json.dumps(list(items)).encode())).decode()


def _unpack(packed: str) -> list[Any]:
    try:
        return json.loads(zlib.decompress(base64.b64decode(packed)))  # zlib has a checksum.
    except (zlib.error, ValueError):
        raise ValueError("The adversarial rows in this checkpoint are damaged. Resume from another one.") from None
