"""`tfxio-lite demo`: the whole round trip, on the source files of Python's standard library."""

import argparse
import itertools
import os
import re
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import tfxio_lite as tl
from tfxio_lite.backends.frameworks import backend
from tfxio_lite.errors import DataError, NotFoundError, whole_number
from tfxio_lite.tensors.dtypes import dtype_name
from tfxio_lite.typing import Batch

_BATCH_SIZE = 1024
_LINES_PER_EXAMPLE = 16
_WORD = re.compile(rb"[A-Za-z_]\w*")
_CONSTANT = re.compile(rb"\b\d{1,18}\b")  # More digits might not fit in int64.

# Each tensor's kind, its spec, and what it holds for one passage of source code.
_TENSORS = {
    "path": ("dense", tl.DenseSpec([None], "string"), "the file"),
    "line_range": ("dense", tl.DenseSpec([None, 2], "int32"), "first and last line"),
    "words": ("ragged", tl.RaggedSpec([None, None, None], "string"), "the words of each line"),
    "numbers": ("varlen sparse", tl.SparseSpec([None, None], "int64"), "its integer constants"),
    "brackets": (
        "generic sparse",
        tl.SparseSpec([None, _LINES_PER_EXAMPLE, 256], "float32"),
        "each bracket's share of each line",
    ),
}
SPECS = {name: spec for name, (_, spec, _) in _TENSORS.items()}

Example = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="FOLDER",
        help="keep the dataset in this new folder (default: a temporary one)",
    )
    parser.add_argument(
        "--examples",
        type=int,
        default=20_000,
        metavar="N",
        help="use at most this many passages of source code (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    limit = whole_number("--examples", arguments.examples)
    # Its notes, which cannot be turned off, would otherwise land in the middle of our tables.
    print("Loading TensorFlow...", flush=True)
    backend("tf").wrap_eager(np.zeros(1))
    library = Path(sysconfig.get_path("stdlib"))
    examples = list(itertools.islice(_passages(library), limit))
    if not examples:
        raise NotFoundError(f"The demo reads Python's source files, but {library} holds none.")
    files = len({example["path"] for example in examples})
    print(f"\nMade {len(examples):,} examples from {files:,} files of Python's standard library.")
    if arguments.output:
        _round_trip(examples, arguments.output)
        print(f"\nThe dataset is in {arguments.output}. Open it with tfxio_lite.open_dataset.")
    else:
        with tempfile.TemporaryDirectory() as folder:
            _round_trip(examples, os.path.join(folder, "passages"))
    return 0


def _round_trip(examples: Sequence[Example], folder: str) -> None:
    write = tl.write_examples  # Its first use imports the writer, which is not throughput.
    start = time.perf_counter()
    write(folder, examples, SPECS, rows_per_shard=5_000)
    timings = {"write Parquet shards": time.perf_counter() - start}
    source = tl.open_dataset(folder)
    _print_schema(source.ArrowSchema())

    options = tl.TensorFlowDatasetOptions(batch_size=_BATCH_SIZE, num_epochs=1, shuffle=False)
    readers = {
        "read to NumPy": tl.Loader(source, batch_size=_BATCH_SIZE, framework="numpy"),
        "read through tf.data": source.TensorFlowDataset(options),
    }
    for step, reader in readers.items():
        check_equal(examples, list(reader))
        start = time.perf_counter()
        for _ in reader:
            pass
        timings[step] = time.perf_counter() - start

    shards = list(Path(folder).glob("*.parquet"))
    megabytes = sum(shard.stat().st_size for shard in shards) / 1e6
    print(f"\nThroughput ({len(shards)} shards, {megabytes:.1f} MB)")
    for step, seconds in timings.items():
        print(f"  {step:<22}{len(examples) / seconds:>12,.0f} examples/s")
    print(f"\nAll {len(examples):,} examples came back equal, through both readers.")


def _print_schema(schema: pa.Schema) -> None:
    print("\nTensors")
    for name, (kind, spec, meaning) in _TENSORS.items():
        form = f"{dtype_name(spec.dtype)} {list(spec.shape)}"
        print(f"  {name:<12}{kind:<16}{form:<27}{meaning}")
    print("\nArrow schema")
    for field in schema:
        print(f"  {field.name:<18}{field.type}")


def _passages(library: Path) -> Iterator[Example]:
    for folder, subfolders, names in os.walk(library):
        subfolders[:] = sorted(set(subfolders) - {"site-packages", "dist-packages", "test"})
        for name in sorted(name for name in names if name.endswith(".py")):
            path = Path(folder, name)
            label = os.fsencode(path.relative_to(library).as_posix())
            lines = path.read_bytes().splitlines()
            for start in range(0, len(lines), _LINES_PER_EXAMPLE):
                yield passage(label, start, lines[start : start + _LINES_PER_EXAMPLE])


def passage(path: bytes, start: int, lines: Sequence[bytes]) -> Example:
    """Describe a few lines of a source file with one tensor or more of each kind."""
    cells = [(row, byte) for row, line in enumerate(lines) for byte in b"()[]{}" if byte in line]
    shares = [lines[row].count(byte) / len(lines[row]) for row, byte in cells]
    return {
        "path": path,
        "line_range": [start + 1, start + len(lines)],
        "words": [_WORD.findall(line) for line in lines],
        "numbers": [int(digits) for line in lines for digits in _CONSTANT.findall(line)],
        "brackets": tl.SparseArray(
            np.array(cells, np.int64).reshape(-1, 2),
            np.array(shares, np.float32),
            (_LINES_PER_EXAMPLE, 256),
        ),
    }


def check_equal(examples: Sequence[Example], batches: Sequence[Batch]) -> None:
    """Raise unless the batches hold exactly the examples, in order.

    The comparison is in plain Python, so that it shares no code with what it checks.
    """
    for name in _TENSORS:
        found = [row for batch in batches for row in _rows(batch[name])]
        if len(found) != len(examples):
            raise DataError(f"{len(found)} of {len(examples)} rows were read back.", name)
        for row, (example, cell) in enumerate(zip(examples, found, strict=True)):
            written = example[name]
            if name == "numbers":
                written = [([index], number) for index, number in enumerate(written)]
            elif name == "brackets":
                written = list(zip(written.indices.tolist(), written.values.tolist(), strict=True))
            if cell != written:
                raise DataError(f"wrote {written!r}, but read {cell!r}.", name, row)


def _rows(tensor: Any) -> list[object]:
    """Return a batch's rows as lists. A sparse row is a list of (index, value) pairs."""
    if hasattr(tensor, "row_splits"):  # TensorFlow's `to_list` runs ops for each nested row.
        items, splits = _rows(tensor.values), np.asarray(tensor.row_splits).tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(splits)]
    if not hasattr(tensor, "indices"):
        return np.asarray(tensor).tolist()
    rows: list[object] = [[] for _ in range(int(tensor.dense_shape[0]))]
    indices, values = np.asarray(tensor.indices).tolist(), np.asarray(tensor.values).tolist()
    for (row, *index), value in zip(indices, values, strict=True):
        rows[row].append((index, value))
    return rows
