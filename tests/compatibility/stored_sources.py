"""The sources whose loader states and rows `version_1/sources.json` holds.

Only released calls are used, so that any release can record its own:
`python -m tests.compatibility.stored_sources version_N`, with that release on the path.
"""

import json
import sys
from pathlib import Path

import pyarrow as pa

import tfxio_lite as tl

STORED = Path(__file__).parent / "version_1"
FILES = STORED / "sources"
BATCHES_BEFORE_SAVING = 2


def _built(split):
    return tl.datasets.builder_from_directory(STORED / "built/numbers/1.0.0").as_source(split)


def _table():
    return tl.open_dataset(pa.table({"id": range(100, 130), "tags": [["a"], [], None] * 10}))


SOURCES = {
    "csv": lambda: tl.open_dataset(FILES / "csv"),
    "csv_partitions": lambda: tl.open_dataset(FILES / "partitions"),
    "csv_utf16": lambda: tl.open_dataset(FILES / "utf16.csv"),
    "csv_latin1": lambda: tl.open_dataset(FILES / "latin1.csv", encoding="cp1252"),
    "csv_tfxio": lambda: tl.CsvTFXIO(
        str(FILES / "csv" / "*"), ["id", "score", "sentence", "label"], skip_header_lines=1
    ),
    "json_lines": lambda: tl.open_dataset(FILES / "jsonl"),
    "tfrecord": lambda: tl.open_dataset(FILES / "tfrecord"),
    "tfrecord_raw": lambda: tl.RawTfRecordTFXIO(str(FILES / "tfrecord"), "record"),
    # Each of these three inflates to several fragments, whose edges a state depends on.
    "large_csv": lambda: tl.open_dataset(FILES / "large.csv.gz", ["id"]),
    "large_json_lines": lambda: tl.open_dataset(FILES / "large.jsonl.gz", ["id"]),
    "large_tfrecord": lambda: tl.open_dataset(FILES / "large.tfrecord.gz", ["id"]),
    "foreign_parquet": lambda: tl.open_dataset(FILES / "foreign.parquet"),
    "foreign_arrow": lambda: tl.open_dataset(FILES / "foreign.arrow"),
    "table": _table,
    "zip": lambda: tl.zip_sources(SOURCES["csv"](), SOURCES["tfrecord"]()),
    "concat": lambda: tl.concat_sources(SOURCES["tfrecord"](), SOURCES["tfrecord"]()),
    "concat_of_formats": lambda: tl.concat_sources(
        tl.open_dataset(FILES / "csv", ["id"]), tl.open_dataset(FILES / "jsonl", ["id"])
    ),
    "mix": lambda: tl.mix_sources([_table(), _table()], [1, 3], 5, stop="all_exhausted"),
    "text": lambda: tl.text.TextDataset(FILES / "csv").source,
    "builder_slice": lambda: _built("train[10%:90%]+test[:7]"),
    "without_long_rows": lambda: tl.open_dataset(FILES / "jsonl", ["id", "tokens"]),
}
_SETTINGS = {"without_long_rows": {"pad": {"tokens": tl.Pad(2, overflow="drop")}}}


def loader_of(name, framework="numpy"):
    settings = {"shuffle": True, "seed": 7, "shuffle_buffer_size": 4, **_SETTINGS.get(name, {})}
    return tl.Loader(SOURCES[name](), 4, framework=framework, **settings)


def as_json(value):
    """Return a batch of any framework in JSON's terms, with each array's dtype."""
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if hasattr(value, "row_splits"):
        return as_json({"values": value.values, "row_splits": value.row_splits})
    if hasattr(value, "dense_shape"):
        return as_json(
            {part: getattr(value, part) for part in ("indices", "values", "dense_shape")}
        )
    if isinstance(value, tuple):
        return [as_json(each) for each in value]
    array = value.numpy() if hasattr(value, "numpy") else value
    return f"{array.dtype} {array.tolist()}"


def _record(name):
    loader = loader_of(name)
    batches = iter(loader)
    for _ in range(BATCHES_BEFORE_SAVING):
        next(batches)
    return {"state": loader.state_dict(), "remaining": [*map(as_json, batches)]}


if __name__ == "__main__":
    with (STORED.with_name(sys.argv[1]) / "sources.json").open("x") as file:
        entries = (f"{json.dumps(name)}: {json.dumps(_record(name))}" for name in SOURCES)
        file.write("{\n" + ",\n".join(entries) + "\n}\n")
