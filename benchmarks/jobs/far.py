"""`far-store`: how many requests a loader keeps in flight, where each of them waits 50 ms."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tfxio_lite as tl
from benchmarks import values
from benchmarks.contest import Result, drain
from benchmarks.far_store import FarStore
from benchmarks.inputs import Inputs, size_on_disk

LEAST_IN_FLIGHT = 8
# The target is for a row of 3 kB. Other rows also need their columns' dictionaries.
MOST_BYTES_FOR_ONE_ROW = {"embeddings": 300_000}
# The workload is copied up to about this size, so that an epoch is more than its first requests.
_USUAL_BYTES = 1 << 30
_MOST_COPIES = 32


def far_store(inputs: Inputs, batch_size: int, scale: float) -> Iterator[Result]:
    root = inputs.scratch / f"far-{inputs.workload}"
    copies = int(np.clip(_USUAL_BYTES * scale // size_on_disk(inputs.dataset), 1, _MOST_COPIES))
    paths = [f"copy-{number}" for number in range(copies)]
    for path in paths:
        _link(inputs.dataset, root / path)
    store = FarStore(str(root))
    link = store.link

    single = tl.open_dataset(paths[0], filesystem=store)
    link.clear()
    row = inputs.rows // 2
    values.require_rows(values.digests_of([single.take([row])]), inputs.digests[[row]])
    one_row_bytes = link.fetched_bytes
    in_order = tl.Loader(single, batch_size, framework="numpy")
    values.require_rows(values.digests_of(in_order), inputs.digests)
    drain(tl.Loader(single, batch_size, shuffle=True, framework="numpy"))  # Loads its kernels.

    for shuffle in (False, True):
        source = tl.open_dataset(paths, format="parquet", filesystem=store)
        loader = tl.Loader(source, batch_size, shuffle=shuffle, framework="numpy")
        link.clear()
        start = time.perf_counter()
        drain(loader)
        seconds = time.perf_counter() - start
        yield {
            "workload": inputs.workload,
            "shuffled": shuffle,
            "bytes": link.fetched_bytes,
            "requests": len(link.requests),
            "seconds": seconds,
            "in_flight": sum(link.seconds) / seconds,
            "least_in_flight": LEAST_IN_FLIGHT,
            "one_row_bytes": one_row_bytes,
            "most_one_row_bytes": MOST_BYTES_FOR_ONE_ROW.get(inputs.workload),
        }


def _link(dataset: Path, copy: Path) -> None:
    copy.mkdir(parents=True)
    for file in dataset.iterdir():
        os.link(file, copy / file.name)
