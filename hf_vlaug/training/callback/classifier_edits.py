"""Edit a batch where its own gradient says that the model leans, with edits that keep the label by construction."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.edits.chance import by_weight, count_near, first_edits
from hf_vlaug.edits.kind import Kind
from hf_vlaug.edits.random_edits import RandomEdits
from hf_vlaug.runtime.batching import IGNORED, to_device, to_host
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.training.callback.token_rows import TokenRow
from hf_vlaug.training.callback.token_text import RowText, Splice, TokenText, fitting, spliced
from hf_vlaug.training.callback.uneditable_words import UneditableWords
from hf_vlaug.victims.embeddings import piece_gains

# Tuned on CLINC's and SST-2's dev rows.
_EDITS_A_WORD, _MOST_EDITS_A_WORD = 0.25, 0.4
_SHORT_ROW = 8  # Words. Those beyond count twice, as the rest of a long row gives its label away.
_EDITS_A_TAGGED_WORD = 0.5  # Each word has a label of its own. Tuned on SNIPS's dev rows.
_DRAWS, _ROUNDS = 4, 4  # A word's edits are drawn again if the tokenizer undoes them all.
# How far a batch may grow: by half, but within these numbers of tokens, or else by this share of its width.
_LEAST_ROOM, _USUAL_ROOM, _ROOM = 4, 16, 1 / 8


class EditedRow(NamedTuple):
    row: TokenRow
    edits: int
    words: int


class _ChosenWord(NamedTuple):
    """A word that is to be edited. Each edit comes with whether it only respells, as an entity's must."""

    number: int  # Of the row.
    site: WordSite
    tokens: slice
    is_entity: bool
    edits: dict[Edit, bool]


class _Draws(NamedTuple):
    """Edits of one word, of which the gradient will choose one."""

    number: int  # Of the row.
    tokens: slice
    splices: list[Splice]


