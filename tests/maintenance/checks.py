"""What must hold of a dataset's folder after any call."""

import datetime
import importlib.util
import warnings
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.dataset

import tfxio_lite as tl
from tests.writing.datasets import manifest_of

NOW = datetime.timedelta(0)


def delete_ids(path, ids, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The deleted rows are still")
        return tl.delete_rows(path, pc.field("id").isin(list(ids)), **options)


def rows_of(path, **options):
    """Return each example as Python values."""
    return [
        {name: value.tolist() if hasattr(value, "tolist") else value for name, value in row.items()}
        for row in tl.open_dataset(path, **options)
    ]


def files_with(path, content):
    return [f.name for f in Path(path).rglob("*") if f.is_file() and content in f.read_bytes()]


def assert_others_see(path, ids):
    """pyarrow and DuckDB, which know no manifest, find just these rows in this order."""

    def scalars(values):
        return [value[0] if isinstance(value, list) else value for value in values]

    assert tl.verify(path).rows == len(ids)
    file_format = manifest_of(path)["format"]
    table = pyarrow.dataset.dataset(path, format=file_format).to_table()
    assert scalars(table["id"].to_pylist()) == ids
    if file_format == "parquet" and importlib.util.find_spec("duckdb"):
        import duckdb

        found = duckdb.execute("FROM read_parquet(?)", [f"{path}/**/*.parquet"]).fetchall()
        assert scalars(row[table.schema.names.index("id")] for row in found) == ids
