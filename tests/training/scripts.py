"""A user's training script on tiny models. Run as a module, it starts the ranks of the two-process test."""

import gc
import json
import sys
from functools import partial
from pathlib import Path

import torch
from accelerate import debug_launcher
from datasets import Dataset
from torch.distributed import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import Trainer, TrainingArguments, set_seed

from hf_vlaug import AdversarialCallback, MaskPredictCollator, VLAttack
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.training.callback.token_text import TokenText
from hf_vlaug.training.callback.uneditable_words import UneditableWords
from hf_vlaug.victims import calibration
from hf_vlaug.victims.loading import load_classifier
from tests import tiny, tiny_translation
from tests.training.greybox.one_rank import run_each

THESAURUS = {word: kind for kind in (tiny.GOOD, tiny.BAD, tiny.THINGS) for word in kind}


def calibrate_briefly(patch):
    sentences = calibration.calibration_sentences()[::8]
    patch(calibration, "calibration_sentences", lambda: sentences)


def tokenised(tokenizer, count=48, pairs=False, **options):
    texts, labels = tiny.reviews(count)
    sides = [["We were in a room."] * count, texts] if pairs else [texts]
    return Dataset.from_dict({**tokenizer(*sides, **options), "label": labels, "text": texts})


def tiny_attack(encoder, family="wordpiece", **options):
    helpers = {"masked_lm": tiny.masked_lm(family), "similarity_model": encoder}
    return partial(VLAttack, preset="strong", max_queries=12, **helpers, **options)


def make_trainer(victim, folder, callbacks, dataset=None, trainer_options=None, **arguments):
    model, tokenizer = victim
    settings = {"max_steps": 6, "per_device_train_batch_size": 8, "save_strategy": "no", "learning_rate": 1e-4}
    settings |= {"report_to": [], "disable_tqdm": True, "use_cpu": model.device.type == "cpu"}
    options = {"processing_class": tokenizer, "eval_dataset": tokenised(tokenizer, 12), **(trainer_options or {})}
    dataset = tokenised(tokenizer) if dataset is None else dataset
    arguments = TrainingArguments(str(folder), **settings | arguments)
    return Trainer(
        None if "model_init" in options else model, arguments, train_dataset=dataset, callbacks=callbacks, **options
    )


def watch(trainer):
    """Return a list that fills with (step, batch) for each batch that the model trains on."""
    seen = []

    def note(module, _, batch):
        if module.training:
            seen.append((trainer.state.global_step, dict(batch)))

    trainer.model.register_forward_pre_hook(note, with_kwargs=True)
    return seen


def logged(trainer, name):
    return [entry for entry in trainer.state.log_history if name in entry]


def refreshes(trainer):
    return logged(trainer, "adv/pool_size")


def text_and_closed_words(tokenizer, language="en", protected=()):
    text = TokenText(tokenizer)
    return text, UneditableWords(text, language, protected)


def same_weights(first, second):
    return all(torch.equal(a, b) for a, b in zip(first.parameters(), second.parameters(), strict=True))


def train_sharded(folder, victim_folder):
    """Accelerate keeps FSDP for accelerators, so the model is sharded by hand, and kept from being wrapped again."""
    model, _ = victim = load_classifier(victim_folder, "cpu")
    trainer = make_trainer(victim, folder / "sharded", [AdversarialCallback(thesaurus=THESAURUS)], max_grad_norm=0)
    before = model.classifier.weight.detach().clone()
    for part in (*model.bert.encoder.layer, model):
        fully_shard(part, mesh=init_device_mesh("cpu", (2,)))
    trainer.accelerator.prepare_model = lambda model, **_: model
    trainer.train()
    after = model.classifier.weight.full_tensor()
    return {
        "edited": logged(trainer, "adv/edit_rate")[-1]["adv/edit_rate"],
        "moved": (after - before).abs().sum().item(),
    }


def train_translator(folder):
    """A step has two batches, each with a clean and an edited pass, and the ranks' gradients meet after the last."""
    model, tokenizer = tiny_translation.untrained()
    rows, options = Dataset.from_list(tiny_translation.rows(tokenizer, 64)), {"eval_dataset": None}
    options["data_collator"] = MaskPredictCollator(tokenizer)
    callbacks, steps = [AdversarialCallback(language="de")], {"max_steps": 2, "gradient_accumulation_steps": 2}
    trainer = make_trainer((model, tokenizer), folder / "translator", callbacks, rows, options, **steps)
    seen, before = watch(trainer), model.length_head.weight.detach().clone()
    trainer.train()
    return {
        "edited": [batch["input_ids"].tolist() for _, batch in seen if "source_targets" in batch],
        "passes": len(seen),
        "moved": (model.length_head.weight - before).abs().sum().item(),
        "weights": digest_weights(model),
    }


def run_one_rank(folder, victim_folder, encoder):
    report = {}
    for name in ("table", "stream"):
        trainers, attacked = [], set()

        def note(originals, candidates, attacked=attacked):
            attacked.update(originals)
            return [True] * len(candidates)

        for checkpoint in (None, str(folder / name / "checkpoint-3")):
            victim = load_classifier(victim_folder, "cpu")
            set_seed(0)
            dataset = tokenised(victim[1], 96, padding="max_length", max_length=16).remove_columns("text")
            attack = tiny_attack(encoder, guards=[note])
            options = {"warmup_steps": 2, "refresh_steps": 2, "refresh_rows": 24, "robust_eval_rows": 5}
            trainer = make_trainer(
                victim,
                folder / name,
                [AdversarialCallback(attack=attack, thesaurus=THESAURUS, **options)],
                dataset.to_iterable_dataset() if name == "stream" else dataset,
                save_strategy="steps",
                save_steps=3,
                max_steps=5,
            )
            trainer.train(checkpoint)
            trainer.accelerator.wait_for_everyone()
            trainers.append(trainer)
            if checkpoint is None:
                report[name] = {"attacked": sorted(attacked), "refreshes": refreshes(trainer)}
        report[name] |= {
            "resumes": same_weights(*(trainer.model for trainer in trainers)),
            "weights": sum(weight.double().sum().item() for weight in trainer.model.parameters()),
            "robust": trainer.evaluate()["eval_robust_accuracy"],
            "world_size": trainer.args.world_size,
        }
    report["greybox"] = run_each(folder, victim_folder)
    report["sharded"] = train_sharded(folder, victim_folder)
    report["translator"] = train_translator(folder)
    (folder / f"rank-{trainer.args.process_index}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    calibrate_briefly(setattr)
    gc.freeze()  # Each training starts with a full collection.
    debug_launcher(run_one_rank, (Path(sys.argv[1]), *sys.argv[2:]))  # It forks, so the imports are paid once.
