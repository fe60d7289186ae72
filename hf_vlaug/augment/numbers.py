"""Read number labels in one way in every batch, where a model's classes are named with other numbers."""

from collections.abc import Sequence
from typing import Any

from hf_vlaug.data.labels import LabelMap
from hf_vlaug.text.listing import quoted_list


class NumbersSeen:
    """With classes "1" and "2", the label 1 is a position unless a 2 shows it to be a name, maybe in another batch."""

    def __init__(self) -> None:
        self._only_names: set[int] = set()
        self._read_as_positions = False

    def to_model(self, label_map: LabelMap, labels: Sequence[Any]) -> list[int | None]:
        only_names, doubtful = label_map.sort_numbers([*labels, *self._only_names])
        if only_names and self._read_as_positions:
            self._only_names, self._read_as_positions = only_names, False  # A second try reads names from the start.
            raise ValueError(
                f"an earlier batch's labels were read as positions from 0, but {quoted_list(sorted(only_names))} can "
                "only name a class. Give the labels as strings, or number them from 0 and pass label_names."
            )
        indices = label_map.to_model([*labels, *only_names])
        self._only_names |= only_names
        self._read_as_positions |= bool(doubtful) and not only_names
        return indices[: len(labels)]
