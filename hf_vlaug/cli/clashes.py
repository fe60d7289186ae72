"""Flags that cannot go together."""

import argparse

from hf_vlaug.attacks.methods import METHODS, NOISE, VICTIM_ARGUMENTS
from hf_vlaug.cli.option_flags import FLAGGED, OPTIONS_OF, flag

# Another method's helper models are passed over, so that one set of flags serves all the methods of a comparison.
_HELPERS = {name for method in METHODS.values() for name in method.helpers} - {"thesaurus"}
_FOR_ANY_VICTIM = {"model", "preset", "report", "fail_under", "target_column", "labels", *_HELPERS}
_TAKEN_BY = {
    name: {*OPTIONS_OF[name], *method.helpers, *method.own_arguments, *_FOR_ANY_VICTIM}
    for name, method in METHODS.items()
} | {NOISE: {*OPTIONS_OF[NOISE], "thesaurus"}}
_FOR_SOME = {*FLAGGED, *_FOR_ANY_VICTIM, *VICTIM_ARGUMENTS, "thesaurus", "rewriter", "generator"}


def find_clash(arguments: argparse.Namespace) -> str | None:
    given = {name for name, value in vars(arguments).items() if value is not None}
    if {"target", "target_column"} <= given:
        return "give --target or --target-column, not both"
    if "method" not in arguments:
        return None
    if arguments.command == "augment" and not (arguments.output or arguments.push_to_hub):
        return "the following arguments are required: --output (or --push-to-hub)"
    if "private" in given and not arguments.push_to_hub:
        return "--private is for --push-to-hub"
    if "rows_per_class" in given and (arguments.mode != "append" or "num_examples" in given):
        return "--rows-per-class decides how many copies are added, so it takes no --mode or --num-examples"
    return _not_for_the_method(arguments, given)


def _not_for_the_method(arguments: argparse.Namespace, given: set[str]) -> str | None:
    method, is_unchecked = arguments.method, getattr(arguments, "verify", None) is False
    if method == NOISE and arguments.command == "demo":
        return "demo attacks a model, so it takes no --method noise"
    if method != NOISE and arguments.edit_kinds == ["replace"]:  # That is what the others do anyway.
        given = given - {"edit_kinds"}
    for name in sorted(given & _FOR_SOME - _TAKEN_BY[method]):
        takers = ", ".join(other for other, names in _TAKEN_BY.items() if name in names)
        shown = "--no-verify" if name == "verify" and is_unchecked else flag(name)
        return f"--method {method} takes no {shown}. That is for --method {takers}"
    if method == "greybox" and arguments.generator is None:
        return "--method greybox needs --generator"
    if method not in ("greybox", NOISE) and arguments.model is None:
        return "the following arguments are required: --model"
    if is_unchecked and (unusable := sorted(given & {"model", "report", "fail_under"})):
        return f"--no-verify asks no classifier, so it takes no {flag(unusable[0])}"
    return None
