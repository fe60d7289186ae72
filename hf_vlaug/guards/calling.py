"""Name the guards of a run, and check their answers. A user's guard can be any callable."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from hf_vlaug.guards.base import Guard, ModelGuard


def names_of(guards: Sequence[Guard]) -> list[str]:
    """Repeated names are numbered, so that each guard has its own count of refusals."""
    seen = Counter(["confidence", "similarity"])
    names = []
    for guard in guards:
        name = guard.name if isinstance(guard, ModelGuard) else getattr(guard, "__name__", type(guard).__name__)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return names


def as_service(guard: Guard) -> Callable[[list[tuple[str, str]]], list[bool]]:
    def judge(pairs: list[tuple[str, str]]) -> list[bool]:
        answer = guard([pair[0] for pair in pairs], [pair[1] for pair in pairs])
        if not isinstance(answer, Iterable):
            raise TypeError(f"A guard must return one bool a pair; {guard!r} gave {answer!r}, not a list.")
        verdicts = list(answer)
        if len(verdicts) != len(pairs):
            raise ValueError(f"A guard must return one bool a pair; {guard!r} gave {len(verdicts)} for {len(pairs)}.")
        if others := [verdict for verdict in verdicts if verdict not in (True, False, None)]:
            raise TypeError(f"A guard must return one bool a pair; {guard!r} gave {others[0]!r}. Is it a score?")
        return [bool(verdict) for verdict in verdicts]

    return judge
