"""The objective of the tagger: choose as the search chose, and foresee the margins that it met."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from hf_vlaug.attacks.greybox.attack import GreyBoxAttack
from hf_vlaug.attacks.greybox.edit_writer import EditWriter
from hf_vlaug.attacks.greybox.tagger_inputs import EditTaggerReader
from hf_vlaug.attacks.greybox.writer import writer_of
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.runtime.precision import own_precision
from hf_vlaug.text.draft import Texts
from hf_vlaug.training.callback.settings import usual_weight
from hf_vlaug.training.callback.trainer_access import randomness_kept
from hf_vlaug.training.greybox.arguments import GreyBoxTrainingArguments
from hf_vlaug.training.greybox.tagger_lessons import Lesson, LessonMaker
from hf_vlaug.training.greybox.trained_models import StepFigures
from hf_vlaug.victims.classifier import ClassifierVictim

# Tuned on Yelp's dev sentences.
_FAILURE_WEIGHT = 0.3
_MARGIN_WEIGHT = 2.0
_DEFENCE_TEMPERATURE = 2.0  # The best edits alone would be learnt by heart, and a fresh search finds others.


class EditTaggerObjective:
    """Each row is searched once. Later epochs learn from the same lesson again, at little cost.

    At a learning rate of 0, as when a finished generator only defends, no row is searched.
    """

    def __init__(
        self,
        args: GreyBoxTrainingArguments,
        attack: GreyBoxAttack,
        victim: ClassifierVictim,
        defended: ClassifierVictim | None,
        options: Mapping[str, Any],
    ) -> None:
        self._args, self._tagger, self._defended = args, writer_of(attack.recipe, EditWriter), defended
        options = {"max_edit_ratio": args.max_edit_ratio, **options}
        self._teacher = LessonMaker(victim, self._tagger.reader, options) if args.learning_rate else None
        self._lessons: dict[tuple[Texts, int], Lesson | None] = {}

    def step(self, rows: Sequence[TextRow], step: int, total_steps: int) -> StepFigures:
        keys = [(row.original.texts, row.target) for row in rows]
        if self._teacher:
            self._learn(self._teacher, [key for key in dict.fromkeys(keys) if key not in self._lessons])
        figures = lesson_losses(self._tagger.reader, list(filter(None, map(self._lessons.get, keys))))
        if self._defended:
            figures["defence_loss"] = self._defence_loss(rows, self._defended, step, total_steps)
            figures["loss"] = figures["loss"] + figures["defence_loss"]
        return figures

    def _learn(self, teacher: LessonMaker, rows: list[tuple[Texts, int]]) -> None:
        """The ranks share their lessons, so that none is searched for twice, and all have the same synonyms."""
        with randomness_kept(self._args.device), own_precision(self._args.device):
            found = dict(gather_object(list(teacher.lessons(rows).items())))
        self._lessons |= found
        config = self._tagger.generator.config
        if config.synonyms is None:
            return
        table = dict(config.synonyms)
        for word, other in (pair for lesson in filter(None, found.values()) for pair in lesson.synonyms):
            table[word] = sorted({*table.get(word, ()), other})
        if table != config.synonyms:
            config.synonyms = table

    def _defence_loss(self, rows: Sequence[TextRow], defended: ClassifierVictim, step: int, total: int) -> Tensor:
        """As in the callback: every row as it is and, with a weight that ramps up, edited."""
        tokens, weight = [row.tokens for row in rows], usual_weight(step, total)
        if weight:
            rng = random.Random(repr((self._args.seed, step, [row.original.texts for row in rows])))
            offers = zip(rows, self._tagger.offers(rows), strict=True)
            drafts = [self._tagger.draft(row, own, _DEFENCE_TEMPERATURE, rng) for row, own in offers]
            with defended.borrowed():
                tokens += defended.tokenize([draft.texts for draft in drafts])
        logits = defended.differentiable_logits(tokens)
        labels = torch.tensor([row.target for row in rows], device=logits.device)
        losses = [cross_entropy(part, labels) for part in logits.split(len(rows))]
        return (1 - weight) * losses[0] + weight * losses[-1]


def lesson_losses(reader: EditTaggerReader, lessons: Sequence[Lesson]) -> StepFigures:
    if not lessons:
        nothing = 0 * reader.generator.margin.bias.sum()
        return {"loss": nothing, "choice_loss": nothing, "margin_loss": nothing}
    pages, options = [lesson.page for lesson in lessons], [lesson.options for lesson in lessons]
    words = reader.words(pages)
    by_word = words.scores.split([len(page.words) for page in pages])
    by_edit = reader.edit_scores(words, pages, options).split(list(map(len, options)))
    losses = torch.stack([_losses(*parts) for parts in zip(lessons, by_word, by_edit, words.margins, strict=True)])
    choice, margin = losses.mean(dim=0)
    return {"loss": choice + _MARGIN_WEIGHT * margin, "choice_loss": choice, "margin_loss": margin}


def _losses(lesson: Lesson, word_scores: Tensor, edit_scores: Tensor, start: Tensor) -> Tensor:
    """An edit's worth is its word's score plus its own. A draft's margin is foreseen as the sum of its edits'."""
    words = torch.tensor([option.word for option in lesson.options], device=start.device)
    best = words[lesson.best]
    # A chosen word vies with those that were not chosen, and its edit with the word's other edits.
    places = torch.arange(len(word_scores), device=start.device)
    rivals = word_scores.masked_fill(torch.isin(places, best) & (places != best[:, None]), -torch.inf)
    edits = edit_scores.masked_fill(words != best[:, None], -torch.inf)
    choice = cross_entropy(rivals, best) + cross_entropy(edits, best.new_tensor(lesson.best))

    made = start.new_tensor([[number in taken for number in range(len(words))] for taken, _ in lesson.trials])
    margins = start.new_tensor([margin for _, margin in lesson.trials])
    foreseen = start + (made * (word_scores[words] + edit_scores)).sum(dim=1)
    margin = binary_cross_entropy_with_logits(foreseen, margins.sigmoid())
    return torch.stack([choice * (1 if lesson.is_success else _FAILURE_WEIGHT), margin])
