import pytest
from peft import LoraConfig, PromptTuningConfig, get_peft_model

from hf_vlaug import VLAttack
from tests import tiny

LORA = {"task_type": "SEQ_CLS", "target_modules": ["query", "value"], "r": 2}


def test_switching_or_disabling_an_adapter_changes_the_identity(make_attack, make_victim):
    model, tokenizer = make_victim()
    model = get_peft_model(model, LoraConfig(**LORA))
    model.add_adapter("other", LoraConfig(**LORA))
    attack = make_attack(victim=(model, tokenizer))
    identities = [attack.info.fingerprint()]
    with model.disable_adapter():
        identities.append(attack.info.fingerprint())
    assert attack.info.fingerprint() == identities[0]
    model.set_adapter("other")
    assert len({repr(identity) for identity in [*identities, attack.info.fingerprint()]}) == 3


def test_an_injected_dora_adapter(make_attack, make_victim):
    model, tokenizer = make_victim()
    model.add_adapter(LoraConfig(target_modules=["query", "value"], r=2, use_dora=True))
    assert {result.status for result in make_attack(victim=(model, tokenizer))(*tiny.reviews(4))} == {"success"}


def test_a_tuned_prompt_narrows_the_window(make_attack, make_victim):
    model, tokenizer = make_victim()
    model = get_peft_model(model, PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=8))
    (result,) = make_attack(victim=(model, tokenizer), max_queries=2)(["the soup " * 400], [0])
    assert result.prediction is not None


def test_an_adapter_with_no_base_is_refused_with_the_way_out(make_victim, tmp_path):
    get_peft_model(make_victim()[0], LoraConfig(**LORA)).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="needs a base"):
        VLAttack.from_pretrained(tmp_path)


def test_an_adapter_with_no_weights_is_refused(make_victim, tmp_path):
    LoraConfig(**LORA).save_pretrained(tmp_path)
    with pytest.raises(OSError, match=r"with no adapter_model\.safetensors"):
        VLAttack.from_pretrained(tmp_path)


@pytest.mark.parametrize("kind", ["lora", "prompt"])
def test_safe_attacks_an_adapted_model(make_attack, make_victim, kind):
    model, tokenizer = make_victim()
    filler = model.get_input_embeddings().weight[tokenizer.convert_tokens_to_ids(["[CLS]", "the"])].detach()
    if kind == "lora":
        model = get_peft_model(model, LoraConfig(**LORA)).eval()
    else:
        model = get_peft_model(model, PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)).eval()
        model.prompt_encoder.default.embedding.weight.data.copy_(filler)  # A random prompt ruins so small a model.
    texts, labels = tiny.reviews(20)
    results = make_attack(victim=(model, tokenizer), preset="safe", max_confidence=1.0)(texts, labels)
    found = [(result.text, label) for result, label in zip(results, labels, strict=True) if result.edits]
    assert found
    assert all(tiny.predict(model, tokenizer, text) != label for text, label in found)
