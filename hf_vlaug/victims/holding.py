"""Make a victim of a model in whichever form the user holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from hf_vlaug.internals.transformers import zero_shot_settings
from hf_vlaug.victims.classifier import ClassifierVictim, head_of, refuse_other_tasks
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.heads import MultiLabelVictim, SingleLogitVictim, Tagger
from hf_vlaug.victims.prompted import HYPOTHESIS, PromptedVictim, ZeroShotVictim

ClassNames = Sequence[str] | Mapping[str, str]
_PIPELINES = ("text-classification", "sentiment-analysis", "token-classification", "ner", "zero-shot-classification")


def as_victim(
    model: Any,
    tokenizer: Any,
    batch_tokens: int | None,
    class_names: ClassNames | None = None,
    prompt: str | None = None,
    multi_label: bool | None = None,
) -> ClassifierVictim | FunctionVictim:
    """`class_names` may map each class to its word in a prompt or a hypothesis."""
    if isinstance(tokenizer, str):
        raise TypeError(f"the second argument is the tokenizer. Give a preset by name, as preset={tokenizer!r}.")
    words = _read_names(class_names)
    names = list(words) or None
    if is_pipeline(model):
        if model.task == "zero-shot-classification":
            return _zero_shot(model, batch_tokens, words, multi_label)
        if model.task not in _PIPELINES and prompt is None:
            raise ValueError(
                f'a pipeline for "{model.task}" is not supported. It must classify texts or tag words, or be a '
                "language model with prompt and class_names."
            )
        model, tokenizer = model.model, model.tokenizer
    if prompt is not None:
        if not words or not hasattr(model, "config"):
            raise ValueError(
                "prompt needs a language model, its tokenizer, and class_names (--class-names): one word a class."
            )
        return PromptedVictim(model, tokenizer, batch_tokens, words, prompt)
    if tokenizer is None and not hasattr(model, "get_input_embeddings") and (predict := function_of(model)):
        own = getattr(predict, "__self__", model)
        is_multi_label = bool(getattr(own, "multi_target_strategy", None)) if multi_label is None else multi_label
        return FunctionVictim(
            predict, _in_own_order(names, _classes_of(own)) or _classes_of(own), batch_tokens, is_multi_label
        )
    own = [str(name) for _, name in sorted((getattr(getattr(model, "config", None), "id2label", None) or {}).items())]
    return _class_for(model, names, multi_label)(model, tokenizer, batch_tokens, _in_own_order(names, own))


def is_pipeline(model: Any) -> bool:
    return isinstance(getattr(model, "task", None), str) and hasattr(model, "model") and hasattr(model, "tokenizer")


def _class_for(model: Any, names: list[str] | None, multi_label: bool | None) -> type[ClassifierVictim]:
    if not hasattr(model, "config"):
        return ClassifierVictim  # Which says what it needs.
    refuse_other_tasks(model)
    config = model.config
    if head_of(model).endswith("ForTokenClassification"):
        return Tagger
    if head_of(model).endswith(("ForCausalLM", "LMHeadModel")):
        raise ValueError(
            f"{head_of(model)} does not give one score a class. Give prompt and class_names, or load the model with "
            "AutoModelForSequenceClassification."
        )
    if config.num_labels == 1:
        if config.problem_type == "regression" and not names:
            raise ValueError(
                "This model has a regression head, and regression cannot be attacked. If its one logit decides between "
                "two classes, name them in class_names (--class-names)."
            )
        return SingleLogitVictim
    is_multi_label = config.problem_type == "multi_label_classification" if multi_label is None else multi_label
    return MultiLabelVictim if is_multi_label else ClassifierVictim


def _in_own_order(names: list[str] | None, own: list[str] | None) -> list[str] | None:
    """The victim's own names in another order would swap its classes."""
    given = {name.casefold(): name for name in names or ()}
    is_reordered = own and sorted(given) == sorted(map(str.casefold, own))
    return [given[name.casefold()] for name in own or ()] if is_reordered else names


def _read_names(class_names: ClassNames | None) -> dict[str, str]:
    if class_names is None:
        return {}
    words = class_names if isinstance(class_names, Mapping) else {name: name for name in class_names}
    if isinstance(class_names, str) or not 2 <= len(words) == len(class_names):
        raise ValueError(f"class_names must be a list of two or more names that differ, not {class_names!r}.")
    return {str(name): str(word) for name, word in words.items()}


def _zero_shot(
    pipeline: Any, batch_tokens: int | None, words: dict[str, str], multi_label: bool | None
) -> ZeroShotVictim:
    settings = zero_shot_settings(pipeline)
    if multi_label:
        raise ValueError("multi-label zero-shot classification is not supported. Wrap the pipeline in a function.")
    if not (words := words or _read_names(settings.get("candidate_labels"))):
        raise ValueError("a zero-shot pipeline needs its classes. Give class_names, or make it with candidate_labels.")
    template = settings.get("hypothesis_template", HYPOTHESIS)
    return ZeroShotVictim(pipeline.model, pipeline.tokenizer, batch_tokens, words, template)


def function_of(model: Any) -> Any:
    """SetFit and scikit-learn share these methods. The first that a model has tells most."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba
    if hasattr(model, "decision_function") and hasattr(model, "classes_"):
        return _Decisions(model)
    return model if callable(model) else getattr(model, "predict", None)


def _classes_of(model: Any) -> list[str] | None:
    classes: Any = getattr(model, "classes_", getattr(model, "labels", None))
    return list(map(str, classes)) if hasattr(classes, "__len__") and len(classes) > 1 else None


@dataclass
class _Decisions:
    """A support vector machine's scores, as probabilities."""

    model: Any

    def __call__(self, texts: list[str]) -> torch.Tensor:
        scores = torch.as_tensor(self.model.decision_function(texts), dtype=torch.float64)
        return scores.sigmoid() if scores.ndim == 1 else scores.softmax(dim=1)
