"""Keep an example only if a second judge still gives its label, and is nearly as sure of it."""

import math
import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch

from hf_vlaug.data.labels import LabelMap, spell_label
from hf_vlaug.guards.base import Candidate, Guard
from hf_vlaug.runtime.internals import zero_shot_settings
from hf_vlaug.runtime.loading import HELPER_LOCK, shared_helper
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.listing import quoted_list
from hf_vlaug.victims.answers import class_written, refuse_unnamed_logit
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.function import AnswerLog
from hf_vlaug.victims.heads import SingleLogitVictim
from hf_vlaug.victims.loading import load_judge
from hf_vlaug.victims.prompted import HYPOTHESIS
from hf_vlaug.victims.tokens import tokenize

# A search stops just inside whatever boundary it is given, where a judge is often wrong. Tuned on SST-2's dev rows.
_LEAST_LEAD = 0.75  # As a share of the original's.
_SHORTEST_FORM = 3
_NEAR_TIE = 0.05  # Of the largest logit. Half precision may have turned a closer call.


class LabelGuard(Guard):
    name = "label"

    def __init__(
        self, source: Any, class_names: Mapping[int, str] | None, batch_tokens: int | None, device: torch.device
    ) -> None:
        if class_names is None:
            raise ValueError("label_model is for classifiers. A translation has no label for it to give.")
        self._judge = as_judge(source, class_names, batch_tokens, device)
        self._answers: dict[Texts, Ruling] = {}

    def __call__(self, candidates: list[Candidate]) -> list[bool]:
        self._ask([candidate.texts for candidate in candidates])
        if self._judge.is_graded:
            self._ask([c.originals for c in candidates if self._answers[c.texts].label == c.target])
        return list(map(self._holds, candidates))

    def _ask(self, rows: list[Texts]) -> None:
        if fresh := [texts for texts in dict.fromkeys(rows) if texts not in self._answers]:
            self._answers.update(zip(fresh, self._judge.rulings(fresh), strict=True))

    def _holds(self, candidate: Candidate) -> bool:
        now, before = self._answers[candidate.texts], self._answers.get(candidate.originals, Ruling(None))
        least = _LEAST_LEAD * before.lead if before.label == candidate.target else 0
        return now.label == candidate.target and now.lead >= least

    def digest(self) -> object:
        return self._judge.digest(), _LEAST_LEAD

    def reset(self, device: torch.device) -> None:
        self._answers.clear()


class Ruling(NamedTuple):
    """`label` is None for an answer that is no class of the victim's. `lead` is its logit less the next best's."""

    label: int | None
    lead: float = 0.0


class LabelJudge(ABC):
    is_graded = False  # Its rulings have a lead.

    @abstractmethod
    def rulings(self, rows: list[Texts]) -> list[Ruling]: ...

    @abstractmethod
    def digest(self) -> object: ...


def as_judge(source: Any, class_names: Mapping[int, str], batch_tokens: int | None, device: torch.device) -> LabelJudge:
    task, hypotheses = getattr(source, "task", None), {}
    if isinstance(source, str | os.PathLike):
        source = shared_helper(load_judge, source, device)
    elif isinstance(task, str) and hasattr(source, "tokenizer"):  # A pipeline. Its model runs faster in our batches.
        if task not in ("text-classification", "sentiment-analysis", "zero-shot-classification"):
            raise ValueError(f'label_model is a pipeline for "{task}". It must classify texts.')
        hypotheses, source = zero_shot_settings(source), (source.model, source.tokenizer)
    elif isinstance(source, torch.nn.Module):
        raise TypeError("a label_model in memory needs its tokenizer. Pass label_model=(model, tokenizer).")
    if not isinstance(source, tuple):
        if not callable(source):
            raise TypeError(f"label_model must be a model's name, a pipeline or a function, not {source!r:.80}.")
        return _FunctionJudge(source, class_names)
    has_one_logit = getattr(getattr(source[0], "config", None), "num_labels", None) == 1
    with HELPER_LOCK:
        classifier = (SingleLogitVictim if has_one_logit else ClassifierVictim)(source[0], source[1], batch_tokens)
    if has_one_logit:
        return _ClassifierJudge(classifier, _sides_of_logit(source[0].config.id2label[0], class_names))
    own = [str(name) for _, name in sorted(classifier.id2label.items())]
    entailment = next((number for number, name in enumerate(own) if name.casefold().startswith("entail")), None)
    is_inference = any(str(name).casefold().startswith("entail") for name in class_names.values())
    if entailment is not None and (task == "zero-shot-classification" or not is_inference):
        return _ZeroShotJudge(classifier, entailment, _hypotheses(class_names, **hypotheses))
    if task == "zero-shot-classification":
        raise ValueError(f'a zero-shot label_model needs a class named "entailment"; it has {quoted_list(own)}.')
    return _ClassifierJudge(classifier, _matched(own, class_names))


