"""All that `Augmenter`, training, cards and the commands know of an attack."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable
from uuid import uuid4

from hf_vlaug.attacks.config import editable_sides
from hf_vlaug.attacks.result import AttackResult, Keep
from hf_vlaug.data.labels import Labelling
from hf_vlaug.edits.kind import Kind
from hf_vlaug.runtime.user_functions import has_a_function
from hf_vlaug.version import __version__


@dataclass(frozen=True, kw_only=True)
class SourceInfo:
    """
    Attributes:
        task: The Hub's name for it.
        verifies: Whether a victim is asked about each example.
        class_names: By class number, where labels are classes. Other labels reach the source as they are.
        settings: All that the results depend on, besides the rows and the models.
        model_names: The Hub id or folder of each model, by its role.
        kinds: The kinds of edit that it makes, if it makes no others.
        digests: Returns a hash of each model as it is now, and each of the user's functions.
    """

    name: str
    citation: str | None = None
    task: str = "text-classification"
    labelling: Labelling = "class"
    verifies: bool = False
    needs_labels: bool = False
    class_names: Mapping[int, str] | None = None
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    model_names: Mapping[str, str | None] = field(default_factory=dict)
    device: str = "cpu"
    kinds: Sequence[Kind] = field(default=(), repr=False, compare=False)
    digests: Callable[[], tuple[object, ...]] = tuple

    @property
    def num_examples(self) -> int:
        return self.settings.get("num_examples", 1)

    def editable_sides(self, count: int) -> tuple[int, ...]:
        return editable_sides(self.settings.get("edit", "both"), count)

    @property
    def reading(self) -> dict[str, Any]:
        """How the victim's outputs are read, which its weights do not tell."""
        return {"class_names": sorted((self.class_names or {}).items()), "labelling": self.labelling}

    def fingerprint(self) -> tuple[object, ...]:
        """Return all that the results depend on, besides the rows. It is small, and read afresh each time.

        A function may read a file or ask a service, so with one no two fingerprints are the same.
        """
        digests = self.digests()
        models = uuid4().hex if has_a_function(digests) else digests
        return self.name, __version__, sorted(self.settings.items()), self.reading, models


@runtime_checkable
class Source(Protocol):
    """Turns texts into examples: one result a text, in order."""

    @property
    def info(self) -> SourceInfo: ...

    def __call__(
        self,
        texts: Iterable[Any],
        labels: Any,
        text_pairs: Iterable[str | None] | None = None,
        *,
        num_examples: int | None = None,
        keep: Keep = "successes",
        progress: Callable[[], object] | None = None,
    ) -> list[AttackResult]: ...
