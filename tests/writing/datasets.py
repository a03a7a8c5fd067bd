"""Small datasets, and reading them back without TensorFlow."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

import tfxio_lite as tl
from tfxio_lite.storage.documents.parsing import checksum_of

FORMATS = ("parquet", "arrow")
SPECS = {"id": tl.DenseSpec([None], "int64"), "words": tl.RaggedSpec([None, None], "string")}


def examples(ids):
    return [{"id": n, "words": [b"w%d" % n] * (n % 3)} for n in ids]


def write_ids(path, ids, mode="error", **options):
    return tl.write_examples(path, examples(ids), SPECS, mode, **options)


def read_table(path, **options):
    source = tl.open_dataset(path, **options)._source
    return pa.Table.from_batches(list(source.scan()), source.schema)


def read_tensors(path, **options):
    return tl.from_arrow(read_table(path, **options), "numpy")


def read_ids(path, **options):
    """Return the ids, having checked that each row is whole."""
    rows = read_table(path, **options).to_pylist()
    ids = [row["id"][0] for row in rows]
    assert [row["words"] for row in rows] == [example["words"] for example in examples(ids)]
    return ids


def manifest_of(folder):
    return json.loads((Path(folder) / "_manifest.json").read_text())


def shards_of(folder):
    return [Path(folder) / shard["name"] for shard in manifest_of(folder)["shards"]]


def rewrite_manifest(folder, document):
    """Store an edited manifest with a checksum that fits it."""
    text = json.dumps(document | {"checksum": checksum_of(document)})
    (Path(folder) / "_manifest.json").write_text(text)


def assert_tidy(folder):
    names = {path.name for path in Path(folder).iterdir()}
    assert names == {"_manifest.json", *(shard.name for shard in shards_of(folder))}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def random_vectors(rows, width=64):
    return {"x": np.random.default_rng(0).random((rows, width), np.float32)}
