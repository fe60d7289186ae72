"""The examples can be copied out of the repository, and commands written for earlier releases still run."""

import ast
import re
import runpy
import sys
from pathlib import Path

import pytest

import hf_vlaug

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = sorted(path.name for path in EXAMPLES.glob("*.py"))
RELEASED_FLAGS = {
    "augment_dataset.py": """
        model dataset text_column label_column num_proc output_dir push_to_hub
    """,
    "train_classifier.py": """
        model_name_or_path config_name tokenizer_name token trust_remote_code use_fast_tokenizer cache_dir
        model_revision ignore_mismatched_sizes dataset_name dataset_config_name train_file validation_file test_file
        encoding train_split_name validation_split_name test_split_name text_column_names text_column_delimiter
        pair_column_name label_column_name max_seq_length pad_to_max_length shuffle_train_dataset shuffle_seed
        max_train_samples max_eval_samples max_predict_samples preprocessing_num_workers metric_name do_regression
        remove_columns remove_splits overwrite_cache blank_probability adversarial_ratio refresh_steps
        adversarial_warmup_steps refresh_rows attack robust_eval_rows offline_victim offline_rows
    """,
    "train_greybox.py": """
        model train_file validation_file encoding text_column pair_column label_column max_train_samples
        max_eval_samples generator_type masked_lm word_vectors free_words lstm_size pretrain_epochs similarity_model
        meaning_model fluency_model
    """,
    "train_mask_predict.py": """
        model_name_or_path preset vocab_size config_name tokenizer_name adversarial teacher teacher_prefix
        average_checkpoints num_beams num_iterations token cache_dir model_revision trust_remote_code
        use_fast_tokenizer source_lang target_lang train_file validation_file test_file encoding dataset_name
        dataset_config_name source_prefix max_source_length max_target_length val_max_target_length max_train_samples
        max_eval_samples max_predict_samples preprocessing_num_workers pad_to_max_length ignore_pad_token_for_loss
        forced_bos_token overwrite_cache
    """,
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_example_uses_public_names_only(script):
    source = (EXAMPLES / script).read_text("utf-8")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module == "hf_vlaug":
            assert {alias.name for alias in node.names} <= set(hf_vlaug.__all__)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert not re.search(r"hf_vlaug|examples|from \.", ast.unparse(node))
    assert re.findall(r"(?:\.|def |import )_[a-z]\w*", source) == []


@pytest.mark.parametrize("script", RELEASED_FLAGS)
def test_an_example_takes_its_released_flags(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, "--help"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert set(RELEASED_FLAGS[script].split()) <= set(re.findall(r"^  --(\w+)", capsys.readouterr().out, re.MULTILINE))
