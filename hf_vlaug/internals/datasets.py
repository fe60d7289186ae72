"""What we need of `datasets` that it keeps private. Where that is gone, the work goes on with a warning."""

import warnings
from collections.abc import Callable
from typing import Any

import datasets
import pyarrow as pa


def fingerprint_by(kind: type, identify: Callable[[Any], object]) -> None:
    """Let `map` hash `identify(value)`, where it would pickle every weight. Workers still get the whole value."""
    try:
        from datasets.utils._dill import pklregister
    except ImportError:
        _warn("map will pickle the models to fingerprint them, which is slow")
    else:
        pklregister(kind)(lambda pickler, value: pickler.save(identify(value)))


def is_lazy_row(batch: object) -> bool:
    """Tell whether this came from a `map` without `batched=True`."""
    return type(batch).__name__ == "LazyRow"


def arrow_behind(batch: Any) -> tuple[pa.Table | None, datasets.Features | None]:
    """Return the table and the features behind a lazy batch. A stream or a format gives a plain dict, with neither."""
    if type(batch).__module__.startswith("datasets."):
        try:
            return batch.pa_table, batch.formatter.features
        except AttributeError:
            _warn("a ClassLabel's names cannot be seen, so pass label_names")
    return None, None


def features_as_yaml(features: datasets.Features) -> list[Any]:
    """Return the columns as a dataset card lists them."""
    return features._to_yaml_list()


def _warn(consequence: str) -> None:
    warnings.warn(f"With datasets {datasets.__version__}, {consequence}. Upgrade hf-vlaug.", stacklevel=3)
