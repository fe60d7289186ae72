"""Keep the robust accuracies from turning a hyperparameter search upside down."""

import re

from transformers import Trainer
from transformers.trainer_utils import HPSearchBackend, default_compute_objective

from hf_vlaug.runtime.trainer_internals import search_direction

_OURS = re.compile(r"_robust_accuracy(?:_typos|_synonyms)?$")


def mend_default_objective(trainer: Trainer) -> None:
    """It is the loss or, given other metrics, their sum. Ours may join a sum that is maximised, and no other."""
    if (
        trainer.hp_search_backend is None
        or getattr(trainer, "compute_objective", None) is not default_compute_objective
    ):
        return
    direction, runs_apart = (
        search_direction(),
        trainer.hp_search_backend in (HPSearchBackend.RAY, HPSearchBackend.WANDB),
    )
    if direction is None and runs_apart and not trainer.compute_metrics:
        raise ValueError(
            "With robust_eval_rows, this search must be told what to optimise. Pass hyperparameter_search("
            'compute_objective=lambda metrics: metrics["eval_robust_accuracy"], direction="maximize").'
        )
    if direction != "maximize":
        trainer.compute_objective = _without_ours


def _without_ours(metrics: dict[str, float]) -> float:
    return default_compute_objective({name: value for name, value in metrics.items() if not _OURS.search(name)})
