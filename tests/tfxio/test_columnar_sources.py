"""The contract of a source, over Parquet, Arrow IPC, tables and combined sources."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.tfxio.contract import SourceContract
from tests.tfxio.test_parquet import SCHEMA, tfmd

SPECS = {
    "dense": tl.DenseSpec([None, 2], "bfloat16"),
    "nested": {"ragged": tl.RaggedSpec([None, None, None], "string")},
    "varlen": tl.SparseSpec([None, None], "int32"),
    "sparse": tl.SparseSpec([None, 4, None], "float64"),
}
EXAMPLES = [
    {
        "dense": [row, 1],
        "nested": {"ragged": [["a"] * row, []] if row % 4 else None},
        "varlen": list(range(row % 3)),
        "sparse": tl.SparseArray(np.array([[row % 4, row]]), np.array([0.1]), np.array([4, 9])),
    }
    for row in range(8)
]
PLAIN = pa.table(
    {
        "n": range(8),
        "x": pa.array([0.5, None] * 4, pa.float32()),
        "words": [["a", "b"], None, [], ["c"]] * 2,
        "point": [{"xs": [1], "name": "p"}, None] * 4,
        "kind": pa.array(["u", "v"] * 4).dictionary_encode(),
    }
)


def written(folder, **options):
    tl.write_examples(folder, EXAMPLES, SPECS, rows_per_shard=5, **options)
    return tl.open_dataset(folder)


def foreign(folder, **options):
    folder.mkdir()
    for name, rows in (("a", PLAIN[:5]), ("b", PLAIN[:0]), ("c", PLAIN[5:])):
        pq.write_table(rows, folder / f"{name}.parquet", row_group_size=2)
    return tl.open_dataset(folder, **options)


OPENERS = {
    "parquet": written,
    "arrow": lambda folder: written(folder, format="arrow"),
    "foreign": foreign,
    "declared": lambda folder: foreign(folder, schema=tfmd(SCHEMA)),
    "defaults": lambda folder: foreign(folder, columns=["x", "n"], defaults={"x": 7}),
    "table": lambda folder: tl.open_dataset(PLAIN),
    "concat": lambda folder: tl.concat_sources(foreign(folder), tl.open_dataset(PLAIN)),
    "mix": lambda folder: tl.mix_sources([written(folder)] * 2, [1, 2], stop="first_exhausted"),
}


class TestColumnarSources(SourceContract):
    @pytest.fixture(scope="class", params=OPENERS)
    @staticmethod
    def source(request, tmp_path_factory):
        return OPENERS[request.param](tmp_path_factory.mktemp("source") / "data")
