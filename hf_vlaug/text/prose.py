"""Tell prose from links, paths, code, markup and placeholders. Every pattern here runs in linear time."""

import re
from collections.abc import Iterable, Iterator

import regex

HIDDEN, BREAK = "\x00", "\x01"  # In a masked text: a part of something that is not prose, and markup between words.
_ENCLOSED = (
    r"```.*?(?:```|\Z)",
    r"(?m:^)~~~\w*+\r?\n(?:(?!~~~).)*+~~~",
    r"<(?i:(?P<tag>code|pre|kbd|script|style)\b[^<>]{0,200}+>(?:(?!</?(?P=tag)\b).)*+</(?P=tag)>)",
    r"<(?P<mark>[%?])(?:(?!<(?P=mark)|(?P=mark)>).)*+(?P=mark)>",
    r"\(\([^()]{1,200}+\)\)|«\w{1,40}+»",  # The placeholders of some templates, and of mail merges.
    # Tokenised text opens a quotation with backticks and a space, and closes it with apostrophes.
    r"(?<![\w`])(?P<ticks>`++)(?! [^`]* ')(?:[^`]++|`++){1,9}?(?P=ticks)(?!`)",
    r"(?<=[\w$%])\([^()\n]{0,200}+\)",  # f(a, b), $(a b) and %(a b)s
    r"(?:\b[A-Za-z]:|\\\\\w{1,64}+)\\(?:[^\\\n<>:|?*\"]{1,64}+\\)++",  # Folders may have spaces in their names.
    r"(?<![^\s\"'(])~?/(?:\w[^/\n,;]{0,40}+(?<! )/)++",
    r"&lt;[^&\n]{0,200}+&gt;",
    r"&(?!(?:quot|nbsp|[lg]t);)#?\w{1,8};",
)
_BETWEEN_WORDS = (
    r"</?[A-Za-z_][^<>\n]{0,2000}+>",
    r"&(?:quot|nbsp|[lg]t);",
    r"(?<![\w\p{N}:\\])(?:\\[nrt])++(?!\p{Ll})",  # Line breaks left escaped by an export.
)
_MASKED = regex.compile(f"(?P<hidden>{'|'.join(_ENCLOSED)})|{'|'.join(_BETWEEN_WORDS)}", regex.DOTALL)
_OPENS_MARKUP = re.compile(r"[`~<«\\/&\[{\x00\x01\x1c-\x1f(](?<!\s\()")
_BRACKET = regex.compile(r"[][{}]")
_CHUNK = regex.compile(rf"[^\s{BREAK}]++")
_NOT_PROSE = regex.compile(
    rf"[{HIDDEN}/\\]"
    r"|(?<!\.)\.\p{Ll}|\w\.(?:\p{Lu}{2}|\d|(?i:com|net|org|edu|gov|io|pdf|txt|docx?|xlsx?|csv|html?|jpg|png|exe)\b)|[\p{Lu}\d]\.\p{Lu}|(?i:\bwww\.)"
    r"|\p{Lu}\w{0,30}+\.\p{Lu}\w{0,30}+\.\w"  # System.Console.Write
    r"|\w[:+@^<>~]\w|\w[=|]|[=|]\w|::\w|[-=]>\w|\w\+\+|\w\#|\w[\p{Sc}\ufffd]"
    r"|(?<!\w)[:%]\w|^\W?--?\p{L}"
)


def find_chunks(text: str, reserved: Iterable[str] = ()) -> Iterator[tuple[int, int, bool]]:
    """Yield the span of each run of characters between spaces or markup, and whether it is prose.

    Whatever stands in brackets, braces or backticks, and each `reserved` string, is one run with what touches it.
    """
    masked = _MASKED.sub(lambda match: (HIDDEN if match["hidden"] else BREAK) * len(match[0]), text)
    for token in filter(None, reserved):
        masked = masked.replace(token, HIDDEN * len(token))
    for chunk in _CHUNK.finditer(_without_brackets(masked)):
        yield *chunk.span(), is_prose(chunk[0])


def is_prose(chunk: str) -> bool:
    return chunk.isalpha() or not _NOT_PROSE.search(chunk)


def may_hold_markup(text: str) -> bool:
    """If not, its chunks are just what whitespace parts."""
    return _OPENS_MARKUP.search(text) is not None


def _without_brackets(text: str) -> str:
    """Hide each matched pair, however deep or long. A lone bracket, as in a smiley, hides nothing."""
    opened: dict[str, list[int]] = {"}": [], "]": []}
    spans: list[tuple[int, int]] = []
    for mark in _BRACKET.finditer(text):
        if mark[0] in "{[":
            opened["}" if mark[0] == "{" else "]"].append(mark.start())
        elif opened[mark[0]]:
            start = opened[mark[0]].pop()
            while spans and spans[-1][1] > start:
                start = min(start, spans.pop()[0])
            spans.append((start, mark.end()))
    pieces, cursor = [], 0
    for start, end in spans:
        pieces += [text[cursor:start], HIDDEN * (end - start)]
        cursor = end
    return "".join(pieces) + text[cursor:]
