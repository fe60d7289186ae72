"""Check and make the kinds of edit that a user names."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from hf_vlaug.edits import kinds as _folder
from hf_vlaug.edits.kind import Kind, KindSettings
from hf_vlaug.text.languages import LANGUAGES, check_language
from hf_vlaug.text.messages import quoted_list

USUAL_KINDS = ("formatting", "fumbles", "typos")  # What people type in good faith.


def kind_names() -> list[str]:
    return [module.name for module in iter_modules(_folder.__path__) if not module.name.startswith("_")]


@cache
def kind_class(name: str) -> type[Kind]:
    """Return the one subclass of `Kind` in kinds/NAME.py. A style after the name is passed over."""
    module = import_module(f"{_folder.__name__}.{name.partition('.')[0]}")
    defined = (value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__)
    found = [value for value in defined if isinstance(value, type) and issubclass(value, Kind)]
    if len(found) != 1:
        raise TypeError(f"{module.__file__} must define one subclass of Kind, or have a name that starts with _.")
    return found[0]


def read_kinds(value: object) -> tuple[str, ...]:
    """Return sorted names such as "typos", or "typos.swap" for one style of a kind."""
    names = (
        [] if value is None else [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    )
    for name in names:
        kind, dot, style = name.partition(".") if isinstance(name, str) else ("", "", "")
        if kind not in kind_names():
            raise ValueError(f"kinds must be among {quoted_list(kind_names())}, not {name!r}.")
        if dot and style not in (styles := kind_class(kind).shares):
            raise ValueError(f'"{kind}" has the styles {quoted_list(styles)}, not "{style}".')
    return tuple(sorted(set(map(str, names))))


def read_language(language: Any) -> str | None:
    """The word "other" is the command line's None."""
    if language not in (None, "other", *LANGUAGES):
        raise ValueError(
            f"language must be one of {', '.join(LANGUAGES)}, not {language!r}. For any other, pass language=None "
            "(--language other); a typo may then be a real word."
        )
    return None if language == "other" else language


def check_texts(kinds: Iterable[Kind], sides: Iterable[Iterable[str]]) -> None:
    """Refuse columns of texts that are plainly in another language, if one of these kinds goes by its language."""
    if kind := next((kind for kind in kinds if kind.reads_language), None):
        for texts in sides:
            check_language(texts, kind.language)


def make_kinds(names: Iterable[str], settings: KindSettings) -> list[Kind]:
    styles: dict[str, list[str]] = {}
    for kind, _, style in (name.partition(".") for name in names):
        styles.setdefault(kind, []).append(style)
    kinds = [kind_class(kind)(settings, () if "" in own else own) for kind, own in styles.items()]
    if empty := [kind.name for kind in kinds if not kind.styles]:
        raise ValueError(f'the chosen styles of "{empty[0]}" are for English alone.')
    if settings.thesaurus is not None and "synonyms" not in styles:
        raise ValueError('a thesaurus is for "safe", or the kind "synonyms". Add that to kinds.')
    return kinds
