"""Writes to interrupt. Each knows what a reader may see, and how to write once more."""

import pyarrow as pa

import tfxio_lite as tl
from tests.datasets.samples import REBUILD, Given, numbered, prepared, stored
from tests.faults.maintenance_scenarios import MAINTENANCE
from tests.writing.datasets import read_ids, read_table, write_ids
from tfxio_lite import datasets as tfds

# Statistics make no storage call that the rest does not.
QUICK = {"compute_stats": tfds.download.ComputeStatsMode.SKIP}


def _or_none(read, *arguments, **options):
    try:
        return read(*arguments, **options)
    except FileNotFoundError as error:
        assert "part-" not in str(error).replace("part-*", "")
        return None


def _shards(path, options):
    fragments = tl.open_dataset(path, **options)._source.fragments
    return {fragment.path.rpartition("/")[2] for fragment in fragments}


class Dataset:
    def __init__(self, mode):
        self.mode = mode
        self.old = None if mode == "error" else [0, 1]
        self.new = [0, 1, 5, 6] if mode == "append" else [5, 6]

    def prepare(self, path, options):
        if self.old:
            write_ids(path, self.old, rows_per_shard=1, **options)

    def write(self, path, options):
        write_ids(path, [5, 6], self.mode, rows_per_shard=1, **options)

    def visible(self, path, options):
        seen = _or_none(read_ids, path, **options)
        assert _or_none(read_ids, f"{path}/part-*", **options) == seen
        return seen

    def write_again(self, path, options, seen):
        """Return the names of the files that there should be."""
        write_ids(path, [9], "append" if seen else "error", **options)
        assert read_ids(path, **options) == [*(seen or []), 9]
        return {"_manifest.json", *_shards(path, options)}


class TFRecord:
    new = (5, 6)

    def __init__(self, mode):
        self.mode, self.old = mode, None if mode == "error" else (0, 1)

    def _write(self, path, options, ids, mode):
        batches = [pa.record_batch({"id": [n]}) for n in ids]
        tl.write_tfrecord(f"{path}/x.tfrecord", batches, mode=mode, **options)

    def prepare(self, path, options):
        if self.old:
            self._write(path, options, self.old, "error")

    def write(self, path, options):
        self._write(path, options, self.new, self.mode)

    def visible(self, path, options):
        table = _or_none(read_table, path, format="tfrecord", **options)
        return table if table is None else tuple(row[0] for row in table["id"].to_pylist())

    def write_again(self, path, options, seen):
        self._write(path, options, [9], "overwrite" if seen else "error")
        assert self.visible(path, options) == (9,)
        return {"x.tfrecord"}


class Build:
    """A rebuild replaces one split, drops one and adds one. Each has two shards."""

    def __init__(self, is_rebuild):
        self.old = {"train": [1, 2], "dropped": [3, 4]} if is_rebuild else None
        self.new = {"train": [5, 6], "added": [7, 8]} if is_rebuild else {"train": [5, 6]}

    def _build(self, path, options, splits, **config):
        generators = {name: numbered(xs) for name, xs in splits.items()}
        builder = Given(generators, info={"disable_shuffling": True}, data_dir=path, **options)
        return prepared(builder, num_shards=2, **QUICK, **config)

    def prepare(self, path, options):
        if self.old:
            self._build(path, options, self.old)

    def write(self, path, options):
        self._build(path, options, self.new, **(REBUILD if self.old else {}))

    def visible(self, path, options):
        for name in self.new | (self.old or {}):
            table = _or_none(read_table, f"{path}/given/1.0.0/{name}", **options)
            rows = table if table is None else [row[0] for row in table["x"].to_pylist()]
            assert rows in ((self.old or {}).get(name), self.new.get(name)), name
        builder = Given(None, data_dir=path, **options)
        if not builder.is_prepared():
            return None
        return {name: stored(builder, name) for name in builder.info.splits}

    def write_again(self, path, options, seen):
        # Without data, this builds. With data, it must only tidy: what is seen stays.
        builder = self._build(path, options, {"other": [9]})
        splits = builder.info.splits
        assert {name: stored(builder, name) for name in splits} == (seen or {"other": [9]})
        files = {
            f"{name}/{file}"
            for name, split in splits.items()
            for file in (*split.filenames, "_manifest.json")
        }
        return {f"given/1.0.0/{file}" for file in (*files, "dataset_info.json")}


class SmallRebuild(Build):
    """One split of one shard, for servers, where each call takes a request."""

    def __init__(self):
        self.old, self.new = {"train": [1]}, {"train": [5]}


class MirrorCopy(Build):
    def __init__(self):
        super().__init__(is_rebuild=False)

    def prepare(self, path, options):
        self._mirror = f"{path}-mirror"
        self._build(self._mirror, options, self.new)

    def write(self, path, options):
        info = {"disable_shuffling": True}
        prepared(Given(None, info=info, data_dir=path, mirror=self._mirror, **options), **QUICK)


SCENARIOS = {
    "first write": Dataset("error"),
    "append": Dataset("append"),
    "overwrite": Dataset("overwrite"),
    "new tfrecord": TFRecord("error"),
    "replaced tfrecord": TFRecord("overwrite"),
    "first build": Build(is_rebuild=False),
    "rebuild": Build(is_rebuild=True),
    "mirror copy": MirrorCopy(),
    **MAINTENANCE,
}
ON_SERVERS = {
    "new tfrecord": SCENARIOS["new tfrecord"],
    "overwrite": SCENARIOS["overwrite"],
    "rebuild": SmallRebuild(),
    **MAINTENANCE,
}
