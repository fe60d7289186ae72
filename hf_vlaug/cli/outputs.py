"""Check every file that a command would write against all that it reads."""

import os
from argparse import Namespace
from pathlib import Path

from hf_vlaug.data.files import check_writable, is_stream

_OUTPUTS = ("output", "report", "summary", "model_card")
_INPUTS = ("data", "input", "results", "baseline", "thesaurus", "word_vectors")
_MODELS = ("model", "generator", "masked_lm", "similarity_model", "meaning_model", "fluency_model", "label_model")


def check_outputs(flags: Namespace) -> None:
    """A failed audit must not become the baseline, so that is an input too."""

    def given(*names: str) -> list[str]:
        values = (getattr(flags, name, None) or [] for name in names)
        return [str(item) for value in values for item in (value if isinstance(value, list) else [value])]

    inputs = [*given(*_INPUTS), *filter(os.path.isfile, given("protected_words"))]
    inputs += ["/dev/stdin"] * (flags.command == "translate")
    outputs = {f"--{name.replace('_', '-')}": Path(path) for name in _OUTPUTS for path in given(name)}
    for flag, path in outputs.items():
        check_writable(flag, path, inputs, models=given(*_MODELS))
    if flags.command == "attack" and flags.output and flags.output.suffix.lower() != ".parquet":
        check_writable("the record", Path(f"{flags.output}.meta.json"), inputs)
    files = [os.path.realpath(path) for path in outputs.values() if not is_stream(path)]
    if len(set(files)) < len(files):
        raise ValueError("two outputs name the same file. Give each its own.")
