"""What we need of PEFT's private parts."""

from typing import Any


def under_adapter(model: Any) -> Any:
    """Return the model that a PEFT wrapper holds, or the model itself. PEFT need not be installed."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def wrap_trainable_tokens(model: Any, config: Any, adapter: str) -> None:
    """Apply `config.trainable_token_indices` to a model that has its adapter already."""
    from peft.utils.other import set_additional_trainable_modules

    base = under_adapter(model)
    set_additional_trainable_modules(base, config, base.config.to_dict(), adapter)
