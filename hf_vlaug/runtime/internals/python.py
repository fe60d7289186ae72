"""What we need of the interpreter that it does not offer."""

from inspect import currentframe
from traceback import walk_stack


def is_starting(package: str) -> bool:
    """Tell whether `python -m package` is importing the package now, on its way to `__main__`."""
    frames = (frame for frame, _ in walk_stack(currentframe()) if frame.f_code.co_name == "_run_module_as_main")
    return any(frame.f_locals.get("mod_name") == package for frame in frames)
