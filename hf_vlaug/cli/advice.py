"""Word a message for one command. The library's messages are written for Python, or for another command."""

import re
from collections.abc import Collection

_QUOTED = r'"[^"]*"'
_AS_FLAGS = {
    r"\w+(?:=\w*)? \((--[a-z-]+)\)": r"\1",  # As in "verify=False (--no-verify)".
    r"(?:, in Python,)? give Augmenter label_names": " pass --label-names",
    r"give them as strings": "list the names of the numbers from 0 with --label-names",
    r"label_names(?: to Augmenter)?": "--label-names",
    r'labels=("") \(--labels predicted\)': r"--labels \1",
    r"batch_tokens": "--batch-tokens",
    r'precision=""': '--precision ""',
    r"verify=False": "--no-verify",
    r"Give the label names in order": "Pass --label-names, in order",
    r"In Python, pass victim= to from_pretrained": "Name the classifier itself with --model",
}
_PYTHON = re.compile(r"\bIn Python\b|\b[Pp]ass \w+=|\bwith_format\(")


def reworded(message: str, flags: Collection[str]) -> str:
    """Name flags in place of keywords, and drop advice that cannot be followed. What is in quotes is the user's."""
    quoted = iter(re.findall(_QUOTED, message))
    text = re.sub(_QUOTED, '""', message)
    for pattern, replacement in _AS_FLAGS.items():
        text = re.sub(pattern, replacement, text)
    kept = []
    for number, sentence in enumerate(re.split(r"(?<=\.) (?=[A-Z])", text)):
        is_unusable = _PYTHON.search(sentence) or not set(re.findall(r"(?<!\w)--[a-z-]+", sentence)) <= set(flags)
        sentence = re.sub('""', lambda _: next(quoted), sentence)
        kept += [] if number and is_unusable else [sentence]
    return " ".join(kept)
