"""The steps of `hf-vlaug harden`, in their order. The slow ones keep their work beside the output, for resuming."""

import json
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from datasets import Dataset

from hf_vlaug.auditing.deployed import goal_for
from hf_vlaug.auditing.row_tests import AuditRunner
from hf_vlaug.auditing.sample import label_names_in
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.data.found_columns import FoundColumns
from hf_vlaug.hardening.card import card_of
from hf_vlaug.hardening.check import BeforeAfterCheck, BeforeAndAfter, Checked, changed_words
from hf_vlaug.hardening.options import HardenOptions
from hf_vlaug.hardening.rows import HardeningRows, with_answers
from hf_vlaug.hardening.tuning import count_steps, move_back, tune
from hf_vlaug.hub.card import Card
from hf_vlaug.repair.probing import moving_words
from hf_vlaug.repair.tokenizer import check_can_be_hardened, repairing, rules_of
from hf_vlaug.runtime.console import loading_models, tell
from hf_vlaug.runtime.processes import Process
from hf_vlaug.text.languages import check_language
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.loading import load_victim
from hf_vlaug.victims.translator import translates
from hf_vlaug.victims.wrapping import as_victim

_MOST_TEXTS_LISTED = 50_000


@dataclass(frozen=True)
class HardeningPlan:
    """`data` is None where no rows were given."""

    model: str
    output: Path
    device: str | None
    data: tuple[Dataset, FoundColumns] | None
    options: HardenOptions


class Hardened(NamedTuple):
    figures: BeforeAndAfter
    changes: Counter[tuple[str, str]]
    card: Card


def harden(plan: HardeningPlan, process: Process, work: Path) -> Hardened | None:
    """Write the hardened model. Only the main process does so, and gets the result."""
    options, console = plan.options, process.console
    rows = plan.data and HardeningRows(*plan.data, options.seed)
    if rows:
        check_language(chain.from_iterable(rows.texts()), options.language)
        if rows.blank:
            tell(console, f"Left out {rows.blank} rows that lack a text.")
    with loading_models(console.quiet):
        model, tokenizer = _load(plan, process)
        before = _tests(plan, model, tokenizer)
    steps = count_steps(len(rows.tuned_on), options, process.count) if rows else 0
    used = steps * options.batch_size * process.count
    tuning_rows = rows.tuning_rows(rows.tuned_on[:used], before) if rows and used else []
    _clear_other_work(work, (before.victim.identity(), rows and rows.digest(), options, process.count), process)

    def find_words() -> list[str]:
        victim = _victim(plan, model, tokenizer)
        return moving_words(victim, options.language, console.quiet) if options.language else []

    def kept_words() -> list[str]:
        return _kept(work / "words.json", find_words)

    check = BeforeAfterCheck(rows, () if rows else kept_words(), before, options) if process.is_main else None
    earlier = check and check.run(before, "Checking the model as it is", console.quiet)
    words = process.gather(kept_words() if process.is_main else [])[0]
    texts = chain.from_iterable(rows.texts()) if rows else ()
    with console.status("Writing the tokenizer's rules"):
        repaired = repairing(tokenizer, texts, words, options.language, options.protected_words)
    if check and rows and not rows.has_labels:  # Where a word is repaired, the old answer is no standard.
        tidy = rows.held_out_and_tidy(rules_of(repaired.backend_tokenizer).normalize_str)
        if tidy and tidy != rows.held_out:
            rows.held_out = tidy
            check = BeforeAfterCheck(rows, (), before, options)
            earlier = check.run(before, "Checking the model on tidy rows", console.quiet)
    after = check and check.run(_tests(plan, model, repaired), "Checking the new tokenizer", console.quiet)
    if steps:
        victim = _victim(plan, model, repaired)
        tune(victim, with_answers(tuning_rows, victim, console.quiet), steps, options, process, work)
    if not (check and earlier and after):
        return None
    kept = 1.0
    if steps:
        after, kept = _checked_tuning(plan, process, check, after, model, repaired)
    figures = check.compared(earlier, after)
    card = card_of(plan.model, before.info.task, options, figures, steps, kept, bool(rows and rows.has_labels))
    shutil.rmtree(staged := work / "model", ignore_errors=True)
    model.save_pretrained(staged)
    repaired.save_pretrained(staged)
    card.save(staged)
    staged.replace(plan.output)
    tell(console, f"Wrote {plan.output}.")
    listed = islice(chain.from_iterable(rows.texts()), _MOST_TEXTS_LISTED) if rows else ()
    return Hardened(figures, changed_words(repaired, listed), card)


def _checked_tuning(
    plan: HardeningPlan, process: Process, check: BeforeAfterCheck, untuned: Checked, model: Any, tokenizer: Any
) -> tuple[Checked, float]:
    """Take back half of a tuning that leans to or from a class, and then all of it. Return the share that is kept."""
    console = process.console
    for kept, (back, how_much) in {1.0: (0.5, "half"), 0.5: (1.0, "the rest")}.items():
        tuned = check.run(_tests(plan, model, tokenizer), "Checking the tuned model", console.quiet)
        if not (leaning := check.compared(untuned, tuned).leaning()):
            return tuned, kept
        tell(console, f"Tuning made the model answer {leaning}, so {how_much} of its change is taken back.")
        with loading_models(console.quiet):
            move_back(model, _load(plan, process)[0], back)
    return untuned, 0.0


def _load(plan: HardeningPlan, process: Process) -> tuple[Any, Any]:
    """An adapter is merged, so that the result is a plain folder."""
    model, tokenizer = load_victim(plan.model, process.device(plan.device))
    if translates(model):
        raise ValueError("harden is for classifiers and taggers, and this is a translation model.")
    check_can_be_hardened(tokenizer)
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise ValueError("a tuned prompt cannot be merged into its model. Give its tokenizer to harden_tokenizer.")
    return model.merge_and_unload() if hasattr(model, "merge_and_unload") else model, tokenizer


def _victim(plan: HardeningPlan, model: Any, tokenizer: Any) -> ClassifierVictim:
    victim = as_victim(model, tokenizer, None, plan.options.class_names, None, plan.options.multi_label)
    assert isinstance(victim, ClassifierVictim)
    return victim


def _tests(plan: HardeningPlan, model: Any, tokenizer: Any) -> AuditRunner:
    victim, options = _victim(plan, model, tokenizer), plan.options.for_the_check()
    return AuditRunner(victim, goal_for(victim, options, plan.data and label_names_in(*plan.data)), options)


def _clear_other_work(work: Path, origin: object, process: Process) -> None:
    """Saved work goes on only with the same model, rows and options."""
    digest = xxhash.xxh3_128_hexdigest(repr(origin).encode())
    if process.local_rank == 0 and _kept(work / "origin.json", lambda: digest) != digest:
        tell(process.console, f"The work in {work} is of another model, or other rows or flags. Starting afresh.")
        for folder in filter(Path.is_dir, work.iterdir()):
            shutil.rmtree(folder)
        for file in work.glob("*.json"):
            file.unlink()
        _kept(work / "origin.json", lambda: digest)
    process.gather(None)


def _kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.is_file():
        made = json.dumps(make()).encode()
        with appearing_whole(path) as file:
            file.write(made)
    return json.loads(path.read_bytes())
