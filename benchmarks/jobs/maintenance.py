"""`maintenance`: an append to a dataset of many versions, and the delete of one row."""

import functools
import statistics
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import tfxio_lite as tl
from benchmarks.contest import Result, seconds_of
from benchmarks.values import WrongValuesError

_VERSIONS, _ROWS_PER_DAY = 1000, 100
_MOST_APPEND_SECONDS = 1.0
_SHARDS, _ROWS_PER_SHARD, _WIDTH = 16, 32_768, 128
_ROUNDS = 5


def maintenance(scale: float, scratch: Path) -> Iterator[Result]:
    """Each result sets a call beside the least that it could cost."""
    for measure in (_append, _delete):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            yield measure(scale, Path(folder))


def _rows(first: int, count: int) -> pa.RecordBatch:
    vectors = np.random.default_rng(first).random((count, _WIDTH), np.float32)
    return tl.to_arrow({"id": np.arange(first, first + count), "vector": vectors})


def _append(scale: float, folder: Path) -> Result:
    def append(day: int) -> float:
        rows = _rows(day * _ROWS_PER_DAY, _ROWS_PER_DAY)
        return seconds_of(lambda: tl.write_batches(folder, rows, mode="append", append_id=str(day)))

    versions = max(2 * _ROUNDS, round(_VERSIONS * scale))
    seconds = [append(day) for day in range(versions + _ROUNDS)]
    _require(len(tl.history(folder)) == len(seconds), "an append made no version")
    _require(tl.verify(folder).rows == len(seconds) * _ROWS_PER_DAY, "an append lost rows")
    return {
        "call": f"an append, at {versions:,} versions",
        "seconds": statistics.median(seconds[versions:]),
        "most_seconds": _MOST_APPEND_SECONDS,
        "beside": "an append to a new dataset",
        "beside_seconds": statistics.median(seconds[1 : 1 + _ROUNDS]),
        "shards_written": 1,
    }


def _delete(scale: float, folder: Path) -> Result:
    rows, data = max(2, round(_ROWS_PER_SHARD * scale)), folder / "data"
    batches = (_rows(number * rows, rows) for number in range(_SHARDS))
    tl.write_batches(data, batches, rows_per_shard=rows)
    shards = set(data.glob("*.parquet"))
    deletes, copies, written = [], [], []
    for number in range(_ROUNDS):
        one_shard = tl.open_dataset(max(shards))
        copies.append(
            seconds_of(functools.partial(tl.write_batches, folder / str(number), one_shard))
        )
        one_row = pc.field("id") == number * rows
        with warnings.catch_warnings(action="ignore"):
            deletes.append(seconds_of(functools.partial(tl.delete_rows, data, one_row)))
        before, shards = shards, set(data.glob("*.parquet"))
        written.append(len(shards - before))
    ids = np.concatenate(
        [b["id"] for b in tl.Loader(tl.open_dataset(data, ["id"]), rows, framework="numpy")]
    )
    expected = np.delete(np.arange(_SHARDS * rows), np.arange(_ROUNDS) * rows)
    _require(np.array_equal(ids, expected), "the deletes left other rows")
    return {
        "call": f"deleting one row of {_SHARDS * rows:,}, in {_SHARDS} shards",
        "seconds": statistics.median(deletes),
        "most_seconds": None,
        "beside": "copying one shard's rows",
        "beside_seconds": statistics.median(copies),
        "shards_written": max(written),
    }


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise WrongValuesError(f"maintenance: {problem}")
