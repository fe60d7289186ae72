"""Average the weights of a run's checkpoints."""

from collections.abc import Iterable
from pathlib import Path

from transformers import AutoModelForSeq2SeqLM, PreTrainedModel

from hf_vlaug.runtime.loading import ModelName, naming_failures


def average_checkpoints(checkpoints: ModelName | Iterable[ModelName], last: int = 5) -> PreTrainedModel:
    """Return the mean of some saved translation models: those listed, or the `last` checkpoints in an `output_dir`."""
    if last < 1:
        raise ValueError(f"last must be at least 1, not {last!r}.")
    if isinstance(checkpoints, Iterable) and not isinstance(checkpoints, str):
        folders = list(checkpoints)
    else:
        steps = {path: path.name.removeprefix("checkpoint-") for path in Path(checkpoints).glob("checkpoint-*")}
        folders = [*sorted((path for path in steps if steps[path].isdecimal()), key=lambda p: int(steps[p]))[-last:]]
    if not folders:
        raise ValueError(f"there is no checkpoint to average in {checkpoints!r}.")
    mean = _load(folders[0])
    totals = mean.state_dict()
    for count, folder in enumerate(folders[1:], start=2):
        weights = _load(folder).state_dict()
        if {name: value.shape for name, value in weights.items()} != {
            name: value.shape for name, value in totals.items()
        }:
            raise ValueError(f'"{folder}" and "{folders[0]}" hold models of different shapes.')
        # Tied weights have two names, and must move once.
        for name in {value.data_ptr(): name for name, value in totals.items() if value.is_floating_point()}.values():
            totals[name].lerp_(weights[name], 1 / count)
    return mean


def _load(folder: ModelName) -> PreTrainedModel:
    with naming_failures(folder):
        return AutoModelForSeq2SeqLM.from_pretrained(folder, dtype="float32", trust_remote_code=False)
