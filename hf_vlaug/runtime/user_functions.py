"""A user's function has no hash. Among the digests of models it stands itself, or the log of its answers does."""

from collections.abc import Iterator, Set
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class LogsAnswers(Protocol):
    def start(self) -> None: ...

    def stop(self, reported: Set[str | None]) -> object: ...

    def still_gives(self, answers: Any) -> bool: ...


def has_a_function(digests: object) -> bool:
    return any(callable(part) or isinstance(part, LogsAnswers) for part in _parts(digests))


def logs_in(digests: object) -> list[LogsAnswers]:
    return [part for part in _parts(digests) if isinstance(part, LogsAnswers)]


def _parts(digests: object) -> Iterator[object]:
    if isinstance(digests, list | tuple):
        yield from (part for own in digests for part in _parts(own))
    else:
        yield digests
