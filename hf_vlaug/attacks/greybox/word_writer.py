"""Between a user's strings and a generator's tensors. Whatever the generator writes comes back as word edits."""

import heapq
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_vlaug.attacks.greybox.writer import GeneratorWriter
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.models.generators.base import Generator
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.precision import reduced
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.runtime.vocabulary import whole_words
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.fixed_words import is_in_name, is_negation, is_number
from hf_vlaug.text.grammar import is_contracted
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.base import evaluating
from hf_vlaug.victims.tokens import Span, Tokens, settings_kept, tokenize

# For each site, the words on offer, best first. Each has its log-odds against leaving the site alone.
Offers = dict[Site, list[tuple[str, float]]]
_RESHAPING = 1.0  # Stands for the log-odds of an insertion or a deletion, which the decoder does not give.


class GeneratorInput(NamedTuple):
    """A row as the generator sees it. `places` has the site of each token that it may change."""

    row: TextRow
    tokens: Tokens
    places: dict[int, Site]
    label: int


class WordWriter(GeneratorWriter):
    """`classes[c]` is the generator's number for the victim's class c."""

    def __init__(self, generator: Generator, tokenizer: PreTrainedTokenizerBase, classes: Sequence[int]) -> None:
        if not tokenizer.is_fast or len(tokenizer) < generator.config.vocab_size:
            raise ValueError("the generator needs the fast tokenizer that it was made with.")
        self.generator, self.tokenizer, self._classes = generator, tokenizer, classes
        with settings_kept(tokenizer):
            words = whole_words(tokenizer)
        size = generator.config.vocab_size  # A callback may have added [BLK] to a tokenizer shared with the victim.
        self.words = {token: word.lower() for token, word in words.items() if token < size}
        self._tokens = {self.words[token]: token for token in sorted(self.words, key=lambda t: words[t].islower())}

    def read(self, rows: Sequence[TextRow]) -> list[GeneratorInput]:
        window = min(self.generator.config.max_position_embeddings, self.tokenizer.model_max_length)
        with settings_kept(self.tokenizer):
            encoded = tokenize(self.tokenizer, [row.original.texts for row in rows], window)
        return [self._reading(row, tokens) for row, tokens in zip(rows, encoded, strict=True)]

    def inputs(self, readings: Sequence[GeneratorInput]) -> dict[str, Tensor]:
        device, rows = self.generator.device, [reading.tokens.ids for reading in readings]
        editable = [[index in reading.places for index in range(len(reading.tokens.ids))] for reading in readings]
        ids = batching.pad(rows, self.tokenizer.pad_token_id or 0, device)
        return {
            "input_ids": ids.masked_fill(ids >= self.generator.config.vocab_size, self.tokenizer.unk_token_id or 0),
            "attention_mask": batching.pad([[1] * len(row) for row in rows], 0, device),
            "editable": batching.pad(editable, False, device),
            "classes": torch.tensor([reading.label for reading in readings], device=device),
        }

    def drafts(
        self, row: TextRow, count: int, spent: Set[Change] = frozenset(), may_copy: bool = False
    ) -> Steps[list[Draft]]:
        (offers,) = yield from row.ask_once(self.offers, [row])
        takes_all = not (may_copy and self.generator.copies_by_default)
        return [draft for odds, draft in likeliest_drafts(row, offers, count, spent) if odds > 0 or takes_all]

    def offers(self, rows: Sequence[TextRow]) -> list[Offers]:
        """Decode each row once."""
        readings, device = self.read(rows), self.generator.device
        lengths = [len(reading.tokens.ids) for reading in readings]
        found: list[Offers] = [{} for _ in rows]
        for batch in batching.plan_batches(
            lengths, rows[0].rules.reader.batch_tokens, batching.tolerated_padding(device)
        ):
            with evaluating(self.generator), reduced(self.generator, device):
                rewrite = self.generator.rewrite(**self.inputs([readings[index] for index in batch]))
            for index, ids, scores in zip(batch, *(part.tolist() for part in rewrite), strict=True):
                allows = rows[index].rules.protection.allows
                for site, offered in self._diff(readings[index], ids, scores):
                    found[index] |= {site: words} if (words := [entry for entry in offered if allows(entry[0])]) else {}
        return found

    def _reading(self, row: TextRow, tokens: Tokens) -> GeneratorInput:
        """Give each editable word its plain token, whatever its letter case. A rare word has none, and stays."""
        ids, spans, sites = list(tokens.ids), list(tokens.spans), {}
        has_copy_mask = self.generator.keeps_length
        for site in reversed(row.sites):
            token = self._tokens.get(row.original.original_word(site).lower())
            if token is None or (has_copy_mask and _is_always_copied(row.original, site)):
                continue
            span = Span(site.side, site.start, site.end)
            covering = tokens.covering(span)
            if covering and (last := tokens.spans[covering[-1]]) and last.end == site.end:
                pieces = slice(covering[0], covering[-1] + 1)
                ids[pieces], spans[pieces], sites[span] = [token], [span], site
        places = {index: sites[span] for index, span in enumerate(spans) if span and span in sites}
        return GeneratorInput(row, Tokens(ids, None, spans), places, self._classes[row.target])

    def _diff(
        self, reading: GeneratorInput, ids: list[list[int]], scores: list[list[float]]
    ) -> Iterator[tuple[Site, list[tuple[str, float]]]]:
        source, places = reading.tokens.ids, reading.places
        if self.generator.keeps_length:
            yield from ((site, self._swaps(source[at], ids[at], scores[at])) for at, site in places.items())
            return
        written = [*(likeliest[0] for likeliest in ids), self.tokenizer.pad_token_id]
        written = written[: written.index(self.tokenizer.pad_token_id)]
        gaps = {(site.side, site.start): site for site in reading.row.sites if site.is_gap}
        for block in Levenshtein.opcodes(source, written):
            old, new = range(block.src_start, block.src_end), range(block.dest_start, block.dest_end)
            if block.tag == "delete":
                yield from ((places[at], [("", _RESHAPING)]) for at in old if at in places)
            elif block.tag != "insert":
                pairs = ((at, to) for at, to in zip(old, new, strict=True) if at in places)
                yield from ((places[at], self._swaps(source[at], ids[to], scores[to])) for at, to in pairs)
            elif (gap := _gap_before(reading.tokens, old.start, gaps)) and written[new.start] in self.words:
                yield gap, [(self.words[written[new.start]], _RESHAPING)]

    def _swaps(self, own: int, ids: list[int], scores: list[float]) -> list[tuple[str, float]]:
        keeping = scores[ids.index(own)] if own in ids else scores[-1]
        swaps: dict[str, float] = {}
        for token, score in zip(ids, scores, strict=True):
            if token != own and token in self.words:
                swaps.setdefault(self.words[token], score - keeping)
        swaps.pop(self.words.get(own, ""), None)
        return list(swaps.items())