class ClassifierEditor:
    """`tag_names` and `misspells_entities` are for a tagger."""

    def __init__(
        self,
        text: TokenText,
        closed: UneditableWords,
        kinds: Sequence[Kind],
        window: int | None,
        tag_names: Mapping[int, str],
        misspells_entities: bool,
    ) -> None:
        self._text, self._closed, self._window = text, closed, window or math.inf
        self._tags = _TagKeeper(tag_names, misspells_entities, text)
        self._by_kind = [(kind, RandomEdits([kind], closed.protection)) for kind in kinds]

    def edit(
        self,
        rows: Sequence[TokenRow],
        gradients: Tensor | None,
        embed: Callable[[Tensor], Tensor] | None,
        rng: random.Random,
        width: int = 0,
    ) -> list[EditedRow]:
        """`gradients` has the rows' tokens end to end. Without it, or `embed`, chance chooses the words, or edits.

        `width` is the batch's, where it has other rows too.
        """
        firsts = np.cumsum([0, *(len(row.ids) for row in rows)]).tolist()
        norms = np.ones(firsts[-1]) if gradients is None else to_host([gradients.norm(dim=1)])[0].astype(float)
        texts = list(map(self._text.read, rows))
        sites = [self._closed.open_sites(text.text) for text in texts]
        for kind, _ in self._by_kind:
            kind.learn(site.word for own in sites for site in own)
        width = max(width, *(len(row.ids) for row in rows))
        growth = max(min(width // 2, _USUAL_ROOM), _LEAST_ROOM, int(_ROOM * width))
        rooms = [max(min(width + growth, self._window) - len(row.ids), 0) for row in rows]  # No row is ever cut.
        words = [
            word
            for number, (row, text, own) in enumerate(zip(rows, texts, sites, strict=True))
            for word in self._chosen_words(number, row, text, own, norms[firsts[number] : firsts[number + 1]], rng)
        ]
        draws = self._draws(words, rows, texts, rooms, rng)
        best = [0] * len(draws)
        if draws and gradients is not None and embed:
            best = _most_harmful(draws, rows, firsts, gradients, embed)
        wanted: list[list[Splice]] = [[] for _ in rows]
        for (number, _, options), place in zip(draws, best, strict=True):
            wanted[number].append(options[place])
        chosen = list(map(fitting, wanted, rooms))
        return [
            EditedRow(spliced(row, edits), len(edits), len(words))
            for row, edits, words in zip(rows, chosen, sites, strict=True)
        ]

    def _chosen_words(
        self, number: int, row: TokenRow, text: RowText, sites: list[WordSite], norms: np.ndarray, rng: random.Random
    ) -> list[_ChosenWord]:
        """A word's chance grows as the square of its gradient."""
        tokens, sizes = {site: text.tokens(site.start, site.end) for site in sites}, norms.tolist()
        order = by_weight(sites, lambda site: sum(sizes[tokens[site]]) ** 2, rng)
        usual = min(_EDITS_A_WORD * max(len(sites), 2 * len(sites) - _SHORT_ROW), _MOST_EDITS_A_WORD * len(sites))
        usual = _EDITS_A_TAGGED_WORD * len(sites) if row.tags else usual

        def with_edits(site: WordSite) -> _ChosenWord | None:
            edits = self._edits(site, is_entity := self._tags.has_entity(row.tags[tokens[site]]), rng)
            return _ChosenWord(number, site, tokens[site], is_entity, edits) if edits else None

        return first_edits(order, with_edits, count_near(usual, rng))

    def _draws(
        self,
        words: list[_ChosenWord],
        rows: Sequence[TokenRow],
        texts: Sequence[RowText],
        rooms: Sequence[float],
        rng: random.Random,
    ) -> list[_Draws]:
        draws = []
        for rounds_left in reversed(range(_ROUNDS)):
            splices = iter(self._text.splices([(texts[word.number], edit) for word in words for edit in word.edits]))
            again = []
            for word in words:
                usable = self._usable(rows[word.number], [(next(splices), slip) for slip in word.edits.values()])
                if options := [splice for splice in usable if splice.growth <= rooms[word.number]]:
                    draws.append(_Draws(word.number, word.tokens, options))
                elif rounds_left:
                    again.append(word._replace(edits=self._edits(word.site, word.is_entity, rng)))
            if not (words := again):
                break
        return draws

    def _edits(self, site: WordSite, is_entity: bool, rng: random.Random) -> dict[Edit, bool]:
        """Draw a few edits of one kind."""
        for kind, at_random in by_weight(self._by_kind, lambda own: own[0].weight, rng):
            if first := at_random.edit_at(site, rng):
                drawn = filter(None, [first, *(at_random.edit_at(site, rng) for _ in range(_DRAWS - 1))])
                edits = {edit: kind.respells(site, edit) for edit in drawn if self._closed.keeps_names(site.text, edit)}
                if any(edits.values()) or (edits and not is_entity):
                    return edits
        return {}

    def _usable(self, row: TokenRow, splices: list[tuple[Splice | None, bool]]) -> list[Splice]:
        found = (
            self._tags.tagged(row, splice, respells) if splice and row.tags else splice for splice, respells in splices
        )
        return list(filter(None, found))


@torch.no_grad()
def _most_harmful(
    draws: Sequence[_Draws],
    rows: Sequence[TokenRow],
    firsts: Sequence[int],
    gradients: Tensor,
    embed: Callable[[Tensor], Tensor],
) -> list[int]:
    spans = [range(firsts[number] + tokens.start, firsts[number] + tokens.stop) for number, tokens, _ in draws]
    tokens, starts = [token for span in spans for token in span], np.cumsum([0, *map(len, spans[:-1])])
    device = gradients.device
    directions = torch.nn.functional.embedding_bag(to_device(tokens, device), gradients, to_device(starts, device))
    # Edits may reach over different tokens, so each is scored against what it replaces.
    spellings = [
        [ids for start, end, new, _ in options for ids in (new, rows[number].ids[start:end])]
        for number, _, options in draws
    ]
    return [int((gains[::2] - gains[1::2]).argmax()) for gains in piece_gains(embed, directions, spellings)]


def tag_names(model: Any, dataset: Any) -> dict[int, str]:
    """A model that was given only `num_labels` has no names, but its dataset may."""
    features, classes = getattr(dataset, "features", None), getattr(model.config, "id2label", None) or {}
    columns = features.values() if isinstance(features, Mapping) else ()
    lists = (getattr(getattr(column, "feature", None), "names", None) for column in columns)
    own = [dict(enumerate(names)) for names in lists if names and len(names) == len(classes)]
    return next((names for names in (classes, *own) if Scheme(map(str, names.values())).marks_entities), {})


class _TagKeeper:
    """Keeps a tagger's labels in line with an edited row's tokens. A word's first token has its tag.

    With no `names`, every word counts as an entity that cannot be split.
    """

    def __init__(self, names: Mapping[int, str], misspells_entities: bool, text: TokenText) -> None:
        self._misspells_entities = misspells_entities
        self._starts_a_word, self._stands_alone = text.starts_a_word, text.stands_alone
        self._names, self._numbers = names, {name: tag for tag, name in names.items()}
        self._scheme = Scheme(names.values())
        self._outside = self._numbers.get(self._scheme.outside or "")

    def has_entity(self, tags: Iterable[int]) -> bool:
        return any(tag not in (IGNORED, self._outside) for tag in tags)

    def tagged(self, row: TokenRow, splice: Splice, respells: bool) -> Splice | None:
        """Return the splice with its tokens' tags, or None if it would change an entity."""
        start, end, ids, _ = splice
        if (added := ids[end - start :]) and ids[: end - start] == row.ids[start:end] and self._stands_alone(added[0]):
            after = [tag for tag in row.tags[end:] if tag != IGNORED][:1]
            if self._outside is None or (self.has_entity(after) and self.has_entity(row.tags[start:end])):
                return None  # What is added after a word is outside all entities, so it may not part one.
            new = (self._outside if self._stands_alone(token) else IGNORED for token in added)
            return splice._replace(tags=(*row.tags[start:end], *new))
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
