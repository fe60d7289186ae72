"""What we need of Accelerate's private parts."""


def has_autocast_forward(model: object) -> bool:
    """After mixed-precision training, Accelerate leaves autocast wrapped around `forward`."""
    return hasattr(model, "_original_forward")
