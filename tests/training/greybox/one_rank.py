"""One rank of the two-process test."""

from datasets import Dataset

from hf_vlaug import GreyBoxTrainer, GreyBoxTrainingArguments
from hf_vlaug.runtime.digests import digest_weights
from tests import tiny


def run(make_generator, folder, victim):
    texts, labels = tiny.reviews(45)
    rows = Dataset.from_dict({"text": [*texts, "?!"], "label": [*labels, 0]})
    settings = {"max_steps": 4, "save_steps": 2, "logging_steps": 2, "eval_strategy": "steps", "eval_steps": 4}
    settings |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "accuracy_bands": [0, 1]}
    digests = []
    for checkpoint in (None, str(folder / "checkpoint-2")):
        generator, tokenizer = make_generator()
        args = GreyBoxTrainingArguments(str(folder), preset="paper", defend=True, use_cpu=True, **settings)
        options = {
            "victim": victim,
            "attack_options": {"similarity_model": None} | ({} if generator else {"kinds": ["typos"]}),
        }
        trainer = GreyBoxTrainer(generator, args, rows, rows.take(11), tokenizer, **options)
        trainer.train(checkpoint)
        digests.append(digest_weights(trainer.model))
    evaluated = len(trainer.predict(rows.take(11)).label_ids)
    return {"world_size": args.world_size, "digests": digests, "rows": evaluated, "log": trainer.state.log_history[0]}


def tagger():
    return None, None


def run_each(folder, victim):
    return [
        run(make, folder / make.__name__, victim) for make in (tagger, tiny.masked_lm_generator, tiny.lstm_generator)
    ]
