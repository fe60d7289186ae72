"""A source sentence under attack."""

import math
from functools import cached_property

from hf_vlaug.attacks.result import MAX_TOKENS
from hf_vlaug.attacks.rows.row import AttackedRow, VictimCalls
from hf_vlaug.attacks.rows.text_row import RowRules
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.sites import Site
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.goals import Reference
from hf_vlaug.victims.translator import Translator

_TOKENS_A_WORD = 40  # No new word has more.


class TranslationRow(AttackedRow):
    """Nothing is cut to fit the model's window, as the target translates all of the source."""

    def __init__(self, texts: Texts, target: Reference, rules: RowRules, calls: VictimCalls) -> None:
        super().__init__(texts, target, rules, calls)
        assert isinstance(calls.victim, Translator)
        self._victim, self._start = calls.victim, calls.victim.prefix_length(texts[0])
        (self.pair,) = self._victim.pairs([self.goal.question(texts, target)])
        self.size = max(len(self.pair.source), len(self.pair.labels))
        self.max_edits = self.budget_for(count_words(texts[0][self._start :]))
        if not self.pair.labels:
            self.skip_reason = self.skip_reason or "unlabelled"
        elif not self._victim.fits(self.pair) or self.size > MAX_TOKENS:
            self.skip_reason = "too large"

    @cached_property
    def sites(self) -> list[Site]:
        return [site for site in super().sites if site.start >= self._start]

    @cached_property
    def word_sites(self) -> list[WordSite]:
        return [site for site in super().word_sites if site.start >= self._start]

    def first_pass(self, takes_gradient: bool = False) -> Steps[None]:
        """Margins count from the original's loss."""
        if not self.target.loss:
            self.target = self.target._replace(loss=(yield from self.exact(self.original)).output[0])
            self.remember(self.original, [self.target.loss])

    def is_within_limits(self, draft: Draft) -> bool:
        victim = self._victim
        has_room = len(self.tokens.ids) + _TOKENS_A_WORD * len(draft.changes) <= (victim.window or math.inf)
        return super().is_within_limits(draft) and (
            has_room or victim.fits(victim.pairs([(*draft.texts, self.target.text)])[0])
        )
