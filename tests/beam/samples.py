"""Rows that worker processes can make too. This module loads neither TensorFlow nor pytest."""

import contextlib
import os
import signal
import time

import apache_beam as beam
import numpy as np
import pyarrow as pa

import tfxio_lite as tl

SPECS = {
    "id": tl.DenseSpec([None], "int64"),
    "image": tl.DenseSpec([None, 2, 2], "float32"),
    "tokens": tl.RaggedSpec([None, None], "int32"),
    "tags": tl.SparseSpec([None, None], "string"),
    "nested": {"grid": tl.SparseSpec([None, 5, 7], "float64")},
}


def example(number):
    grid = tl.SparseArray(np.array([[number % 5, number % 7]]), np.array([number / 3]), (5, 7))
    return {
        "id": number,
        "image": np.random.default_rng(number).random((2, 2), np.float32),
        "tokens": list(range(number % 4)),
        "tags": [b"a\0%d" % number] * (number % 3),
        "nested": {"grid": grid},
    }


def examples_of(numbers):
    return map(example, numbers)


def in_bundles(pipeline, *bundles):
    """Return a PCollection whose bundles are these lists, if the runner has a worker for each."""
    keys = pipeline | beam.Create([(n, n) for n in range(len(bundles))], reshuffle=False)
    return keys | beam.GroupByKey() | beam.FlatMap(_bundle, bundles).with_output_types(object)


def _bundle(group, bundles):
    return bundles[group[0]]


def ids_in(batch):
    column = batch["id"]
    return (column.flatten() if pa.types.is_large_list(column.type) else column).to_pylist()


def with_process(batch, meeting_place):
    """Wait for a second process, so that a quick first one cannot take all the work."""
    mark, deadline = meeting_place / str(os.getpid()), time.monotonic() + 30
    if not mark.exists():
        mark.touch()
        while len(os.listdir(meeting_place)) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
    return meeting_place.name, os.getpid(), ids_in(batch)


class DieOnce(beam.DoFn):
    """Kills the first worker process that passes an element once some shards are staged."""

    def __init__(self, dataset, marker):
        self.dataset, self.marker = dataset, marker

    def process(self, element):
        if len(list(self.dataset.glob("_staging-*/part-*"))) >= 4:
            with contextlib.suppress(FileExistsError):
                self.marker.mkdir()
                os.kill(os.getpid(), signal.SIGKILL)
        yield element
