"""The characters that people type for an apostrophe or a hyphen."""

APOSTROPHES = "'’‘‛´`ʼʹʻ′‵＇՚ꞌ"
HYPHENS = "-‐‑‒–−⁃﹣－֊־"
JOINER = f"[{APOSTROPHES}\\{HYPHENS}]"  # For regular expressions.
_STANDARD = str.maketrans(dict.fromkeys(APOSTROPHES, "'") | dict.fromkeys(HYPHENS, "-"))


def standard_marks(text: str) -> str:
    """Write every apostrophe and hyphen as a keyboard's. Offsets stay as they were."""
    return text if text.isascii() and "`" not in text else text.translate(_STANDARD)
