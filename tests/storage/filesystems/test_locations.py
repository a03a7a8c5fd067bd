"""A `Location` means the same on every store, through every client."""

import gc
import gzip
import os
import pickle

import pyarrow.fs as pafs
import pytest

import tfxio_lite as tl
from tests.stores.fixtures import OBJECT_STORES
from tfxio_lite.errors import NotFoundError, StorageError
from tfxio_lite.storage.filesystems import quirks, remote_files, resolve
from tfxio_lite.storage.filesystems.fetching import clients


def only(*names):
    return pytest.mark.parametrize("store", names, indirect=True)


def listed(folder, recursive=False):
    found = folder.children(recursive)
    return [info.path[len(folder.path) + 1 :] + "/" * (not info.is_file) for info in found]


def test_folders_are_listed_with_or_without_a_marker(store):
    for key in ("top/a", "top/bare/deep/b", "top/marked/c", "top.txt", "top2/d"):
        store.put(key, b"12")
    for key in ("top/marked", "top/empty"):
        store.pyarrow().create_dir(f"{store.root}/{key}")
    top = store.location("top")
    assert listed(top) == ["a", "bare/", "empty/", "marked/"]
    assert listed(top, recursive=True) == [
        *("a", "bare/", "bare/deep/", "bare/deep/b", "empty/", "marked/", "marked/c")
    ]
    assert listed(store.location("")) == ["top/", "top.txt", "top2/"]
    assert listed(top / "a") == listed(top / "gone") == listed(top / "empty") == []
    assert top.children()[0].size == 2
    assert (top / "bare").is_folder() and not (top / "bar").exists()


@only("s3-pyarrow", "s3-fsspec")
def test_a_tree_is_listed_by_one_request(store, s3_server):
    for day in range(3):
        store.put(f"top/{day}/file", b"")
    s3_server.requests.clear()
    assert len(store.location("top").children(recursive=True)) == 6
    assert len(s3_server.requests) == 1


@only("s3-fsspec", "gcs-fsspec", "azure-fsspec")
def test_a_leading_slash_is_no_part_of_a_key(store):
    store.put("top/sub/file", b"")
    assert listed(resolve(f"/{store.root}/top", store.filesystem), True) == ["sub/", "sub/file"]


def test_what_is_missing_is_not_found(store):
    gone = store.location("gone")
    for work in (gone.open_input, gone.read_bytes, lambda: gone.copy_to(gone.parent / "copy")):
        with pytest.raises(NotFoundError, match=f"{store.root}/gone"):
            work()
    gone.delete()
    gone.delete_folder()
    assert gone.modified() is None and store.keys() == []


def test_a_folder_is_not_an_empty_file(store):
    store.put("top/empty", b"")
    assert store.location("top/empty").read_bytes() == b""
    with pytest.raises(StorageError, match="Cannot read"):
        store.location("top").open_input()


def test_odd_names_are_only_names(store):
    odd, plain = "run[1] 5%20é#+", "run1 5%20é#+"  # As a glob, the first matches the second.
    for name in (odd, plain):
        store.put(f"{name}/sub/file", name.encode())
    file = store.location(f"{odd}/sub/file")
    assert resolve(store.uri(f"{odd}/sub/file")).read_bytes() == odd.encode()
    file.copy_to(file.parent / "copy")
    file.delete()
    assert store.keys() == [f"{plain}/sub/file", f"{odd}/sub/copy"]
    assert store.get(f"{odd}/sub/copy") == odd.encode()
    store.pyarrow().create_dir(file.parent.path)
    store.location(odd).delete_folder()
    assert listed(store.location("")) == [f"{plain}/"]
    assert store.keys() == [f"{plain}/sub/file"]


def test_another_writers_change_is_seen_at_once(store):
    file = store.location("top/file")
    for content in (b"first", b"second and longer"):
        store.put("top/file", content)
        assert file.read_range(1, 100).to_pybytes() == content[1:]
        assert [info.size for info in file.parent.children()] == [len(content)]
    assert abs(file.modified() - file.parent.children()[0].mtime_ns / 1e9) < 1


def put_encoded(store, key, data):
    """Store an object as `gcloud storage cp --gzip-local` does."""
    path, packed = f"{store.root}/{key}", gzip.compress(data)
    if store.kind == "gcs":
        with store.pyarrow().open_output_stream(
            path, None, None, {"Content-Encoding": "gzip"}
        ) as f:
            f.write(packed)
    elif store.kind == "s3":
        store.fsspec().pipe_file(path, packed, ContentEncoding="gzip")
    else:
        settings = {"content_encoding": "gzip"}
        with store.fsspec().open(path, "wb", content_settings=settings) as file:
            file.write(packed)


