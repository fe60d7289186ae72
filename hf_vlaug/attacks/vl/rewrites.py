"""Try the rewrites of a user's function, such as an LLM's paraphrases, each as a whole."""

from collections import Counter
from collections.abc import Callable, Iterable, Set
from typing import Any

from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.whole_texts import WholeTextWriter
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.diff import diff
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.prose import find_chunks
from hf_vlaug.text.sites import Site
from hf_vlaug.text.words import count_words

Rewriter = Callable[[list[str]], Iterable[Iterable[str] | str | None]]


class RewrittenRow(AttackedRow):
    """A rewrite may change any stretch of prose, and one of its edits may cover several words."""

    def has_sites_of(self, draft: Draft) -> bool:
        return all(self._fixed_parts(old) == self._fixed_parts(new) for old, new in self._edited_parts(draft))

    def is_within_limits(self, draft: Draft) -> bool:
        is_free = self.rules.config.max_edit_ratio == 1 and self.rules.config.max_edits is None
        return (is_free or _words_changed(draft) <= self.max_edits) and self.is_sound(draft)

    def _edited_parts(self, draft: Draft) -> list[tuple[str, str]]:
        """The text beyond the victim's window may have been rewritten too."""
        return [(old, new) for old, new in zip(draft.originals, draft.texts, strict=True) if old != new]

    def _fixed_parts(self, text: str) -> Counter[str]:
        """Links, placeholders and protected words may move, but not change, come or go."""
        spans = [(start, end) for start, end, is_text in find_chunks(text, self.rules.reserved) if not is_text]
        return Counter(text[start:end].rstrip(".,;:!?") for start, end in [*spans, *self.rules.protection.spans(text)])


def _words_changed(draft: Draft) -> int:
    return sum(max(count_words(draft.original_word(site)), count_words(new)) for site, new in draft.changes.items())


class RewriteWriter(WholeTextWriter):
    edits_stand_alone = False  # Half a paraphrase seldom reads well. Instead, the smallest come first.

    def __init__(self, rewriter: Rewriter) -> None:
        if not callable(rewriter):
            raise TypeError(f"rewriter must be a function from texts to their rewrites, not {rewriter!r:.80}.")
        self._rewriter = rewriter

    def drafts(self, row: TextRow, count: int, spent: Set[Change] = frozenset()) -> Steps[list[Draft]]:
        originals, drafts = row.original.texts, []
        offers = yield from row.ask_once(self._rewrites, [originals[side] for side in row.sides])
        for side, rewrites in zip(row.sides, offers, strict=True):
            for changes in filter(None, (_changes(originals[side], rewrite, side) for rewrite in rewrites)):
                draft = Draft(originals, changes)
                if not row.has_sites_of(draft) or not row.is_within_limits(draft):
                    row.refuse(draft, "limits")
                elif not changes.items() <= spent:
                    drafts.append(draft)
        return sorted(drafts, key=_words_changed)

    def digests(self) -> tuple[object, ...]:
        return (self._rewriter,)

    def _rewrites(self, texts: list[str]) -> list[list[str]]:
        distinct = list(dict.fromkeys(texts))
        answer, wanted = self._rewriter(distinct), "rewriter must return a list, with a list of strings for each text"
        if isinstance(answer, str) or not isinstance(answer, Iterable):
            raise TypeError(f"{wanted}, not {answer!r:.80}.")
        if len(found := list(map(_as_list, answer))) != len(distinct):
            raise ValueError(f"{wanted}, but it gave {len(found)} answers for {len(distinct)} texts.")
        if others := [rewrite for rewrites in found for rewrite in rewrites if not isinstance(rewrite, str)]:
            raise TypeError(f"{wanted}, but one rewrite is {others[0]!r:.80}.")
        return list(map(dict(zip(distinct, found, strict=True)).__getitem__, texts))


def _as_list(rewrites: Any) -> list[Any]:
    is_one = isinstance(rewrites, str | dict) or not isinstance(rewrites, Iterable)
    return [] if rewrites is None else [rewrites] if is_one else list(rewrites)


def _changes(original: str, rewrite: str, side: int) -> dict[Site, str]:
    """The spaces around the original stay as they were."""
    changes, start = {}, len(original) - len(original.lstrip())
    for old, new in diff(original.strip(), rewrite.strip()):
        if old != new:
            changes[Site(side, start, start + len(old), "exact")] = new
        start += len(old)
    return changes
