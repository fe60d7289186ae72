"""The objective of the masked-LM generator: draw texts, and do more of what fools the victim and passes the guards.

A gradient through the victim points at opposites, which really change the label. No guard has a gradient to oppose
it, but a guard can withhold a reward.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hf_vlaug.attacks.greybox.rewriting import Reading
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.models.generators.masked_lm import Choices
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.training.greybox.objective import Figures, Objective, class_means, labels_of
from hf_vlaug.training.greybox.rewards import Judge
from hf_vlaug.training.greybox.selection import selection_loss
from hf_vlaug.victims.classifier import ClassifierVictim

_FLOOR = 0.01  # Keeps the weight of a row or a class with almost no reward finite.


class RewardedObjective(Objective):
    def attack_step(self, readings: Sequence[Reading]) -> Figures:
        choices: Choices = self._generator(**self.rewriter.inputs(readings))
        drawn, drafts = self._draw(readings, choices, self._args.samples)
        with self._victim.borrowed():
            verdicts = self._judge([cast(Row, reading.row) for reading in readings], drafts)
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

    def defence_step(self, readings: Sequence[Reading], defended: ClassifierVictim) -> Figures:
        """The generator rests: words are drawn, so the classifier's loss has no gradient for it."""
        with torch.no_grad():
            _, drafts = self._draw(readings, self._generator(**self.rewriter.inputs(readings)), 1)
        with defended.borrowed():
            edited = defended.tokenize([draft.texts for draft in chain.from_iterable(drafts)])
        logits = defended.differentiable_logits([*(reading.row.tokens for reading in readings), *edited])
        loss = cross_entropy(logits, labels_of(readings, logits.device).repeat(2))
        return {"loss": loss, "defence_loss": loss}

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self._victim, self.rewriter.words.values())

    def _draw(self, readings: Sequence[Reading], choices: Choices, count: int) -> tuple[Tensor, list[list[Draft]]]:
        """Return the choice that each free token made in each of `count` texts, and each row's texts."""
        drawn = torch.multinomial(choices.log_probabilities.detach().exp(), count, replacement=True)
        changes: list[list[dict[Site, str]]] = [[{} for _ in range(count)] for _ in readings]
        tokens, owns = choices.ids.gather(1, drawn).tolist(), choices.ids[:, 0].tolist()
        for (row, index), own, words in zip(choices.free.nonzero().tolist(), owns, tokens, strict=True):
            for text, token in zip(changes[row], words, strict=True):
                if token != own:
                    text[readings[row].places[index]] = self.rewriter.words[token]
        rows = zip(readings, changes, strict=True)
        return drawn, [[Draft(reading.row.original.texts, text) for text in texts] for reading, texts in rows]
