"""What an attack returns for one row."""

from dataclasses import dataclass, field
from typing import Any, Literal

from hf_vlaug.rows.skipping import SkipReason
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.edits import Edit

Status = Literal["success", "failed", "skipped", "unchecked"]


@dataclass(frozen=True)
class AttackResult:
    """The outcome for one row. If it failed or was skipped, the texts are the originals and `edits` is empty.

    Attributes:
        status: "unchecked" is an example that no victim was asked about, from `GreyBoxAttack(verify=False)`.
        text: The adversarial text. A missing text comes back as "".
        edits: Spans of the original strings, in order.
        prediction: The victim's class index for the returned text; None if it was not asked.
        similarity: Cosine similarity to the original; the lower of the two, if both sides were edited. Unchecked,
            it is NaN unless asked for.
        queries: How many texts the victim ran for this row, gradient passes included.
        reason: Why the row was skipped.
        pair: The second text of a pair.
        alternatives: Further successes, when `num_examples` is above 1.
        refusals: How many of the row's candidates each guard refused, by the guard's name.
    """

    text: str
    status: Status
    edits: tuple[Edit, ...] = ()
    prediction: int | None = None
    similarity: float = 1.0
    queries: int = 0
    reason: SkipReason | None = None
    pair: str | None = None
    alternatives: tuple["AttackResult", ...] = ()
    refusals: dict[str, int] = field(default_factory=dict, hash=False)


def result_of(draft: Draft, status: Status, **fields: Any) -> AttackResult:
    pair = draft.texts[1] if len(draft.texts) > 1 else None
    return AttackResult(draft.texts[0], status, draft.edits, pair=pair, **fields)
