"""Keep an example only if a second judge still gives its label, and is nearly as sure of it. A judge is a victim."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from hf_vlaug.data.labels import spell_label
from hf_vlaug.guards.base import Candidate, Guard
from hf_vlaug.runtime.internals import zero_shot_settings
from hf_vlaug.runtime.loading import HELPER_LOCK, shared_helper
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.victims.answers import BestClassReader
from hf_vlaug.victims.base import best_class
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.heads import SingleLogitVictim
from hf_vlaug.victims.loading import load_victim
from hf_vlaug.victims.prompted import HYPOTHESIS, ZeroShotVictim, entailment_class
from hf_vlaug.victims.wrapping import as_victim, is_pipeline

# A search stops just inside whatever boundary it is given, where a judge is often wrong. Tuned on SST-2's dev rows.
_LEAST_LEAD = 0.75  # As a share of the original's.
_NEAR_TIE = 0.05  # Of the largest logit. Half precision may have turned a closer call.
_SHORTEST_FORM = 3


class JudgesAnswer(NamedTuple):
    """`label` is None for an answer that is no class of the victim's. `lead` is its logit less the next best's."""

    label: int | None
    lead: float = 0.0


class LabelGuard(Guard):
    name = "label"

    def __init__(
        self, source: Any, class_names: Mapping[int, str] | None, batch_tokens: int | None, device: torch.device
    ) -> None:
        if class_names is None:
            raise ValueError("label_model is for classifiers. A translation has no label for it to give.")
        names = [str(name) for _, name in sorted(class_names.items())]
        with HELPER_LOCK:
            self._judge, self._numbers = _as_judge(source, names, batch_tokens, device)
        self._rulings: dict[Texts, JudgesAnswer] = {}

    def __call__(self, candidates: list[Candidate]) -> list[bool]:
        self.rulings([candidate.texts for candidate in candidates])
        if isinstance(self._judge, ClassifierVictim):  # Of a function only the class counts.
            self.rulings([c.originals for c in candidates if self._rulings[c.texts].label == c.target])
        return list(map(self._holds, candidates))

    def rulings(self, rows: list[Texts]) -> list[JudgesAnswer]:
        if fresh := [texts for texts in dict.fromkeys(rows) if texts not in self._rulings]:
            self._rulings.update(zip(fresh, self._ask(fresh), strict=True))
        return [self._rulings[texts] for texts in rows]

    def digest(self) -> object:
        return self._judge.identity(), self._numbers, _LEAST_LEAD

    def reset(self, device: torch.device) -> None:
        self._rulings.clear()

    def _holds(self, candidate: Candidate) -> bool:
        now, before = self._rulings[candidate.texts], self._rulings.get(candidate.originals, JudgesAnswer(None))
        least = _LEAST_LEAD * before.lead if before.label == candidate.target else 0
        return now.label == candidate.target and now.lead >= least

    def _ask(self, rows: list[Texts]) -> list[JudgesAnswer]:
        if isinstance(judge := self._judge, FunctionVictim):
            with judge.borrowed():
                return [JudgesAnswer(best_class(row)) for row in judge.outputs(rows)]
        if len(rows[0]) not in judge.side_counts:  # Zero-shot reads a pair as two lines.
            rows = [("\n".join(texts),) for texts in rows]
        with HELPER_LOCK, judge.borrowed():
            scores = np.array(judge.outputs(rows))
            size = 1 if isinstance(judge, SingleLogitVictim) else np.abs(scores).max(axis=1)
            if not judge.is_always_exact and (close := np.flatnonzero(_leads(scores) < _NEAR_TIE * size).tolist()):
                scores[close] = judge.outputs([rows[index] for index in close], exact=True)
        return list(map(JudgesAnswer, [self._numbers[best] for best in scores.argmax(axis=1)], _leads(scores).tolist()))


def _leads(scores: np.ndarray) -> np.ndarray:
    second, first = np.sort(scores)[:, -2:].T
    return first - second


def _as_judge(
    source: Any, names: list[str], batch_tokens: int | None, device: torch.device
) -> tuple[ClassifierVictim | FunctionVictim, Sequence[int | None]]:
    """Return the judge and, for each of its classes, the number of that class among the victim's `names`."""
    settings, is_zero_shot = {}, False
    if isinstance(source, str | os.PathLike):
        source = shared_helper(load_victim, source, device)
    elif is_pipeline(source):
        if source.task not in ("text-classification", "sentiment-analysis", "zero-shot-classification"):
            raise ValueError(f'label_model is a pipeline for "{source.task}". It must classify texts.')
        settings, is_zero_shot = zero_shot_settings(source), source.task == "zero-shot-classification"
        source = source.model, source.tokenizer
    elif isinstance(source, torch.nn.Module):
        raise TypeError("a label_model in memory needs its tokenizer. Pass label_model=(model, tokenizer).")
    elif callable(source):
        return FunctionVictim(source, names, batch_tokens, reader=BestClassReader), list(range(len(names)))
    if not isinstance(source, tuple) or not hasattr(source[0], "config"):
        raise TypeError(f"label_model must be a model's name, a pipeline or a function, not {source!r:.80}.")

    model, tokenizer = source
    own = [str(name) for _, name in sorted(model.config.id2label.items())]
    if len(own) == 1:
        return SingleLogitVictim(model, tokenizer, batch_tokens), _sides_of_logit(own[0], names)
    if is_zero_shot or (entailment_class(own) is not None and entailment_class(names) is None):
        words = _class_words(names, settings.get("candidate_labels"))
        template = settings.get("hypothesis_template", HYPOTHESIS)
        judge = ZeroShotVictim(model, tokenizer, batch_tokens, {word: word for word in words}, template)
        return judge, list(words.values())
    if (classifier := as_victim(model, tokenizer, batch_tokens)).labelling != "class":
        raise ValueError("label_model must pick one class a text, but it gives several labels, or tags.")
    return classifier, _matched(own, names)


