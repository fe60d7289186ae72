"""Pad a batch of sentence pairs, and mask its targets."""

from typing import Any

from transformers import DataCollatorForSeq2Seq, PreTrainedTokenizerBase

from hf_vlaug.models.mask_predict.modeling_mask_predict import masked_targets


class MaskPredictCollator:
    """Takes rows with `input_ids` and `labels`. Labels stay whole, as references; the loss counts masked ones."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, pad_to_multiple_of: int | None = None) -> None:
        if tokenizer.mask_token_id is None:
            raise ValueError("mask-predict needs a tokenizer with a mask token, such as train_joint_tokenizer makes.")
        self.tokenizer = tokenizer
        self._pad = DataCollatorForSeq2Seq(tokenizer, pad_to_multiple_of=pad_to_multiple_of)

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        batch = {name: values for name, values in self._pad(rows).items() if values is not None}
        if "labels" in batch:
            batch["decoder_input_ids"] = masked_targets(batch["labels"], self.tokenizer)
            batch["target_lengths"] = (batch["decoder_input_ids"] != self.tokenizer.pad_token_id).sum(dim=1)
        return batch
