"""The pool of a slower attack's examples: how they join a batch, are refreshed, and outlast a resumed run.

What is saved lives in the Trainer's state, so every checkpoint has it. Checkpoints get published, so it says where
rows stand in the data and how they were edited, but never holds the rows. A file of our own would not do: a callback
is not told which checkpoint is resumed, and its turn to save comes after a push to the Hub has begun.
"""

import base64
import json
import random
import time
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import xxhash
from accelerate.utils import gather_object
from rapidfuzz.distance import Levenshtein
from torch.utils.data import DataLoader
from transformers import Trainer, TrainerState

from hf_vlaug.attacks.base import Attack
from hf_vlaug.training.callback.attacking import AttackedDataRow, attack_together
from hf_vlaug.training.callback.settings import Schedule
from hf_vlaug.training.callback.token_rows import DataRow, Place, TokenRow, draw_share, is_stream, read_again
from hf_vlaug.training.callback.trainer_access import randomness_kept

_MOST_LOANS = 2  # Of one example to other rows, on average. A label with few would have them learnt by heart.
_FORMAT_VERSION = 2
_KEY = "hf_vlaug"  # Under the callback's class name, Trainer would rebuild the callback and lose its attack.
_CHECKS = 2**16  # Enough to notice other data, and too few to confirm a guess at a row.


def key_of(clean: TokenRow) -> int:
    return xxhash.xxh3_64_intdigest(repr((clean.ids, clean.label)).encode())


class Pool:
    """Maps the key of a clean row to its adversarial version."""

    def __init__(self, entries: Iterable[tuple[int, TokenRow]] = ()) -> None:
        self.entries = dict(entries)
        self._by_label = defaultdict(list)
        for example in self.entries.values():
            self._by_label[example.label].append(example)

    def examples_for(
        self, rows: Sequence[TokenRow], share: float, rows_to_come: int, rng: random.Random
    ) -> dict[int, TokenRow]:
        """Give `share` of the places in `rows` an example: that row's own if possible, or else one of its label.

        `rows_to_come` is how many rows this pool will meet in all.
        """
        own = [self.entries.get(key_of(row)) for row in rows]
        loans = {
            label: int(_MOST_LOANS * len(examples) * len(rows) / rows_to_come + rng.random())
            for label, examples in self._by_label.items()
        }
        chosen: dict[int, TokenRow] = {}
        wanted = int(share * len(rows) + rng.random())
        for place in sorted(rng.sample(range(len(rows)), len(rows)), key=lambda place: own[place] is None):
            example, label = own[place], rows[place].label
            if example is None and loans.get(label):
                example = rng.choice(self._by_label[label])
                loans[label] -= 1
            if example and len(chosen) < wanted:
                chosen[place] = example
        return chosen


