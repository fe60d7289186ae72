"""The grey-box attack: a generator, and the classifier that checks its examples."""

import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.greybox.edit_writer import EditWriter
from hf_vlaug.attacks.greybox.tagger_inputs import EditTaggerReader
from hf_vlaug.attacks.greybox.word_writer import WordWriter
from hf_vlaug.attacks.greybox.writer import UncheckedRecipe
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.searches.whole_texts import WholeTextSearch
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.hub.attack_files import SavedAttack
from hf_vlaug.models.generators.base import Generator, GeneratorConfig, load_generator, load_generator_config
from hf_vlaug.models.generators.tagger import TaggerGenerator
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.runtime.loading import (
    Device,
    ModelName,
    ModelSource,
    is_gone,
)
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.victims.base import WholeTextWindow
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.loading import load_classifier

_ADVICE = "Name the classifier with victim= (--model), or pass verify=False (--no-verify)."


class GreyBoxAttack(Attack):
    """Attacks with a generator that `GreyBoxTrainer` trained. It takes the presets and guards of `VLAttack`.

    Args:
        model: The classifier that checks each example. With `verify=False` it may be left out.
        generator: A folder or Hub id, or a (generator, tokenizer) pair.
        **options: Those of `VLAttack` that limit its edits, and two more. `num_candidates` is how many of the
            decoding's likeliest texts are checked. `verify=False` checks none, and marks rows "unchecked".
            For the tagger, `kinds` may name some of those that it learnt.
    """

    _method = METHODS["greybox"]
    _takes_a_target = False

    def __init__(
        self,
        model: PreTrainedModel | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str | None = None,
        *,
        generator: ModelSource,
        **options: Any,
    ) -> None:
        config = self._configure(preset, options)
        if model is None and config.verify:
            raise TypeError("GreyBoxAttack needs a classifier to check its examples. Give one, or pass verify=False.")
        if isinstance(generator, torch.nn.Module):
            raise TypeError("a generator in memory needs its tokenizer. Pass generator=(generator, tokenizer).")
        loaded, words = generator if isinstance(generator, tuple) else load_generator(generator)
        self.generator: Generator = loaded
        if not isinstance(self.generator, Generator):
            raise TypeError(f"generator must be a grey-box generator, not {type(self.generator).__name__}.")
        known = self.generator.config.id2label
        if isinstance(loaded, TaggerGenerator):
            options = {"language": loaded.config.language, **options, "kinds": _kinds(loaded, config.kinds)}
            config = self._configure(preset, options)
        elif config.kinds:
            raise ValueError(f"kinds is for the tagger, and this generator is a {type(loaded).__name__}.")
        if config.min_similarity == -1 and (config.kinds or not config.verify):
            options.setdefault("similarity_model", None)
        victim = (
            WholeTextWindow(known, self.generator.device, config.batch_tokens, words.all_special_tokens)
            if model is None
            else ClassifierVictim(model, tokenizer, config.batch_tokens)
        )
        super().__init__(victim, preset, config, options, Recipe if config.verify else UncheckedRecipe)
        self._words, parts = words, (words, _classes(known, victim.id2label))
        writer = (
            EditWriter(EditTaggerReader(loaded, *parts), config.kinds, config.language)
            if isinstance(loaded, TaggerGenerator)
            else WordWriter(self.generator, *parts)
        )
        self._kinds = writer.kinds if isinstance(writer, EditWriter) else []
        self.recipe.search = WholeTextSearch(writer, config.num_candidates)

    @staticmethod
    def _load_victim(name: ModelName, device: Device, options: Mapping[str, Any]) -> tuple[Any, Any]:
        return load_classifier(name, device)

    @classmethod
    def _load(
        cls, name: ModelName, preset: str | None, device: Device, victim: ModelSource | None, options: dict[str, Any]
    ) -> Self:
        """Load a generator, and the classifier that it was trained against, or else `victim`."""
        config = load_generator_config(name)
        if not cls._configure(preset, options).verify:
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
        config = cls._configure(preset, options)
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
        for part in (self.generator, self._words):
            part.save_pretrained(folder)


def _load_recorded_victim(
    name: ModelName, config: GeneratorConfig, device: Device
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    if not config.victim or is_gone(config.victim):
        fault = f'was trained against "{config.victim}", which is gone' if config.victim else "records no victim"
        raise ValueError(f'the generator "{name}" {fault}. {_ADVICE}')
    try:
        return load_classifier(config.victim, device)
    except (ValueError, OSError) as error:
        raise type(error)(f"{error} {_ADVICE}") from error


def _kinds(generator: TaggerGenerator, asked: Collection[str]) -> Collection[str]:
    learnt = generator.config.kinds or []
    found = []
    for name in asked or learnt:
        own = [name] if name.partition(".")[0] in learnt else [n for n in learnt if name in (n, n.partition(".")[0])]
        if not own:
            raise ValueError(f'this generator learnt the kinds {quoted_list(learnt)}, and not "{name}".')
        found += own
    return found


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
