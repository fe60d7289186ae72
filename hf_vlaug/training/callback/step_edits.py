"""Edit a batch where its own gradient says that the model leans, with edits that keep the label by construction."""

import math
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_vlaug.edits.chance import by_weight, count_near, first_edits, shuffled
from hf_vlaug.edits.drawing import RandomEdits
from hf_vlaug.edits.kind import Kind
from hf_vlaug.runtime.batching import to_device, to_host
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.protection import Protected
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.limits import Limits
from hf_vlaug.training.callback.token_tags import TagKeeper
from hf_vlaug.training.callback.token_text import RowText, Splice, TokenText, fitting, spliced
from hf_vlaug.victims.embeddings import piece_gains

# Tuned on CLINC's and SST-2's dev rows.
_EDITS_A_WORD, _MOST_EDITS_A_WORD = 0.25, 0.4
_SHORT_ROW = 8  # Words. Those beyond count twice, as the rest of a long row gives its label away.
_EDITS_A_TAGGED_WORD = 0.5  # Each word has a label of its own. Tuned on SNIPS's dev rows.
_DRAWS = 4
_LEAST_ROOM, _ROOM = 16, 1 / 8  # How far a batch may grow: in tokens, and as a share of its width.


class EditedRow(NamedTuple):
    row: TokenRow
    edits: int
    words: int


class _Draws(NamedTuple):
    """Edits of one word, of which the gradient will choose one."""

    number: int  # Of the row.
    tokens: slice
    splices: list[Splice]


class StepEditor:
    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        kinds: Sequence[Kind],
        language: str | None,
        protected: Collection[Protected],
        tag_names: Mapping[int, str] = {},
        misspells_entities: bool = True,
        window: int | None = None,
    ) -> None:
        self._window = window or math.inf
        self._text = TokenText(tokenizer)
        self._keeper = TagKeeper(tag_names, misspells_entities, self._text.starts_a_word)
        self._limits = Limits(self._text, language, protected)
        self._by_kind = [(kind, RandomEdits([kind], self._limits.protection)) for kind in kinds]

    def words_in(self, row: TokenRow) -> list[str]:
        return [site.word for site in self._limits.sites(self._text.read(row).text)]

    def edit(
        self,
        rows: Sequence[TokenRow],
        gradients: Tensor | None,
        embed: Callable[[Tensor], Tensor] | None,
        rng: random.Random,
    ) -> list[EditedRow]:
        """`gradients` has the rows' tokens end to end. Without it, or `embed`, chance chooses the words, or edits."""
        firsts = np.cumsum([0, *(len(row.ids) for row in rows)]).tolist()
        norms = np.ones(firsts[-1]) if gradients is None else to_host([gradients.norm(dim=1)])[0].astype(float)
        texts, words, drawn = list(map(self._text.read, rows)), [], []
        for number, text in enumerate(texts):
            sites = self._limits.sites(text.text)
            words.append(len(sites))
            own = norms[firsts[number] : firsts[number + 1]].tolist()
            drawn += [(number, *found) for found in self._draw(rows[number], text, sites, own, rng)]
        splices = iter(self._text.splices([(texts[number], edit) for number, _, edits in drawn for edit in edits]))
        width = max(len(row.ids) for row in rows)
        widest = min(width + max(_LEAST_ROOM, int(_ROOM * width)), self._window)  # A row's end may carry its label.
        rooms, draws = [max(widest - len(row.ids), 0) for row in rows], []
        for number, tokens, edits in drawn:
            usable = self._usable(rows[number], [(next(splices), slip) for slip in edits.values()])
            if options := [splice for splice in usable if splice.growth <= rooms[number]]:
                draws.append(_Draws(number, tokens, options))
        best = [0] * len(draws)
        if draws and gradients is not None and embed:
            best = _most_harmful(draws, rows, firsts, gradients, embed)
        wanted: list[list[Splice]] = [[] for _ in rows]
        for (number, _, options), place in zip(draws, best, strict=True):
            wanted[number].append(options[place])
        chosen = list(map(fitting, wanted, rooms))
        return [
            EditedRow(spliced(row, own), len(own), count) for row, own, count in zip(rows, chosen, words, strict=True)
        ]

    def _draw(
        self, row: TokenRow, text: RowText, sites: list[WordSite], norms: list[float], rng: random.Random
    ) -> list[tuple[slice, dict[Edit, bool]]]:
        """A word's chance grows as the square of its gradient."""
        tokens = {site: text.tokens(site.start, site.end) for site in sites}
        order = by_weight(sites, lambda site: sum(norms[tokens[site]]) ** 2, rng)
        usual = min(_EDITS_A_WORD * max(len(sites), 2 * len(sites) - _SHORT_ROW), _MOST_EDITS_A_WORD * len(sites))
        usual = _EDITS_A_TAGGED_WORD * len(sites) if row.tags else usual

        def edits_at(site: WordSite) -> tuple[slice, dict[Edit, bool]] | None:
            edits = self._edits(site, self._keeper.has_entity(row.tags[tokens[site]]), rng)
            return (tokens[site], edits) if edits else None

        return first_edits(order, edits_at, count_near(usual, rng))

    def _edits(self, site: WordSite, is_entity: bool, rng: random.Random) -> dict[Edit, bool]:
        """Draw a few edits of one kind. Each comes with whether it only respells its words, as an entity's must."""
        for kind, random_edits in shuffled(self._by_kind, rng):
            if first := random_edits.edit_at(site, rng):
                drawn = filter(None, [first, *(random_edits.edit_at(site, rng) for _ in range(_DRAWS - 1))])
                edits = {edit: kind.respells(site, edit) for edit in drawn if self._limits.keeps_names(site.text, edit)}
                if any(edits.values()) or (edits and not is_entity):
                    return edits
        return {}

    def _usable(self, row: TokenRow, splices: list[tuple[Splice | None, bool]]) -> list[Splice]:
        found = (
            self._keeper.tagged(row, splice, respells) if splice and row.tags else splice
            for splice, respells in splices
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
