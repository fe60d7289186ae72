"""What we need of PEFT's private parts."""

from typing import Any


def wrap_trainable_tokens(model: Any, config: Any, adapter: str) -> None:
    """Apply `config.trainable_token_indices` to a model that has its adapter already."""
    from peft.utils.other import set_additional_trainable_modules

    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    set_additional_trainable_modules(base, config, base.config.to_dict(), adapter)