@only(*OBJECT_STORES)
@pytest.mark.parametrize("rows", [300, 50_000])
def test_a_gzip_encoded_object_is_whole_or_refused(store, rows):
    text = b"id\n" + b"".join(b"%d\n" % number for number in range(rows))
    put_encoded(store, "data.csv", text)
    if store.kind == "s3" or (store.kind, store.client) == ("azure", "pyarrow"):
        assert len(tl.open_dataset(store.path("data.csv"), **store.options)) == rows
        return
    with pytest.raises(StorageError, match="data.csv.*Content-Encoding: gzip.*Clear"):
        len(tl.open_dataset(store.path("data.csv"), **store.options))
    if store.client == "fsspec":
        assert store.location("data.csv").read_bytes() == text


@only("gcs-pyarrow")
def test_a_gcs_object_is_opened_once(store):
    store.put("file", b"content")
    with store.location("file").open_input() as first:
        assert first.read(3) == b"con"
    opened = clients._kept_open.cache_info().misses
    with store.location("file").open_input() as second:
        assert second.read() == b"content" and clients._kept_open.cache_info().misses == opened


@only("s3-pyarrow")
def test_a_copy_past_s3s_limit_is_whole_or_not_at_all(store, s3_server, monkeypatch):
    monkeypatch.setattr(quirks, "LARGEST_S3_COPY_BYTES", 3)
    store.put("source", b"content")
    store.put("target", b"old")
    source, target = store.location("source"), store.location("target")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(remote_files._Ranges, "read", interrupt)
        source.copy_to(target)
    gc.collect()  # A stream that is collected would be published.
    assert store.get("target") == b"old"
    s3_server.requests.clear()
    source.copy_to(target)
    assert store.get("target") == b"content"
    assert not any(request.is_copy for request in s3_server.requests)


@only("azure-fsspec")
def test_a_copy_that_azure_finishes_later_is_waited_for(store, monkeypatch):
    store.put("source", b"content")
    client, looks = store.filesystem, []
    info = client.info

    def finishing_at_the_second_look(path, **options):
        if path.endswith("target") and looks.append(path) is None and len(looks) == 2:
            store.put("target", b"content")
        return info(path, **options)

    monkeypatch.setattr(client, "cp_file", lambda *_: store.put("target", b""))
    monkeypatch.setattr(client, "info", finishing_at_the_second_look)
    resolve(store.path("source"), client).copy_to(resolve(store.path("target"), client))
    assert store.get("target") == b"content"


def endpoint_of(filesystem):
    options = filesystem.__reduce__()[1][0]
    return options.get("endpoint_override") or options["blob_storage_authority"]


@only("s3-pyarrow", "gcs-pyarrow", "azure-pyarrow")
def test_a_uri_keeps_its_endpoint_and_shows_no_secret(store):
    store.put("my data/sub/file", b"content")
    uri = (resolve(store.uri("my data")) / "sub").uri
    assert "testing:" not in uri and "sig=" not in uri
    for joined in (os.path.join(uri, "file"), pickle.loads(pickle.dumps(uri)) + "/file"):
        assert resolve(joined).read_bytes() == b"content"
    assert resolve(f"{uri}/file", store.filesystem).path == f"{store.root}/my data/sub/file"
    # Plain text has no credentials, so these locations are only looked at, and make no request.
    plain = resolve(f"{uri}/file")
    assert plain.path == f"{store.root}/my data/sub/file"
    assert endpoint_of(plain.filesystem) == store.address


@only("s3-pyarrow")
def test_pyarrow_takes_a_uri_of_ours(store):
    filesystem, path = pafs.FileSystem.from_uri(resolve(store.uri("data")).uri)
    assert (endpoint_of(filesystem), path) == (store.address, f"{store.root}/data")


@only("s3-fsspec")
def test_a_wrapped_client_is_still_an_object_store(store):
    from fsspec.implementations.dirfs import DirFileSystem

    top = resolve("top", DirFileSystem(store.root, store.filesystem))
    store.put("top/a", b"")
    assert top.is_object_store and listed(top) == ["a"]
    store.put("top/b", b"")
    assert listed(top) == ["a", "b"]
    assert resolve(top.uri) == top
