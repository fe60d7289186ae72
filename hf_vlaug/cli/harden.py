"""`hf-vlaug harden`."""

import os
import shutil
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from rich.console import Console

from hf_vlaug.cli.data_flags import add_row_flags, data_source, read_data
from hf_vlaug.cli.flags import add_device_flag, add_option_flags, flag, given, refuse_flags
from hf_vlaug.cli.functions import names_a_function
from hf_vlaug.data.files import check_folder_above
from hf_vlaug.data.found_columns import FoundColumns, find_columns
from hf_vlaug.hardening.options import HardenOptions
from hf_vlaug.reports.terminal import show_grid
from hf_vlaug.runtime.console import quieten, tell
from hf_vlaug.runtime.processes import launched_process

if TYPE_CHECKING:
    from hf_vlaug.hardening.run import Hardened

HELP = "Make a model read misspelt and disguised words, with or without data."
_MOST_LISTED = 200
_FOR_DATA = ("epochs", "learning_rate", "batch_size", "labels", "label_column", "pair_column", "limit")


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a classifier, a tagger or a PEFT adapter, by Hub id or folder")
    add("--output", dest="folder", required=True, type=Path, help="a new folder for the hardened model")
    add_row_flags(parser, ("train",), needs_data=False)
    add_option_flags(group := parser.add_argument_group("hardening"), fields(HardenOptions))
    add_device_flag(group)
    add = parser.add_argument_group("the Hub").add_argument
    add("--push-to-hub", metavar="REPO", help="push the model there too, unless it fails its check")
    add("--private", action="store_true", default=None, help="if the repository is new")
    parser.set_defaults(target=None)


def run(flags: Namespace, console: Console) -> str | None:
    """Return why the result is worse than the original, if it is."""
    options = HardenOptions(**given(flags, (own.name for own in fields(HardenOptions))))
    _check_flags(flags, options)
    output = Path(os.path.realpath(flags.folder))
    _check_output(flags, output)

    def find(table: pa.Table) -> FoundColumns:
        return find_columns(table, data_source(flags), flags.label_names, None, is_predicted=bool(flags.labels))

    with launched_process(console, trains=flags.device != "cpu") as process:
        data = read_data(flags, process, find) if flags.data else None
        quieten("datasets", "transformers")
        from hf_vlaug.hardening.run import HardeningPlan, harden
        from hf_vlaug.hub.pushing import created_repository, naming_failures, push
        from hf_vlaug.runtime.shards import claimed

        wanted = flags.push_to_hub if process.is_main else None
        repo_id = wanted and created_repository(wanted, "model", flags.private, flags.model)
        work = output.with_name(f".{output.name}.hardening")
        with claimed(work) if process.is_main else nullcontext():
            try:
                hardened = harden(HardeningPlan(flags.model, output, flags.device, data, options), process, work)
            except BaseException as error:
                if (work / "words.json").exists():
                    error.add_note(f'The work so far is saved in "{work}"; the same command goes on from there.')
                else:
                    shutil.rmtree(work, ignore_errors=True)
                raise
            process.gather(None)
            if process.local_rank == 0:
                shutil.rmtree(work, ignore_errors=True)
    if not hardened:
        return None
    _show(hardened, flags, console)
    if failure := hardened.figures.failure():
        untuned = "--epochs 0, or " * (options.epochs != 0)
        return f"{failure} Try {untuned}--protected-words for any word above that is read wrongly."
    if repo_id:
        with naming_failures(repo_id):
            push(partial(shutil.copytree, output, dirs_exist_ok=True), hardened.card, repo_id)
        tell(console, f"Pushed the model to {repo_id}.")
    return None


def _show(hardened: "Hardened", flags: Namespace, console: Console) -> None:
    console.print("", show_grid(hardened.figures.grid()), "")
    if not flags.data:
        tell(console, "No rows were checked. To see what it does to yours, give --data, with --epochs 0 if you like.")
    elif changes := hardened.changes:
        listed = (f"{old} → {new}{f' ({n})' * (n > 1)}" for (old, new), n in changes.most_common(_MOST_LISTED))
        which = f", of which these are the {_MOST_LISTED} commonest" * (len(changes) > _MOST_LISTED)
        tell(console, f"It now reads {len(changes)} of your words differently{which}: {', '.join(listed)}.")
        tell(console, "To keep one as it is, name it in --protected-words.")
    else:
        tell(console, "It reads none of your words differently.")


def _check_flags(flags: Namespace, options: HardenOptions) -> None:
    if flags.private and not flags.push_to_hub:
        refuse_flags("--private is for --push-to-hub")
    idle = [flag(name) for name, value in given(flags, _FOR_DATA).items() if value]
    if not flags.data and (idle := idle + ["--language other"] * (options.language is None)):
        refuse_flags(f"{idle[0]} needs --data")
    if ":" in (flags.device or ""):
        refuse_flags("--device takes no number here. Choose a GPU with CUDA_VISIBLE_DEVICES")
    if names_a_function(flags.model):
        raise ValueError("a function has no tokenizer to harden. Give --model a folder or a Hub id.")


def _check_output(flags: Namespace, output: Path) -> None:
    for name in filter(None, (flags.model, flags.data)):
        if Path(name).exists() and Path(name).resolve() in (output, *output.parents):
            raise ValueError(f'--output "{flags.folder}" would change the input "{name}". Choose another folder.')
    if output.exists() and (not output.is_dir() or any(output.iterdir()) or output == Path.cwd()):
        raise ValueError(f'--output "{flags.folder}" is in use, and nothing is written over. Choose a new folder.')
    check_folder_above(flags.folder)
