"""Maintenance calls to interrupt. A reader may see all of the old versions, or all of the new."""

import json
import warnings

import tfxio_lite as tl
from tests.maintenance.checks import NOW, delete_ids, rows_of
from tfxio_lite.storage.filesystems import resolve


def _rows(*ids, **more):
    return [{"id": n, **more} for n in ids]


class Maintenance:
    """The dataset starts with two shards, and with a version whose shard is retired."""

    old = {1: _rows(0, 1, 2, 3), 2: _rows(0, 1, 2)}

    def __init__(self, new, keeps_old=True):
        self.new = (self.old if keeps_old else {}) | new

    def prepare(self, path, options):
        tl.write_examples(path, self.old[1], rows_per_shard=2, **options)
        delete_ids(path, [3], **options)

    def visible(self, path, options):
        numbers = [commit.version for commit in tl.history(path, **options)]
        return {number: rows_of(path, version=number, **options) for number in numbers}

    def write_again(self, path, options, seen):
        """Repeat a call that has not committed, then append. Return the files there should be."""
        if seen == self.old:
            self.write(path, options)
        rows = self.new[last := max(self.new)]
        tl.write_examples(path, rows[-1:], mode="append", **options)
        expected = self.new | {last + 1: rows + rows[-1:]}
        assert self.visible(path, options) == expected

        def shards(version):
            fragments = tl.open_dataset(path, version=version, **options)._source.fragments
            return {fragment.path.rpartition("/")[2] for fragment in fragments}

        live = shards(last + 1)
        retired = {f"_versions/{name}.retired" for n in expected for name in shards(n) - live}
        history = json.loads((resolve(path, **options) / "_manifest.json").read_bytes())["history"]
        listings = {f"_versions/{each['listing']}.json" for each in history if "listing" in each}
        return {"_manifest.json", *live, *retired, *listings, *["_versions"] * bool(listings)}


class Delete(Maintenance):
    def __init__(self, purge):
        super().__init__({3: _rows(1, 2)}, keeps_old=not purge)
        self.purge = purge

    def write(self, path, options):
        delete_ids(path, [0], purge=self.purge, **options)


class Compact(Maintenance):
    def write(self, path, options):
        tl.compact(path, **options)


class AddColumns(Maintenance):
    def write(self, path, options):
        tl.add_columns(path, lambda batch: {"zero": 0 * batch["id"]}, **options)


class Vacuum(Maintenance):
    def write(self, path, options):
        tl.vacuum(path, older_than=NOW, **options)


class Overwrite(Maintenance):
    def write(self, path, options):
        tl.write_examples(path, _rows(5), mode="overwrite", **options)


class DailyAppend(Maintenance):
    def write(self, path, options):
        rows = _rows(5, age=30)
        tl.write_examples(path, rows, mode="append", merge_schema=True, append_id="day", **options)

    def write_again(self, path, options, seen):
        """Its id lets it be repeated without a look at what became of it."""
        with warnings.catch_warnings(action="ignore"):
            return super().write_again(path, options, self.old)


MAINTENANCE = {
    "delete": Delete(purge=False),
    "purge": Delete(purge=True),
    "compact": Compact({3: _rows(0, 1, 2)}),
    "add columns": AddColumns({3: _rows(0, 1, 2, zero=0)}),
    "vacuum": Vacuum({2: _rows(0, 1, 2)}, keeps_old=False),
    "overwrite of versions": Overwrite({3: _rows(5)}, keeps_old=False),
    "daily append": DailyAppend({3: _rows(0, 1, 2, age=None) + _rows(5, age=30)}),
}
