"""The words and phrases that a user has protected."""

from collections.abc import Collection

from hf_vlaug.text.words import find_phrases


class Protection:
    def __init__(self, phrases: Collection[str] = ()) -> None:
        self._phrases = phrases
        self._lowered = {phrase.lower() for phrase in phrases}

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Return the parts of `text` that no edit may touch."""
        return find_phrases(text, self._phrases)

    def allows(self, word: str) -> bool:
        """Tell whether an edit may write `word`."""
        return word.lower() not in self._lowered