class _ClassifierJudge(LabelJudge):
    """`numbers` has the victim's number for each class of the judge."""

    is_graded = True

    def __init__(self, classifier: ClassifierVictim, numbers: Sequence[int | None]) -> None:
        self._classifier, self._numbers = classifier, numbers

    def rulings(self, rows: list[Texts]) -> list[Ruling]:
        with HELPER_LOCK, self._classifier.borrowed():
            scores = self._scores(rows, exact=False)
            second, first = np.sort(scores)[:, -2:].T
            size = 1 if isinstance(self._classifier, SingleLogitVictim) else np.abs(scores).max(axis=1)
            if close := np.flatnonzero(first - second < _NEAR_TIE * size).tolist():
                scores[close] = self._scores([rows[index] for index in close], exact=True)
        leads = np.diff(np.sort(scores)[:, -2:])[:, 0].tolist()
        return [Ruling(self._numbers[best], lead) for best, lead in zip(scores.argmax(axis=1), leads, strict=True)]

    def digest(self) -> object:
        return self._classifier.identity(), list(self._numbers)

    def _scores(self, rows: list[Texts], exact: bool) -> np.ndarray:
        judge = self._classifier
        return np.array(judge.logits(tokenize(judge.tokenizer, rows, judge.window, locates=False), exact))


class _ZeroShotJudge(_ClassifierJudge):
    """An NLI model gives the class whose hypothesis the text entails most. A pair is read as two lines."""

    def __init__(self, classifier: ClassifierVictim, entailment: int, hypotheses: dict[str, int | None]) -> None:
        super().__init__(classifier, list(hypotheses.values()))
        self._entailment, self._hypotheses = entailment, list(hypotheses)

    def digest(self) -> object:
        return super().digest(), self._hypotheses

    def _scores(self, rows: list[Texts], exact: bool) -> np.ndarray:
        pairs: list[Texts] = [("\n".join(texts), hypothesis) for texts in rows for hypothesis in self._hypotheses]
        return super()._scores(pairs, exact)[:, self._entailment].reshape(len(rows), -1)


