"""The objective of the masked-LM generator: draw texts, and do more of what fools the victim and passes the guards.

A gradient through the victim points at opposites, which really change the label. No guard has a gradient to oppose
it, but a guard can withhold a reward.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hf_vlaug.attacks.greybox.word_writer import GeneratorInput
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.models.generators.masked_lm import Choices
from hf_vlaug.runtime.scheduler import Steps, ask, run_all
from hf_vlaug.runtime.vocabulary import pieces_by_word
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.training.greybox.preview import PreviewedRow, TokenSwap, attention_products, preview
from hf_vlaug.training.greybox.trained_models import StepFigures
from hf_vlaug.training.greybox.word_objective import WordObjective, class_means, labels_of, selection_loss
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.goals import WrongClass
from hf_vlaug.victims.tokens import Span

_FLOOR = 0.01  # Keeps the weight of a row or a class with almost no reward finite.
_CHECKED_A_ROW = 3
_LEAST_CHECKED = 0.05  # A text worth less is not worth the guards' time.
_AT_THE_BOUNDARY = 0.5  # The worth of reaching it without crossing it.
_CHANCE_OF_PASSING = 0.2  # Stands for the guards' verdict on a text that they did not see.


class MaskedLMObjective(WordObjective):
    def attack_step(self, readings: Sequence[GeneratorInput]) -> StepFigures:
        choices: Choices = self._generator(**self.writer.inputs(readings))
        drawn, drafts = self._draw(readings, choices, self._args.samples)
        with self._victim.borrowed():
            rows = [cast(AttackedRow, reading.row) for reading in readings]
            verdicts = run_all(map(self._rewarder.verdict, rows, drafts))
        rewards = torch.tensor([verdict.rewards for verdict in verdicts], device=drawn.device)

        # Dividing by the row's mean raises the chance that some text succeeds, so hard rows count as much as easy ones.
        means = rewards.mean(dim=1, keepdim=True)
        advantages = (rewards - means) / (means + _FLOOR)
        if self._args.balance_classes:
            weights = 1 / (class_means(means[:, 0], labels_of(readings, drawn.device)) + _FLOOR)
            advantages = advantages * (weights / weights.mean())[:, None]
        chances = choices.log_probabilities
        adversarial = -(advantages[choices.free.nonzero()[:, 0]] * chances.gather(1, drawn)).sum() / rewards.numel()
        drift = (chances.exp() * (chances - choices.untrained_log_probabilities)).sum() / len(readings)
        selection = selection_loss(choices.importance, readings, self._victim, [v.gradient for v in verdicts])
        return {
            "loss": adversarial + self._args.drift_weight * drift + selection,
            "reward": rewards.mean(),
            "success_rate": (rewards == 1).any(dim=1).float().mean(),
            "drift": drift,
            "selection_loss": selection,
        }

    def defence_step(self, readings: Sequence[GeneratorInput], defended: ClassifierVictim) -> StepFigures:
        """The generator rests: words are drawn, so the classifier's loss has no gradient for it."""
        with torch.no_grad():
            _, drafts = self._draw(readings, self._generator(**self.writer.inputs(readings)), 1)
        with defended.borrowed():
            edited = defended.tokenize([draft.texts for draft in chain.from_iterable(drafts)])
        logits = defended.differentiable_logits([*(reading.row.tokens for reading in readings), *edited])
        loss = cross_entropy(logits, labels_of(readings, logits.device).repeat(2))
        return {"loss": loss, "defence_loss": loss}

    @cached_property
    def _rewarder(self) -> "_Rewarder":
        return _Rewarder(self._attack.recipe.victim, self.writer.words.values())

    def _draw(
        self, readings: Sequence[GeneratorInput], choices: Choices, count: int
    ) -> tuple[Tensor, list[list[Draft]]]:
        """Return the choice that each free token made in each of `count` texts, and each row's texts."""
        drawn = torch.multinomial(choices.log_probabilities.detach().exp(), count, replacement=True)
        changes: list[list[dict[Site, str]]] = [[{} for _ in range(count)] for _ in readings]
        tokens, owns = choices.ids.gather(1, drawn).tolist(), choices.ids[:, 0].tolist()
        for (row, index), own, words in zip(choices.free.nonzero().tolist(), owns, tokens, strict=True):
            for text, token in zip(changes[row], words, strict=True):
                if token != own:
                    text[readings[row].places[index]] = self.writer.words[token]
        rows = zip(readings, changes, strict=True)
        return drawn, [[Draft(reading.row.original.texts, text) for text in texts] for reading, texts in rows]


class _Verdict(NamedTuple):
    """A success earns 1. `gradient` is the original's, if it was taken."""

    rewards: list[float]
    gradient: Gradient | None


class _Rewarder:
    """Says what each drawn text is worth. All are estimated, and only a row's most promising few meet the guards."""

    def __init__(self, victim: ClassifierVictim, words: Collection[str]) -> None:
        self._victim, self._can_preview = victim, bool(attention_products(victim.model))
        self._pieces = pieces_by_word(victim.tokenizer, words)

    def verdict(self, row: AttackedRow, drafts: list[Draft]) -> Steps[_Verdict]:
        usable = list({draft.texts: draft for draft in drafts if row.is_within_limits(draft)}.values())
        start, margins, gradient = yield from self._estimate(row, usable)
        if start >= 0:  # The victim errs already.
            return _Verdict([0.0] * len(drafts), gradient)
        worth = {draft.texts: _worth(row, draft, start, margin) for draft, margin in zip(usable, margins, strict=True)}
        rewards = {texts: _CHANCE_OF_PASSING * value for texts, value in worth.items()}
        best = sorted(usable, key=lambda draft: -worth[draft.texts])[:_CHECKED_A_ROW]
        best = [draft for draft in best if worth[draft.texts] >= _LEAST_CHECKED]
        for draft, margin in zip(best, (yield from row.margins(best)), strict=True):
            value = _worth(row, draft, start, margin)
            passes = _CHANCE_OF_PASSING if value < _LEAST_CHECKED else (yield from row.passes_guards(draft))
            rewards[draft.texts] = value * passes
        return _Verdict([rewards.get(draft.texts, 0.0) for draft in drafts], gradient)

    def _estimate(self, row: AttackedRow, drafts: list[Draft]) -> Steps[tuple[float, list[float], Gradient | None]]:
        """Return the original's margin and each draft's: exact ones, unless the victim allows a preview."""
        if not self._can_preview:
            start, *margins = yield from row.margins([row.original, *drafts])
            return start, margins, None
        changes = list(dict.fromkeys(change for draft in drafts for change in draft.changes.items()))
        swaps = [TokenSwap.at(row.tokens, Span(at.side, at.start, at.end), self._pieces[word]) for at, word in changes]
        (found,) = yield from ask(self._previews, [(row, swaps)])
        ((_, start),) = row.goal.responses([found.gradient.output], [row.target])
        gains = dict(zip(changes, found.gains, strict=True))
        return start, [start + sum(map(gains.__getitem__, d.changes.items())) for d in drafts], found.gradient

    def _previews(self, asked: list[tuple[AttackedRow, list[TokenSwap]]]) -> list[PreviewedRow]:
        tokens, targets = [row.tokens for row, _ in asked], [row.target for row, _ in asked]
        return preview(self._victim, tokens, WrongClass.margin, targets, [swaps for _, swaps in asked])


def _worth(row: AttackedRow, draft: Draft, start: float, margin: float) -> float:
    if margin > 0:
        return float(not row.is_too_sure(draft, margin))
    return _AT_THE_BOUNDARY * max(1 - margin / start, 0) ** 2
