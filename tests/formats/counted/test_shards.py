import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfxio_lite.errors import CorruptionError, StorageError, UnsupportedError
from tfxio_lite.formats.counted import shard as shard_module
from tfxio_lite.formats.counted import tfrecord as tfrecord_module
from tfxio_lite.formats.counted.array_record import ArrayRecordShard
from tfxio_lite.formats.counted.parquet import ParquetShard
from tfxio_lite.formats.counted.tfrecord import TfRecordShard
from tfxio_lite.storage.filesystems import resolve

# Every length that the hash treats apart, and sizes that are far from their mean.
_RNG = np.random.default_rng(0)
RECORDS = [_RNG.bytes(size) for size in [*range(70), 200_000, *_RNG.integers(0, 2000, 130)]]


def tfrecord(path):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in RECORDS:
            writer.write(record)
    return TfRecordShard


def parquet(path):
    pq.write_table(pa.table({"data": RECORDS}), path, row_group_size=30)
    return ParquetShard


def array_record(path, options="group_size:1"):
    module = pytest.importorskip("array_record.python.array_record_module")
    writer = module.ArrayRecordWriter(str(path), options)
    for record in RECORDS:
        writer.write(record)
    writer.close()
    return ArrayRecordShard


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(shard_module, "_PART_BYTES", 40_000)
    return tmp_path / "shard"


def opened(kind, path, count=None):
    return kind(resolve(path), path.stat().st_size, count or len(RECORDS), 0)


def all_records(shard):
    return [record for part in range(shard.num_parts) for record in shard.read(part).apart()]


@pytest.mark.parametrize("write", [tfrecord, parquet, array_record])
def test_parts_are_read_in_any_order(write, path):
    shard = opened(write(path), path)
    assert shard.num_parts > 5
    parts = np.random.default_rng(1).permutation(shard.num_parts).tolist()
    with ThreadPoolExecutor(3) as pool:
        for part, records in zip(parts, pool.map(shard.read, parts), strict=True):
            assert records.apart() == [RECORDS[row] for row in shard.rows_of(part)]
    copy, rows = pickle.loads(pickle.dumps(shard)), np.array([0, 4, 4, 9])
    assert copy.take(2, rows).apart() == [RECORDS[shard.rows_of(2)[row]] for row in rows]
    assert copy.take(2, rows[:0]).apart() == []


@pytest.mark.parametrize("write", [tfrecord, parquet, array_record])
def test_a_wrong_count_and_a_short_file_are_errors(write, path):
    kind = write(path)
    for count in (len(RECORDS) - 1, len(RECORDS) + 1):
        with pytest.raises(CorruptionError, match=f"shard holds .* info says {count}"):
            all_records(opened(kind, path, count))
    whole = opened(kind, path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(CorruptionError, match="shard is damaged"):
        all_records(opened(kind, path))
    with pytest.raises(StorageError, match="has changed"):
        all_records(whole)


@pytest.mark.parametrize("write", [tfrecord, array_record])
def test_a_changed_byte_is_an_error(write, path):
    kind, data = write(path), path.read_bytes()
    for place in [*range(64, 200, 3), 100_000, 250_000]:
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :])
        with pytest.raises(CorruptionError, match="shard is damaged"):
            all_records(opened(kind, path))


@pytest.mark.parametrize(
    "options", ["group_size:7,brotli", "group_size:50,uncompressed", "group_size:3,snappy", ""]
)
def test_array_records_of_other_options(options, path):
    assert all_records(opened(array_record(path, options), path)) == RECORDS


def test_large_tfrecords_are_passed_unread(path, monkeypatch):
    sizes, read_range = [], tfrecord_module.read_range
    monkeypatch.setattr(tfrecord_module, "_WORTH_A_SEEK", 1000)
    monkeypatch.setattr(
        tfrecord_module, "read_range", lambda *range: sizes.append(range[2]) or read_range(*range)
    )
    shard = opened(tfrecord(path), path)
    last = shard.num_parts - 1
    assert shard.read(last).apart() == RECORDS[shard.rows_of(last).start :]
    assert sum(sizes) < shard.size / 5
    assert all_records(shard) == RECORDS
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(CorruptionError, match="ends inside record 70"):
        (cut := opened(TfRecordShard, path)).read(cut.num_parts - 1)


def test_transposed_array_records_are_refused(path):
    with pytest.raises(UnsupportedError, match="shard cannot be read.*transpose:false"):
        all_records(opened(array_record(path, "transpose:true"), path))
