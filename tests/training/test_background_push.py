import threading
from pathlib import Path

from transformers import Trainer, TrainingArguments

from hf_vlaug import TrainerHubMixin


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
