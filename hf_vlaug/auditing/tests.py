"""The audit's tests and their budgets. Torch is not imported."""

from collections.abc import Iterable

from hf_vlaug.attacks.config import KIND_PRESETS
from hf_vlaug.text.listing import quoted_list

CLEAN = "clean"
TESTS: dict[str, tuple[str, ...]] = {
    "noise": ("formatting", "typos"),
    **{name: KIND_PRESETS[name]["kinds"] for name in ("typos", "synonyms", "evasion")},
}
NOISE_RATE = 0.1
MAX_EDITS = 2
# A row's queries in each test. Without gradients, most go on finding the words that matter.
QUERIES, QUERIES_WITHOUT_GRADIENTS = 6, 40
ROWS = 500


def read_tests(names: Iterable[str] | None, has_synonyms: bool) -> tuple[str, ...]:
    """Return the chosen tests in their usual order."""
    if names is None:
        return tuple(name for name in TESTS if has_synonyms or name != "synonyms")
    chosen = [str(name).lower() for name in ([names] if isinstance(names, str) else names)]
    if not chosen or not set(chosen) <= set(TESTS):
        raise ValueError(f"tests must be one or more of {quoted_list(TESTS)}, not {names!r}.")
    return tuple(name for name in TESTS if name in chosen)
