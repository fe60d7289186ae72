"""Keep a tagger's labels in line with the tokens of an edited row."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hf_vlaug.runtime.batching import IGNORED
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.token_text import Splice


def tag_names(model: Any, dataset: Any) -> dict[int, str]:
    """A model that was given only `num_labels` has no names, but its dataset may."""
    features, classes = getattr(dataset, "features", None), getattr(model.config, "id2label", None) or {}
    columns = features.values() if isinstance(features, Mapping) else ()
    lists = (getattr(getattr(column, "feature", None), "names", None) for column in columns)
    own = [dict(enumerate(names)) for names in lists if names and len(names) == len(classes)]
    return next((names for names in (classes, *own) if Scheme(map(str, names.values())).marks_entities), {})


class TagKeeper:
    """A word's first token has its tag. With no `names`, every word counts as an entity that cannot be split."""

    def __init__(
        self, names: Mapping[int, str], misspells_entities: bool, starts_a_word: Callable[[int], bool]
    ) -> None:
        self._misspells_entities, self._starts_a_word = misspells_entities, starts_a_word
        self._names, self._numbers = names, {name: tag for tag, name in names.items()}
        self._scheme = Scheme(names.values())
        self._outside = self._numbers.get(self._scheme.outside or "")

    def has_entity(self, tags: Iterable[int]) -> bool:
        return any(tag not in (IGNORED, self._outside) for tag in tags)

    def tagged(self, row: TokenRow, splice: Splice, respells: bool) -> Splice | None:
        """Return the splice with its tokens' tags, or None if it would change an entity."""
        start, end, ids, _ = splice
        while end - start > 1 and len(ids) > 1 and ids[-1] == row.ids[end - 1] and row.tags[end - 1] != IGNORED:
            end, ids = end - 1, ids[:-1]  # A mark or a word that follows keeps its own tag.
        old = [row.tags[at] for at in range(start, end) if at == start or self._starts_a_word(row.ids[at])]
        starts = [at for at, token in enumerate(ids) if at == 0 or self._starts_a_word(token)]
        if old[0] == IGNORED or (tags := self._word_tags(old, len(starts), respells)) is None:
            return None
        by_token = dict(zip(starts, tags, strict=True))
        return Splice(start, end, ids, tuple(by_token.get(at, IGNORED) for at in range(len(ids))))

    def _word_tags(self, old: list[int], count: int, respells: bool) -> list[int] | None:
        """A tokenizer may cut a word at its marks. The parts after the first then have no tag."""
        first, *rest = (tag for tag in old if tag != IGNORED)
        if {first, *rest} == {self._outside}:
            return old if count == len(old) else [first] * count
        if not (respells and self._misspells_entities and count):
            return None
        if count == len(old):
            return old
        tags = [self._names[tag] for tag in (first, *rest) if tag in self._names]
        new = self._scheme.resized(tags, count) if len(tags) > len(rest) else None
        return [self._numbers[name] for name in new] if new else None
