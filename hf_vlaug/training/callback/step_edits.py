"""Edit a batch where its own gradient says that the model leans, with edits that keep the label by construction."""

import math
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_vlaug.edits.drawing import Drawer
from hf_vlaug.edits.kind import Kind, shuffled
from hf_vlaug.runtime.host import to_device, to_host
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.protection import Protected
from hf_vlaug.text.word_sites import Spot
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.limits import Limits
from hf_vlaug.training.callback.token_tags import TagKeeper
from hf_vlaug.training.callback.token_text import RowText, Splice, TokenText, fitting, spliced
from hf_vlaug.victims.piece_gains import piece_gains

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
        self._drawers = [(kind, Drawer([kind], self._limits.protection)) for kind in kinds]

    def words_in(self, row: TokenRow) -> list[str]:
        return [spot.word for spot in self._limits.spots(self._text.read(row).text)]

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
            spots = self._limits.spots(text.text)
            words.append(len(spots))
            own = norms[firsts[number] : firsts[number + 1]].tolist()
            drawn += [(number, *found) for found in self._draw(rows[number], text, spots, own, rng)]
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
        self, row: TokenRow, text: RowText, spots: list[Spot], norms: list[float], rng: random.Random
    ) -> list[tuple[slice, dict[Edit, bool]]]:
        """A word's chance grows as the square of its gradient."""
        places = [text.tokens(spot.start, spot.end) for spot in spots]
        # The least of these exponential waiting times is a draw by weight.
        waits = [-math.log(1 - rng.random()) / (sum(norms[place]) ** 2 or 1e-200) for place in places]
        usual = min(_EDITS_A_WORD * max(len(spots), 2 * len(spots) - _SHORT_ROW), _MOST_EDITS_A_WORD * len(spots))
        usual = _EDITS_A_TAGGED_WORD * len(spots) if row.tags else usual
        count, found = max(int(usual + rng.random()), 1), []
        for number in sorted(range(len(spots)), key=waits.__getitem__):
            if edits := self._edits(spots[number], self._keeper.has_entity(row.tags[places[number]]), rng):
                found.append((places[number], edits))
                if len(found) == count:
                    break
        return found

    def _edits(self, spot: Spot, is_entity: bool, rng: random.Random) -> dict[Edit, bool]:
        """Draw a few edits of one kind. Each comes with whether it only respells its words, as an entity's must."""
        for kind, drawer in shuffled(self._drawers, rng):
            if first := drawer.edit_at(spot, rng):
                drawn = filter(None, [first, *(drawer.edit_at(spot, rng) for _ in range(_DRAWS - 1))])
                edits = {edit: kind.respells(spot, edit) for edit in drawn if self._limits.keeps_names(spot.text, edit)}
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
