"""What the callback must remember in order to resume. It lives in the Trainer's state, so every checkpoint has it.

Checkpoints get published, so this is where rows stand in the data and how they were edited, but never the rows.
A file of our own would not do: a callback is not told which checkpoint is resumed, and its turn to save comes
after a push to the Hub has begun.
"""

import base64
import json
import warnings
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from rapidfuzz.distance import Levenshtein
from transformers import TrainerState

from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.data_rows import DataRow, Place
from hf_vlaug.training.callback.pool import Pool, key_of

_FORMAT_VERSION = 2
_KEY = "hf_vlaug"  # Under the callback's class name, Trainer would rebuild the callback and lose its attack.
_CHECKS = 2**16  # Enough to notice other data, and too few to confirm a guess at a row.


class SavedPool:
    """`recent` has a stream's latest rows, which the next refresh attacks."""

    def __init__(self, state: TrainerState) -> None:
        self._state, self.pool = state, Pool()
        self.recent: list[DataRow] = []
        fresh: dict[str, Any] = {
            "format_version": _FORMAT_VERSION,
            "refreshed_at": None,
            "batches": 0,
            "pool": _pack([]),
            "recent": [],
        }
        stored: dict[str, Any] = state.stateful_callbacks.get(_KEY, fresh)
        if stored["format_version"] > _FORMAT_VERSION:
            raise ValueError("This checkpoint was saved by a newer hf-vlaug. Upgrade the package to resume from it.")
        if stored["format_version"] == 1:  # It has whole rows. They serve out their period, and are not saved again.
            self.pool = Pool((key, _token_row(*row)) for key, row in _unpack(stored["pool"]))
            self.recent = [DataRow(None, _token_row(*row)) for chunk in stored["recent"] for row in _unpack(chunk)]
            stored = fresh | {"refreshed_at": stored["refreshed_at"]}
        self._stored = state.stateful_callbacks[_KEY] = stored

    @property
    def refreshed_at(self) -> int | None:
        return self._stored["refreshed_at"]

    def restore(self, read: Callable[[Collection[Place]], Mapping[Place, TokenRow]]) -> None:
        """Fetch the rows that a checkpoint names, and make their edits again."""
        pooled = _unpack(self._stored["pool"])
        recent = [entry for chunk in self._stored["recent"] for entry in _unpack(chunk)]
        if not (wanted := {tuple(entry[:3]) for entry in pooled + recent}):
            return
        rows = read({name[:2] for name in wanted})
        found = {name: row for place, row in rows.items() if (name := _name(place, row)) in wanted}
        if lost := len(wanted) - len(found):
            warnings.warn(
                f"{lost} of the {len(wanted)} rows that this checkpoint's pool names are not where they were in the "
                "training data. AdversarialCallback goes without them until its next refresh.",
                stacklevel=1,
            )
        edited = ((found.get(tuple(name)), edits) for *name, edits in pooled)
        self.pool = Pool((key_of(row), _with_edits(row, edits)) for row, edits in edited if row)
        self.recent = [DataRow(name[:2], found[name]) for name in map(tuple, recent) if name in found]

    def keep_pool(self, examples: Sequence[tuple[DataRow, TokenRow]], step: int) -> None:
        self.pool, self.recent = Pool((key_of(row), example) for (_, row), example in examples), []
        entries = ((*_name(place, row), _edits(row, example)) for (place, row), example in examples if place)
        self._stored.update(refreshed_at=step, pool=_pack(entries), recent=[])

    def count_batch(self, recent: Sequence[TokenRow]) -> None:
        """Note a stream's next batch, with all ranks' rows if a refresh will need them."""
        number = self._stored["batches"]
        self._stored["batches"] += 1
        if recent:
            self.recent += (DataRow((number, at), row) for at, row in enumerate(recent))
            self._stored["recent"].append(_pack(_name((number, at), row) for at, row in enumerate(recent)))

    def forget(self) -> None:
        """Keep the edited words out of the `trainer_state.json` that users publish beside a finished model."""
        self._state.stateful_callbacks.pop(_KEY, None)


def _name(place: Place, row: TokenRow) -> tuple[int, int, int]:
    return *place, key_of(row) % _CHECKS


def _edits(row: TokenRow, example: TokenRow) -> list[list[Any]]:
    old, new = (list(zip(own.ids, own.type_ids or [0] * len(own.ids), strict=True)) for own in (row, example))
    return [
        [start, end, example.ids[first:last], example.type_ids[first:last]]
        for kind, start, end, first, last in Levenshtein.opcodes(old, new).as_list()
        if kind != "equal"
    ]


def _with_edits(row: TokenRow, edits: list[list[Any]]) -> TokenRow:
    ids, type_ids = list(row.ids), list(row.type_ids)
    for start, end, new_ids, new_type_ids in reversed(edits):
        ids[start:end], type_ids[start:end] = new_ids, new_type_ids
    return _token_row(ids, type_ids, row.label)


def _token_row(ids: list[int], type_ids: list[int], label: int) -> TokenRow:
    return TokenRow(tuple(ids), tuple(type_ids), label)


def _pack(items: Iterable[object]) -> str:
    """Trainer would give each number a line of its own."""
    return base64.b64encode(zlib.compress(json.dumps(list(items)).encode())).decode()


def _unpack(packed: str) -> list[Any]:
    try:
        return json.loads(zlib.decompress(base64.b64decode(packed)))  # zlib has a checksum.
    except (zlib.error, ValueError):
        raise ValueError("The adversarial rows in this checkpoint are damaged. Resume from another one.") from None
