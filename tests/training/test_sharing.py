import threading
from pathlib import Path
from types import SimpleNamespace

from transformers import Trainer, TrainingArguments

from hf_vlaug import AdversarialCallback, TrainerHubMixin


def test_training_goes_on_while_a_checkpoint_is_pushed(make_victim, tmp_path, monkeypatch):
    may_end, pushed = threading.Event(), []

    def upload_folder(_, folder_path, commit_message, **__):
        may_end.wait(30)
        pushed.append((commit_message, {path.name for path in Path(folder_path).iterdir()}))

    monkeypatch.setattr("huggingface_hub.HfApi.upload_folder", upload_folder)
    model, tokenizer = make_victim()
    arguments = TrainingArguments(tmp_path, max_steps=3, save_steps=1, save_total_limit=1, disable_tqdm=True)
    trainer = type("Mine", (TrainerHubMixin, Trainer), {})(
        model, arguments, None, [{**tokenizer("a film"), "label": 1}]
    )
    trainer.args.push_to_hub, trainer.hub_model_id, trainer.push_in_progress = True, "someone/model", None
    monkeypatch.setattr(trainer, "_finish_current_push", lambda: None)
    trainer.train()
    assert (trainer.state.global_step, pushed, (tmp_path / "checkpoint-1").exists()) == (3, [], False)
    may_end.set()
    trainer.push_in_progress.wait_until_done()
    ((message, files),) = pushed
    assert message.endswith("step 1")
    assert "model.safetensors" in files
    assert not files & {"optimizer.pt", "trainer_state.json"}


SHARDED_STATE = [
    *("optimizer_0/__0_0.distcp", "optimizer_0/.metadata", "pytorch_model_fsdp_0/__0_0.distcp", "optimizer.bin"),
    *("global_step1/mp_rank_00_model_states.pt", "latest", "zero_to_fp32.py", "random_states_0.pkl"),
]


def test_under_fsdp_the_whole_model_is_pushed_and_no_state(make_victim, tmp_path, monkeypatch):
    """FSDP is not run. Its flags and the files that it and DeepSpeed write stand in."""
    pushed = []

    def upload_folder(_, folder_path, **__):
        pushed.append({path.name for path in Path(folder_path).glob("*") if not path.name.startswith("checkpoint-")})

    class Sharded(TrainerHubMixin, Trainer):
        def save_model(self, output_dir=None, **options):
            with monkeypatch.context() as patch:
                patch.setattr(self, "is_fsdp_enabled", True)
                plugin = SimpleNamespace(state_dict_type="SHARDED_STATE_DICT")
                patch.setattr(self.accelerator.state, "fsdp_plugin", plugin, raising=False)
                super().save_model(output_dir, **options)
            for name in SHARDED_STATE if output_dir else ():
                Path(output_dir, name).parent.mkdir(parents=True, exist_ok=True)
                Path(output_dir, name).touch()

    monkeypatch.setattr("huggingface_hub.HfApi.upload_folder", upload_folder)
    monkeypatch.setattr("hf_vlaug.training.hub_mixin.remote_text", lambda *_, **__: "")
    model, tokenizer = make_victim()
    arguments = TrainingArguments(tmp_path, max_steps=1, save_steps=1, disable_tqdm=True)
    trainer = Sharded(model, arguments, None, [{**tokenizer("a film"), "label": 1}], processing_class=tokenizer)
    trainer.args.push_to_hub, trainer.hub_model_id, trainer.push_in_progress = True, "someone/model", None
    trainer.train()
    trainer.push_to_hub()
    files = {"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
    assert pushed == [files, files | {"README.md"}]


def test_a_card_does_not_list_the_protected_words(make_trainer, tmp_path):
    trainer = make_trainer([AdversarialCallback(kinds="typos", protected_words=["Okonkwo"])])
    trainer.__class__ = type("Mine", (TrainerHubMixin, Trainer), {})
    trainer.create_model_card()
    card = (tmp_path / "README.md").read_text()
    assert ("protected" in card, "Okonkwo" in card) == (True, False)
