import numpy as np
import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.formats.tfrecord.files import RecordFiles
from tfxio_lite.sources import contract
from tfxio_lite.sources.display.tables import text_table
from tfxio_lite.sources.source import source_of

SCHEMA = schema_pb2.Schema(feature=[{"name": "x", "type": "INT"}])


@pytest.fixture
def folder(tmp_path):
    examples = ({"image": np.full((9, 9), i, np.uint8), "words": ["hi"] * i} for i in range(20))
    tl.write_examples(tmp_path / "data", examples, rows_per_shard=10)
    return tmp_path / "data"


def spy(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


def test_a_source_shows_tensors_rows_size_and_first_rows(folder, monkeypatch):
    source = tl.open_dataset(folder)
    reads = spy(monkeypatch, ParquetFormat, "read")
    assert repr(source).startswith(f"<ParquetTFXIO {folder}, 20 rows, ")
    assert repr(source).endswith(
        " kB; image: dense uint8[None, 9, 9], words: ragged string[None, None]>"
    )
    assert not reads
    html = source._repr_html_()
    for part in ("20 rows", " kB", ">ragged<", ">uint8<", "[None, 9, 9]", "[[4, 4, ", "… [9, 9]"):
        assert part in html
    assert len(reads) == 1


def test_a_loader_shows_its_settings_and_stays_where_it_is(folder):
    loader = tl.Loader(tl.open_dataset(folder), 4, True, 7, None, framework="numpy", pad=["words"])
    before, html = loader.state_dict(), loader._repr_html_()
    for part in ("batches of 4", "seed 7", "endless", "padded: words", "20 rows", "First rows"):
        assert part in html
    assert loader.state_dict() == before


def test_showing_does_not_fix_the_snapshot(folder):
    source = tl.ParquetTFXIO(folder)
    assert "20 rows" in repr(source)
    tl.write_examples(folder, [{"image": np.ones((9, 9), np.uint8), "words": ["a"]}], mode="append")
    assert len(source) == 21


def test_large_files_are_not_scanned(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("1234\n")
    tl.write_tfrecord(tmp_path / "a.tfrecord", pa.table({"x": [1234]}))
    monkeypatch.setattr(contract, "SMALL_BYTES", 1)
    scans = spy(monkeypatch, RecordFiles, "scan")
    for source in (
        tl.CsvTFXIO(tmp_path / "a.csv", ["x"], schema=SCHEMA),
        tl.TFExampleRecord(tmp_path / "a.tfrecord", schema=SCHEMA),
    ):
        assert "not yet opened" in repr(source)
        source.ArrowSchema()
        assert "rows not yet counted" in repr(source)
        assert "[1234]" in source._repr_html_()
        assert not source_of(source).format.is_counted
    assert not scans


def test_showing_never_fails(folder):
    opened = tl.open_dataset(folder)
    for shard in folder.glob("*.parquet"):
        shard.write_bytes(b"damaged")
    expected = [
        (opened, "cannot be read"),
        (tl.ParquetTFXIO(folder / "absent"), "unreadable"),
        (tl.ParquetTFXIO("unknown-scheme://bucket/data"), "not yet opened"),
        (tl.TFXIO(), "without files"),
        (tl.TFExampleBeamRecord("memory"), "without files"),
        (tl.TFExampleBeamRecord("memory", schema=SCHEMA), "no files"),
        (tl.BeamRecordCsvTFXIO("memory", ["x"], schema=SCHEMA), ">varlen<"),
        (tl.open_dataset(pa.table({"x": [[1, None], [2]]})), "[1, null]"),
        (tl.open_dataset(pa.table({"x": pa.array([], pa.int8())})), "0 rows"),
        (tl.concat_sources([tl.open_dataset(pa.table({"x": [77]}))] * 2), ">77<"),
    ]
    for source, part in expected:
        assert part in source._repr_html_()
        assert repr(source).isprintable()


def test_a_wide_source_is_cut_short():
    source = tl.open_dataset(pa.table({f"c{i}": [i] for i in range(200)}))
    assert repr(source).endswith("and 192 more>")
    assert "200 tensors (the first 50)" in source._repr_html_()


def test_names_and_values_stay_text():
    source = tl.open_dataset(pa.table({"<i>\x1b[2J\n": ["<script>\x9b"]}))
    assert r"<i>\x1b[2J\n" in repr(source)
    html = source._repr_html_()
    assert html.isprintable() and "<i>" not in html and "&lt;script&gt;" in html


def test_wide_characters_line_up():
    assert text_table(["a", "b"], [["東京", "x"]]) == "a     b\n東京  x"
