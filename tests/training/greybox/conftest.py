import pytest
from datasets import Dataset

from hf_vlaug import GreyBoxTrainer, GreyBoxTrainingArguments
from tests import tiny


def rows(count, seed=0):
    texts, labels = tiny.reviews(count, seed)
    return Dataset.from_dict({"text": texts, "label": labels})


@pytest.fixture
def make_trainer(make_victim, tmp_path, pytestconfig):
    def make(generator=None, victim=None, train=None, validation=None, options=(), **arguments):
        model, tokenizer = generator or tiny.masked_lm_generator()
        defaults = {"output_dir": tmp_path / "run", "max_steps": 4, "save_strategy": "no", "disable_tqdm": True}
        defaults |= {"preset": "strong", "use_cpu": pytestconfig.getoption("device") == "cpu", "samples": 4}
        return GreyBoxTrainer(
            model,
            GreyBoxTrainingArguments(**{**defaults, **arguments}),
            rows(64) if train is None else train,
            rows(40, seed=1) if validation is None else validation,
            tokenizer,
            victim=victim or make_victim(),
            **{"attack_options": {"min_similarity": -1, "similarity_model": None}, **dict(options)},
        )

    return make
