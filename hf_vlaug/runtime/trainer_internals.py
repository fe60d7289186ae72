"""What we need of the private parts of transformers' `Trainer`, which is slow to import."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn
from transformers import Trainer


def calling_trainer() -> Trainer:
    """A callback is handed neither its Trainer nor a batch, and a model's hook may not see the labels."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise RuntimeError("AdversarialCallback works inside a transformers Trainer only.")
    return frame.f_locals["self"]


def search_direction() -> object:
    """Return the `direction` of the `hyperparameter_search` under way in this thread. The Trainer does not keep it."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Trainer.hyperparameter_search.__code__:
        frame = frame.f_back
    return frame.f_locals["direction"] if frame else None


class SavingHooks:
    """Names two steps of a `Trainer`. Each hook is handed the Trainer's own way."""

    args: Any
    write_model: Callable[[Path, Callable[[], None]], None]
    push_checkpoint: Callable[[str, Callable[[], None]], None]

    def write_whole_model(self, folder: str | None, state_dict: object) -> None:
        self._save(folder, state_dict)

    def _save(self, output_dir: str | None = None, state_dict: object = None) -> None:
        usual = partial(super()._save, output_dir, state_dict)  # type: ignore[misc]
        self.write_model(Path(output_dir or self.args.output_dir), usual)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        usual = partial(super()._push_from_checkpoint, checkpoint_folder)  # type: ignore[misc]
        self.push_checkpoint(checkpoint_folder, usual)


class CheckpointingTrainer(Trainer):
    """A `Trainer` that loads its own checkpoints, and hears of each evaluation in the course of training."""

    load_checkpoint: Callable[[Path], None]
    after_evaluation: Callable[[dict[str, float]], None]

    def save_without_pushing(self, folder: Path) -> None:
        self.save_model(str(folder), _internal_call=True)

    def _evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        self.after_evaluation(metrics := super()._evaluate(*args, **kwargs))
        return metrics

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        self.load_checkpoint(Path(resume_from_checkpoint))

    def _load_best_model(self) -> None:
        self.load_checkpoint(Path(self.state.best_model_checkpoint))
