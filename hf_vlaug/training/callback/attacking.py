"""Make the callback's attacks, and run one on rows of token ids, shared out among the ranks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from accelerate.utils import gather_object
from transformers import Trainer

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.attacks.vl.attack import VLAttack
from hf_vlaug.data.labels import ClassIndex
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.protection import read_protected
from hf_vlaug.text.words import count_words
from hf_vlaug.training.callback.settings import AttackSource, CallbackSettings
from hf_vlaug.training.callback.token_rows import DataRow, TokenRow
from hf_vlaug.training.callback.token_text import TokenText
from hf_vlaug.training.callback.trainer_access import counted_on_its_bar, tokenizer_of
from hf_vlaug.training.callback.uneditable_words import UneditableWords
from hf_vlaug.victims.tokens import model_window, settings_kept
from hf_vlaug.victims.translator import translates

_TWO_EDITS: dict[str, Any] = {"max_edits": 2, "max_edit_ratio": 1.0}


class CallbackAttacks:
    """Each is made once for the model in training. `model_init` may bring a new model."""

    def __init__(self, settings: CallbackSettings) -> None:
        self._settings = settings
        self._made: dict[object, Attack] = {}

    def for_training(self, trainer: Trainer) -> Attack | None:
        source = self._settings.training_attack
        return self._attack(source, trainer) if source else None

    def for_evaluation(self, trainer: Trainer) -> dict[str, Attack]:
        """Return an attack for each metric."""
        settings, attacks = self._settings, {}
        if settings.attack and (own := self._attack(settings.attack, trainer)).info.verifies:
            attacks["robust_accuracy"] = own
        elif settings.language or settings.has_synonyms:  # Else `safe` has no edits.
            attacks["robust_accuracy"] = self._attack("safe", trainer)
        for preset in ("synonyms", "typos") if settings.has_synonyms else ("typos",):
            attacks[f"robust_accuracy_{preset}"] = self._attack(preset, trainer, **_TWO_EDITS)
        return attacks

    def release(self) -> None:
        """Free the helper models."""
        self._made.clear()

    def _attack(self, source: AttackSource, trainer: Trainer, **options: Any) -> Attack:
        if isinstance(source, Attack):
            attack = source
        else:
            key = source, *options
            if (made := self._made.get(key)) is None or (made.info.verifies and made.model is not trainer.model):
                self._made[key] = self._make(source, trainer, options)
            attack = self._made[key]
        if attack.info.verifies and not set(attack.model.parameters()) <= set(trainer.model.parameters()):
            raise ValueError(
                "The attack's victim is not the model in training, so its examples would never change. Pass "
                "attack=VLAttack(model, tokenizer), or a function such as functools.partial(VLAttack, preset='safe')."
            )
        return attack

    def _make(self, source: Any, trainer: Trainer, options: dict[str, Any]) -> Attack:
        model, tokenizer, settings = trainer.model, tokenizer_of(trainer), self._settings
        if callable(source):
            if not isinstance(attack := source(model, tokenizer), Attack):
                raise TypeError(f"the function given as attack must return an attack, not {attack!r}.")
            return attack
        if source == "paper" and translates(model):  # A floor on similarity would cost an encoder pass a step.
            options |= {"min_similarity": -1, "similarity_model": None}
        if source == "synonyms" or (source == "safe" and not translates(model)):
            options |= {"thesaurus": settings.thesaurus}
        with settings_kept(tokenizer):  # The attack sees the texts as the tokenizer left them.
            protected = UneditableWords(TokenText(tokenizer), settings.language, settings.protected_words).protected
        options |= {name: getattr(settings, name) for name in ("language", "keyboard", "misspell_entities")}
        return VLAttack(model, tokenizer, source, protected_words=protected, **options)


class AttackedDataRow(NamedTuple):
    """`status` is the attack's, or "misclassified", or "unreadable" for ids that do not survive the round trip."""

    source: DataRow
    status: str
    example: TokenRow | None = None
    edit_rate: float = 0.0


def keeps_labels(info: SourceInfo) -> bool:
    """Tell whether an attack's edits follow a language's rules for names and negations, as `Noise`'s do."""
    return bool(info.settings.get("kinds")) or info.settings.get("search") == "guarded"


def attack_together(attack: Attack, trainer: Trainer, share: Sequence[DataRow]) -> list[AttackedDataRow]:
    """Attack this rank's share, and return the outcomes of all ranks."""
    tokenizer, info = tokenizer_of(trainer), attack.info
    window = model_window(trainer.model, tokenizer)
    with settings_kept(tokenizer):
        text, protected = TokenText(tokenizer), read_protected(info.settings.get("protected_words"))
        closed = UneditableWords(text, info.settings.get("language", "en"), protected)
        decoded = [(source, text.texts(source.row)) for source in share]

    def outcome(source: DataRow, texts: Texts, result: AttackResult) -> AttackedDataRow:
        status = "misclassified" if result.reason == "already misclassified" else result.status
        checks = [closed.is_open, closed.keeps_names] if keeps_labels(info) else [closed.is_open]
        if not result.edits or not all(check(texts[edit.side], edit) for edit in result.edits for check in checks):
            return AttackedDataRow(source, status)
        example = text.encoded((result.text,) if result.pair is None else (result.text, result.pair), source.row)
        if window and len(example.ids) > window:  # Cut to fit, it might lose what carries its label.
            return AttackedDataRow(source, status)
        words = sum(count_words(texts[side]) for side in info.editable_sides(len(texts)))
        return AttackedDataRow(source, status, example, len(result.edits) / max(words, 1))

    outcomes = [AttackedDataRow(source, "unreadable") for source, texts in decoded if texts is None]
    with (
        counted_on_its_bar(trainer, len(share) - len(outcomes)) as tick,
        searching_in("bfloat16" if trainer.args.bf16 else None),
    ):
        for sides in (1, 2):
            if group := [(source, texts) for source, texts in decoded if texts and len(texts) == sides]:
                first, *second = zip(*(texts for _, texts in group), strict=True)
                results = attack(first, [_label(row, text, info) for (_, row), _ in group], *second, progress=tick)
                with settings_kept(tokenizer):
                    outcomes += [outcome(*asked, result) for asked, result in zip(group, results, strict=True)]
    return gather_object(outcomes)


def accuracy_under(attack: Attack, trainer: Trainer, share: Sequence[DataRow]) -> float:
    counts = Counter(outcome.status for outcome in attack_together(attack, trainer, share))
    if not (classified := counts["failed"] + counts["success"] + counts["misclassified"]):
        raise ValueError(
            "robust_eval_rows found no evaluation row to attack. Each needs a class number, and ids that decode."
        )
    return counts["failed"] / classified


def _label(row: TokenRow, text: TokenText, info: SourceInfo) -> Any:
    """Of soft labels, the likeliest class counts."""
    if row.tags:
        return [ClassIndex(row.tags[at]) for at in text.word_starts(row)]
    if info.labelling == "classes":
        return [ClassIndex(index) for index, score in enumerate(row.scores) if score > 0.5]
    if row.scores:
        return ClassIndex(row.scores.index(max(row.scores)) if len(row.scores) > 1 else row.scores[0] > 0.5)
    return None if row.label is None else ClassIndex(row.label)