def _are_unnamed(names: Iterable[str]) -> bool:
    return all(re.fullmatch(r"(?i)(label_)?\d+", name) for name in names)


def _matched(own: list[str], names: list[str]) -> list[int | None]:
    """The judge may have further classes, such as "neutral", but it must have each of the victim's."""
    places = [_place(name, own) for name in names]
    if None not in places and len(set(places)) == len(places):
        return [places.index(number) if number in places else None for number in range(len(own))]
    if len(own) == len(names) and (_are_unnamed(own) or _are_unnamed(names)):  # Then only the order is known.
        return list(range(len(own)))
    raise ValueError(
        f"label_model has the classes {quoted_list(own)}, but the victim has {quoted_list(names)}. "
        "Rename them in its config.id2label, or pass a function that gives the victim's."
    )


def _sides_of_logit(name: str, names: list[str]) -> list[int | None]:
    """Return the victim's class for a logit under 0, and above. It speaks for the class it names, or the second."""
    above = 1 if _are_unnamed([name]) or _are_unnamed(names) else _place(name, names)
    if above is None or len(names) != 2:
        raise ValueError(
            f'label_model has one logit, for "{name}", but the victim has {quoted_list(names)}. It must name one of '
            "two classes. Rename it in its config.id2label, or pass a function that gives the victim's."
        )
    return [1 - above, above]


def _place(name: str, others: list[str]) -> int | None:
    """Find a name as it is written, in another spelling, or shortened on either side, as "neg" is."""

    def plain(text: str) -> str:
        return spell_label(text).replace("_", " ")

    def is_short_form(other: str) -> bool:
        short, long = sorted([plain(name), plain(other)], key=len)
        return len(short) >= _SHORTEST_FORM and short.isalpha() and long.startswith(short)

    for fits in (name.__eq__, lambda other: plain(other) == plain(name), is_short_form):
        if len(found := [place for place, other in enumerate(others) if fits(other)]) == 1:
            return found[0]
    return None


def _class_words(names: list[str], candidate_labels: Sequence[str] | None) -> dict[str, int | None]:
    """Return the word of each zero-shot hypothesis, and the victim's class for it."""
    if candidate_labels:
        return dict(zip(candidate_labels, _matched(list(candidate_labels), names), strict=True))
    if _are_unnamed(names):
        raise ValueError(
            f"a zero-shot label_model reads the names of the victim's classes, and {quoted_list(names)} say nothing. "
            "Name them in the victim's config.id2label."
        )
    return {name.replace("_", " ").lower(): number for number, name in enumerate(names)}
