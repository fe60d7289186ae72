"""Load a generator by name."""

from transformers import AutoModel, PreTrainedTokenizerBase

from hf_vlaug.models.greybox.configuration import GeneratorConfig
from hf_vlaug.models.greybox.modeling import Generator
from hf_vlaug.runtime.loading import Device, ModelName, load_config, load_trained, naming_failures, usable_device


def load_generator_config(name: ModelName) -> GeneratorConfig:
    with naming_failures(name):
        config = load_config(name)
    if not isinstance(config, GeneratorConfig):
        raise ValueError(
            f'"{name}" is a {config.model_type} model, not a grey-box generator. Train one with GreyBoxTrainer.'
        )
    return config


def load_generator(name: ModelName, device: Device = None) -> tuple[Generator, PreTrainedTokenizerBase]:
    generator, tokenizer = load_trained(AutoModel, name, "generator", config=load_generator_config(name))
    return generator.to(usable_device(device)), tokenizer
