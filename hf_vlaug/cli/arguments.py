"""The command line's flags. Nothing here imports torch, so help and usage errors come at once."""

import argparse
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NoReturn, get_args

from hf_vlaug.attacks.config import ALL_PRESETS, DEFAULT_PRESET, PREDICTED
from hf_vlaug.attacks.methods import METHODS, NOISE
from hf_vlaug.attacks.result import Keep
from hf_vlaug.auditing import tests as audit_tests
from hf_vlaug.cli import values
from hf_vlaug.cli.clashes import find_clash
from hf_vlaug.cli.option_flags import FLAGGED, add_option_flags
from hf_vlaug.version import __version__

DEMO_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"hf-vlaug: error: {message} (see {self.prog} --help)\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if fault := find_clash(arguments):
        parser.error(fault)
    return arguments


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hf-vlaug", description="Adversarial examples for Hugging Face classifiers.")
    parser.add_argument("--version", action="version", version=f"hf-vlaug {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    demo = add_command("demo", "Attack a sentiment model on a built-in sample with safe and typos, and show the edits.")
    demo.add_argument("--model", default=DEMO_MODEL, help="a classifier with the classes negative and positive")
    _add_attack_flags(demo, without=("num_examples", "verify"))

    _add_audit_flags(add_command("audit", "Find where a model breaks, and fail if it is worse than a baseline."))

    attack = add_command("attack", "Attack each row, and add the outcome to it as adv_* columns.")
    _add_data_flags(attack, default_split="validation, else test, else train")
    _add_attack_flags(attack, without=("num_examples",))
    attack.add_argument("--report", type=Path, metavar="FILE", help="also write an .html page of the results")
    attack.add_argument(
        "--fail-under",
        type=values.share,
        metavar="X",
        help="exit with 3 if accuracy under attack is below X, as 0.4 or 40%%",
    )
    attack.set_defaults(keep=None, rows_per_class=None)
    attack.set_defaults(mode="annotate", splits=("validation", "test", "train"), push_to_hub=None, private=None)

    augment = add_command("augment", "Write each row, followed by its adversarial copy.")
    _add_data_flags(augment, default_split="train")
    augment.add_argument(
        "--mode", choices=("append", "replace"), default="append", help="replace swaps texts and adds no rows"
    )
    _add_attack_flags(augment)
    augment.add_argument(
        "--keep", choices=get_args(Keep), help="hardest also copies the rows that no edit flips (successes)"
    )
    augment.add_argument(
        "--rows-per-class",
        type=values.count,
        metavar="N",
        help="only top up the smaller classes to N rows (--keep hardest)",
    )
    augment.add_argument("--push-to-hub", metavar="REPO", help="push the rows to this dataset, with a card")
    augment.add_argument("--private", action="store_true", default=None, help="if that repository is new")
    augment.set_defaults(splits=("train",), report=None, fail_under=None)

    _add_translation_flags(add_command("translate", "Translate each line of a file, or of standard input."))

    compare = add_command("compare", "Put the result files of attack side by side.")
    _add_result_flags(compare)
    compare.add_argument("--report", type=Path, metavar="FILE", help="also write an .html page")

    export = add_command("export-sheet", "Write a blind, shuffled sheet of successes for people to rate, and its key.")
    _add_result_flags(export)
    export.add_argument("--output", type=Path, required=True, help="an .xlsx or .csv file; the key goes beside it")
    export.add_argument(
        "--rows", type=values.count, default=100, metavar="N", help="most successes from each file (100)"
    )
    export.add_argument("--seed", type=int, default=0, metavar="N", help="(0)")

    score = add_command("score-sheet", "Sum up filled-in sheets.")
    score.add_argument("sheets", nargs="+", type=Path, metavar="SHEET", help="one filled-in copy for each rater")
    score.add_argument("--key", type=Path, required=True, help="the .key.json file that export-sheet wrote")
    score.add_argument("--encoding", default="utf-8", type=values.encoding, metavar="E", help="of a CSV sheet (utf-8)")
    return parser


def _add_audit_flags(parser: argparse.ArgumentParser) -> None:
    _add_data_flags(parser, default_split="validation, else test, else train", is_audit=True)
    parser.set_defaults(splits=("validation", "test", "train"))
    add = parser.add_argument_group("results").add_argument
    add("--output", type=Path, metavar="FILE", help="a .json file of the figures, to serve as a baseline")
    add("--report", type=Path, metavar="FILE", help="an .html page: the verdict, the weak spots and examples")
    add("--summary", type=Path, metavar="FILE", help="gets a short Markdown summary added, as for a pull request")
    add("--model-card", type=Path, metavar="FILE", help="a model's README.md, whose results get the figures")
    add = parser.add_argument_group("the gate, which fails with exit code 3").add_argument
    add("--baseline", type=Path, metavar="FILE", help="an earlier --output: no figure may be worse beyond chance")
    add(
        "--fail-under",
        type=values.floor,
        nargs="+",
        action="extend",
        metavar="FLOOR",
        help="0.4 for every figure, typos=40%% for one, typos:each=0.2 for each class, or typos:CLASS=0.2 for one",
    )
    group = parser.add_argument_group("tests")
    add = group.add_argument
    add("--tests", nargs="+", type=str.lower, choices=audit_tests.TESTS, help="(all)")
    add("--rows", type=values.count, default=audit_tests.ROWS, metavar="N", help="most rows, sampled by class (500)")
    add("--max-edits", type=values.count, metavar="N", help=f"a row, in each search ({audit_tests.MAX_EDITS})")
    add(
        "--max-queries",
        type=values.count,
        metavar="N",
        help=f"a row, in each search ({audit_tests.QUERIES}; for a function, {audit_tests.QUERIES_WITHOUT_GRADIENTS})",
    )
    own = ("language", "keyboard", "protected_words", "edit", "target", "misspell_entities", "precision", "seed")
    _add_editing_flags(group, (*own, "batch_tokens"))


def _add_data_flags(parser: argparse.ArgumentParser, default_split: str, is_audit: bool = False) -> None:
    parser.add_argument(
        "--model",
        required=is_audit,
        help="a model, a PEFT adapter or a saved attack, by Hub id or folder; or package.module:function",
    )
    parser.add_argument("--class-names", nargs="+", metavar="NAME", help="in order, where the model does not name them")
    parser.add_argument(
        "--prompt", metavar="TEXT", help="for a language model: holds {text}, and asks for a class's name"
    )
    parser.add_argument(
        "--multi-label", action="store_true", default=None, help="a text may have several classes (as the model says)"
    )
    parser.add_argument(
        "--data", required=True, help="a CSV, TSV, JSON, Excel, CoNLL or Parquet file, a saved dataset or a Hub id"
    )
    if not is_audit:
        parser.add_argument("--output", type=Path, help="a .jsonl, .csv, .tsv, .xlsx, .parquet or .conll file")
    add = parser.add_argument_group("data").add_argument
    add("--text-column", default="text", metavar="C", help="a name, or a position from 1 (text)")
    add("--pair-column", metavar="C", help="the second text, for tasks such as NLI")
    add(
        "--label-column",
        nargs="+",
        action="extend",
        metavar="C",
        help="classes, tags, spans or translations; repeat it where each label has a column of 0 and 1 (label)",
    )
    add("--labels", choices=[PREDICTED], help="take the model's own answers as labels (if there is no label column)")
    add("--target-column", metavar="C", help="the class that each row's success must reach")
    add("--label-names", nargs="+", metavar="NAME", help="the names of the label numbers, from 0 (the model's order)")
    add("--encoding", default="utf-8", type=values.encoding, metavar="E", help="of a text file (utf-8)")
    add("--split", help=f"of a saved or Hub dataset ({default_split})")
    add("--subset", help="of a Hub dataset, such as sst2 for nyu-mll/glue")
    add("--limit", type=values.count, metavar="N", help="use the first N rows")


def _add_translation_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a mask-predict or other translation model: a Hub id or a folder")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "input", nargs="?", default=argparse.SUPPRESS, metavar="FILE", help="a sentence a line (standard input)"
    )
    source.add_argument("--input", metavar="FILE", help="the same")
    add("--output", type=Path, metavar="FILE", help="(standard output)")
    add("--encoding", default="utf-8", type=values.encoding, metavar="E", help="of the input (utf-8)")
    add("--num-beams", type=values.count, metavar="N", help="for mask-predict, the lengths tried (5)")
    add("--num-iterations", type=values.count, metavar="N", help="mask-predict's passes (10)")
    add("--prefix", default="", metavar="TEXT", help="put before each line, as T5 needs")
    _add_device_flags(parser)


