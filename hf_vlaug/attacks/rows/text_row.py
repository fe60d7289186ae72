"""One row's texts: where they may be edited, and the limits and guards that no search can get round."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.result import MAX_TOKENS, SkipReason
from hf_vlaug.guards.base import Candidate, Guard
from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.runtime.scheduler import Answer, Item, Steps, ask
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.edits import makes_a_formula
from hf_vlaug.text.grammar import is_stop_word
from hf_vlaug.text.protection import Protection
from hf_vlaug.text.sites import Site, find_sites
from hf_vlaug.text.tagged import Tagged
from hf_vlaug.text.word_sites import WordSite, WordSites
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.base import TextWindow
from hf_vlaug.victims.blank import BLANK_TOKEN
from hf_vlaug.victims.tokens import Span


@dataclass(frozen=True, eq=False, kw_only=True)
class RowRules:
    reader: TextWindow
    encoder: SentenceEncoder
    guards: Sequence[Guard]
    config: AttackConfig
    measure_usual_margin: Callable[[], float | None]

    @property
    def language(self) -> str | None:
        return getattr(self.config, "language", "en")

    @cached_property
    def protection(self) -> Protection:
        return Protection(self.config.protected_words)

    @cached_property
    def usual_margin(self) -> float | None:
        return self.measure_usual_margin()

    @cached_property
    def reserved(self) -> list[str]:
        """Strings that the victim would take for special tokens."""
        return sorted({BLANK_TOKEN, "[MASK]", "[UNK]", *self.reader.special_tokens})

    @cached_property
    def named_guards(self) -> dict[str, Guard]:
        """Repeated names are numbered, so that each guard has its own count of refusals."""
        seen, named = Counter(["confidence", "similarity"]), {}
        for guard in self.guards:
            seen[guard.name] += 1
            named[guard.name if seen[guard.name] == 1 else f"{guard.name} {seen[guard.name]}"] = guard
        return named

    def similarities(self, pairs: list[tuple[str, str]]) -> list[float]:
        originals, candidates = zip(*pairs, strict=True)
        return self.encoder(originals, candidates, self.reader.batch_tokens)


class TextRow:
    """All that needs no answer from a victim."""

    def __init__(self, texts: Texts, target: Any, rules: RowRules) -> None:
        self.original, self.target, self.rules = Draft(texts), target, rules
        self.tagged: Tagged | None = getattr(target, "tagged", None)
        (self.tokens,) = rules.reader.tokenize([texts])
        self.size = max(len(self.tokens.ids), sum(map(len, texts)) // 8)  # Drafts hold the unread tail too.
        self.rng = random.Random(
            repr((rules.config.seed, texts, target))
        )  # Seeding by a string ignores PYTHONHASHSEED.
        self.sides = rules.config.editable_sides(len(texts))
        counted = range(len(texts)) if rules.config.pair_as_one else self.sides
        self.max_edits = self.budget_for(sum(count_words(texts[side]) for side in counted))
        self._answers: defaultdict[object, dict[Any, Any]] = defaultdict(dict)
        self._objections: dict[Texts, str | None] = {}
        is_blank = not any(self.tokens.spans)  # Nothing but characters that the tokenizer drops.
        is_large = len(self.tokens.ids) > MAX_TOKENS
        self.skip_reason: SkipReason | None = "too large" if is_large else "blank" if is_blank else None

    @property
    def label(self) -> Any:
        return self.target

    def budget_for(self, words: int) -> int:
        by_ratio = max(math.floor(self.rules.config.max_edit_ratio * words + 1e-9), 1)
        return min(by_ratio, self.rules.config.max_edits or by_ratio)

    @cached_property
    def sites(self) -> list[Site]:
        """The unprotected places that the victim can see, less words with characters that it cannot read."""
        unknown = self.rules.reader.unknown_id
        sites = []
        for side in self.sides:
            text, visible = self.original.texts[side], self.tokens.visible(side)
            closed = [*self.rules.protection.spans(text), *(self.tagged.closed(False) if self.tagged else ())]
            for site in find_sites(text, side, closed, self.rules.reserved):
                if visible.start <= site.start and site.end <= visible.end:
                    covering = self.tokens.covering(Span(side, site.start, site.end))
                    if text[site.start : site.end].isascii() or all(self.tokens.ids[i] != unknown for i in covering):
                        sites.append(site)
        return sites

    @cached_property
    def content_words(self) -> list[Site]:
        return [site for site in self.sites if not site.is_gap and not is_stop_word(self.original.original_word(site))]

    def has_sites_of(self, draft: Draft) -> bool:
        """An exact site must lie within the reach of a word that may be edited."""
        return all(
            any(own.side == site.side and own.start <= site.start <= site.end <= own.limit for own in self.word_sites)
            if site.case == "exact"
            else site in self.sites
            for site in draft.changes
        )

    @cached_property
    def word_sites_by_side(self) -> list[WordSites]:
        """The words that a kind may edit, as far as the victim reads."""
        rules, found = self.rules, []
        for side in self.sides:
            text, (_, start, end) = self.original.texts[side], self.tokens.visible(side)
            closed = [*rules.protection.spans(text), (0, start), (end, len(text))]
            found.append(WordSites(text, side, rules.language, closed, rules.reserved, self.tagged))
        return found

    @cached_property
    def word_sites(self) -> list[WordSite]:
        return [site for side in self.word_sites_by_side for site in side]

    @cached_property
    def word_site_at(self) -> dict[Site, WordSite]:
        return {site.plain: site for site in self.word_sites}

    def open_gaps(self, draft: Draft) -> list[Site]:
        """Return the gaps that could still take a word."""
        if len(draft.changes) >= self.max_edits:
            return []
        deleted = [edit for edit in draft.edits if edit.kind == "delete"]
        return [
            site
            for site in self.sites
            if site.is_gap
            and site not in draft.changes
            and not any(edit.side == site.side and edit.start <= site.start <= edit.end for edit in deleted)
        ]

    def ask_once(self, service: Callable[[list[Item]], Sequence[Answer]], items: Sequence[Item]) -> Steps[list[Answer]]:
        """Ask a service about those of `items` that it has not yet answered for this row."""
        known = self._answers[service]
        fresh = [item for item in dict.fromkeys(items) if item not in known]
        known.update(zip(fresh, (yield from ask(service, fresh)), strict=True))
        return [known[item] for item in items]

    def is_within_limits(self, draft: Draft) -> bool:
        """Check all that needs no model: the budget, and that the edits are real, apart and harmless."""
        size = len(draft.changes)
        if asides := draft.asides:  # Each of their words counts. No two may be alike, as "honest" and "honestly".
            size += sum(len(words) - 1 for words in asides)
            written = Counter(
                word[:4] for new in draft.changes.values() for word in new.lower().replace(",", " ").split()
            )
            if any(written[word[:4]] > 1 for words in asides for word in words if not is_stop_word(word)):
                return False
        return size <= self.max_edits and self.is_sound(draft)

    def is_sound(self, draft: Draft) -> bool:
        if not draft.changes or draft.has_clash or (self.tagged and not self.tagged.after(draft.edits)):
            return False
        for site, edit in zip(sorted(draft.changes), draft.edits, strict=True):
            old = draft.originals[edit.side][edit.start : edit.end]
            if old == edit.text or (site.case != "exact" and old.lower() == edit.text.lower()):
                return False
        protection = self.rules.protection
        if protection and not all(protection.allows(edit.text.strip()) for edit in draft.edits):
            return False
        forbidden = [*self.rules.reserved, "##"]
        return all(
            any(map(str.isalnum, text))
            and not makes_a_formula(original, text)
            and all(text.count(token) <= original.count(token) for token in forbidden if token in text)
            for original, text in zip(draft.originals, draft.texts, strict=True)
            if text != original
        )

    def likeness(self, pairs: Sequence[tuple[str, str]]) -> Steps[list[float]]:
        """Return the similarity of each pair of passages."""
        return (yield from self.ask_once(self.rules.similarities, pairs))

    def similarity(self, draft: Draft) -> Steps[float]:
        return min((yield from self.likeness(self._edited_parts(draft))), default=1.0)

    def refuse(self, draft: Draft, reason: str) -> None:
        self._objections[draft.texts] = reason

    @property
    def refusals(self) -> dict[str, int]:
        return dict(Counter(name for name in self._objections.values() if name))

    def _edited_parts(self, draft: Draft) -> list[tuple[str, str]]:
        """Pair each edited side with its original, without the text beyond the victim's window, which is the same."""
        parts = []
        for side, (original, text) in enumerate(zip(draft.originals, draft.texts, strict=True)):
            if text != original or (self.rules.config.pair_as_one and draft.changes):
                _, start, end = self.tokens.visible(side)
                parts.append((original[start:end], text[start : len(text) - (len(original) - end)]))
        if self.rules.config.pair_as_one and parts:
            return [(" ".join(old for old, _ in parts), " ".join(new for _, new in parts))]
        return parts

    def passes_guards(self, draft: Draft) -> Steps[bool]:
        """Similarity seldom refuses, so it is asked last."""
        if draft.texts not in self._objections:
            name, floor = (yield from self._refusing_guard(draft)), self.rules.config.min_similarity
            if not name and floor > -1 and (yield from self.similarity(draft)) < floor:
                name = "similarity"
            self._objections[draft.texts] = name
        return self._objections[draft.texts] is None

    def _refusing_guard(self, draft: Draft) -> Steps[str | None]:
        for name, guard in self.rules.named_guards.items():
            shown = draft.without_asides() if guard.skips_asides else draft
            candidate = Candidate(draft.originals, shown.texts, self.label)
            if candidate.edited and not all((yield from ask(guard, [candidate]))):
                return name
        return None
