"""The flags that choose a method and its options, for `demo`, `attack` and `augment`, and the loading of it."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import Any

from hf_vlaug.attacks.config import ALL_PRESETS, DEFAULT_PRESET
from hf_vlaug.attacks.methods import METHODS, NOISE, VICTIM_ARGUMENTS
from hf_vlaug.attacks.source import Source
from hf_vlaug.attacks.vl.config import TranslationConfig, VLAttackConfig
from hf_vlaug.augment.noise import Noise, NoiseConfig
from hf_vlaug.cli.flags import add_device_flag, add_option_flags, flag, given, refuse_flags
from hf_vlaug.cli.functions import NamedFunction, named_victim, names_a_function
from hf_vlaug.runtime.console import loading_models

_CONFIGS: dict[str, list[Any]] = {
    name: [method.config_class, *[TranslationConfig] * (method.config_class is VLAttackConfig)]
    for name, method in METHODS.items()
} | {NOISE: [NoiseConfig]}
_OPTIONS_OF = {method: {own.name for kind in kinds for own in fields(kind)} for method, kinds in _CONFIGS.items()}
_FLAGGED = {
    own.name: own for kinds in _CONFIGS.values() for kind in kinds for own in fields(kind) if own.metadata["help"]
}
# Another method's helper models are passed over, so that one set of flags serves all the methods of a comparison.
_HELPERS = {name for method in METHODS.values() for name in method.helpers} - {"thesaurus"}
_FOR_ANY_VICTIM = {"model", "preset", "report", "target_column", "labels", *_HELPERS}
_TAKEN_BY = {
    name: {*_OPTIONS_OF[name], *method.helpers, *method.own_arguments, *_FOR_ANY_VICTIM}
    for name, method in METHODS.items()
} | {NOISE: {*_OPTIONS_OF[NOISE], "thesaurus"}}


def add_attack_flags(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    group = parser.add_argument_group("attack")
    add = group.add_argument
    add("--method", choices=[*METHODS, NOISE], default="vl", help="noise needs no --model and no labels (vl)")
    add(
        "--preset",
        choices=ALL_PRESETS,
        help=f"typos, synonyms and evasion keep the label; safe checks it; strong is the worst case ({DEFAULT_PRESET})",
    )
    add("--word-vectors", metavar="FILE", help="counter-fitted vectors for textfooler, as text")
    add("--generator", metavar="PATH", help="for greybox: a folder or Hub id of a trained generator")
    add("--similarity-model", metavar="M", help="a sentence-transformers or TF-Hub model (all-MiniLM-L6-v2)")
    add("--meaning-model", metavar="M", help="an NLI classifier (nli-MiniLM2-L6-H768)")
    add("--fluency-model", metavar="M", help="a causal language model (distilgpt2)")
    add("--label-model", metavar="M", help="must still give the label: a classifier, an NLI model or module:function")
    add("--rewriter", metavar="MODULE:FUNCTION", help="for vl: gives rewrites of texts, in place of our edits")
    add("--thesaurus", metavar="FILE", help="for synonyms: a word and its synonyms on each line (one for English)")
    add("--masked-lm", metavar="M", help="suggests words (one that suits the victim)")
    add_option_flags(group, (own for name, own in _FLAGGED.items() if name not in without))
    add_device_flag(group)


def check_attack_flags(flags: argparse.Namespace) -> None:
    """Refuse what the method does not take, and any option's bad value, before a model or a row is read."""
    method, is_unchecked = flags.method, getattr(flags, "verify", None) is False
    used = set(given(flags, set().union(*_TAKEN_BY.values())))
    if method != NOISE and flags.edit_kinds == ["replace"]:  # That is what the others do anyway.
        used.remove("edit_kinds")
    for name in sorted(used - _TAKEN_BY[method]):
        takers = ", ".join(other for other, names in _TAKEN_BY.items() if name in names)
        shown = "--no-verify" if name == "verify" and is_unchecked else flag(name)
        refuse_flags(f"--method {method} takes no {shown}. That is for --method {takers}")
    if method == "greybox" and flags.generator is None:
        refuse_flags("--method greybox needs --generator")
    if method not in ("greybox", NOISE) and flags.model is None:
        refuse_flags("the following arguments are required: --model")
    if is_unchecked and (unusable := sorted(used & {"model", "report"})):
        refuse_flags(f"--no-verify asks no classifier, so it takes no {flag(unusable[0])}")
    if method == NOISE:
        load_attack(flags, None)
    else:
        METHODS[method].config_class.from_preset(flags.preset, **_settings(flags))


def helpers_given(flags: argparse.Namespace) -> dict[str, Any]:
    """Return the attack's arguments that are not plain settings. Only the victim tells whether it takes a prefix."""
    names = () if flags.method == NOISE else (*METHODS[flags.method].helpers, "rewriter", "prefix", *VICTIM_ARGUMENTS)
    return {name: value for name, value in given(flags, names).items() if value}


def load_attack(flags: argparse.Namespace, device: str | None, is_quiet: bool = False) -> Source:
    if flags.method == NOISE:
        return Noise(**given(flags, _TAKEN_BY[NOISE]))
    attack_class, options = METHODS[flags.method].load_class(), _settings(flags) | helpers_given(flags)
    if "prefix" in options:
        _check_takes_a_prefix(flags.model)
    if "rewriter" in options:
        options["rewriter"] = NamedFunction(options["rewriter"])
    if names_a_function(options.get("label_model", "")):  # A saved attack cannot name one, as that would run it.
        options["label_model"] = NamedFunction(options["label_model"])
    with loading_models(is_quiet):
        if flags.generator:
            return attack_class.from_pretrained(
                flags.generator, flags.preset, device=device, victim=flags.model, **options
            )
        if names_a_function(flags.model):
            return attack_class(named_victim(flags.model), None, flags.preset, **options)
        return attack_class.from_pretrained(flags.model, flags.preset, device=device, **options)


def _settings(flags: argparse.Namespace) -> dict[str, Any]:
    return {**METHODS[flags.method].settings, **given(flags, _OPTIONS_OF[flags.method] - {"prefix"})}


def _check_takes_a_prefix(model: str) -> None:
    from hf_vlaug.hub.attack_files import read_saved
    from hf_vlaug.victims.loading import names_a_translator

    if names_a_function(model) or not (read_saved(model) or names_a_translator(model)):
        raise ValueError(f'--prefix is for a translation model, and "{model}" is none.')