def likeliest_drafts(
    row: TextRow, offers: Offers, count: int, spent: Set[Change] = frozenset()
) -> list[tuple[float, Draft]]:
    """Return up to `count` edited drafts within the budget, likeliest first, with their log-odds against no edit."""
    beam: list[tuple[float, tuple[Change, ...]]] = [(0.0, ())]
    for site, words in sorted(offers.items(), key=lambda offer: -offer[1][0][1]):
        fresh = [(word, gain) for word, gain in words if (site, word) not in spent][:count]
        open_entries = (entry for entry in beam if len(entry[1]) < row.max_edits)
        grown = [(odds + gain, (*changes, (site, word))) for odds, changes in open_entries for word, gain in fresh]
        beam = heapq.nlargest(count + 1, beam + grown, key=lambda entry: entry[0])
    drafts = ((odds, Draft(row.original.originals, dict(changes))) for odds, changes in beam)
    return [(odds, draft) for odds, draft in drafts if row.is_within_limits(draft)][:count]


def _is_always_copied(original: Draft, site: Site) -> bool:
    text, word = original.originals[site.side], original.original_word(site)
    return (
        is_negation(word)
        or is_number(word)
        or is_contracted(text, site.start, site.end)
        or is_in_name(text, site.start, site.end)
    )


def _gap_before(tokens: Tokens, index: int, gaps: dict[tuple[int, int], Site]) -> Site | None:
    after, before = ([None, *tokens.spans, None][at] for at in (index + 1, index))
    return (after and gaps.get((after.side, after.start))) or (before and gaps.get((before.side, before.end))) or None
