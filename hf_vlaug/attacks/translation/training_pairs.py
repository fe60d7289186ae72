"""Attack both halves of training pairs, each for a drawn number of steps."""

import math
import random
from collections.abc import Sequence, Set

from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.translation.search import TranslationSearch, edit_decoder_input, edit_source
from hf_vlaug.runtime.batching import within_memory
from hf_vlaug.runtime.precision import within_precision
from hf_vlaug.runtime.scheduler import Steps, run_all
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.blank import trained_blank
from hf_vlaug.victims.goals import Reference
from hf_vlaug.victims.translator import Pair


def search_of(recipe: Recipe) -> TranslationSearch:
    if not isinstance(recipe.search, TranslationSearch):
        raise TypeError(
            'in translation, attack must be VLAttack\'s "paper", "strong" or "safe". For typos, pass kinds.'
        )
    return recipe.search


def harden(
    recipe: Recipe, rows: Sequence[tuple[Pair, Texts | None]], inside_words: Set[int], rng: random.Random
) -> list[tuple[Pair, int]]:
    """Return each pair with its count of edits to the source. A source with no text is left alone."""
    victim, config, seeds = recipe.victim, recipe.config, [rng.random() for _ in rows]

    def harden_pair(pair: Pair, texts: Texts | None, rng: random.Random) -> Steps[tuple[Pair, int]]:
        edits = 0
        if texts:
            row = make_row(texts[:1], Reference(texts[1]))
            row.rng = rng
            draft = yield from edit_source(ranker, row, pair, rng.randint(1, row.max_edits))
            pair, edits = pair._replace(source=tuple(victim.tokenize([draft.texts])[0].ids)), len(draft.changes)
        if pair.decoder:
            words = sum(label not in inside_words for label in pair.labels)
            most = min(max(int(config.max_edit_ratio * words), 1), config.max_edits or math.inf)
            pair = yield from edit_decoder_input(ranker, pair, rng.randint(1, int(most)), inside_words, rng)
        return pair, edits

    def harden_all() -> list[tuple[Pair, int]]:
        return run_all(harden_pair(*row, random.Random(seed)) for row, seed in zip(rows, seeds, strict=True))

    with victim.borrowed():
        # The weights change at every step, so a blank cannot be fitted for them.
        ranker, make_row = search_of(recipe).ranker_with(trained_blank(victim)), recipe.row_maker()
        return within_precision(lambda: within_memory(harden_all, victim.batch_tokens), config.precision)
