"""What every view gets from its base: tasks, rows by index, and errors that name their place."""

import dataclasses
import itertools
import pickle

import numpy as np
import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests.loader.sources import CountingFormat, decoded_rows, flat, ids, source_with
from tests.tfxio.contract import beam_batches
from tfxio_lite.errors import DataError
from tfxio_lite.formats.streams import ByteStream
from tfxio_lite.sources.source import source_of
from tfxio_lite.tfxio.base import OpenSource
from tfxio_lite.views.base import View
from tfxio_lite.views.filter import Filter
from tfxio_lite.views.slice import sliced

SCHEMA = schema_pb2.Schema(feature=[{"name": "id", "type": "INT"}])


def numbers(batch):
    return np.array(batch["id"].to_pylist(), int).reshape(-1)


class NoMultiples(Filter):
    kind = "no multiples"

    def __init__(self, parent, factor):
        super().__init__(parent, parent)
        self.recipe = factor

    def keeps(self, batch):
        return numbers(batch) % self.recipe != 0


class Refusing(View):
    kind = "refusing"

    def __init__(self, parent, number):
        super().__init__([parent])
        self.recipe = number

    def convert(self, batch, columns):
        if self.recipe in numbers(batch):
            raise DataError("refused.", "id", numbers(batch).tolist().index(self.recipe))
        return batch


def viewed(kind, tfxio, argument):
    source = source_of(tfxio)
    return OpenSource(dataclasses.replace(source, format=kind(source, argument)))


def by_tasks(tfxio):
    source = source_of(tfxio)
    tasks = pickle.loads(pickle.dumps(source.format.tasks()))
    parts = itertools.chain.from_iterable(map(source.format.subdivide, tasks))
    return [row for part in parts for batch in source.read_task(part) for row in numbers(batch)]


@pytest.fixture
def records(tmp_path):
    def written(name, rows):
        tl.write_tfrecord(tmp_path / name, pa.table({"id": rows}))
        return tl.TFExampleRecord(tmp_path / name, schema=SCHEMA)

    return written


@pytest.fixture
def file_reads(monkeypatch):
    reads, chunks = [], ByteStream.chunks
    monkeypatch.setattr(ByteStream, "chunks", lambda *args: reads.append(1) or chunks(*args))
    return reads


def test_beams_launcher_reads_no_record_of_a_concatenation(records, file_reads, tmp_path):
    beam = pytest.importorskip("apache_beam", reason="Beam is not installed")
    (tmp_path / "c.csv").write_text("7\n8\n")
    lines = tl.CsvTFXIO(tmp_path / "c.csv", ["id"], schema=SCHEMA)
    inner = tl.concat_sources(records("a", [0, 1, 2]), records("b", [3, 4, 5, 6]))
    joined = viewed(NoMultiples, tl.concat_sources(inner, lines), 4)
    beam.Pipeline("FnApiRunner") | joined.BeamSource()
    assert not file_reads
    batches = beam_batches(joined.BeamSource(), tmp_path / "out")
    assert sorted(flat(map(numbers, batches))) == [1, 2, 3, 5, 6, 7]
    assert file_reads


@pytest.mark.parametrize("seed", range(20))
def test_chains_of_views_agree_with_lists(seed):
    random = np.random.default_rng(seed)
    source, rows = source_with([5, 0, 9, 1, 12]), list(range(27))
    for step in random.integers(0, 3, 4):
        if step == 0:
            start, stop = sorted(random.integers(0, len(rows) + 1, 2))
            source, rows = OpenSource(sliced(source_of(source), start, stop)), rows[start:stop]
        elif step == 1:
            factor = int(random.integers(2, 9))
            source, rows = viewed(NoMultiples, source, factor), [r for r in rows if r % factor]
        else:
            source = tl.concat_sources(source, source_with([4, 3], first_id=100))
            rows = [*rows, *range(100, 107)]
    assert by_tasks(source) == flat(ids(source_of(source).scan())) == rows
    chosen = random.integers(0, len(rows), 9) if rows else []
    assert ids([source.take(chosen)]) == [[rows[index] for index in chosen]]


def test_rows_by_index_reach_the_format_through_every_view(monkeypatch):
    asked, take = [], CountingFormat.take
    monkeypatch.setattr(
        CountingFormat, "take", lambda *args: asked.append(args[2].tolist()) or take(*args)
    )
    odd = viewed(NoMultiples, source_with([10, 10]), 2)
    source = tl.concat_sources(OpenSource(sliced(source_of(odd), 6, 10)))
    assert ids([source.take([2, 0])]) == [[17, 13]]
    assert asked == [[3, 7]]


def test_a_filter_tests_each_row_once():
    parent = source_with([10, 10])
    odd = viewed(NoMultiples, parent, 2)
    assert "not yet counted" in repr(odd) and not decoded_rows(parent)
    assert len(odd) == 10 and "10 rows" in repr(odd)
    assert decoded_rows(parent) == 20


@pytest.mark.parametrize(
    "read", [by_tasks, lambda s: [*source_of(s).scan()], lambda s: s.take([5])]
)
def test_an_error_of_a_view_names_the_file_and_row(records, read):
    joined = tl.concat_sources(records("a", [0, 1, 2, 3]), records("b", [4, 5, 6, 7, 8, 9, 11]))
    refusing = viewed(Refusing, viewed(NoMultiples, joined, 2), 11)
    with pytest.raises(DataError, match="/b, tensor 'id', row 6: refused"):
        read(refusing)


def test_views_of_other_rows_have_other_fingerprints():
    source = source_of(source_with([9]))
    views = [sliced(source, 0, 4), sliced(source, 1, 5), source_of(viewed(NoMultiples, source, 2))]
    assert len({each.format.fingerprint for each in [source, *views]}) == 4
