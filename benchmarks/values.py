"""Checks that a side gives the workload's values, in whichever container it uses.

Every batch is reduced to one 64-bit digest per row. Nothing here uses tfxio_lite.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class WrongValuesError(Exception):
    """A side did not give the workload's values, so its time would mean nothing."""


class Column(NamedTuple):
    """A flat list per row. `positions` is given where the container stores them."""

    values: np.ndarray
    lengths: np.ndarray
    positions: np.ndarray | None = None


def columns_of(batch: Any) -> dict[str, Column]:
    """Flatten Arrow data, a dict of tensors or a workload's batch, to tfx-bsl's column names."""
    if not isinstance(batch, Mapping):
        return {name: _arrow_column(batch[name]) for name in batch.schema.names}
    return dict(pair for name, value in batch.items() for pair in _tensor_columns(name, value))


def _arrow_column(array: Any) -> Column:
    if not array.type.num_fields:
        return Column(array.to_numpy(zero_copy_only=False), np.ones(len(array), np.int64))
    values = pc.list_flatten(array).to_numpy(zero_copy_only=False)
    return Column(values, pc.list_value_length(array).to_numpy().astype(np.int64))


def _tensor_columns(name: str, value: Any) -> Iterator[tuple[str, Column]]:
    if hasattr(value, "row_splits"):
        yield name, Column(np.asarray(value.values), np.diff(value.row_splits).astype(np.int64))
    elif hasattr(value, "indices"):
        indices, values = np.asarray(value.indices), np.asarray(value.values)
        lengths = np.bincount(indices[:, 0], minlength=int(value.dense_shape[0]))
        if indices.shape[1] == 2:
            yield name, Column(values, lengths, indices[:, 1])
            return
        yield f"{name}$values", Column(values, lengths)
        for axis in range(1, indices.shape[1]):
            yield f"{name}$index{axis - 1}", Column(indices[:, axis], lengths)
    else:
        dense = np.asarray(value)
        yield name, Column(dense.ravel(), np.full(len(dense), dense[0].size))


def to_lists(batch: Any) -> pa.RecordBatch:
    """Return a batch as list columns of the three types that a tf.Example can hold."""
    types = {"i": pa.int64(), "f": pa.float32(), "O": pa.large_binary()}
    return pa.record_batch(
        {
            name: pa.LargeListArray.from_arrays(
                np.append(0, np.cumsum(lengths)), pa.array(values).cast(types[values.dtype.kind])
            )
            for name, (values, lengths, _) in columns_of(batch).items()
        }
    )


def to_plain_columns(batch: Mapping[str, object]) -> pa.RecordBatch:
    """Return a workload's batch in its own types. Only rows that vary in length are lists."""
    columns = {}
    for name, (values, lengths, _) in columns_of(batch).items():
        elements, dense = pa.array(values), batch.get(name)
        if not isinstance(dense, np.ndarray):
            columns[name] = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), elements)
        elif dense.ndim > 1:
            columns[name] = pa.FixedSizeListArray.from_arrays(elements, dense[0].size)
        else:
            columns[name] = elements
    return pa.record_batch(columns)


def row_digests(batch: Any) -> np.ndarray:
    """Digest each row's names, values and positions. An integer's width does not count."""
    digests = []
    for name, (values, lengths, positions) in columns_of(batch).items():
        ends = np.cumsum(lengths)
        if positions is None:
            positions = np.arange(len(values)) - np.repeat(ends - lengths, lengths)
        places = positions.astype(np.uint64) + np.uint64(zlib.crc32(name.encode()) << 32)
        sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum(_mixed(_bits(values) ^ _mixed(places)), out=sums[1:])
        digests.append(sums[ends] - sums[ends - lengths])
    return np.sum(digests, axis=0)


def _bits(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return np.fromiter(map(zlib.crc32, values), np.uint64, len(values))
    if values.dtype.kind == "f":
        return values.astype(np.float64).view(np.uint64)
    return values.astype(np.uint64)


def _mixed(bits: np.ndarray) -> np.ndarray:
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(32)
    bits *= np.uint64(0xD6E8FEB86659FD93)
    return bits


def digests_of(batches: Iterable[Any]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.uint64), *map(row_digests, batches)])


def require_rows(found: np.ndarray, expected: np.ndarray, order: str = "same") -> None:
    """Raise unless the digests agree. `order` is "same", "shuffled" or "any"."""
    if len(found) != len(expected):
        raise WrongValuesError(f"it gave {len(found):,} rows, not {len(expected):,}")
    if order == "shuffled" and np.mean(found == expected) > 0.5:
        raise WrongValuesError("it left most rows in their place")
    if order != "same":
        found, expected = np.sort(found), np.sort(expected)
    if not np.array_equal(found, expected):
        raise WrongValuesError("its values differ from the workload's")
