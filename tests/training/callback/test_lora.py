import pytest
import torch
from peft import AutoPeftModelForSequenceClassification, LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from hf_vlaug import prepare
from hf_vlaug.training.callback.blank_token import is_frozen_by_adapter
from hf_vlaug.victims.loading import load_classifier
from tests import tiny
from tests.training.scripts import refreshes, same_weights

pytestmark = pytest.mark.full_precision
LORA = {"task_type": "SEQ_CLS", "target_modules": ["query", "value"], "r": 2}


@pytest.fixture
def make_adapted(model_folders):
    def make(injected=False, **options):
        model, tokenizer = load_classifier(model_folders["model"], "cpu")
        torch.manual_seed(0)
        if not injected:
            return get_peft_model(model, LoraConfig(**LORA, **options)), tokenizer
        model.add_adapter(LoraConfig(**LORA, **options))
        return model, tokenizer

    return make


_RELOADS = pytest.mark.xfail(tiny.IS_LOWEST_TRANSFORMERS, reason="its load_adapter gives other logits")


@pytest.mark.parametrize("injected", [False, pytest.param(True, marks=_RELOADS)])
def test_the_blank_is_trained_saved_and_resumed(make_trainer, make_adapted, model_folders, tmp_path, injected):
    whole = make_trainer(victim=make_adapted(injected), save_strategy="steps", save_steps=3, learning_rate=1e-2)
    whole.train()
    assert refreshes(whole)[0]["adv/pool_size"] > 0
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "checkpoint-6")
    ids = torch.tensor(tokenizer.convert_tokens_to_ids(["[BLK]", "[MASK]"]))
    assert not torch.equal(*whole.model.get_input_embeddings()(ids))

    inputs = tokenizer("the [BLK] soup was cold", return_tensors="pt")
    if injected:
        loaded = AutoModelForSequenceClassification.from_pretrained(model_folders["model"])
        loaded.resize_token_embeddings(len(tokenizer))
        loaded.load_adapter(str(tmp_path / "checkpoint-6"))
    else:
        loaded = AutoPeftModelForSequenceClassification.from_pretrained(tmp_path / "checkpoint-6")
    torch.testing.assert_close(loaded(**inputs).logits, whole.model.eval()(**inputs).logits)

    if not injected:  # The Trainer cannot resume an injected adapter, with or without the callback.
        resumed = make_trainer(victim=make_adapted(), learning_rate=1e-2)
        resumed.train(str(tmp_path / "checkpoint-3"))
        assert same_weights(whole.model, resumed.model)


def test_a_merged_model_loads_with_plain_transformers(make_trainer, make_adapted, tmp_path):
    trainer = make_trainer(victim=make_adapted(), learning_rate=1e-2, max_steps=3)
    trainer.train()
    inputs = trainer.processing_class("the [BLK] soup was cold", return_tensors="pt")
    expected = trainer.model.eval()(**inputs).logits
    trainer.model.merge_and_unload().save_pretrained(tmp_path)
    torch.testing.assert_close(AutoModelForSequenceClassification.from_pretrained(tmp_path)(**inputs).logits, expected)


def test_wrapped_embeddings_are_refused_with_the_way_out(make_adapted):
    with pytest.raises(ValueError, match="before get_peft_model"):
        prepare(*make_adapted(modules_to_save=["word_embeddings"]))


def test_an_optimizer_that_lacks_the_blank_is_refused(make_trainer, make_adapted):
    model, tokenizer = make_adapted()
    options = {"optimizers": (torch.optim.AdamW(model.parameters()), None)}
    with pytest.raises(ValueError, match="before you make the optimizer"):
        make_trainer(victim=(model, tokenizer), trainer_options=options)


def test_the_users_config_can_be_used_again(model_folders):
    config = LoraConfig(**LORA)
    for _ in range(2):
        model, tokenizer = load_classifier(model_folders["model"], "cpu")
        prepare(get_peft_model(model, config), tokenizer)
    assert config.trainable_token_indices is None


@pytest.mark.parametrize("indices", [None, [7]])
def test_a_frozen_blank_warns(make_trainer, make_callback, model_folders, indices):
    model, tokenizer = load_classifier(model_folders["model"], "cpu")
    prepare(model, tokenizer)
    adapted = get_peft_model(model, LoraConfig(**LORA, trainable_token_indices=indices))
    trainer = make_trainer([], (adapted, tokenizer), max_steps=1)
    trainer.add_callback(make_callback(adversarial_ratio=0))
    with pytest.warns(UserWarning, match="frozen"):
        trainer.train()
    if indices is None:
        prepare(adapted, tokenizer)
        assert not is_frozen_by_adapter(adapted, tokenizer)
