"""The grey-box attack: a trained generator writes each example in one decoding."""

import warnings
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack, Search, result_of
from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.attacks.greybox.config import GreyBoxConfig
from hf_vlaug.attacks.greybox.rewriting import Offers, Rewriter, likeliest_drafts
from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.hub.attack_files import SavedAttack
from hf_vlaug.models.greybox.configuration import GeneratorConfig
from hf_vlaug.models.greybox.modeling import Generator
from hf_vlaug.rows.row import Row, Services
from hf_vlaug.runtime.digests import digest_model, digest_weights
from hf_vlaug.runtime.loading import (
    Device,
    ModelName,
    ModelSource,
    is_gone,
    load_trained,
    naming_failures,
    usable_device,
)
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.searches.ranking import Change
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.listing import quoted_list
from hf_vlaug.victims.classifier import Victim
from hf_vlaug.victims.function import AbsentVictim
from hf_vlaug.victims.loading import load_classifier

_ADVICE = "Name the classifier with victim= (--model), or pass verify=False (--no-verify)."


class GreyBoxAttack(Attack):
    """Attacks with a generator that `GreyBoxTrainer` trained. It takes the presets and guards of `VLAttack`.

    Args:
        model: The classifier that checks each example. With `verify=False` it may be left out.
        generator: A folder or Hub id, or a (generator, tokenizer) pair.
        **options: Those of `VLAttack` that limit its edits, and two more. `num_candidates` is how many of the
            decoding's likeliest texts are checked. `verify=False` checks none, and marks rows "unchecked".
    """

    config: GreyBoxConfig
    _config_class = GreyBoxConfig
    _name = "GreyBoxAttack"
    _uses_gradients = False

    def __init__(
        self,
        model: PreTrainedModel | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str = DEFAULT_PRESET,
        *,
        generator: ModelSource,
        **options: Any,
    ) -> None:
        config = self._settings(preset, options)
        if model is None and config.verify:
            raise TypeError("GreyBoxAttack needs a classifier to check its examples. Give one, or pass verify=False.")
        if isinstance(generator, torch.nn.Module):
            raise TypeError("a generator in memory needs its tokenizer. Pass generator=(generator, tokenizer).")
        loaded, words = generator if isinstance(generator, tuple) else load_generator(generator)
        self.generator: Generator = loaded
        if not isinstance(self.generator, Generator):
            raise TypeError(f"generator must be a grey-box generator, not {type(self.generator).__name__}.")
        known = self.generator.config.id2label
        if config.min_similarity == -1 and not config.verify:
            options.setdefault("similarity_model", None)
        victim = AbsentVictim(known, self.generator.device, words, config.batch_tokens) if model is None else model
        super().__init__(victim, tokenizer, preset, **options)
        self._rewriter = Rewriter(self.generator, words, _classes(known, self._id2label), config._unwritable_words())

    @classmethod
    def _load(
        cls, name: ModelName, preset: str, device: Device, victim: ModelSource | None, options: dict[str, Any]
    ) -> Self:
        """Load a generator, and the classifier that it was trained against, or else `victim`."""
        config = load_generator_config(name)
        if not cls._settings(preset, options).verify:
            if victim is not None:
                raise ValueError("with verify=False no victim is asked, so leave it out.")
            return cls(None, None, preset, generator=load_generator(name, device), **options)
        if victim:
            model, tokenizer = victim if isinstance(victim, tuple) else load_classifier(victim, device)
        else:
            model, tokenizer = _load_recorded_victim(name, config, device)
            if config.victim_digest not in (None, digest_weights(model)):
                fault = f'"{config.victim}" has other weights than the generator was trained against.'
                warnings.warn(f"{fault} {_ADVICE}", stacklevel=3)
        return cls(model, tokenizer, preset, generator=load_generator(name, device), **options)

    @classmethod
    def _load_saved(
        cls,
        name: ModelName,
        saved: SavedAttack,
        preset: str,
        device: Device,
        victim: ModelSource | None,
        options: dict[str, Any],
    ) -> Self:
        config = cls._settings(preset, options)
        if config.min_similarity > -1 and options.get("similarity_model") is None:  # It was saved unchecked.
            options.pop("similarity_model", None)
        if saved.victim and config.verify:
            options["generator"] = load_generator(name, device)
            return super()._load_saved(name, saved, preset, device, victim, options)
        return cls._load(name, preset, device, victim, options)

    def _save_models(self, folder: Path) -> None:
        if (folder / "config.json").exists():
            try:
                load_generator_config(folder)
            except ValueError:
                raise ValueError("the generator would replace another model there. Choose another place.") from None
        for part in (self.generator, self._rewriter.tokenizer):
            part.save_pretrained(folder)

    @property
    def _verifies(self) -> bool:
        return self.config.verify

    def _digests(self) -> tuple[object, ...]:
        return *super()._digests(), digest_model(self.generator, self._rewriter.tokenizer)

    @contextmanager
    def _running(self) -> Iterator[tuple[Services, Search]]:
        was_training = self.generator.training
        self.generator.to(self._victim.device).eval()
        try:
            with super()._running() as parts:
                yield parts
        finally:
            self.generator.train(was_training)

    def _start_run(self) -> tuple[Tensor, Search]:
        return self._victim.no_blank if isinstance(self._victim, Victim) else torch.zeros(0), self._search

    def _offers(self, rows: list[Row]) -> list[Offers]:
        return self._rewriter.offers(rows, self._victim.batch_tokens)

    def _search(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        (offers,) = yield from row.ask_once(self._offers, [row])
        candidates = likeliest_drafts(row, offers, self.config.num_candidates, spent)
        success = yield from row.first_success([draft for _, draft in candidates])
        return success and (yield from row.pruned(success))

    def _attack_row(self, row: Row, search: Search) -> Steps[AttackResult]:
        if self.config.verify:
            return (yield from super()._attack_row(row, search))
        examples: list[tuple[Draft, float]] = []
        for draft in (yield from self._unchecked_drafts(row)):
            if len(examples) < self.config.num_examples and (yield from row.passes_guards(draft)):
                examples.append((draft, (yield from row.similarity(draft))))
        if not examples:
            return result_of(row.original, "failed", refusals=row.refusals)
        (first, similarity), *others = examples
        alternatives = tuple(result_of(draft, "unchecked", similarity=value) for draft, value in others)
        return result_of(first, "unchecked", similarity=similarity, refusals=row.refusals, alternatives=alternatives)

    def _unchecked_drafts(self, row: Row) -> Steps[list[Draft]]:
        (offers,) = yield from ask(self._offers, [row])
        drafts = likeliest_drafts(row, offers, self.config.num_examples)
        return [draft for odds, draft in drafts if odds > 0 or not self.generator.copies_by_default]


def load_generator_config(name: ModelName) -> GeneratorConfig:
    with naming_failures(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if not isinstance(config, GeneratorConfig):
        raise ValueError(
            f'"{name}" is a {config.model_type} model, not a grey-box generator. Train one with GreyBoxTrainer.'
        )
    return config


def load_generator(
    name: ModelName, device: str | torch.device | None = None
) -> tuple[Generator, PreTrainedTokenizerBase]:
    generator, tokenizer = load_trained(AutoModel, name, "generator", config=load_generator_config(name))
    return generator.to(usable_device(device)), tokenizer


def _load_recorded_victim(
    name: ModelName, config: GeneratorConfig, device: str | torch.device | None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if not config.victim or is_gone(config.victim):
        fault = f'was trained against "{config.victim}", which is gone' if config.victim else "records no victim"
        raise ValueError(f'the generator "{name}" {fault}. {_ADVICE}')
    try:
        return load_classifier(config.victim, device)
    except (ValueError, OSError) as error:
        raise type(error)(f"{error} {_ADVICE}") from error


def _classes(generators: Mapping[int, str], victims: Mapping[int, str]) -> list[int]:
    """Match the two models' classes by name or, where the names say nothing, by order."""
    names = [str(victims[index]) for index in sorted(victims)]
    try:
        return [index or 0 for index in LabelMap(generators, names).to_model(range(len(names)))]
    except ValueError:
        raise ValueError(
            f"the generator was trained on the classes {quoted_list(generators.values())}, "
            f"but this classifier has {quoted_list(names)}."
        ) from None