class PoolKeeper:
    """Refreshes the pool when that is due, and keeps the Trainer's state up to date with it."""

    def __init__(self, trainer: Trainer, loader: DataLoader, schedule: Schedule) -> None:
        self._trainer, self._loader, self._schedule = trainer, loader, schedule
        self._pool = Pool()
        self._recent: list[DataRow] = []  # A stream's latest rows, which the next refresh attacks.
        self._saved: dict[str, Any] = {
            "format_version": _FORMAT_VERSION,
            "refreshed_at": None,
            "batches": 0,
            "pool": _pack([]),
            "recent": [],
        }
        if stored := trainer.state.stateful_callbacks.get(_KEY):
            self._resume(stored)
        trainer.state.stateful_callbacks[_KEY] = self._saved

    def examples_for(self, rows: Sequence[TokenRow], rng: random.Random) -> dict[int, TokenRow]:
        if (refreshed_at := self._saved["refreshed_at"]) is None:
            return {}
        return self._pool.examples_for(rows, self._schedule.ratio, self._schedule.rows_until_next(refreshed_at), rng)

    def keep_fresh(self, attack: Attack, rows: list[TokenRow], step: int, number: int) -> None:
        """Call this for each batch. `number` is its place within the optimizer step."""
        due = self._schedule.next_refresh(self._saved["refreshed_at"])
        if is_stream(self._loader):  # Only the first rank's state is saved, so it needs all ranks' rows.
            self._note_batch(gather_object(rows) if self._schedule.is_lately(step, due) else [])
        if number == 0 and step >= due:
            started = time.perf_counter()
            with randomness_kept(self._trainer.args.device):
                outcomes = attack_together(attack, self._trainer, self._share_to_attack(step))
            found = [(place, row, example) for (place, row), _, example, _ in outcomes if example]
            self._pool, self._recent = Pool((key_of(row), example) for _, row, example in found), []
            entries = ((*_name(place, row), _edits(row, example)) for place, row, example in found if place)
            self._saved.update(refreshed_at=step, pool=_pack(entries), recent=[])
            self._report(outcomes, time.perf_counter() - started, attack.info.verifies)

    def _note_batch(self, rows: Sequence[TokenRow]) -> None:
        number = self._saved["batches"]
        self._saved["batches"] += 1
        if rows:
            self._recent += (DataRow((number, at), row) for at, row in enumerate(rows))
            self._saved["recent"].append(_pack(_name((number, at), row) for at, row in enumerate(rows)))

    def _share_to_attack(self, step: int) -> list[DataRow]:
        args, count = self._trainer.args, self._schedule.rows_to_attack(step)
        if is_stream(self._loader):
            return self._recent[-count:][args.process_index :: args.world_size]
        return draw_share(self._trainer, self._loader, count, random.Random(repr((args.seed, step))))

    def _report(self, outcomes: list[AttackedDataRow], seconds: float, is_verified: bool) -> None:
        counts = Counter(outcome.status for outcome in outcomes)
        if counts["unreadable"] > len(outcomes) / 4:
            warnings.warn(
                f"{counts['unreadable']} of {len(outcomes)} rows could not be attacked, as decoding and encoding them "
                "gives other ids. Were they made by this tokenizer, with its special tokens?",
                stacklevel=1,
            )
        rate = {"adv/success_rate": counts["success"] / max(counts["success"] + counts["failed"], 1)}
        self._trainer.log(
            {
                **(rate if is_verified else {}),
                "adv/pool_size": len(self._pool.entries),
                "adv/edit_rate": fmean([outcome.edit_rate for outcome in outcomes if outcome.example] or [0]),
                "adv/seconds": seconds,
                "adv/rows": len(outcomes),
                "adv/unreadable_rows": counts["unreadable"],
            }
        )

    def _resume(self, stored: dict[str, Any]) -> None:
        """Fetch the rows that a checkpoint names, and make their edits again."""
        if stored["format_version"] > _FORMAT_VERSION:
            raise ValueError("This checkpoint was saved by a newer hf-vlaug. Upgrade the package to resume from it.")
        pooled, recent = _unpack(stored["pool"]), [entry for chunk in stored["recent"] for entry in _unpack(chunk)]
        if stored["format_version"] == 1:  # It has whole rows. They serve out their period, and are not saved again.
            self._pool = Pool((key, _token_row(*row)) for key, row in pooled)
            self._recent = [DataRow(None, _token_row(*row)) for row in recent]
            self._saved["refreshed_at"] = stored["refreshed_at"]
            return
        self._saved = stored
        if not (wanted := {tuple(entry[:3]) for entry in pooled + recent}):
            return
        with randomness_kept(self._trainer.args.device):
            rows = read_again(self._trainer, self._loader, {name[:2] for name in wanted})
        found = {name: row for place, row in rows.items() if (name := _name(place, row)) in wanted}
        if lost := len(wanted) - len(found):
            warnings.warn(
                f"{lost} of the {len(wanted)} rows that this checkpoint's pool names are not where they were in the "
                "training data. AdversarialCallback goes without them until its next refresh.",
                stacklevel=1,
            )
        edited = ((found.get(tuple(name)), edits) for *name, edits in pooled)
        self._pool = Pool((key_of(row), _with_edits(row, edits)) for row, edits in edited if row)
        self._recent = [DataRow(name[:2], found[name]) for name in map(tuple, recent) if name in found]


def forget_pool(state: TrainerState) -> None:
    """Keep the edited words out of the `trainer_state.json` that users publish beside a finished model."""
    state.stateful_callbacks.pop(_KEY, None)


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


def _token_row(ids: list[int], type_ids: list[int], label: int | None) -> TokenRow:
    return TokenRow(tuple(ids), tuple(type_ids), label)


def _pack(items: Iterable[object]) -> str:
    """Trainer would give each number a line of its own."""
    return base64.b64encode(zlib.compress(json.dumps(list(items)).encode())).decode()


def _unpack(packed: str) -> list[Any]:
    try:
        return json.loads(zlib.decompress(base64.b64decode(packed)))  # zlib has a checksum.
    except (zlib.error, ValueError):
        raise ValueError("The adversarial rows in this checkpoint are damaged. Resume from another one.") from None
