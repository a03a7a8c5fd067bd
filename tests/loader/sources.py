"""Small sources whose fragments are cut at will, and which count what is decoded."""

import functools

import numpy as np
import pyarrow as pa

import tfxio_lite as tl
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.tfxio.base import OpenSource


class CountingFormat(MemoryFormat):
    def __init__(self, table, sizes):
        super().__init__(table)
        self.sizes = sizes
        self.decoded = []
        self.failing = None

    @functools.cached_property
    def fragments(self):
        starts = np.cumsum([0, *self.sizes]).tolist()
        return [
            Fragment(f"file{index}", 0, size, size * 1000, starts[index])
            for index, size in enumerate(self.sizes)
        ]

    @property
    def fingerprint(self):
        return f"{self._table.to_pydict()}"

    def has_nulls(self, column):
        return self._table[column].null_count > 0

    def read(self, fragment, columns):
        if fragment.path == self.failing:
            raise tl.errors.CorruptionError(f"{fragment.path} is damaged.")
        self.decoded.append(fragment.num_rows)
        return super().read(fragment._replace(first_row=fragment.locator), columns)


def source_with(sizes, first_id=0, **columns):
    """Row `i` has the id `first_id + i`. Fragment `n` calls itself `file<n>`."""
    table = pa.table({"id": np.arange(sum(sizes)) + first_id, **columns})
    return OpenSource(Source.of(CountingFormat(table, sizes)))


def decoded_rows(source):
    return sum(source._source.format.decoded)


def loader(source, batch_size, **settings):
    """Its tiny shuffle buffer gives small data the lanes and windows of large data."""
    return tl.Loader(
        source, batch_size, **{"framework": "numpy", "shuffle_buffer_size": 2, **settings}
    )


def ids(batches):
    return [np.asarray(batch["id"]).tolist() for batch in batches]


def flat(batches):
    return [row for batch in batches for row in batch]


def global_batches(source, global_size, workers, **settings):
    shares = [
        ids(loader(source, global_size // workers, shard=(worker, workers), **settings))
        for worker in range(workers)
    ]
    steps = range(max(map(len, shares)))
    return [flat(share[step] for share in shares if step < len(share)) for step in steps]


def as_record_batch(batch):
    """Convert what `strategies.batches` drew."""
    return tl.to_arrow(batch.tensors, batch.specs, generic_sparse_tensor_names=batch.generic)
