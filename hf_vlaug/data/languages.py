"""Show each language of a "translation" column as a column of its own, and put them back."""

from typing import Any

import pyarrow as pa

from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import matching_columns

TRANSLATION = "translation"


def holds_languages(batch: Batch, text_column: str) -> bool:
    is_elsewhere = TRANSLATION not in batch.names or matching_columns(text_column, batch.names)
    return not is_elsewhere and all(isinstance(pair, dict | None) for pair in batch.values(TRANSLATION))


def flattened(batch: Batch, *wanted: str) -> Batch:
    """`wanted` are the languages of a batch in which every pair is missing."""
    pairs = batch.values(TRANSLATION)
    columns = {name: batch.take(name, range(len(pairs))) for name in batch.names}
    for language in dict.fromkeys(key for pair in pairs for key in pair or ()) or wanted:
        columns[language] = batch.typed([(pair or {}).get(language) for pair in pairs], pa.string())
    return Batch(batch.assemble(columns))


def nested(output: dict[str, Any] | pa.Table, before: Batch, flat: Batch) -> dict[str, Any] | pa.Table:
    """`output` was made from `flat`, and that from `before`."""
    rows, languages = Batch(output), [name for name in flat.names if name not in before.names]
    pairs = [
        old and old | dict(zip(languages, texts, strict=True))
        for old, *texts in zip(*map(rows.values, [TRANSLATION, *languages]), strict=True)
    ]
    columns = {name: output[name] for name in rows.names if name not in languages}
    return rows.assemble(columns | {TRANSLATION: rows.typed(pairs, getattr(output[TRANSLATION], "type", None))})
