"""Why a row is not attacked."""

from typing import Literal

SkipReason = Literal["blank", "unlabelled", "too large", "already misclassified", "already the target", "no entity"]
MAX_CHARACTERS = 200_000
MAX_TOKENS = 8_192  # Only a victim with a longer window than this, or none, can meet more.
