"""What `attack`, `augment` and `demo` share: loading the attack, and showing its progress."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from transformers import PreTrainedConfig

from hf_vlaug.attacks.greybox.attack import load_generator_config
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.source import Source
from hf_vlaug.cli.methods import attack_settings, helper_models
from hf_vlaug.hub.attack_files import read_saved
from hf_vlaug.victims.loading import load_classifier_config


def config_with_classes(arguments: Namespace) -> PreTrainedConfig:
    if not arguments.model:
        return load_generator_config(arguments.generator)
    saved = read_saved(arguments.model)
    return load_classifier_config(saved.victim_beside(arguments.model) if saved else arguments.model)


def load_attack(arguments: Namespace, device: str | None, is_quiet: bool = False) -> Source:
    attack_class = METHODS[arguments.method].load_class()
    options = attack_settings(arguments) | helper_models(arguments)
    name = arguments.model
    if arguments.method == "greybox":
        name, options["victim"] = arguments.generator, arguments.model
    with Console(stderr=True, quiet=is_quiet).status("Loading and calibrating the models"):
        return attack_class.from_pretrained(name, arguments.preset, device=device, **options)


@contextmanager
def progress_bar(title: str, rows: int, is_quiet: bool = False) -> Iterator[Callable[[], None]]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True, quiet=is_quiet), speed_estimate_period=300) as progress:
        task = progress.add_task(title, total=rows)
        yield lambda: progress.advance(task)
