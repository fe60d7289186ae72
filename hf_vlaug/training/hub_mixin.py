"""Give a `Trainer` a card that is written from its run, and pushes without pickles."""

import re
import shutil
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from huggingface_hub import HfApi
from transformers.trainer import TRAINING_ARGS_NAME
from transformers.utils import PushInProgress

from hf_vlaug.hub.card import README, Card, hub_id, listed
from hf_vlaug.hub.card_texts import CLASSIFIER, VL_ATTACK
from hf_vlaug.hub.pushing import forget_local_paths, remote_text
from hf_vlaug.models.cards import card_of
from hf_vlaug.runtime.trainer_internals import SavingHooks
from hf_vlaug.training.callback.callback import AdversarialCallback
from hf_vlaug.training.callback.trainer_access import has_sharded_weights

_ARGUMENTS = ("learning_rate", "train_batch_size", "gradient_accumulation_steps", "world_size", "seed")
_ARGUMENTS_OF_GREY_BOX = ("preset", "max_edit_ratio", "balance_classes", "defend")
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}|multilingual|code")  # The Hub refuses a card with anything else.
_TIMING = re.compile(r"_(runtime|per_second|preparation_time)$")
# A checkpoint also has the optimizer's state and pickles, under names that differ with each way of sharding.
_MODEL_FILES = (".safetensors", ".json", ".txt", ".jinja", ".py")
_NOT_THE_MODEL = re.compile(r"trainer_state\.json|zero_to_fp32\.py|(?:optimizer|pytorch_model_fsdp|global_step).*")
_UPLOADS = ThreadPoolExecutor(1)  # One at a time, so that no step overtakes a later one.


