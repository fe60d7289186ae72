"""An option is one field of a dataclass. Its default, its check, its flag and that flag's help all come from there."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

from hf_vlaug.text.messages import quoted_list
from hf_vlaug.text.protection import as_json


class Allowed(NamedTuple):
    """The values that an option takes. `form` tells the command line how they are typed."""

    wanted: str
    holds: Callable[[Any], bool]
    form: type = str
    choices: Collection[str] | None = None


def whole_from(least: int) -> Allowed:
    def holds(value: object) -> bool:
        return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least

    return Allowed(f"a whole number of at least {least}", holds, int)


def between(low: float, high: float, above: bool = False) -> Allowed:
    """With `above`, `low` itself is out."""

    def holds(value: object) -> bool:
        return isinstance(value, Real) and low <= float(value) <= high and not (above and value == low)

    return Allowed(f"in {'(' if above else '['}{low}, {high}]", holds, float)


def one_of(*choices: str) -> Allowed:
    return Allowed(f"one of {quoted_list(choices)}", lambda value: value in choices, str, choices)


def some_of(*choices: str) -> Allowed:
    wanted = f"one or more of {quoted_list(choices)}"
    return Allowed(wanted, lambda names: bool(names) and set(names) <= set(choices), list, choices)


def sorted_names(names: Any) -> tuple[str, ...] | None:
    """Read one name or several. A set's order would change results and fingerprints from run to run."""
    listed = [names] if isinstance(names, str) else names
    return None if names is None else tuple(sorted({str(name).strip().lower() for name in listed}))


COUNT = whole_from(1)
SHARE = between(0, 1, above=True)
WHOLE = Allowed("a whole number", lambda value: isinstance(value, Integral), int)
YES_OR_NO = Allowed("True or False", lambda value: isinstance(value, bool), bool)
ANY = Allowed("anything", lambda _: True)
LIST = ANY._replace(form=list)


def option(default: Any, allowed: Allowed, help: str = "", read: Callable[[Any], Any] | None = None) -> Any:
    """Declare a field. With `help` it gets a flag. `read` gives a value its stored form. None may be a default."""
    return field(default=default, metadata={"allowed": allowed, "help": help, "read": read})


@dataclass(frozen=True)
class Options:
    """Options are checked when they are made, and a fault names its option."""

    @classmethod
    def of(cls, **given: Any) -> Self:
        known = [own.name for own in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise TypeError(f"unknown option {quoted_list(unknown)}; the options are {', '.join(known)}.")
        return cls(**given)

    def __post_init__(self) -> None:
        for own in fields(self):
            if read := own.metadata["read"]:
                object.__setattr__(self, own.name, read(getattr(self, own.name)))
            value, allowed = getattr(self, own.name), own.metadata["allowed"]
            self.require(own.name, (value is None and own.default is None) or allowed.holds(value), allowed.wanted)

    def require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    def portable(self) -> dict[str, Any]:
        """Return the options that results depend on, as JSON can hold them. `batch_tokens` only suits one device."""
        found = asdict(self)
        found |= {"protected_words": tuple(map(as_json, found["protected_words"]))}
        return found | {"batch_tokens": None} if "batch_tokens" in found else found
