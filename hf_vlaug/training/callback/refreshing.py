"""Keep the pool of a slower attack's examples fresh."""

import random
import time
import warnings
from collections import Counter
from functools import partial
from statistics import fmean

from accelerate.utils import gather_object
from torch.utils.data import DataLoader
from transformers import Trainer

from hf_vlaug.attacks.base import Attack
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.data_rows import DataRow, draw_share, is_stream, read_again
from hf_vlaug.training.callback.host import randomness_kept
from hf_vlaug.training.callback.rounds import AttackedRow, attack_together
from hf_vlaug.training.callback.saved_pool import SavedPool
from hf_vlaug.training.callback.schedule import Schedule


class Refresher:
    def __init__(self, trainer: Trainer, loader: DataLoader, schedule: Schedule, saved: SavedPool) -> None:
        self._trainer, self._loader, self._schedule, self._saved = trainer, loader, schedule, saved
        with randomness_kept(trainer.args.device):
            saved.restore(partial(read_again, trainer, loader))

    def keep_fresh(self, attack: Attack, rows: list[TokenRow], step: int, number: int) -> None:
        due = self._schedule.next_refresh(self._saved.refreshed_at)
        if is_stream(self._loader):  # Only the first rank's state is saved.
            self._saved.count_batch(gather_object(rows) if self._schedule.is_lately(step, due) else [])
        if number == 0 and step >= due:
            started = time.perf_counter()
            with randomness_kept(self._trainer.args.device):
                outcomes = attack_together(attack, self._trainer, self._share_to_attack(step))
            self._saved.keep_pool([(o.source, o.example) for o in outcomes if o.example], step)
            self._report(outcomes, time.perf_counter() - started, attack.info.verifies)

    def _share_to_attack(self, step: int) -> list[DataRow]:
        args, count = self._trainer.args, self._schedule.rows_to_attack(step)
        if is_stream(self._loader):
            return self._saved.recent[-count:][args.process_index :: args.world_size]
        return draw_share(self._trainer, self._loader, count, random.Random(repr((args.seed, step))))

    def _report(self, outcomes: list[AttackedRow], seconds: float, is_verified: bool) -> None:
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
                "adv/pool_size": len(self._saved.pool),
                "adv/edit_rate": fmean([outcome.edit_rate for outcome in outcomes if outcome.example] or [0]),
                "adv/seconds": seconds,
                "adv/rows": len(outcomes),
                "adv/unreadable_rows": counts["unreadable"],
            }
        )
