"""What we need of Accelerate's private parts."""


def has_autocast_forward(model: object) -> bool:
    """After mixed-precision training, Accelerate leaves autocast wrapped around `forward`."""
    return hasattr(model, "_original_forward")


def is_dispatched(module: object) -> bool:
    """Tell whether a `device_map` moves this module's weights or inputs at each pass."""
    return hasattr(module, "_hf_hook")
