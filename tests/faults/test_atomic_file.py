"""One file appears whole or not at all, and only one of its exclusive writers succeeds."""

import contextlib
import errno
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import AlreadyExistsError, StorageError
from tfxio_lite.storage.filesystems import Location, quirks, resolve
from tfxio_lite.storage.filesystems.outcome import interrupt_deferred
from tfxio_lite.storage.filesystems.replacing import atomic_file, replace_file


def test_an_interrupted_stream_is_not_published(store):
    file = store.location("folder/file")
    replace_file(file, b"old")
    with pytest.raises(KeyboardInterrupt), atomic_file(file) as stream:
        stream.write(b"ne")
        raise KeyboardInterrupt
    del stream
    gc.collect()
    assert (store.keys(), store.get("folder/file")) == (["folder/file"], b"old")
    replace_file(file, b"new")
    assert (store.keys(), store.get("folder/file")) == (["folder/file"], b"new")


def race_for_one_file(path, options, monkeypatch):
    """Both writers find the name free at every look that they take without the other's leave."""
    both, exists = threading.Barrier(2), Location.exists

    def look_together(location):
        found = exists(location)
        if location.name == "x.tfrecord":
            with contextlib.suppress(threading.BrokenBarrierError):
                both.wait(0.3)
        return found

    def write(number):
        try:
            tl.write_tfrecord(path, pa.table({"id": [number]}), **options)
        except AlreadyExistsError:
            return []
        return [number]

    monkeypatch.setattr(Location, "exists", look_together)
    with ThreadPoolExecutor(2) as pool:
        winners = [number for won in pool.map(write, [1, 2]) for number in won]
    assert pa.table(tl.open_dataset(path, **options))["id"].to_pylist() == [winners]


def test_of_two_exclusive_writers_one_succeeds(store, monkeypatch):
    race_for_one_file(store.path("x.tfrecord"), store.options, monkeypatch)
    assert store.keys() == ["x.tfrecord"]


def test_of_two_exclusive_writers_one_succeeds_without_links(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("os.link", unsupported)
    race_for_one_file(tmp_path / "x.tfrecord", {}, monkeypatch)
    assert os.listdir(tmp_path) == ["x.tfrecord"]


def test_a_live_writers_draft_is_no_debris(tmp_path):
    file = resolve(tmp_path / "file")
    with atomic_file(file) as slow:
        replace_file(file, b"quick")
        slow.write(b"slow")
    assert file.read_bytes() == b"slow"


def test_the_first_releases_drafts_are_cleared_once_old(tmp_path):
    old = [f".draft-{'a' * 16}", ".file.0123abcd"]
    kept = [f".draft-{'b' * 16}", ".draft-mine", ".other.0123abcd"]
    for name in old + kept:
        (tmp_path / name).write_bytes(b"x")
    for name in old + kept[1:]:
        os.utime(tmp_path / name, (1, 1))
    replace_file(resolve(tmp_path / "file"), b"")
    assert set(os.listdir(tmp_path)) == {"file", *kept}


@pytest.mark.parametrize("store", ["s3-pyarrow"], indirect=True)
def test_a_file_too_large_for_one_copy_is_whole_or_not_there(store, s3_server, monkeypatch):
    def fail_halfway(reader, writer, size):
        writer.write(reader.read(1))
        raise ConnectionResetError(errno.ECONNRESET, "Connection reset by peer")

    monkeypatch.setattr(quirks, "LARGEST_S3_COPY_BYTES", 2)
    s3_server.requests.clear()
    replace_file(store.location("file"), b"old")
    assert not any(request.is_copy for request in s3_server.requests)
    monkeypatch.setattr("shutil.copyfileobj", fail_halfway)
    with pytest.raises(StorageError, match="reset"):
        replace_file(store.location("file"), b"new")
    gc.collect()
    assert (store.keys(), store.get("file")) == (["file"], b"old")


@pytest.mark.parametrize(("presses", "reached"), [(1, [0, 1]), (2, [0])])
def test_one_ctrl_c_waits_for_the_commit_and_a_second_does_not(presses, reached):
    handler, steps = signal.getsignal(signal.SIGINT), []
    with pytest.raises(KeyboardInterrupt), interrupt_deferred():
        steps.append(0)
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)
        steps.append(1)
    assert steps == reached and signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("store", ["gcs-pyarrow"], indirect=True)
def test_a_write_does_not_list_the_folders_beside_it(store, monkeypatch):
    def record(folder, recursive):
        listed_in_depth.extend([folder.name] * recursive)
        return list_folder(folder, recursive)

    store.put("top/huge/file", b"")
    listed_in_depth, list_folder = [], Location._list
    monkeypatch.setattr(Location, "_list", record)
    replace_file(store.location("top/file"), b"x")
    assert store.get("top/file") == b"x" and "top" not in listed_in_depth
