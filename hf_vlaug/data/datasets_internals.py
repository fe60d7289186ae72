"""What we need of `datasets` that it keeps private. Where that is gone, the work goes on with a warning."""

import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from datasets import Features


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


def arrow_behind(batch: Any) -> tuple[pa.Table | None, "Features | None"]:
    """Return the table and the features behind a lazy batch. A stream or a format gives a plain dict, with neither."""
    if type(batch).__module__.startswith("datasets."):
        try:
            return batch.pa_table, batch.formatter.features
        except AttributeError:
            _warn("a ClassLabel's names cannot be seen, so pass label_names")
    return None, None


def class_names_in(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel`, without the second that importing `datasets` takes."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # Reading the rows reports any damage.
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: kind["names"] for name, kind in features.items() if "_type" in kind and "names" in kind}
    return {}


def features_as_yaml(features: "Features") -> list[Any]:
    """Return the columns as a dataset card lists them."""
    return features._to_yaml_list()


def _warn(consequence: str) -> None:
    warnings.warn(f"With datasets {version('datasets')}, {consequence}. Upgrade hf-vlaug.", stacklevel=3)
