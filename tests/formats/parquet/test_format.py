"""Reading our own Parquet datasets."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.writing.datasets import read_ids, read_table, shards_of, write_ids
from tfxio_lite.errors import ArgumentError, CorruptionError, DataError, UnknownNameError
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.formats.parquet.sealed import _is_coded
from tfxio_lite.storage.filesystems import Location


@pytest.fixture
def data(tmp_path):
    write_ids(tmp_path / "data", range(9), rows_per_shard=3)
    return tmp_path / "data"


def test_a_manifest_spares_opening_any_shard(data, monkeypatch):
    opened, open_input = [], Location.open_input
    monkeypatch.setattr(Location, "open_input", lambda at: opened.append(at.name) or open_input(at))
    parquet = ParquetFormat(data)
    assert parquet.schema.names == ["id", "words"] and not parquet.has_nulls("id")
    assert [fragment.num_rows for fragment in parquet.tasks()] == [3, 3, 3]
    assert parquet.fingerprint
    assert parquet.stored_bytes == sum(shard.stat().st_size for shard in shards_of(data))
    assert set(opened) == {"_manifest.json"}


def test_shards_open_alone_by_glob_and_in_lists(data):
    write_ids(data.parent / "more", [9])
    shards = shards_of(data)
    assert read_ids(shards[1]) == [3, 4, 5]
    assert read_ids(data / "part-00000[02]*") == [0, 1, 2, 6, 7, 8]
    assert read_ids([data.parent / "more", shards[0]]) == [9, 0, 1, 2]
    assert read_ids(data.parent) == read_ids(data.parent / "*") == list(range(10))
    assert ParquetFormat(shards[1]).schema.equals(ParquetFormat(data).schema, check_metadata=True)


def test_shards_read_without_their_manifest(data):
    fingerprint = ParquetFormat(data).fingerprint
    (data / "_manifest.json").unlink()
    with pytest.warns(UserWarning, match="_manifest.json is missing"):
        assert read_ids(data) == list(range(9))
        assert ParquetFormat(data).fingerprint == fingerprint


def test_the_fingerprint_follows_the_content_and_not_the_place(data):
    fingerprint = ParquetFormat(data).fingerprint
    assert ParquetFormat(shutil.copytree(data, data.parent / "copy")).fingerprint == fingerprint
    write_ids(data, range(9), "overwrite", rows_per_shard=3)
    assert ParquetFormat(data).fingerprint == fingerprint
    write_ids(data, [3, 1, 2, 0, *range(4, 9)], "overwrite", rows_per_shard=3)
    assert ParquetFormat(data).fingerprint != fingerprint


def test_columns_come_exactly_as_asked(data):
    parquet = ParquetFormat(data)
    fragment = parquet.fragments[1]
    assert parquet.read(fragment, ["words", "id"]).schema.names == ["words", "id"]
    assert parquet.read(fragment, ["id"]).to_pydict() == {"id": [[3], [4], [5]]}
    assert parquet.read(fragment, []).num_rows == 3
    with pytest.raises(UnknownNameError, match="Did you mean 'words'"):
        parquet.read(fragment, ["word"])


def test_only_the_chosen_columns_are_read(tmp_path):
    columns = {name: np.random.default_rng(0).random(5000) for name in "abc"}
    tl.write_batches(tmp_path, columns)
    (shard,) = shards_of(tmp_path)
    damaged = bytearray(shard.read_bytes())
    damaged[60_000] ^= 1
    shard.write_bytes(damaged)
    assert np.array_equal(
        tl.from_arrow(read_table(tmp_path, columns=["c", "a"]), "numpy")["c"], columns["c"]
    )
    with pytest.raises(CorruptionError, match=shard.name):
        read_table(tmp_path, columns=["b"])


def test_it_can_be_pickled_and_shared_by_threads(data):
    parquet = ParquetFormat(data)
    expected = [parquet.read(fragment, ["id"]) for fragment in parquet.fragments]
    copy = pickle.loads(pickle.dumps(parquet))
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda f: copy.read(f, ["id"]), [*copy.fragments] * 20)) == expected * 20
        )


def test_datasets_with_other_specs_do_not_mix(tmp_path):
    tl.write_batches(tmp_path / "a", {"x": np.zeros((1, 2, 3))})
    tl.write_batches(tmp_path / "b", {"x": np.zeros((1, 3, 2))})
    with pytest.raises(DataError, match=r"/b/part.*column 'x' holds dense .*3, 2.*/a/part"):
        read_table(tmp_path)


def test_arrow_shards_are_not_parquet(tmp_path):
    write_ids(tmp_path, [1], format="arrow")
    with pytest.raises(ArgumentError, match="holds arrow shards"):
        ParquetFormat(tmp_path)


@pytest.mark.parametrize("element", [pa.large_binary(), pa.large_string()], ids=str)
@pytest.mark.parametrize("compression", ["auto", "zstd"])
def test_repeated_strings_come_back_from_their_dictionary(element, compression, tmp_path):
    words = ["", "a\0", "a word longer than a view", None] * 500
    lists = pa.array([[[word], None, []] for word in words], pa.large_list(pa.large_list(element)))
    table = pa.table({"flat": pa.array(words, element), "nested": lists})
    tl.write_batches(tmp_path, table, compression=compression)
    (shard,) = tmp_path.glob("*.parquet")
    assert all(map(_is_coded, map(pq.read_metadata(shard).row_group(0).column, range(2))))
    assert pa.table(tl.open_dataset(tmp_path)).equals(table)
