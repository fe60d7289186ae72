"""Find the passages in which two versions of a text differ."""

import regex

from hf_vlaug.text.diff import aligned

_SENTENCE_END = regex.compile(r"(?:(?<!\b(?:Mr|Mrs|Ms|Dr|St))[.!?…]['\"”’)\]]*|>)\s*$|\n")
# A token ends at whitespace, after an HTML tag, or at a full stop typed with no space after it.
_TOKEN = regex.compile(r"\S+?(?:(?<=>)|(?<=\p{Ll}[.!?])(?=\p{Lu})|(?!\S))\s*")


def changed_passages(original: str, candidate: str, context: int) -> list[tuple[str, str]]:
    """Pair each edited sentence with its original. A long one is cut to `context` words each side of the edits."""
    old, new = _TOKEN.findall(original), _TOKEN.findall(candidate)
    spans: list[list[int]] = []  # Start and end in `old`, then in `new`.
    runs = aligned([token.strip() for token in old], [token.strip() for token in new])
    changes = [(a.start, a.stop, b.start, b.stop) for is_equal, a, b in runs if not is_equal]
    for number, (start, end, new_start, new_end) in enumerate(changes):
        previous_end = changes[number - 1][1] if number else 0
        next_start = changes[number + 1][0] if number + 1 < len(changes) else len(old)
        left = right = 0
        while left < min(context, start - previous_end) and not _SENTENCE_END.search(old[start - left - 1]):
            left += 1
        while right < min(context, next_start - end) and not (
            (end + right > start - left and _SENTENCE_END.search(old[end + right - 1]))
            and (new_end + right > new_start - left and _SENTENCE_END.search(new[new_end + right - 1]))
        ):
            right += 1
        if start - left == end + right or new_start - left == new_end + right:
            left = min(context, start - previous_end)  # A sentence added or dropped at the end needs one to follow.
        if spans and start - left < spans[-1][1]:
            spans[-1][1::2] = end + right, new_end + right
        else:
            spans.append([start - left, end + right, new_start - left, new_end + right])
    return [("".join(old[a:b]).strip(), "".join(new[c:d]).strip()) for a, b, c, d in spans]