class TrainerHubMixin(SavingHooks):
    """`class MyTrainer(TrainerHubMixin, Trainer)`: its card has the run's settings, results, limits and citations.

    It does not write `training_args.bin`, which is a pickle.
    """

    state: Any
    model: Any
    hub_model_id: str | None
    push_in_progress: Any
    callback_handler: Any
    accelerator: Any
    processing_class: Any
    data_collator: Any
    is_fsdp_enabled: bool
    is_deepspeed_enabled: bool

    def init_hf_repo(self, *args: Any, **kwargs: Any) -> None:
        zero = self.accelerator.state.deepspeed_plugin.deepspeed_config if self.is_deepspeed_enabled else {}
        zero = zero.get("zero_optimization", {})
        if zero.get("stage") == 3 and not zero.get("stage3_gather_16bit_weights_on_model_save"):
            raise ValueError(
                "DeepSpeed would save its optimizer's state in place of the model, and that would be pushed. Set "
                "stage3_gather_16bit_weights_on_model_save to true in its config."
            )
        super().init_hf_repo(*args, **kwargs)  # type: ignore[misc]

    def save_model(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        """Where FSDP keeps its state in shards, `Trainer` writes no model, and so would push none."""
        is_pushed = output_dir is None or (self.args.push_to_hub and self.args.hub_strategy != "end")
        if is_pushed and self.is_fsdp_enabled and "FULL" not in str(self.accelerator.state.fsdp_plugin.state_dict_type):
            self.write_whole_model(output_dir, self.accelerator.get_state_dict(self.model))
        super().save_model(output_dir, *args, **kwargs)  # type: ignore[misc]

    def create_model_card(
        self,
        language: str | list[str] | None = None,
        license: str | None = None,
        tags: str | list[str] | None = None,
        dataset_tags: str | list[str] | None = None,
        **_: Any,
    ) -> None:
        """Write README.md in `output_dir`, with the latest evaluation's figures."""
        if not self.args.should_save:
            return
        card = self._with_run(card_of(self._shared_model(), has_sharded_weights(self)))
        given = {
            "language": list(filter(_LANGUAGE_CODE.fullmatch, listed(language))),
            "license": license,
            "tags": tags,
            "datasets": list(filter(hub_id, listed(dataset_tags))),
        }
        metadata = {**card.metadata, **{name: value for name, value in given.items() if value}}
        Path(self.args.output_dir).mkdir(parents=True, exist_ok=True)
        published = ""
        if self.hub_model_id:
            published = remote_text(
                self.hub_model_id, README, token=self.args.hub_token, revision=self.args.hub_revision
            )
        replace(card, metadata=metadata).save(Path(self.args.output_dir), self.hub_model_id, published)

    def _shared_model(self) -> Any:
        return self.accelerator.unwrap_model(self.model, keep_torch_compile=False)

    def _with_run(self, card: Card) -> Card:
        settings = {**card.settings, "training steps": self.state.global_step or None}
        if self.state.global_step:
            settings |= {name: getattr(self.args, name, None) for name in (*_ARGUMENTS, *_ARGUMENTS_OF_GREY_BOX)}
        results, papers = _latest_results(self.state, self.args.load_best_model_at_end), card.papers
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, AdversarialCallback):
                settings |= {f"callback: {name}": value for name, value in callback.settings.for_card().items()}
                papers = (VL_ATTACK,)
        if results and card.kind.task == CLASSIFIER.task and not any("robust" in name for name in results):
            results["robust accuracy"] = "not measured"
        return replace(card, settings=settings, results=results, papers=papers)

    def write_model(self, folder: Path, usual: Callable[[], None]) -> None:
        usual()
        if self.args.should_save:
            (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
            if self.hub_model_id:  # Then `Trainer` uploads the folder as it is.
                forget_local_paths(folder)

    def push_checkpoint(self, folder: str, usual: Callable[[], None]) -> None:
        if self.args.hub_strategy != "every_save":  # Whoever asks for whole checkpoints needs their pickles.
            usual()
        elif self.state.is_world_process_zero and self.hub_model_id:
            self._start_upload(self.hub_model_id, folder)

    def _not_the_model(self, folder: str, names: list[str]) -> list[str]:
        holders = (getattr(holder, "tokenizer", holder) for holder in (self.processing_class, self.data_collator))
        vocabularies = [name for holder in holders for name in getattr(holder, "vocab_files_names", {}).values()]
        endings = (*_MODEL_FILES, *vocabularies)
        return [
            name
            for name in names
            if _NOT_THE_MODEL.fullmatch(name) or not (name.endswith(endings) or Path(folder, name).is_dir())
        ]

    def _start_upload(self, repo_id: str, checkpoint: str) -> None:
        """Upload in the background, as `Trainer` does. It skips a step while the last is under way."""
        if self.push_in_progress and not self.push_in_progress.is_done() and not self.args.hub_always_push:
            return
        step = self.state.global_step
        copy = mkdtemp(prefix="hf-vlaug-push-")  # The checkpoint may be deleted meanwhile.
        shutil.copytree(checkpoint, copy, ignore=self._not_the_model, dirs_exist_ok=True)
        api, message = HfApi(token=self.args.hub_token), f"Training in progress, step {step}"

        def upload() -> None:
            try:
                api.upload_folder(
                    repo_id=repo_id, folder_path=copy, commit_message=message, revision=self.args.hub_revision
                )
            except Exception as error:  # The network must not end a training run.
                warnings.warn(f"Step {step} was not pushed: {error}", stacklevel=1)
            finally:
                shutil.rmtree(copy)

        self.push_in_progress = PushInProgress([_UPLOADS.submit(upload)])


def _latest_results(state: Any, keeps_best: bool) -> dict[str, object]:
    """Prefer an evaluation made after training, as only that is sure to be of the saved weights."""
    history: list[Mapping[str, Any]] = state.log_history
    ended = max((number for number, entry in enumerate(history) if "train_runtime" in entry), default=-1)
    evaluations = {number: entry for number, entry in enumerate(history) if any(n.startswith("eval_") for n in entry)}
    entries = [entry for number, entry in evaluations.items() if number > ended]
    entries = entries or [e for e in evaluations.values() if not keeps_best or e["step"] == state.best_global_step]
    if not entries:
        return {}
    step = entries[-1]["step"]
    found = {name: value for entry in entries if entry["step"] == step for name, value in entry.items()}
    figures = {name: value for name, value in found.items() if name.startswith("eval_") and not _TIMING.search(name)}
    return {name.removeprefix("eval_").replace("_", " "): value for name, value in figures.items()} | {"at step": step}
