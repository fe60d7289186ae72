"""What an audit is asked to do, checked before any model is loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hf_vlaug.attacks.methods import VICTIM_ARGUMENTS
from hf_vlaug.attacks.source import Source
from hf_vlaug.attacks.vl.config import VLAttackConfig
from hf_vlaug.auditing.gate import Floor, read_floors
from hf_vlaug.auditing.stored import Baseline, read_baseline
from hf_vlaug.auditing.tests import MAX_EDITS, read_tests
from hf_vlaug.cli.choices import AttackChoice, AttackJob
from hf_vlaug.text.listing import quoted_list

# Two audits compare only if they agree in these.
COMPARED = ("max_edits", "max_queries", "seed", "language", "keyboard", "edit", "protected_words", "misspell_entities")
OPTIONS = (*COMPARED, "target", "batch_tokens", "precision", "thesaurus", "masked_lm", *VICTIM_ARGUMENTS)


@dataclass(frozen=True)
class AuditChoice(AttackChoice):
    """`held` is a victim in memory, and its tokenizer. `model` then only describes it."""

    writes_rows = False
    held: tuple[Any, Any] | None = None

    @classmethod
    def of(cls, model: str, device: Any, tests: Sequence[str] | None, options: Mapping[str, Any], held: Any) -> Any:
        if unknown := [name for name in options if name not in OPTIONS]:
            raise TypeError(f"unknown option {quoted_list(unknown)}; the options are {', '.join(OPTIONS)}.")
        known = {field.name for field in fields(VLAttackConfig)}
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in options.items()
            if name in known
        }
        settings |= {"language": None} if settings.get("language") == "other" else {}
        settings["max_edits"] = MAX_EDITS if settings.get("max_edits") is None else settings["max_edits"]
        helpers = {name: value for name, value in options.items() if name not in known and value is not None}
        has_synonyms = "thesaurus" in helpers or settings.get("language", "en") == "en"
        helpers["tests"] = read_tests(tests, has_synonyms)
        return cls(model, preset="typos", device=device, settings=settings, helpers=helpers, held=held)

    @property
    def has_a_config(self) -> bool:
        return self.held is None and super().has_a_config

    def load(self, device: str | None, is_quiet: bool = False) -> Source:
        if self.held is None:
            return super().load(device, is_quiet)
        return self._attack_class()(*self.held, self.preset, **self.settings, **self.helpers)

    def _attack_class(self) -> Any:
        from hf_vlaug.auditing.battery import Battery  # It imports torch.

        return Battery


class AuditPlan(NamedTuple):
    """`rows` is the most that are audited. `job` names the model and the data, and writes nothing."""

    job: AttackJob
    rows: int
    baseline: Baseline | None
    floors: list[Floor]

    @classmethod
    def checked(cls, job: AttackJob, rows: int, baseline: Path | Mapping[str, Any] | None, floors: Any) -> "AuditPlan":
        if not isinstance(rows, Integral) or rows < 1:
            raise ValueError(f"rows must be a whole number of at least 1, not {rows!r}.")
        tests, earlier = job.choice.helpers["tests"], None if baseline is None else read_baseline(baseline)
        if earlier:  # The rest is known only once the model is.
            earlier.check_settings({"tests": tests, "max_edits": job.choice.settings["max_edits"]})
        return cls(job, int(rows), earlier, read_floors(floors, tests))
