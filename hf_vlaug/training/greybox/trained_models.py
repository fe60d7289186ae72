"""The models that a grey-box training changes: how they start, and how they are stored."""

import copy
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForMaskedLM, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.config import KeyboardOptions
from hf_vlaug.edits.registry import kind_class, kind_names
from hf_vlaug.edits.thesaurus.tables import is_ready_made
from hf_vlaug.models.generators.base import Generator, GeneratorConfig, load_generator
from hf_vlaug.models.generators.masked_lm import MaskedLMGenerator
from hf_vlaug.models.generators.tagger import TaggerGenerator, TaggerGeneratorConfig
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.runtime.loading import ModelName, lasting_name, load_config, load_trained, naming_failures
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.victims.calibration import average_gradients
from hf_vlaug.victims.classifier import ClassifierVictim

StepFigures = dict[str, torch.Tensor | float]  # Of a step. "loss" is minimised, and the rest is logged.

DEFENDED_FOLDER = "defended"
TAGGER_KINDS = ("typos", "formatting", "synonyms", "lookalikes", "invisible")


class TrainedModels(nn.Module):
    """One module, so that DDP and the optimizer see both. Stored, each is an ordinary pretrained model."""

    def __init__(self, generator: Generator, defended: PreTrainedModel | None) -> None:
        super().__init__()
        self.generator, self.defended = generator.train(), defended

    @property
    def config(self) -> GeneratorConfig:
        return self.generator.config

    def forward(self, step: Callable[[], StepFigures]) -> StepFigures:
        """DDP must see every use of the weights within one call. It looks for the unused ones from the result."""
        return {name: v.detach() if name != "loss" and hasattr(v, "detach") else v for name, v in step().items()}

    def save(
        self, folder: Path, tokenizer: PreTrainedTokenizerBase, victims_tokenizer: PreTrainedTokenizerBase
    ) -> None:
        for part in (self.generator, tokenizer):
            part.save_pretrained(folder)
        if self.defended is not None:
            for part in (self.defended, victims_tokenizer):
                part.save_pretrained(folder / DEFENDED_FOLDER)

    def load(self, folder: Path) -> None:
        if not folder.is_dir():
            raise ValueError(f'there is no checkpoint folder "{folder}".')
        if (self.defended is not None) != (folder / DEFENDED_FOLDER).is_dir():
            raise ValueError(f'"{folder}" was saved with defend={self.defended is None}, so resume it with that.')
        generator, _ = load_generator(folder, "cpu")
        if generator.config.victim_digest != self.generator.config.victim_digest:
            raise ValueError(f'"{folder}" was trained against another victim. To start from it, pass it as model.')
        if type(generator) is not type(self.generator):
            raise ValueError(
                f'"{folder}" holds a {type(generator).__name__}, not a {type(self.generator).__name__}. To go on '
                "with that, pass the folder as model too (--generator_type, in the example)."
            )
        self.generator.load_state_dict(generator.state_dict())
        if isinstance(generator, TaggerGenerator):
            self.generator.config.synonyms = generator.config.synonyms
        if self.defended is not None:
            self.defended.load_state_dict(type(self.defended).from_pretrained(folder / DEFENDED_FOLDER).state_dict())


def copy_to_defend(classifier: PreTrainedModel) -> PreTrainedModel:
    """Return a plain model that trains in full precision, however the static victim is stored."""
    defended = copy.deepcopy(classifier).float()
    if hasattr(defended, "merge_and_unload"):
        return defended.merge_and_unload().requires_grad_(True)
    if hasattr(defended, "peft_config"):
        raise ValueError("defend needs a victim whose adapter is merged. Load it with PeftModel.from_pretrained.")
    return defended if any(weight.requires_grad for weight in defended.parameters()) else defended.requires_grad_(True)


def check_output_folder(folder: str, sources: Iterable[object]) -> None:
    """Saving into the folder of the victim, or of the masked LM, would replace it."""
    written = {Path(folder).resolve(), Path(folder, DEFENDED_FOLDER).resolve()}
    for source in sources:
        if source and Path(str(source)).resolve() in written:
            raise ValueError(f'saving to "{folder}" would overwrite the model "{source}". Choose another folder.')


def generator_for(
    victim: ClassifierVictim,
    source: Generator | ModelName | None,
    tokenizer: PreTrainedTokenizerBase | None,
    options: Mapping[str, Any],
) -> tuple[Generator, PreTrainedTokenizerBase]:
    """Return the generator that `source` names, with the victim recorded in its config."""
    if isinstance(source, nn.Module):
        if not isinstance(source, Generator) or tokenizer is None:
            raise TypeError(
                "model must be a generator, with its tokenizer as processing_class. The classifier goes in victim=."
            )
        generator = source
    elif not (name := source):
        generator, tokenizer = _new_tagger(victim), copy.deepcopy(victim.tokenizer)
    else:
        with naming_failures(name):
            is_generator = isinstance(load_config(name), GeneratorConfig)
        if is_generator:
            generator, tokenizer = load_generator(name, victim.device)
        else:
            masked_lm, tokenizer = load_trained(AutoModelForMaskedLM, name, "masked LM")
            generator = MaskedLMGenerator.from_masked_lm(masked_lm, tokenizer, num_labels=len(victim.id2label))
    _record(victim, generator)
    if isinstance(config := generator.config, TaggerGeneratorConfig):
        asked = {key: options.get(key, getattr(config, key)) for key in ("language", "keyboard")}
        checked = KeyboardOptions(kinds=options.get("kinds") or config.kinds or (), **asked)
        config.kinds, config.language, config.keyboard = list(checked.kinds), checked.language, checked.keyboard
        if config.synonyms is None and (options.get("thesaurus") is not None or not is_ready_made(config.language)):
            config.synonyms = {}
    return generator.to(victim.device, torch.float32), tokenizer


def _new_tagger(victim: ClassifierVictim) -> TaggerGenerator:
    styles = [f"{name}.{style}" for name in kind_names() for style in kind_class(name).shares]
    with victim.borrowed(), searching_in("float32"):
        size = min(len(victim.tokenizer), getattr(victim.model.config, "vocab_size", None) or len(victim.tokenizer))
        embeddings, leanings = victim.embed(range(size)).cpu(), average_gradients(victim).cpu()
    settings = {"vocab_size": size, "num_labels": len(victim.id2label), "kinds": list(TAGGER_KINDS), "styles": styles}
    return TaggerGenerator.from_embeddings(TaggerGeneratorConfig(**settings), embeddings, leanings)


def _record(victim: ClassifierVictim, generator: Generator) -> None:
    config, names = generator.config, dict(victim.id2label)
    # These are told each row's class, so their numbers must stay.
    if isinstance(generator, MaskedLMGenerator | TaggerGenerator):
        if config.num_labels != len(names):
            raise ValueError(f"the generator has num_labels={config.num_labels}, but the victim has {len(names)}.")
        own, victims = (sorted(map(str.casefold, known.values())) for known in (config.id2label, names))
        if config.victim_digest and own == victims:
            names = config.id2label
    config.id2label, config.label2id = names, {name: number for number, name in names.items()}
    config.victim = lasting_name(victim.model)
    config.victim_digest = digest_weights(victim.model)
