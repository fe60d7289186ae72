"""Flags that cannot go together."""

import argparse

from hf_vlaug.attacks.methods import NOISE

_FOR_A_VICTIM = {
    *(
        "--model",
        "--generator",
        "--preset",
        "--report",
        "--fail-under",
        "--edit-kinds",
        "--max-edit-ratio",
        "--max-edits",
    ),
    *("--max-queries", "--max-query-tokens", "--min-similarity", "--min-entailment", "--max-perplexity-ratio"),
    *("--max-confidence", "--masked-lm", "--word-vectors", "--similarity-model", "--meaning-model", "--fluency-model"),
    *("--label-model", "--rewriter", "--target", "--target-column", "--labels"),
    *("--class-names", "--prompt", "--multi-label", "--prefix"),
}


def find_clash(arguments: argparse.Namespace) -> str | None:
    given = {f"--{name.replace('_', '-')}" for name, value in vars(arguments).items() if value is not None}
    if {"--target", "--target-column"} <= given:
        return "give --target or --target-column, not both"
    if "method" not in arguments:
        return None
    if arguments.command == "augment" and not (arguments.output or arguments.push_to_hub):
        return "the following arguments are required: --output (or --push-to-hub)"
    if "--private" in given and not arguments.push_to_hub:
        return "--private is for --push-to-hub"
    if "--rows-per-class" in given and (arguments.mode != "append" or "--num-examples" in given):
        return "--rows-per-class decides how many copies are added, so it takes no --mode or --num-examples"
    if arguments.method == NOISE:
        if arguments.command == "demo":
            return "demo attacks a model, so it takes no --method noise"
        unusable = sorted(given & _FOR_A_VICTIM)
        return f"--method noise asks no classifier, so it takes no {unusable[0]}" if unusable else None
    if "--rate" in given:
        return "--rate is for --method noise"
    if arguments.method not in ("vl", "greybox") and (unusable := sorted(given & {"--kinds", "--language"})):
        return f"{unusable[0]} is for --method vl, greybox or noise"
    if arguments.method != "vl" and (unusable := sorted(given & {"--keyboard", "--thesaurus"})):
        return f"{unusable[0]} is for --method vl or noise"
    if arguments.method != "vl" and "--rewriter" in given:
        return "--rewriter is for --method vl"
    if arguments.method != "greybox":
        if arguments.generator is not None:
            return "--generator needs --method greybox"
        if arguments.model is None:
            return "the following arguments are required: --model"
        return "--no-verify is for --method greybox" if "--verify" in given else None
    if arguments.generator is None:
        return "--method greybox needs --generator"
    if "--verify" in given and (unusable := sorted(given & {"--model", "--report", "--fail-under"})):
        return f"--no-verify asks no classifier, so it takes no {unusable[0]}"
    return None
