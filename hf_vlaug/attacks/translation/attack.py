"""What `VLAttack` makes when it is given a translation model."""

import math
import random
import warnings
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import MAX_CHARACTERS, MAX_TOKENS, Attack, Search, as_texts, skip
from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.attacks.translation.proposals import Proposer
from hf_vlaug.attacks.translation.searches import SourceRow, edit_decoder_input, edit_source
from hf_vlaug.attacks.vl.config import TranslationConfig
from hf_vlaug.guards.similarity import EncoderSource
from hf_vlaug.lexicon.vocabulary import inside_words, whole_words
from hf_vlaug.rows.row import Row, Services
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.runtime.memory import within_memory
from hf_vlaug.runtime.scheduler import Steps, run_all
from hf_vlaug.searches.ranking import Change
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.victims.blank import mask_as_blank, trained_blank
from hf_vlaug.victims.translator import Pair, Translator

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class TranslationAttack(Attack):
    """Edits the source so as to raise the loss of its target. A row's label is its target."""

    config: TranslationConfig
    _config_class = TranslationConfig
    _name = "VLAttack"
    _victim: Translator
    _victim_class = Translator
    _translates = True

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        preset: str = DEFAULT_PRESET,
        *,
        masked_lm: ModelSource | None = None,
        similarity_model: EncoderSource | None = MULTILINGUAL_ENCODER,
        **options: Any,
    ) -> None:
        super().__init__(model, tokenizer, preset, similarity_model=similarity_model, **options)
        needs_words = self.config.candidates == "masked_lm" and set(self.config.edit_kinds) != {"delete"}
        self._masked_lm = None
        self._fitted = (self._victim.identity(), self._saved_fit["blank"]) if self._saved_fit else None
        with self._victim.borrowed():
            banned = self.config._unwritable_words()
            self._words = {token: word for token, word in whole_words(tokenizer).items() if word.lower() not in banned}
            if needs_words and (masked_lm or not self._victim.is_mask_predict):
                self._masked_lm = self._load_masked_lm(masked_lm)
        if not (self._words or self._masked_lm):
            warnings.warn("This model's vocabulary has no whole word, so the attack can only delete.", stacklevel=3)

    def __call__(
        self,
        texts: Iterable[str | None],
        labels: Iterable[Any],
        text_pairs: Iterable[str | None] | None = None,
        *,
        progress: Callable[[], object] | None = None,
    ) -> list[AttackResult]:
        """Attack each source in `texts`. `labels` are their translations."""
        if text_pairs is not None:
            raise ValueError(
                "a translation model takes no pairs. Give the sources as texts, and the targets as labels."
            )
        targets = as_texts("labels", labels)
        results = super().__call__(texts, [0] * len(targets), targets, progress=progress)
        return list(map(_without_target, results))

    def _digests(self) -> tuple[object, ...]:
        return *super()._digests(), self._masked_lm and self._masked_lm.digest()

    def _fit(self) -> dict[str, Tensor]:
        with self._victim.borrowed():
            blank = self._blank()
        return {"blank": blank} if self._fitted else {}

    def _blank(self) -> Tensor:
        blank = mask_as_blank(self._victim) if self.config.blank == "mask" else trained_blank(self._victim)
        if blank is not None or set(self.config.edit_kinds) == {"replace"}:
            return self._victim.no_blank if blank is None else blank
        digest = self._victim.identity()
        if self._fitted is None or self._fitted[0] != digest:
            self._fitted = digest, self._victim.fit_blank()
        return self._fitted[1].to(self._victim.device)

    def _proposer(self, blank: Tensor) -> Proposer:
        if self._masked_lm:
            self._masked_lm.model.to(self._victim.device)
        return Proposer(self._victim, blank, self._words, self._masked_lm, self.config)

    def _start_run(self) -> tuple[Tensor, Search]:
        proposer = self._proposer(blank := self._blank())

        def search(row: Row, spent: Set[Change]) -> Steps[Draft | None]:
            (pair,) = self._victim.pairs([row.original.texts])
            draft = yield from edit_source(proposer, row, pair, row.max_edits, spent)
            return draft if draft.changes else None

        return blank, search

    def _start_row(
        self, texts: Texts, label: int | None, services: Services, search: Search
    ) -> tuple[int, Steps[AttackResult]]:
        if sum(map(len, texts)) > MAX_CHARACTERS:
            return 0, skip(texts, "too large")
        (tokens,), (pair,) = self._victim.tokenize([texts]), self._victim.pairs([texts])
        if not texts[0].strip() or not any(tokens.spans):
            return 0, skip(texts, "blank")
        if not texts[1].strip() or not pair.labels:
            return 0, skip(texts, "unlabelled")
        if not self._victim.fits(pair) or (size := max(len(pair.source), len(pair.labels))) > MAX_TOKENS:
            return 0, skip(texts, "too large")
        return size, self._attack_row(SourceRow(texts, tokens, self.config, services), search)

    def _attack_row(self, row: Row, search: Search) -> Steps[AttackResult]:
        yield from row.margins([])
        return (yield from self._checked_result(row, search, None))

    def _harden(self, rows: Sequence[tuple[Pair, Texts | None]], rng: random.Random) -> list[tuple[Pair, int]]:
        """Attack both halves of training pairs, each for a drawn number of steps. Also return each pair's steps."""
        victim, seeds = self._victim, [rng.random() for _ in rows]

        def harden() -> list[tuple[Pair, int]]:
            # The weights change at every step, so a blank cannot be fitted for them.
            blank = victim.no_blank if (trained := trained_blank(victim)) is None else trained
            services, proposer = self._services(blank), self._proposer(blank)
            seeded = zip(rows, map(random.Random, seeds), strict=True)
            return run_all(self._harden_pair(*row, proposer, services, own) for row, own in seeded)

        with victim.borrowed():
            return within_memory(harden, victim.batch_tokens)

    def _harden_pair(
        self, pair: Pair, texts: Texts | None, proposer: Proposer, services: Services, rng: random.Random
    ) -> Steps[tuple[Pair, int]]:
        edits = 0
        if texts:
            row = SourceRow(texts, self._victim.tokenize([texts])[0], self.config, services)
            row.rng = rng
            draft = yield from edit_source(proposer, row, pair, rng.randint(1, row.max_edits))
            pair, edits = pair._replace(source=tuple(self._victim.tokenize([draft.texts])[0].ids)), len(draft.changes)
        if pair.decoder:
            words = sum(label not in self._inside_words for label in pair.labels)
            most = min(max(int(self.config.max_edit_ratio * words), 1), self.config.max_edits or math.inf)
            pair = yield from edit_decoder_input(proposer, pair, rng.randint(1, int(most)), self._inside_words, rng)
        return pair, edits

    @cached_property
    def _inside_words(self) -> frozenset[int]:
        return inside_words(self.tokenizer)


def _without_target(result: AttackResult) -> AttackResult:
    return replace(result, pair=None, prediction=None, alternatives=tuple(map(_without_target, result.alternatives)))
