"""A file without checksums that is replaced on a store never gives its new rows."""

import os
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.storage.filesystems.fetching import samples
from tests.storage.filesystems.fetching.samples import epoch, ids_of, is_for_rows
from tests.stores.fixtures import OBJECT_STORES
from tfxio_lite.errors import DataError, StorageError
from tfxio_lite.sources.ahead import ReadAhead, Want
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.filesystems.fetching import files

OLD = np.arange(40_000)
NEW = OLD.reshape(4, -1)[:, ::-1].ravel()  # Each row group keeps its size and its extremes.


def content(ids, kind="parquet"):
    table, sink = pa.table({"id": ids}), pa.BufferOutputStream()
    if kind == "parquet":
        pq.write_table(table, sink, len(ids) // 4, compression="none", use_dictionary=False)
    else:
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table, len(ids) // 4)
    return sink.getvalue().to_pybytes()


def test_the_two_versions_have_one_footer():
    old, new = content(OLD), content(NEW)
    size = pq.read_metadata(pa.BufferReader(old)).serialized_size
    assert old != new and len(old) == len(new) and old[-size - 8 :] == new[-size - 8 :]


@pytest.mark.parametrize("store", OBJECT_STORES, indirect=True)
def test_in_mid_epoch(store):
    store.put("data.parquet", content(OLD))
    source = tl.open_dataset(store.path("data.parquet"), **store.options)._source
    format, one_pass = source.format, ReadAhead(lambda want: ())
    one_pass.expect(map(Want, range(4)))

    def read(index):
        with one_pass.reading(index):
            return ids_of([format.read(format.fragments[index], ["id"])])

    assert read(0) == OLD[:10_000].tolist()
    store.put("data.parquet", content(NEW))
    for index in (1, 2):  # Nor does the error make the new file the known one.
        with pytest.raises((StorageError, DataError), match="changed since|was overwritten"):
            read(index)


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_between_epochs(far, kind):
    (path := far.folder / f"data.{kind}").write_bytes(content(OLD, kind))
    source = tl.open_dataset(path.name, filesystem=far)
    assert epoch(source) == OLD.tolist()
    samples.replace(path, content(NEW, kind))
    with pytest.raises(DataError, match="changed since it was opened"):
        epoch(source)
    assert epoch(tl.open_dataset(path.name, filesystem=far)) == NEW.tolist()


def test_while_a_request_is_on_its_way(far):
    (path := far.folder / "data.parquet").write_bytes(content(OLD))
    source = tl.open_dataset(path.name, filesystem=far)
    assert len(source) == len(OLD)
    far.link.carry = lambda request: (
        is_for_rows(far, request) and samples.replace(path, content(NEW))
    )
    with pytest.raises((StorageError, DataError), match="changed since it was opened"):
        source[5]


def test_the_cache_keeps_no_new_bytes_under_the_old_tag(far, tmp_path):
    """An ETag on S3 is a hash, so a file that is put back has its old one."""
    (path := far.folder / "data.csv").write_bytes(b"id\n1\n")
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns

    def read():
        return epoch(tl.open_dataset(path.name, filesystem=far, cache_dir=tmp_path / "cache"))

    far.link.carry = lambda request: request.kind == "get" and samples.replace(path, b"id\n2\n")
    with pytest.raises(StorageError, match="changed since it was opened"):
        read()
    far.link.carry = lambda request: None
    path.write_bytes(b"id\n1\n")
    os.utime(path, ns=times)
    assert read() == [1]


def test_a_failed_check_is_not_taken_for_a_passed_one(far, monkeypatch):
    (path := far.folder / "file").write_bytes(b"old")
    file = files.RemoteFile(resolve("file", far))
    assert file.version.size == 3
    samples.replace(path, b"new")
    for trusted_seconds in (0, 1e6):
        monkeypatch.setattr(files, "TRUSTED_SECONDS", trusted_seconds)
        with pytest.raises(StorageError, match="changed since it was opened"):
            file.read(0, 3)


def test_one_lookup_vouches_for_all_that_arrived_before_it(far):
    (far.folder / "file").write_bytes(b"old")
    file = files.RemoteFile(resolve("file", far))
    assert file.version.size == 3
    arrivals = [time.monotonic() for _ in range(5)]
    far.link.clear()
    for arrival in arrivals:
        file._confirm(arrival)
    assert [each.kind for each in far.link.requests] == ["info"]
