"""Refuse a checkpoint that transformers would load for another task, or in part, with no more than a log line."""

import re
import warnings
from collections.abc import Iterable

_HEADS = {
    "ForSequenceClassification": "classifier",
    "ForMaskedLM": "masked LM",
    "ForCausalLM": "causal LM",
    "ForTokenClassification": "token classifier",
    "ForQuestionAnswering": "question-answering model",
    "ForMultipleChoice": "multiple-choice model",
}
# Old checkpoints carry these, and no head of ours reads them: a pooler, pre-training's heads, and fixed buffers.
_LEFT_OVER = re.compile(
    r"(^|\.)(pooler|cls|lm_head|lm_predictions|mask_predictions|vocab_\w+|sop_classifier)\."
    r"|\.(position_ids|token_type_ids|masked_bias|attn\.bias|attention\.bias|inv_freq|position_embeddings\.weight)$"
)


def require_task(name: object, architectures: Iterable[str] | None, role: str) -> None:
    """A language model's name may be stale on a classifier. If it is true, the missing head will say so."""
    roles = [found for head, found in _HEADS.items() if any(kind.endswith(head) for kind in architectures or ())]
    roles = [found for found in roles if role != "classifier" or not found.endswith(" LM")]
    if roles and role not in roles and role in _HEADS.values():
        raise ValueError(f'"{name}" is not a trained {role}: it is a {roles[0]}. Name a {role}.')


def require_whole(name: object, role: str, missing: Iterable[str], unused: Iterable[str], used: Iterable[str]) -> None:
    if missing := sorted(missing):
        raise ValueError(f'"{name}" is not a trained {role}: it has no weights for {missing[0]}.')
    unused = sorted(key for key in unused if not _LEFT_OVER.search(key))
    parts = {part for key in used for part in key.split(".")[:2]} - {"weight", "bias"}
    if dropped := [key for key in unused if key.partition(".")[0] in parts]:
        raise ValueError(
            f'"{name}" has weights that its config.json has no place for, such as {dropped[0]}. '
            "Put back the config that was saved with them."
        )
    if unused:  # Such as a loss's class weights, or the head of another task.
        warnings.warn(f'"{name}" also holds {unused[0]}, which a plain {role} does not use.', stacklevel=2)
