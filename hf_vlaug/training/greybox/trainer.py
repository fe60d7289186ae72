"""A `Trainer` for grey-box generators."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from transformers import EvalPrediction, PreTrainedTokenizerBase, set_seed
from transformers.trainer_utils import TrainOutput

from hf_vlaug.attacks.config import UNGUARDED
from hf_vlaug.attacks.greybox.attack import GreyBoxAttack
from hf_vlaug.models.generators.base import Generator
from hf_vlaug.models.generators.lstm import LSTMGenerator
from hf_vlaug.models.generators.tagger import TaggerGenerator
from hf_vlaug.runtime.loading import ModelName, ModelSource
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.runtime.trainer_internals import CheckpointingTrainer
from hf_vlaug.text.draft import Texts
from hf_vlaug.training.greybox.arguments import GreyBoxTrainingArguments
from hf_vlaug.training.greybox.labelled_texts import Columns, LabelledTexts, collate
from hf_vlaug.training.greybox.lstm_objective import LSTMObjective
from hf_vlaug.training.greybox.masked_lm_objective import MaskedLMObjective
from hf_vlaug.training.greybox.tagger_objective import EditTaggerObjective
from hf_vlaug.training.greybox.trained_models import (
    StepFigures,
    TrainedModels,
    check_output_folder,
    copy_to_defend,
    generator_for,
)
from hf_vlaug.training.greybox.word_objective import WordObjective
from hf_vlaug.training.hub_mixin import TrainerHubMixin
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.loading import load_classifier

logger = logging.getLogger(__name__)
_FOR_THE_SEARCH = ("keyboard", "thesaurus", "masked_lm", "label_model")
_ACCURACIES = ("victim_accuracy", "clean_accuracy", "defended_accuracy", "defended_clean_accuracy")
_FIXED_ARGUMENTS = {
    "gradient_checkpointing": False,
    "neftune_noise_alpha": None,
    "eval_do_concat_batches": True,
    "batch_eval_metrics": False,
}


class GreyBoxTrainer(TrainerHubMixin, CheckpointingTrainer):
    """Trains a generator against a classifier that never changes and, with `args.defend`, hardens a copy of it.

    Args:
        model: A generator, with its tokenizer as `processing_class`; or the name of a saved one, or of a masked LM to
            start from. By default, a new tagger, which learns from the label-keeping search.
        train_dataset: Untokenised texts with their labels. So is `eval_dataset`.
        victim: The name or folder of a sequence classifier, or a (model, tokenizer) pair.
        attack_options: Options of `GreyBoxAttack` that the generator should learn to meet, such as `guards` or `edit`.
            The tagger also takes `kinds`, `language`, `keyboard`, `thesaurus` and `masked_lm`, as `VLAttack` does.
        **options: `callbacks`, `optimizers` and `compute_metrics`, as for `Trainer`.
    """

    args: GreyBoxTrainingArguments
    model: TrainedModels
    loss_is_scaled_for_ga = False

    def __init__(
        self,
        model: Generator | ModelName | None = None,
        args: GreyBoxTrainingArguments | None = None,
        train_dataset: Dataset | None = None,
        eval_dataset: Dataset | Mapping[str, Dataset] | None = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        *,
        victim: ModelSource,
        text_column: str = "text",
        pair_column: str | None = None,
        label_column: str = "label",
        attack_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        args = args or GreyBoxTrainingArguments()
        _check_set_up(args, eval_dataset is not None, options, attack_options or {})
        classifier, tokenizer = victim if isinstance(victim, tuple) else load_classifier(victim, args.device)
        self._victim = ClassifierVictim(classifier.to(args.device), tokenizer)
        self._columns = Columns(text_column, pair_column, label_column)
        train_rows, eval_rows = self._rows(train_dataset), self._rows(eval_dataset)

        set_seed(args.seed)
        self.generator, words = generator_for(self._victim, model, processing_class, attack_options or {})
        self._sources = [classifier.name_or_path, getattr(getattr(self.generator, "lm", None), "name_or_path", None)]
        check_output_folder(args.output_dir, self._sources)
        if args.pretrain and not isinstance(self.generator, LSTMGenerator):
            raise ValueError("only LSTMGenerator needs pre-training. Leave pretrain out.")
        self.defended = copy_to_defend(classifier) if args.defend else None
        self._defended = self.defended and ClassifierVictim(self.defended, tokenizer)

        self._make_objective(args, words, attack_options or {})
        self._figures: defaultdict[str, list[float]] = defaultdict(list)
        self._users_metrics = options.pop("compute_metrics", None)
        models = TrainedModels(self.generator, self.defended)
        super().__init__(models, args, collate, train_rows, eval_rows, words, compute_metrics=self._scores, **options)

    def _make_objective(
        self, args: GreyBoxTrainingArguments, words: PreTrainedTokenizerBase, options: Mapping[str, Any]
    ) -> None:
        is_tagger = isinstance(self.generator, TaggerGenerator)
        own = {name: value for name, value in options.items() if not is_tagger or name not in _FOR_THE_SEARCH}
        settings: dict[str, Any] = {"generator": (self.generator, words), "max_edit_ratio": args.max_edit_ratio, **own}
        settings["max_queries"] = None
        attack = partial(GreyBoxAttack, self._victim.given_model, self._victim.tokenizer, args.preset)
        unguarded: dict[str, Any] = UNGUARDED | {"similarity_model": None, "guards": (), "verify": False}
        self._attack = self._unchecked = attack(**settings | unguarded)
        self._objective: WordObjective | EditTaggerObjective
        if is_tagger:
            self._objective = EditTaggerObjective(args, self._unchecked, self._victim, self._defended, options)
        elif isinstance(self.generator, LSTMGenerator):  # Its loss has no place for a guard.
            self._objective = LSTMObjective(args, self._unchecked, self._victim, self._defended)
        else:
            self._attack = attack(**settings)
            self._objective = MaskedLMObjective(args, self._attack, self._victim, self._defended)

    def _rows(self, rows: Any) -> Any:
        if isinstance(rows, Mapping):
            return {name: self._rows(part) for name, part in rows.items()}
        is_ready = isinstance(rows, LabelledTexts | str | None)
        return rows if is_ready else LabelledTexts(rows, self._columns, self._victim.id2label)

    def get_eval_dataloader(self, eval_dataset: Dataset | str | None = None) -> DataLoader:
        return super().get_eval_dataloader(self._rows(eval_dataset))

    def get_test_dataloader(self, test_dataset: Dataset) -> DataLoader:
        return super().get_test_dataloader(self._rows(test_dataset))

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        """Give the defended copy its own learning rate."""
        is_ours = self.optimizer is None
        optimizer = super().create_optimizer(*args, **kwargs)
        if is_ours and self.defended is not None:
            weights = set(self.defended.parameters())
            for group in list(optimizer.param_groups):
                moved = [weight for weight in group["params"] if weight in weights]
                group["params"] = [weight for weight in group["params"] if weight not in weights]
                optimizer.add_param_group({**group, "params": moved, "lr": self.args.defence_learning_rate})
        return optimizer

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        if self.eval_dataset is not None and self.args.eval_strategy == "no" and self.args.accuracy_bands:
            logger.warning("No generator will be kept for the accuracy bands: that needs an eval_strategy.")
        return super().train(*args, **kwargs)

    def compute_loss(self, model: nn.Module, inputs: Mapping[str, Any], *_: Any, **__: Any) -> Tensor:
        with searching_in("bfloat16" if self.args.bf16 else None):
            figures = model(lambda: self._step(inputs["texts"], inputs["classes"]))
        for name, value in figures.items():
            self._figures[name].append(value.item() if isinstance(value, Tensor) else value)
        return figures["loss"]

    def _step(self, rows: list[Texts], labels: list[int]) -> StepFigures:
        with self._victim.borrowed():
            made = list(map(self._attack.recipe.row_maker(), rows, labels))
        return self._objective.step(made, self.state.global_step, self.state.max_steps)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs:
            ranks = gather_object([dict(self._figures)])
            logs |= {name: fmean(v for rank in ranks for v in rank[name]) for name in self._figures if name != "loss"}
            self._figures.clear()
        super().log(logs, *args, **kwargs)

    def prediction_step(
        self, model: nn.Module, inputs: Mapping[str, Any], *_: Any, **__: Any
    ) -> tuple[Tensor, tuple[Tensor, ...], Tensor]:
        """Write one unchecked text a row. The loss is the log-probability that the victim gives its true label.

        The predictions are each row's count of edits, then each classifier's logits for that text and for the original.
        """
        rows, device = inputs["texts"], self._victim.device
        first, *second = zip(*rows, strict=True)
        results = self._unchecked(first, inputs["classes"], *second)
        edited = [(result.text,) if result.pair is None else (result.text, result.pair) for result in results]
        columns = [torch.tensor([len(result.edits) for result in results], device=device)]
        for judge in filter(None, [self._victim, self._defended]):
            with judge.borrowed():
                columns += [torch.tensor(judge.outputs(texts, exact=True), device=device) for texts in (edited, rows)]
        labels = torch.tensor(inputs["classes"], device=device)
        return -cross_entropy(columns[1], labels), tuple(columns), labels

    def _scores(self, found: EvalPrediction) -> dict[str, float]:
        (edits, *logits), labels = found.predictions, found.label_ids
        are_right = [values.argmax(axis=1) == labels for values in logits]
        scores = {name: float(is_right.mean()) for name, is_right in zip(_ACCURACIES, are_right, strict=False)}
        for label in sorted(set(labels.tolist())):
            scores[f"victim_accuracy_{self._victim.id2label[label]}"] = float(are_right[0][labels == label].mean())
        scores["edits"] = float(edits.mean())
        return scores | (self._users_metrics(EvalPrediction(logits[0], labels)) if self._users_metrics else {})

    def after_evaluation(self, metrics: dict[str, float]) -> None:
        """Of several datasets, the first decides."""
        if self.args.pretrain:
            return
        name = next(name for name in metrics if name.endswith("_victim_accuracy"))
        *earlier, accuracy = (entry[name] for entry in self.state.log_history if name in entry)
        for low, high in self.args._bands:
            rivals = [abs(other - (low + high) / 2) for other in earlier if low <= other < high]
            if low <= accuracy < high and all(abs(accuracy - (low + high) / 2) < rival for rival in rivals):
                folder = Path(self.args.output_dir, f"accuracy-{100 * low:g}-{100 * high:g}")
                self.save_without_pushing(folder)
        if self.args.target_accuracy is not None and accuracy <= self.args.target_accuracy:
            self.control.should_training_stop = True

    def _shared_model(self) -> Generator:
        return self.generator

    def write_model(self, folder: Path, usual: object) -> None:
        check_output_folder(str(folder), self._sources)
        if self.args.should_save:
            super().write_model(folder, lambda: self.model.save(folder, self.processing_class, self._victim.tokenizer))

    def load_checkpoint(self, folder: Path) -> None:
        self.model.load(folder)


def _check_set_up(
    args: GreyBoxTrainingArguments, evaluates: bool, options: Mapping[str, Any], attack_options: Mapping[str, Any]
) -> None:
    if not isinstance(args, GreyBoxTrainingArguments):
        raise TypeError(f"args must be GreyBoxTrainingArguments, not {type(args).__name__}.")
    if unusable := [name for name in ("model_init", "data_collator", "compute_loss_func") if name in options]:
        raise TypeError(f"GreyBoxTrainer takes no {unusable[0]}.")
    if unusable := [name for name in ("preset", "verify") if name in attack_options]:
        raise TypeError(f"attack_options takes no {unusable[0]}. Training checks texts by the preset in args.")
    if unusable := [name for name, usual in _FIXED_ARGUMENTS.items() if getattr(args, name, usual) != usual]:
        raise ValueError(f"GreyBoxTrainer cannot work with {unusable[0]}={getattr(args, unusable[0])!r}.")
    if args.train_sampling_strategy == "group_by_length":
        raise ValueError("GreyBoxTrainer cannot work with group_by_length, as its rows are not tokenised.")
    if args.target_accuracy is not None and (not evaluates or args.eval_strategy == "no"):
        raise ValueError('target_accuracy needs an eval_dataset, and an eval_strategy other than "no".')
    if args.n_gpu > 1:
        raise ValueError("for several GPUs, use accelerate launch. For one of them, set CUDA_VISIBLE_DEVICES.")
    if args.fsdp or args.deepspeed or args.ddp_find_unused_parameters is False:
        raise ValueError("GreyBoxTrainer works under DDP with its default settings, and not with FSDP or DeepSpeed.")
