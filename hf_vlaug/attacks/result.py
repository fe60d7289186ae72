"""What an attack returns for one row."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from hf_vlaug.text.draft import Draft
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.text.tagged import Tagged

SkipReason = Literal["blank", "unlabelled", "too large", "already misclassified", "already the target", "no entity"]
MAX_CHARACTERS = 200_000
MAX_TOKENS = 8_192  # Only a victim with a longer window than this, or none, can meet more.


Status = Literal["success", "failed", "skipped", "unchecked"]
Keep = Literal["successes", "hardest"]


@dataclass(frozen=True)
class AttackResult:
    """The outcome for one row. If it failed or was skipped, the texts are the originals and `edits` is empty.

    Attributes:
        status: "unchecked" is an example that no victim was asked about, from `GreyBoxAttack(verify=False)`.
        text: The adversarial text. A missing text comes back as "".
        edits: Spans of the original strings, in order.
        prediction: The victim's class index for the returned text; None if it was not asked. A multi-label model
            gives a tuple of them, and a tagger one for each word.
        similarity: Cosine similarity to the original; the lower of the two, if both sides were edited. Unchecked,
            it is NaN unless asked for.
        queries: How many texts the victim ran for this row, gradient passes included.
        reason: Why the row was skipped.
        pair: The second text of a pair.
        alternatives: Further successes, when `num_examples` is above 1.
        refusals: How many of the row's candidates each guard refused, by the guard's name.
        hardest: With `keep="hardest"`, valid copies that make up for missing successes, the hardest first.
        label: With `labels="predicted"`, the victim's answer for the original, in the form of `prediction`.
        words: Where a list of words was given: the new list. `text` has them with spaces between.
        tags: Their tags, in the form in which those were given.
        origins: For each of `words`, the number of the original word that it came from, or None.
    """

    text: str
    status: Status
    edits: tuple[Edit, ...] = ()
    prediction: Any = None
    similarity: float = 1.0
    queries: int = 0
    reason: SkipReason | None = None
    pair: str | None = None
    alternatives: tuple["AttackResult", ...] = ()
    refusals: dict[str, int] = field(default_factory=dict, hash=False)
    hardest: tuple["AttackResult", ...] = ()
    label: Any = None
    words: list[str] | None = field(default=None, hash=False)
    tags: list[Any] | None = field(default=None, hash=False)
    origins: tuple[int | None, ...] = ()


def check_keep(keep: object) -> None:
    if keep not in get_args(Keep):
        raise ValueError(f"keep must be one of {quoted_list(get_args(Keep))}, not {keep!r}.")


def examples_in(result: AttackResult) -> list[AttackResult]:
    """Return a row's edited copies, the best first."""
    return [*([result, *result.alternatives] if result.status in ("success", "unchecked") else []), *result.hardest]


def result_of(draft: Draft, status: Status, **fields: Any) -> AttackResult:
    pair = draft.texts[1] if len(draft.texts) > 1 else None
    return AttackResult(draft.texts[0], status, draft.edits, pair=pair, **fields)


def with_words(result: AttackResult, tagged: Tagged, has_tags: bool = True) -> AttackResult:
    """Add the words and tags that a row's edits, and its other copies' edits, leave."""
    edited = tagged.after(result.edits)
    assert edited  # No edit is made that this refuses.
    return replace(
        result,
        text=edited.text,
        words=list(edited.words),
        tags=edited.labels if has_tags else None,
        origins=edited.origins,
        alternatives=tuple(with_words(other, tagged, has_tags) for other in result.alternatives),
        hardest=tuple(with_words(other, tagged, has_tags) for other in result.hardest),
    )
