"""Whichever request fails, the answer is right or an error, and never 'absent' or 'damaged'."""

import contextlib
import dataclasses
import io
import traceback

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.stores.fixtures import OBJECT_STORES
from tests.stores.proxy import proxy_to
from tests.writing.datasets import read_ids, read_table, write_ids
from tfxio_lite.errors import StorageError
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.filesystems.fetching import retrying

each_store = pytest.mark.parametrize("store", OBJECT_STORES, indirect=True)
# No client tries again after these. gcsfs and adlfs raise them as errors that are no OSError.
STATUS = {"s3": 403, "gcs": 409, "azure": 403}


@pytest.fixture(scope="module")
def proxies():
    with contextlib.ExitStack() as stack:
        yield stack, {}


@pytest.fixture
def proxy(store, proxies):
    stack, running = proxies
    if store.address not in running:
        running[store.address] = stack.enter_context(proxy_to(store.address))
    running[store.address].fail()
    return running[store.address]


@pytest.fixture
def flaky(store, proxy, monkeypatch):
    """The same bucket, through the proxy. A read is tried only twice."""
    monkeypatch.setattr(retrying, "PAUSE_SECONDS", (0,))
    return dataclasses.replace(store, address=proxy.address)


def assert_right_or_loud(proxy, store, work, expected):
    """Fail each request in turn, together with the next, which may be a second try."""
    assert work() == expected
    requests, failures = proxy.fail(), 0
    for number, request in enumerate(requests):
        proxy.fail([number, number + 1], STATUS[store.kind])
        try:
            assert work() == expected, request
        except StorageError as error:
            assert type(error) is StorageError and store.root in str(error), request
            failures += 1
    proxy.fail()
    assert failures


def parquet_bytes(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


@each_store
def test_lookups(store, proxy, flaky):
    store.put("top/sub/file", b"content")
    top = flaky.location("top")
    for work, expected in [
        ((top / "sub/file").is_file, True),
        ((top / "sub").is_folder, True),
        ((top / "sub/file").read_bytes, b"content"),
        (lambda: [info.base_name for info in top.children(recursive=True)], ["sub", "file"]),
    ]:
        assert_right_or_loud(proxy, store, work, expected)


@each_store
def test_a_read_of_a_dataset(store, proxy, flaky):
    write_ids(store.path("data"), [1, 2], **store.options)
    options = flaky.options
    assert_right_or_loud(proxy, store, lambda: read_ids(store.path("data"), **options), [1, 2])


@each_store
def test_a_read_of_other_writers_parquet(store, proxy, flaky):
    store.put("raw.parquet", parquet_bytes(pa.table({"id": [1, 2]})))
    options = {"format": "parquet", **flaky.options}

    def work():
        return read_table(store.path("raw.parquet"), **options)["id"].to_pylist()

    assert_right_or_loud(proxy, store, work, [1, 2])


@pytest.mark.slow
@each_store
@pytest.mark.parametrize("pattern", ["days", "days/*/*"])
@pytest.mark.parametrize("format", ["parquet", "csv", "arrow"])
def test_a_read_of_a_tree(store, proxy, flaky, pattern, format):
    for day in (1, 2):
        table, sink = pa.table({"id": [day]}), io.BytesIO()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write(table)
        data = {"parquet": parquet_bytes(table), "csv": b"id\n%d\n" % day, "arrow": sink.getvalue()}
        store.put(f"days/{day}/part.{format}", data[format])
    options = flaky.options

    def work():
        return read_table(store.path(pattern), **options).num_rows

    assert_right_or_loud(proxy, store, work, 2)


@each_store
def test_changes_that_fail_say_so(store, proxy, flaky):
    store.put("top/file", b"old")
    file = flaky.location("top/file")
    proxy.fail(range(1000), STATUS[store.kind])
    for change in (
        lambda: file.write_bytes(b"new"),
        lambda: file.copy_to(file.parent / "copy"),
        file.delete,
        file.parent.delete_folder,
    ):
        with pytest.raises(StorageError, match=f"Cannot .*{store.root}/top") as caught:
            change()
        assert type(caught.value) is StorageError
    assert (store.keys(), store.get("top/file")) == (["top/file"], b"old")


@pytest.mark.parametrize("store", ["azure-pyarrow"], indirect=True)
def test_a_traceback_shows_no_signature(store, proxy, flaky):
    store.put("file", b"")
    uri = flaky.uri("file")
    location = resolve(uri)
    assert location.is_file()
    proxy.fail(range(1000))
    for work in (location.info, location.read_bytes, lambda: tl.open_dataset(uri)):
        with pytest.raises(StorageError) as caught:
            work()
        assert uri.rpartition("sig=")[2][:12] not in "".join(
            traceback.format_exception(caught.value)
        )
