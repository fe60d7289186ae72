"""Wrap a model as a victim, in whichever form the user has it: with its tokenizer, as a pipeline or as a function."""

from collections.abc import Mapping, Sequence
from typing import Any

from hf_vlaug.runtime.internals import is_multi_label_pipeline, zero_shot_settings
from hf_vlaug.victims.classifier import ClassifierVictim, head_of, refuse_other_tasks
from hf_vlaug.victims.estimators import METHODS, EstimatorFunction, classes_of, is_estimator
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.heads import MultiLabelVictim, SingleLogitVictim, TaggerVictim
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
        return _function_victim(model, predict, batch_tokens, names, multi_label)
    own = [str(name) for _, name in sorted((getattr(getattr(model, "config", None), "id2label", None) or {}).items())]
    if names and own != ["LABEL_0"] and [name.casefold() for name in own] == [names[0].casefold()]:
        names = names[::-1]  # A single logit speaks for the second class.
    return _class_for(model, names, multi_label)(model, tokenizer, batch_tokens, _in_own_order(names, own))


def _function_victim(
    model: Any, predict: Any, batch_tokens: int | None, names: list[str] | None, multi_label: bool | None
) -> FunctionVictim:
    owner = getattr(predict, "__self__", model)
    method = None if is_estimator(model) else getattr(predict, "__name__", "")
    if method is None or (is_estimator(owner) and method in METHODS):
        predict = EstimatorFunction(owner if method else model, method, multi_label)
        own: list[str] | None = predict.classes
        multi_label = predict.is_multi_label
    else:
        own = classes_of(owner)
        multi_label = bool(getattr(owner, "multi_target_strategy", None)) if multi_label is None else multi_label
    return FunctionVictim(predict, _in_own_order(names, own) or own, batch_tokens, multi_label)


def is_pipeline(model: Any) -> bool:
    return isinstance(getattr(model, "task", None), str) and hasattr(model, "model") and hasattr(model, "tokenizer")


def _class_for(model: Any, names: list[str] | None, multi_label: bool | None) -> type[ClassifierVictim]:
    if not hasattr(model, "config"):
        return ClassifierVictim  # Which says what it needs.
    refuse_other_tasks(model)
    config = model.config
    if head_of(model).endswith("ForTokenClassification"):
        return TaggerVictim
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
    if multi_label or (multi_label is None and is_multi_label_pipeline(pipeline)):
        raise ValueError("multi-label zero-shot classification is not supported. Wrap the pipeline in a function.")
    if not (words := words or _read_names(settings.get("candidate_labels"))):
        raise ValueError("a zero-shot pipeline needs its classes. Give class_names, or make it with candidate_labels.")
    template = settings.get("hypothesis_template", HYPOTHESIS)
    return ZeroShotVictim(pipeline.model, pipeline.tokenizer, batch_tokens, words, template)


def function_of(model: Any) -> Any:
    if hasattr(model, "predict_proba"):
        return model.predict_proba
    return model if callable(model) else getattr(model, "predict", None)
