"""Which keys lie beside each other."""

from functools import cache

KEYBOARDS = {
    "qwerty": ("qwertyuiop", "asdfghjkl", "zxcvbnm"),
    "qwertz": ("qwertzuiopü", "asdfghjklöä", "yxcvbnm"),
    "azerty": ("azertyuiop", "qsdfghjklmù", "wxcvbn"),
}
# An alphabet with one usual layout needs no setting.
_OTHER_ALPHABETS = (
    ("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"),
    (" ςερτυθιοπ", "ασδφγηξκλ", "ζχψωβνμ"),
    ("  קראטוןםפ", "שדגכעיחלךף", "זסבהנמצתץ"),
    ("ضصثقفغعهخحجد", "شسيبلاتنمكط", "ئءؤر ىةوزظ"),
)
# Rows are staggered. A finger slips sideways about twice as often as up or down.
_STEPS = ((0, -1), (0, 1), (0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))


def usual_keyboard(language: str | None) -> str:
    return {"de": "qwertz", "fr": "azerty"}.get(language or "", "qwerty")


@cache
def neighbouring_keys(keyboard: str) -> dict[str, str]:
    """Map each letter to those around it. A likelier one is listed more often."""
    neighbours: dict[str, str] = {}
    for rows in (KEYBOARDS[keyboard], *_OTHER_ALPHABETS):
        keys = {(y, x): key for y, row in enumerate(rows) for x, key in enumerate(row) if key != " "}
        neighbours |= {
            key: "".join(keys.get((y + dy, x + dx), "") for dy, dx in _STEPS) for (y, x), key in keys.items()
        }
    return neighbours
