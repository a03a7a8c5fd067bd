"""Random sequences of all operations, against lists in memory."""

import random
import warnings

import numpy as np
import pytest

import tfxio_lite as tl
from tests.maintenance.checks import NOW, assert_others_see, delete_ids, rows_of
from tests.writing.datasets import assert_tidy
from tfxio_lite.errors import NotFoundError


class Model:
    """Does each operation to a dataset and to its own lists of rows."""

    def __init__(self, path, seed):
        self.path, self.random = path, random.Random(seed)
        self.versions, self.number, self.append_ids = {}, 0, set()
        self.next_id = self.next_column = 0
        self.sources = []
        self.form = [{}, {"plain_columns": True}, {"format": "arrow"}][seed % 3]
        self.overwrite()

    @property
    def rows(self):
        return self.versions[self.number]

    def commit(self, rows, keeps_earlier=True):
        self.number += 1
        self.versions = {**(self.versions if keeps_earlier else {}), self.number: rows}

    def new_rows(self, columns):
        ids = range(self.next_id, self.next_id + self.random.randint(1, 5))
        self.next_id = ids.stop
        return [{"id": n} | {name: self.random.randrange(99) for name in columns} for n in ids]

    def new_column(self):
        self.next_column += 1
        return f"c{self.next_column}"

    def write(self, rows, **options):
        options["rows_per_shard"] = self.random.randint(1, 4)
        if self.random.random() < 0.5:
            return tl.write_examples(self.path, rows, **options)
        batch = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return tl.write_batches(self.path, batch, **options)

    def overwrite(self):
        self.fills, self.append_ids = {"c0": None}, set()
        self.write(rows := self.new_rows(self.fills), mode="overwrite", **self.form)
        self.commit(rows, keeps_earlier=False)

    def append(self):
        append_id, rows = self.random.choice([None, "a", "b", "c"]), self.new_rows(self.fills)
        written = self.write(rows, mode="append", append_id=append_id)
        assert written.rows == (0 if append_id in self.append_ids else len(rows))
        if written.rows:
            self.commit(self.rows + rows)
            self.append_ids |= {append_id} - {None}

    def merge(self):
        name, fill = self.new_column(), self.random.choice([None, -1])
        rows = self.new_rows([name, *(c for c in self.fills if self.random.random() < 0.7)])
        self.write(rows, mode="append", merge_schema=True, defaults=fill and {name: fill})
        self.fills[name] = fill
        self.commit([self.fills | row for row in self.rows + rows])

    def add_columns(self):
        name = self.new_column()
        tl.add_columns(self.path, lambda batch: {name: 3 * batch["id"]})
        self.fills[name] = None
        self.commit([row | {name: 3 * row["id"]} for row in self.rows])

    def delete(self):
        share = self.random.choice([0, 0.2, 0.5, 1])
        ids = {row["id"] for row in self.rows if self.random.random() < share}
        purge = bool(ids) and self.random.random() < 0.3
        assert delete_ids(self.path, [-1, *ids], purge=purge) == len(ids)
        if ids:
            self.commit([row for row in self.rows if row["id"] not in ids], not purge)

    def compact(self):
        if tl.compact(self.path, rows_per_shard=self.random.randint(2, 9)).shards:
            self.commit(self.rows)

    def vacuum(self):
        assert tl.vacuum(self.path).versions == ()
        assert tl.vacuum(self.path, older_than=NOW).versions == tuple(self.versions)[:-1]
        self.versions = {self.number: self.rows}
        assert_tidy(self.path)

    def check(self):
        listed = [(commit.version, commit.rows) for commit in tl.history(self.path)]
        assert listed == [(number, len(rows)) for number, rows in self.versions.items()]
        assert rows_of(self.path) == self.rows
        assert_others_see(self.path, [row["id"] for row in self.rows])
        number = self.random.choice(list(self.versions))
        assert rows_of(self.path, version=number) == self.versions[number]
        with pytest.raises(NotFoundError):
            tl.open_dataset(self.path, version=min(self.versions) - 1)
        self.sources = [each for each in self.sources if each.version in self.versions]
        self.sources.append(tl.open_dataset(self.path))
        source = self.random.choice(self.sources)
        assert rows_of(source) == self.versions[source.version]


WEIGHTS = {
    "append": 4,
    "merge": 3,
    "delete": 4,
    "compact": 2,
    "add_columns": 1,
    "vacuum": 1,
    "overwrite": 0.5,
}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 60))]
)
def test_any_sequence_agrees_with_the_model(tmp_path, seed):
    model = Model(tmp_path, seed)
    names = [*WEIGHTS, *model.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=18)]
    model.random.shuffle(names)
    for step, name in enumerate(names):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*(already holds|no longer get as dense)")
                getattr(model, name)()
            model.check()
        except Exception as error:
            error.add_note(f"after {names[: step + 1]}")
            raise