class _FunctionJudge(LabelJudge):
    def __init__(self, function: Callable[..., Any], class_names: Mapping[int, str]) -> None:
        self._function, self._class_names = function, class_names
        self._labels, self._has_warned = LabelMap(class_names), False
        self._log = AnswerLog(function, self._ask)

    def rulings(self, rows: list[Texts]) -> list[Ruling]:
        return [Ruling(None if number < 0 else int(number)) for (number,) in self._log(rows)]

    def _ask(self, rows: list[Texts]) -> list[list[float]]:
        answer = self._function(*map(list, zip(*rows, strict=True)))
        wanted = "label_model must return a list, with a class or a row of scores for each text"
        if isinstance(answer, str | Mapping) or not isinstance(answer, Iterable):
            raise TypeError(f"{wanted}, not {answer!r:.80}.")
        answers = list(answer.to_numpy() if hasattr(answer, "to_numpy") else answer)
        if len(answers) != len(rows):
            raise ValueError(f"{wanted}, but it gave {len(answers)} answers for {len(rows)} texts.")
        numbers = (self._read(own.tolist() if hasattr(own, "tolist") else own) for own in answers)
        return [[-1 if number is None else number] for number in numbers]

    def digest(self) -> object:
        return self._log

    def _read(self, answer: Any) -> int | None:
        if isinstance(answer, list) and answer and all(isinstance(entry, Mapping) for entry in answer):
            answer = max(answer, key=lambda entry: entry["score"])  # As pipelines answer.
        if isinstance(answer, Mapping) and len(self._class_names) == 2:
            scores = {answer["label"]: answer["score"]} if {"label", "score"} <= answer.keys() else answer
            if len(scores) == 1 and isinstance(chance := next(iter(scores.values())), float):  # Perhaps a sigmoid's.
                refuse_unnamed_logit(scores, 2)
                number = self._read(next(iter(scores)))
                return number if number is None or chance >= 0.5 else 1 - number
        if isinstance(answer, Mapping):
            first = answer["labels"][0] if "labels" in answer else answer.get("label")
            answer = max(answer, key=answer.__getitem__) if first is None else first
        if isinstance(answer, int) and all(str(name).isdecimal() for name in self._class_names.values()):
            answer = spell_label(int(answer))  # Stars, and the like, are names.
        alone = answer[0] if isinstance(answer, list | tuple) and len(answer) == 1 else answer
        if isinstance(alone, float) and len(self._class_names) == 2 and not math.isnan(alone):
            if not 0 <= alone <= 1:
                raise ValueError(f"label_model gave the one score {alone}. If that is a logit, apply a sigmoid.")
            return int(alone > 0.5)
        if isinstance(answer, list | tuple) and all(isinstance(score, Real) for score in answer):
            if len(answer) != len(self._class_names):
                raise ValueError(f"label_model gave {len(answer)} scores for {len(self._class_names)} classes.")
            return None if any(map(math.isnan, answer)) else answer.index(max(answer))
        if not isinstance(answer, str):
            return _class_of(self._labels, answer)
        with suppress(ValueError):
            return class_written(self._labels, answer)
        if not self._has_warned:  # A prompted model may say anything, which should not end a long run.
            self._has_warned = True
            warnings.warn(
                f"label_model answered {answer!r:.80}, which is none of {quoted_list(self._class_names.values())}. "
                "Such an answer refuses the example.",
                stacklevel=1,
            )
        return None


def _class_of(labels: LabelMap, answer: Any) -> int | None:
    try:
        return labels.to_model([answer])[0]
    except ValueError as error:
        raise ValueError(f"label_model's answer is no class: {error}") from None


def _are_unnamed(names: Iterable[object]) -> bool:
    return all(re.fullmatch(r"(?i)(label_)?\d+", str(name)) for name in names)


def _matched(own: list[str], class_names: Mapping[int, str]) -> list[int | None]:
    """The judge may have further classes, such as "neutral", but it must have each of the victim's."""
    names = [str(name) for _, name in sorted(class_names.items())]
    places = [_place(name, own) for name in names]
    if None not in places and len(set(places)) == len(places):
        return [places.index(number) if number in places else None for number in range(len(own))]
    if len(own) == len(names) and (_are_unnamed(own) or _are_unnamed(names)):  # Then only the order is known.
        return list(range(len(own)))
    raise ValueError(
        f"label_model has the classes {quoted_list(own)}, but the victim has {quoted_list(names)}. "
        "Rename them in its config.id2label, or pass a function that gives the victim's."
    )


def _sides_of_logit(name: str, class_names: Mapping[int, str]) -> list[int | None]:
    """Return the victim's class for a logit under 0, and above. It speaks for the class it names, or the second."""
    names = [str(own) for _, own in sorted(class_names.items())]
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


def _hypotheses(
    class_names: Mapping[int, str], candidate_labels: Sequence[str] = (), hypothesis_template: str = HYPOTHESIS
) -> dict[str, int | None]:
    """Return the victim's class for each hypothesis."""
    if candidate_labels:
        labels = dict(zip(candidate_labels, _matched(list(candidate_labels), class_names), strict=True))
    elif _are_unnamed(class_names.values()):
        raise ValueError(
            f"a zero-shot label_model reads the names of the victim's classes, and {quoted_list(class_names.values())} "
            "say nothing. Name them in the victim's config.id2label."
        )
    else:
        labels = {str(name).replace("_", " ").lower(): number for number, name in sorted(class_names.items())}
    return {hypothesis_template.format(label): number for label, number in labels.items()}
