"""Pass a whole dataset through an augmenter, a slice at a time."""

from collections.abc import Callable, Iterator

import pyarrow as pa
from datasets import Dataset, Features, Value
from transformers import PreTrainedConfig

from hf_vlaug.augment.augmenter import Augmented, Augmenter
from hf_vlaug.augment.batch import Batch
from hf_vlaug.augment.columns import find_column
from hf_vlaug.augment.reading import DataSource
from hf_vlaug.victims.labels import LabelMap

_ROWS_AT_ONCE = 1000


def check_columns(dataset: Dataset, source: DataSource) -> None:
    for role, wanted in zip(("text", "pair"), source.text_columns, strict=False):
        name = find_column(role, wanted, dataset.column_names)
        if dataset.features[name] not in map(Value, ("string", "large_string", "string_view", "null")):
            raise ValueError(f'column "{name}" must hold text, but it holds {dataset.features[name]}.')
    find_column("label", source.label_column, dataset.column_names)


def check_labels(dataset: Dataset, source: DataSource, config: PreTrainedConfig) -> None:
    """Check every label now, rather than fail on the last row hours later."""
    name = find_column("label", source.label_column, dataset.column_names)
    labels = dataset.select_columns(name).with_format("arrow")[:]
    batch = Batch(labels, dataset.features)
    LabelMap(config.id2label, batch.class_names(name)).to_model(batch.values(name))


def augment_in_slices(
    dataset: Dataset, augmenter: Augmenter, progress: Callable[[], object]
) -> Iterator[tuple[pa.Table, Augmented]]:
    """Yield each slice's output table, and what it was made from. `source_id` is the input's row number."""
    rows = dataset.with_format("arrow")
    for first in range(0, len(dataset), _ROWS_AT_ONCE):
        batch = rows[first : first + _ROWS_AT_ONCE]
        augmented = augmenter._augment(Batch(batch, dataset.features), range(first, first + len(batch)), progress)
        table: pa.Table = augmented.output
        features = Features.from_arrow_schema(table.schema)
        for name in batch.column_names:
            if table[name].type == batch[name].type:
                features[name] = dataset.features[name]  # Parquet keeps a `ClassLabel`'s names.
        yield table.replace_schema_metadata(features.arrow_schema.metadata), augmented
