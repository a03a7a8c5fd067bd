"""What it costs to commit, open and plan a dataset of very many shards, none of which exists.

Each shard stands for 100 MB in 25 row groups. The times are CPU seconds of this one process.
"""

import argparse
import collections
import contextlib
import gc
import io
import pickle
import sys
import time
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import fsspec
import pyarrow as pa

import tfxio_lite as tl
from benchmarks import memory
from tfxio_lite.loader.order import Order, Windows
from tfxio_lite.storage.documents.manifest import Shard, shard_name
from tfxio_lite.storage.documents.parsing import RowGroup
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import StagedShard, plan_write

SHARD_BYTES, GROUPS, GROUP_ROWS, WORKERS = 100_000_000, 25, 10_240, 1024
_NAMES_IN_A_PAGE = 1000  # Of a listing, on S3 and GCS.


class PaperStore(fsspec.AbstractFileSystem):
    """An object store in memory, which also lists shards that have no content."""

    protocol, cachable = "oss", False

    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[str, bytes] = {}
        self.shards: list[str] = []
        self.requests: collections.Counter[str] = collections.Counter()

    def _entry(self, path: str) -> dict[str, object]:
        if path in self.objects:
            return {"name": path, "size": len(self.objects[path]), "type": "file"}
        if not any(key.startswith(f"{path}/") for key in self.objects):
            raise FileNotFoundError(path)
        return {"name": path, "size": 0, "type": "directory"}

    def info(self, path: str, **_: object) -> dict[str, object]:
        self.requests["other"] += 1
        return self._entry(path)

    def ls(self, path: str, detail: bool = True, **_: object) -> list[dict[str, object]]:
        below = (key.removeprefix(f"{path}/") for key in self.objects if key.startswith(f"{path}/"))
        found = [self._entry(f"{path}/{name}") for name in {key.split("/")[0] for key in below}]
        if path == "data":
            found += [{"name": name, "size": SHARD_BYTES, "type": "file"} for name in self.shards]
        self.requests["pages"] += len(found) // _NAMES_IN_A_PAGE + 1
        return found

    def _open(self, path: str, mode: str = "rb", **_: object) -> BinaryIO:
        self.requests["other"] += 1
        objects = self.objects
        if mode == "rb":
            self._entry(path)
            return io.BytesIO(objects[path])

        class Upload(io.BytesIO):
            def close(self) -> None:
                if not self.closed:
                    objects[path] = self.getvalue()
                super().close()

        return Upload()

    def cp_file(self, source: str, target: str, **_: object) -> None:
        self.requests["other"] += 1
        self.objects[target] = self.objects[source]

    def rm_file(self, path: str) -> None:
        self.requests["other"] += 1
        self.objects.pop(path, None)


@contextlib.contextmanager
def _step(name: str, store: PaperStore) -> Iterator[None]:
    gc.collect()
    store.requests.clear()
    memory.reset_peak()
    start = time.process_time()
    yield
    seconds, peak = time.process_time() - start, (memory.peak_bytes() or 0) / 1e9
    pages, others = store.requests["pages"], store.requests["other"]
    print(f"| {name} | {seconds:.2f} | {peak:.2f} | {pages:,} | {others:,} |", flush=True)


def _commit(store: PaperStore, count: int, mode: str, name: str) -> None:
    schema = pa.schema([("id", pa.int64())])
    plan = plan_write("data", schema, WriteOptions(mode, filesystem=store))
    plan.staging.renew_lease()
    staged, stored = [], plan.schema
    for number in range(plan.first_number, plan.first_number + count):
        sizes = (SHARD_BYTES // GROUPS + (number + group) % 9973 for group in range(GROUPS))
        groups = tuple(RowGroup(GROUP_ROWS, size) for size in sizes)
        file = shard_name(number, plan.staging.write_id, "parquet", "0" * 16)
        rows, digest = GROUPS * GROUP_ROWS, f"{number:064x}"
        shard = Shard(file, rows, SHARD_BYTES, 1 << 31, 100_000, digest, groups, ())
        staged.append(StagedShard(shard, stored))
        store.shards.append(f"data/{file}")
    with _step(name, store):
        plan.commit(staged)


def _bytes_read(source: tl.TFXIO, order: Order) -> int:
    """Return how much a worker decodes in a shuffled epoch, going by its first window."""
    fragments = source._source.fragments
    windows = Windows(fragments, order)
    spans = windows.spans(windows.fragment_order(0), 0)
    rows = sum(span.stop - span.start for span in spans) * windows.count
    return rows * SHARD_BYTES // (GROUPS * GROUP_ROWS)


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--shards", type=int, default=100_000, help="default: %(default)s")
    count, store = parser.parse_args(argv).shards, PaperStore()
    tl.Loader(tl.open_dataset(pa.table({"id": [0]})), 1, framework="numpy")  # Does the imports.
    print("| Step | CPU seconds | Peak GB | Pages listed | Other requests |\n" + "| --- " * 5 + "|")
    _commit(store, count, "error", "Commit")
    with _step("Open", store):
        source = tl.open_dataset("data", filesystem=store)
        rows = len(source)
    with _step("Plan a shuffled epoch", store):
        loader = tl.Loader(source, 64, shuffle=True, shard=(5, WORKERS), framework="numpy")
        shared = _bytes_read(source, Order(64, True, worker=5, workers=WORKERS, version=2))
    with _step("Plan one over a worker's own slice", store):
        own = source[5 * (rows // WORKERS) : 6 * (rows // WORKERS)]
        tl.Loader(own, 64, shuffle=True, framework="numpy")
        alone = _bytes_read(own, Order(64, True))
    for name in ("Save the first state", "Save another"):
        with _step(name, store):
            loader.state_dict()
    with _step("List and pickle Beam's tasks", store):
        format = source._source.format
        sent = len(pickle.dumps((format, format.tasks())))
    del source, loader, own, format
    manifest_bytes = len(store.objects["data/_manifest.json"])
    _commit(store, 1, "append", "Commit an append of one shard")
    print(
        f"\n{count:,} shards have a manifest of {manifest_bytes / 1e6:,.0f} MB. A pipeline holds "
        f"{sent / 1e3:,.0f} kB for them.\nIn a shuffled epoch, one of {WORKERS:,} workers reads "
        f"{shared / 1e9:,.1f} GB with shard=, and {alone / 1e9:,.1f} GB of its own slice."
    )


if __name__ == "__main__":
    main(sys.argv[1:])
