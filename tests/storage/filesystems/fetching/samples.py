"""Datasets of many small fragments, and ways to watch the requests for them."""

import gzip
import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tfxio_lite as tl

FILES, ROWS = 40, 100
IDS = list(range(FILES * ROWS))
PATIENCE_SECONDS = 60


def table(ids=IDS):
    return pa.table({"id": pa.array(ids, pa.int64()), "noise": np.sin(np.array(ids))})


def write(folder, kind):
    """Write `IDS` as `FILES` fragments. Other writers' Parquet has them all in two files."""
    if kind in ("parquet", "arrow"):
        tl.write_batches(folder, table(), rows_per_shard=ROWS, format=kind)
        return
    folder.mkdir()
    if kind == "tfrecord":
        for number, ids in enumerate(np.array_split(IDS, FILES)):
            tl.write_tfrecord(folder / f"{number:02}.tfrecord", tl.open_dataset(table(ids), ["id"]))
        return
    if kind == "foreign":
        for half, ids in enumerate(np.array_split(IDS, 2)):
            pq.write_table(table(ids), folder / f"{half}.parquet", row_group_size=ROWS)
        return
    for number, ids in enumerate(np.array_split(IDS, FILES)):
        text = "".join(f"{line}\n" for line in ["id", *ids]).encode()
        (folder / f"{number:02}.{kind}").write_bytes(gzip.compress(text) if "gz" in kind else text)


def ids_of(batches):
    columns = (batch["id"] for batch in batches)
    values = (each.values if isinstance(each, tl.SparseArray) else each for each in columns)
    return [each for column in values for each in np.ravel(column).tolist()]


def epoch(source, **options):
    return ids_of(tl.Loader(source, 50, framework="numpy", **options))


def replace(path, data):
    """Change a file, and its tag, however coarse the disk's clock is."""
    later = path.stat().st_mtime_ns + 10**9
    path.write_bytes(data)
    os.utime(path, ns=(later, later))


def shard_paths(store):
    return sorted(f"data/{path.name}" for path in store.folder.glob("data/part-*"))


def gets(store):
    return [each for each in store.link.requests if each.kind == "get"]


def is_for_rows(store, request):
    """Return whether a request is neither a lookup, nor for a manifest or a footer."""
    if request.kind != "get" or request.path.endswith(".json"):
        return False
    has_footer = request.path.endswith((".parquet", ".arrow"))
    size = (store.folder / request.path).stat().st_size
    return not has_footer or request.start + request.size < size


class Gate:
    """Holds back requests for rows until `count` of them are in flight together.

    Those for the `free` paths pass.
    """

    def __init__(self, store, count=12, free=()):
        self._store, self._count, self._free, self._waiting = store, count, free, []
        self._open, self.was_filled = threading.Event(), False
        store.link.carry = self

    def __call__(self, request):
        if request.path in self._free or self._open.is_set():
            return
        if is_for_rows(self._store, request):
            self._waiting.append(request)
            if len(self._waiting) >= self._count:
                self.was_filled = True
            else:
                self._open.wait(PATIENCE_SECONDS)
            self._open.set()
