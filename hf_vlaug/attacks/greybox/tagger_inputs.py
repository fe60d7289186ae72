"""A row's words and their edits, as the tagger reads them. Training and attacks share this."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.edits.kind import Kind
from hf_vlaug.models.generators.tagger import Ragged, TaggerGenerator, Words
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import to_device
from hf_vlaug.runtime.vocabulary import encode_words
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.victims.tokens import Span, settings_kept, tokenize


class EncodedRow(NamedTuple):
    """A row's pieces, the positions of each word's, and the generator's number for its class."""

    ids: list[int]
    words: list[list[int]]
    label: int


class EditChoice(NamedTuple):
    """An edit of one of a page's words: the number of its style, and the pieces that it leaves there."""

    word: int
    style: int
    pieces: Sequence[int]


class EditTaggerReader:
    """`classes[c]` is the generator's number for the victim's class c."""

    def __init__(self, generator: TaggerGenerator, tokenizer: PreTrainedTokenizerBase, classes: Sequence[int]) -> None:
        self.generator, self.tokenizer, self._classes = generator, tokenizer, classes
        self.styles = {name: number for number, name in enumerate(generator.config.styles or ())}

    def read(self, rows: Sequence[TextRow]) -> list[tuple[EncodedRow, list[WordSite]]]:
        """Return each row's page, and the site of each of its words."""
        window = min(self.generator.config.max_position_embeddings, self.tokenizer.model_max_length)
        with settings_kept(self.tokenizer):
            encoded = tokenize(self.tokenizer, [row.original.texts for row in rows], window)
        found = []
        for row, tokens in zip(rows, encoded, strict=True):
            places = {
                site: at for site in row.word_sites if (at := tokens.covering(Span(site.side, site.start, site.end)))
            }
            found.append((EncodedRow(tokens.ids, list(places.values()), self._classes[row.target]), list(places)))
        return found

    def edits(self, row: TextRow, site: WordSite, kinds: Iterable[Kind]) -> dict[Edit, int]:
        """Return the allowed edits at a site, each with the number of its style."""
        protection = row.rules.protection
        return {
            edit: number
            for kind in kinds
            for edit, style in kind.edits(site).items()
            if (number := self.styles.get(f"{kind.name}.{style}")) is not None and protection.allows_each(edit.text)
        }

    def spelt(self, edits: Iterable[tuple[WordSite, Edit]]) -> list[list[int] | None]:
        """Return the pieces that each edit leaves, or None where the victim would read what it read before."""
        pairs = [
            (site.text[site.start : max(site.end, edit.end)].strip(), site.respelt(edit, site.end))
            for site, edit in edits
        ]
        if not pairs:
            return []
        distinct = list({spelling for pair in pairs for spelling in pair})
        with settings_kept(self.tokenizer):
            pieces = dict(zip(distinct, encode_words(self.tokenizer, distinct), strict=True))
        return [None if pieces[old] == pieces[new] else pieces[new] for old, new in pairs]

    def words(self, pages: Sequence[EncodedRow]) -> Words:
        """Score the words of all pages, one page after another."""
        device, rows = self.generator.device, [page.ids for page in pages]
        ids, mask = batching.pad(rows, 0, device), batching.pad([[1] * len(row) for row in rows], 0, device)
        words = [(number, word) for number, page in enumerate(pages) for word in page.words]
        places = self._runs([[number * ids.shape[1] + at for at in word] for number, word in words])
        texts, classes = self._numbers(number for number, _ in words), self._numbers(page.label for page in pages)
        return self.generator(ids, mask, classes, places, texts)

    def edit_scores(
        self, words: Words, pages: Sequence[EncodedRow], options: Sequence[Sequence[EditChoice]]
    ) -> torch.Tensor:
        """Score the options of all pages, likewise."""
        flat = [(first, option) for first, own in zip(first_words(pages), options, strict=True) for option in own]
        edited, styles = self._numbers(first + o.word for first, o in flat), self._numbers(o.style for _, o in flat)
        return self.generator.edit_scores(words, edited, styles, self._runs([option.pieces for _, option in flat]))

    def _numbers(self, values: Iterable[int]) -> torch.Tensor:
        return to_device(np.fromiter(values, np.int64), self.generator.device)

    def _runs(self, runs: Sequence[Sequence[int]]) -> Ragged:
        owners = self._numbers(number for number, run in enumerate(runs) for _ in run)
        return Ragged(self._numbers(value for run in runs for value in run), owners, len(runs))


def first_words(pages: Sequence[EncodedRow]) -> list[int]:
    return np.cumsum([0, *(len(page.words) for page in pages[:-1])]).tolist()