def _add_device_flags(parser: argparse._ActionsContainer, options: Collection[str] = ("batch_tokens",)) -> None:
    add_option_flags(parser, options)
    parser.add_argument("--device", help="such as cpu, cuda:1 or mps (a GPU, if there is one)")


def _add_result_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="+", type=Path, metavar="RESULTS", help="files that attack --output wrote")
    add("--text-column", metavar="C", help="(the one that adv_text was made from)")
    add("--pair-column", metavar="C", help="(the one that adv_pair was made from)")
    add("--label-column", metavar="C", help="(the one recorded, else label)")
    add("--label-names", nargs="+", metavar="NAME", help="the names of the label numbers, from 0")
    add("--encoding", default="utf-8", type=values.encoding, metavar="E", help="of the files (utf-8)")


def _add_attack_flags(parser: argparse.ArgumentParser, without: Iterable[str] = ()) -> None:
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
    _add_editing_flags(group, FLAGGED.keys() - without)


def _add_editing_flags(group: argparse._ArgumentGroup, options: Collection[str]) -> None:
    add = group.add_argument
    add("--thesaurus", metavar="FILE", help="for synonyms: a word and its synonyms on each line (one for English)")
    add("--masked-lm", metavar="M", help="suggests words (one that suits the victim)")
    _add_device_flags(group, options)
