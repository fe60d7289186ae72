import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import DataSource


@pytest.fixture
def read(tmp_path_factory):
    """Save text, bytes, a table or a workbook under `name`, and return the rows that are read from it."""

    def read(name, content=None, text="text", label="label", **options):
        path = (folder := tmp_path_factory.mktemp("data")) / name
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif isinstance(content, pa.Table):
            pq.write_table(content, path, compression="zstd")
        elif content is not None:
            content.save(path)
        return read_dataset(DataSource(str(path), [text], label, **options), folder).to_list()

    return read
