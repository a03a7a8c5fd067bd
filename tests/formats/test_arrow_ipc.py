import pickle

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.writing.datasets import random_vectors, read_ids, read_table, shards_of, write_ids
from tfxio_lite.errors import CorruptionError, DataError
from tfxio_lite.formats import arrow_ipc
from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat
from tfxio_lite.storage.filesystems.fetching.files import RemoteFile

TABLE = pa.table({"n": range(50), "text": ["a", None] * 25, "list": [[1.5], []] * 25})
each_kind = pytest.mark.parametrize("kind", [pa.ipc.new_file, pa.ipc.new_stream])


def save(path, kind, table=TABLE, **options):
    with kind(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, 7)
    return path


@each_kind
@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("coded", [False, True])
def test_others_files_read_in_any_order(tmp_path, monkeypatch, kind, compression, coded):
    monkeypatch.setattr(arrow_ipc, "FRAGMENT_BYTES", 500)
    table = TABLE.set_column(1, "text", TABLE["text"].dictionary_encode()) if coded else TABLE
    path = save(tmp_path / "f.arrow", kind, table, compression=compression)
    assert read_table(path).to_pylist() == table.to_pylist()
    arrow = pickle.loads(pickle.dumps(ArrowIpcFormat(path)))
    assert 2 < len(arrow.fragments) < 8
    assert arrow.has_nulls("text") and not arrow.has_nulls("n")
    for fragment in reversed(arrow.fragments):
        expected = table.slice(fragment.first_row, fragment.num_rows).select(["text", "n"])
        assert arrow.read(fragment, ["text", "n"]).to_pydict() == expected.to_pydict()


def test_a_stream_may_replace_its_dictionary(tmp_path):
    parts = [pa.array(words).dictionary_encode() for words in (["a", "b"], ["c"])]
    path = save(tmp_path / "f.arrows", pa.ipc.new_stream, pa.table({"x": pa.chunked_array(parts)}))
    assert read_table(path)["x"].to_pylist() == ["a", "b", "c"]


def test_nulls_among_a_dictionarys_values_count(tmp_path):
    table = pa.table({"x": pa.DictionaryArray.from_arrays([0, 1], ["a", None])})
    assert ArrowIpcFormat(save(tmp_path / "f.arrow", pa.ipc.new_file, table)).has_nulls("x")


def test_a_file_from_polars(tmp_path):
    polars = pytest.importorskip("polars", reason="needs polars")
    polars.from_arrow(TABLE).write_ipc(tmp_path / "f.feather")
    assert read_table(tmp_path).to_pylist() == TABLE.to_pylist()


@each_kind
def test_a_file_without_rows(tmp_path, kind):
    table = read_table(save(tmp_path / "f.arrow", kind, TABLE[:0]))
    assert (table.num_rows, table.column_names) == (0, TABLE.column_names)


@pytest.mark.parametrize("ours", [True, False])
def test_values_are_mapped_and_not_copied(tmp_path, ours):
    vectors = tl.to_arrow(random_vectors(7, 40_000))
    if ours:
        tl.write_batches(tmp_path, vectors, format="arrow")
    else:
        save(tmp_path / "f.arrow", pa.ipc.new_file, pa.table(vectors))
    arrow, before = ArrowIpcFormat(tmp_path), pa.total_allocated_bytes()
    batch = arrow.read(arrow.fragments[0], ["x"])
    assert pa.total_allocated_bytes() - before < 10_000
    assert batch == vectors


def test_a_stores_stream_is_walked_only_once(tmp_path, monkeypatch):
    store = pytest.importorskip("fsspec").filesystem("memory")
    save(tmp_path / "a.arrow", pa.ipc.new_stream)
    store.pipe(f"{tmp_path}/a.arrow", (tmp_path / "a.arrow").read_bytes())
    source = tl.open_dataset(f"{tmp_path}/a.arrow", filesystem=store)
    monkeypatch.delattr("tfxio_lite.formats.arrow_ipc._ForeignArrow._walk")
    assert pa.table(pickle.loads(pickle.dumps(source))).to_pylist() == TABLE.to_pylist()


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_stores_stream_opens_by_its_headers(tmp_path, monkeypatch, compression):
    store = pytest.importorskip("fsspec").filesystem("memory")
    monkeypatch.setattr(arrow_ipc, "SKIPPED_BODY_BYTES", 60_000)
    table = TABLE.append_column("file", [[bytes([n]) * 10_000 for n in range(50)]])
    path = save(tmp_path / "a.arrow", pa.ipc.new_stream, table, compression=compression)
    store.pipe(str(path), data := path.read_bytes())
    sizes, fetch = [], RemoteFile.fetch
    monkeypatch.setattr(RemoteFile, "fetch", lambda f, a, b: sizes.append(b - a) or fetch(f, a, b))
    source = tl.open_dataset(str(path), format="arrow", filesystem=store)
    assert len(source) == 50 and 0 < sum(sizes) < 100_000
    assert pa.table(source).to_pylist() == table.to_pylist()
    local = tl.open_dataset(path)
    assert source.specs == local.specs
    assert tl.Loader(source, 5).state_dict() == tl.Loader(local, 5).state_dict()
    for kept in (len(data) // 2, len(data) - 6, len(table.schema.serialize()) + 20):
        store.pipe(str(path), data[:kept])
        with pytest.raises(CorruptionError, match="a.arrow"):
            tl.open_dataset(str(path), format="arrow", filesystem=store)


def test_our_shards_open_alone(tmp_path):
    write_ids(tmp_path, range(6), format="arrow", rows_per_shard=3)
    assert read_ids(shards_of(tmp_path)[1]) == [3, 4, 5]


def test_drift_is_reported_by_file_and_column(tmp_path):
    save(tmp_path / "a.arrow", pa.ipc.new_file)
    save(tmp_path / "b.arrow", pa.ipc.new_stream, pa.table({"text": [1]}))
    with pytest.raises(DataError, match="b.arrow: column 'text' is int64"):
        read_table(tmp_path)


@each_kind
@pytest.mark.parametrize("kept", [0, 5, 100, -20])
def test_a_file_that_is_cut_short_is_named(tmp_path, kind, kept):
    path = save(tmp_path / "f.arrow", kind)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(CorruptionError, match="f.arrow"):
        read_table(path)


def test_a_nested_name_that_is_no_text(tmp_path):
    path = save(tmp_path / "f.arrow", pa.ipc.new_file, pa.table({"x": [[{"child": 1}]]}))
    path.write_bytes(path.read_bytes().replace(b"child", b"ch\xffld"))
    with pytest.raises(CorruptionError, match="f.arrow"):
        tl.open_dataset(path)


@each_kind
def test_damage_gives_only_our_errors(tmp_path, kind):
    """Without checksums a flip may change values, but it must not crash."""
    original = save(tmp_path / "original", kind, TABLE[:9]).read_bytes()
    refused = 0
    for number, bit in enumerate(np.random.default_rng(0).integers(8 * len(original), size=300)):
        data, path = bytearray(original), tmp_path / f"{number}.arrow"
        data[bit // 8] ^= 1 << bit % 8
        path.write_bytes(data)
        try:
            read_table(path).validate(full=True)
        except tl.Error as error:
            assert path.name in str(error)
            refused += 1
    assert refused > 50
