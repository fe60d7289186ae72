"""The edits of some kinds, such as typos. A search can afford to ask a masked LM whether a model's synonym fits."""

from collections.abc import Collection, Sequence

from hf_vlaug.attacks.masked_lm import Cloze, MaskedLM, Suggestions
from hf_vlaug.attacks.proposers.base import Offer, Proposer
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.edits.kind import Kind
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.draft import Draft, as_change
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.sites import Site
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.victims.base import TextWindow

# Tuned on SST-2's and CLINC's dev rows. Oddness is how far the log-probability falls from the old word to the new.
_CONTEXT_WORDS = 10
_LIKELIEST = 1000
_MOST_ODDNESS = 3.0


class KindProposer(Proposer):
    prefers_first = False

    def __init__(
        self, kinds: Sequence[Kind], edit_kinds: Collection[str], masked_lm: MaskedLM | None, victim: TextWindow
    ) -> None:
        super().__init__(masked_lm)
        self.kinds = [kind for kind in kinds if "insert" in edit_kinds or not kind.makes_asides]
        self._masked_lm, self._victim, self._edit_kinds = masked_lm, victim, edit_kinds

    def by_style(self) -> dict[str, "KindProposer"]:
        """Return one proposer for all or, if a kind's styles differ, one for each of those and for each other kind."""
        if not any(kind.styles_differ for kind in self.kinds):
            return {"": self}
        groups = {style: kind.with_style(style) for kind in self.kinds if kind.styles_differ for style in kind.styles}
        groups |= {kind.name: kind for kind in self.kinds if not kind.styles_differ}
        parts = self._edit_kinds, self._masked_lm, self._victim
        return {name: KindProposer([kind], *parts) for name, kind in groups.items()}

    def has_edits(self, row: TextRow) -> bool:
        return any(self._allowed(row, kind, site) for site in row.word_sites for kind in self.kinds)

    def sites(self, row: TextRow) -> list[Site]:
        return list(row.word_site_at)

    def offers(self, row: TextRow, draft: Draft, sites: Sequence[Site]) -> Steps[list[Offer]]:
        words, offers = [row.word_site_at[site] for site in sites], [Offer() for _ in sites]
        if any(kind.uses_models for kind in self.kinds):
            yield from ask(self._learn, [site.word for site in words])
        for kind in self.kinds:
            edits = [self._allowed(row, kind, site) for site in words]
            if kind.uses_models and self._masked_lm:
                edits = yield from self._fitting(row, words, edits)
            for offer, own in zip(offers, edits, strict=True):
                offer += (as_change(edit, kind.makes_asides) for edit in own)
        return [list(dict.fromkeys(offer)) for offer in offers]

    def digests(self) -> tuple[object, ...]:
        return *(kind.digest() for kind in self.kinds), *(super().digests() or [None])

    def _allowed(self, row: TextRow, kind: Kind, site: WordSite) -> list[Edit]:
        return [
            edit
            for edit in kind.edits(site)
            if edit.kind in self._edit_kinds
            and row.rules.protection.allows_each(edit.text)
            and (not row.tagged or row.tagged.allows(edit, kind.respells(site, edit)))
        ]

    def _fitting(self, row: TextRow, sites: Sequence[WordSite], offers: list[list[Edit]]) -> Steps[list[list[Edit]]]:
        """The masked LM has no say on a word that it lacks."""
        assert self._masked_lm
        has_word, clozes = self._masked_lm.has_word, {}
        for number, (site, edits) in enumerate(zip(sites, offers, strict=True)):
            if any(has_word(edit.text.lower()) for edit in edits):
                clozes[number] = Cloze(*row.original.surroundings(site.plain, _CONTEXT_WORDS), _LIKELIEST, site.word)
        for number, found in zip(clozes, (yield from ask(self._suggest, list(clozes.values()))), strict=True):
            fit = {word.lower() for word in found.words[: (found.log_probabilities >= found.par - _MOST_ODDNESS).sum()]}
            offers[number] = [e for e in offers[number] if e.text.lower() in fit or not has_word(e.text.lower())]
        return offers

    def _learn(self, words: list[str]) -> list[str]:
        for kind in self.kinds:
            kind.learn(words)
        return words

    def _suggest(self, clozes: list[Cloze]) -> list[Suggestions]:
        assert self._masked_lm
        return self._masked_lm.suggest(clozes, self._victim.batch_tokens)
