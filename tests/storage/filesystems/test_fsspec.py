"""fsspec's filesystems that are no object stores, and the URIs that lead to them."""

import functools
import http.server
import itertools
import os
import threading
import uuid
import warnings

import pyarrow as pa
import pyarrow.fs as pafs
import pytest

import tfxio_lite as tl
from tests.writing.datasets import read_ids, write_ids
from tfxio_lite.errors import ArgumentError, NotFoundError, StorageError
from tfxio_lite.storage.filesystems import resolve, without_secrets

fsspec = pytest.importorskip("fsspec", reason="needs fsspec")


class Minimal(fsspec.AbstractFileSystem):
    """The local disk with fsspec's generic `isfile`, `find`, `mv` and `rm`, as SFTP mostly has.

    `check(path)` is called before each lookup, and may raise.
    """

    protocol, cachable, root_marker = "minimal", False, "/"

    def __init__(self, check=lambda path: None):
        super().__init__()
        self.check = check

    def info(self, path, **_):
        self.check(path)
        kind = "directory" if os.path.isdir(path) else "file"
        return {"name": path, "size": os.stat(path).st_size, "type": kind}

    def ls(self, path, detail=True, **_):
        self.check(path)
        paths = [f"{path}/{name}" for name in os.listdir(path)]
        return [self.info(each) for each in paths] if detail else paths

    def _open(self, path, mode="rb", **_):
        return open(path, mode)

    def mkdir(self, path, **_):
        os.makedirs(path, exist_ok=True)

    def rm_file(self, path):
        (os.rmdir if os.path.isdir(path) else os.unlink)(path)


def failing_at(numbers, error):
    count = itertools.count()

    def check(path):
        if next(count) in numbers:
            raise error

    return Minimal(check)


def lookups_of(work):
    paths = []
    work(Minimal(paths.append))
    return range(len(paths))


@pytest.fixture
def memory():
    """A folder's path on the `memory://` filesystem."""
    filesystem, root = fsspec.filesystem("memory"), f"/{uuid.uuid4().hex}"
    filesystem.mkdir(root)
    yield root
    filesystem.rm(root, recursive=True)


def test_an_append_with_a_failed_lookup_keeps_what_it_says(tmp_path):
    def append(filesystem, name="counted"):
        write_ids(tmp_path / name, [1])
        write_ids(str(tmp_path / name), [2], "append", filesystem=filesystem)

    for number in lookups_of(append):
        try:
            with warnings.catch_warnings(action="ignore"):  # That debris could not be cleared.
                append(failing_at([number], ConnectionResetError()), str(number))
            expected = [1, 2]
        except StorageError:
            expected = [1]
        assert read_ids(tmp_path / str(number)) == expected


@pytest.mark.parametrize(
    "wrap", [lambda fs: fs, lambda fs: pafs.PyFileSystem(pafs.FSSpecHandler(fs))]
)
@pytest.mark.parametrize("error", [PermissionError(13, "denied"), RuntimeError("no OSError")])
def test_a_failed_lookup_leaves_no_folder_out(tmp_path, wrap, error):
    for day in (1, 2):
        (tmp_path / f"day{day}").mkdir()
        (tmp_path / f"day{day}/part.csv").write_text(f"id\n{day}\n")

    def count(filesystem):
        return len(tl.open_dataset(str(tmp_path), filesystem=wrap(filesystem)))

    assert count(Minimal()) == 2
    for number in lookups_of(count):
        with pytest.raises(StorageError, match=str(error.args[-1])) as caught:
            count(failing_at([number, number + 1], error))
        assert type(caught.value) is StorageError


def test_a_file_that_goes_during_a_listing_hides_no_other(tmp_path):
    for name in ("draft", "kept"):
        (tmp_path / name).touch()

    def remove_draft(path):
        if path.endswith("draft"):
            (tmp_path / "draft").unlink(missing_ok=True)

    children = resolve(str(tmp_path), Minimal(remove_draft)).children()
    assert [info.base_name for info in children] == ["kept"]


@pytest.mark.parametrize("kind", ["minimal", "memory", "wrapped"])
def test_brackets_are_no_glob(tmp_path, memory, kind):
    from fsspec.implementations.dirfs import DirFileSystem

    root, filesystem = {
        "minimal": (str(tmp_path), Minimal()),
        "memory": (memory, fsspec.filesystem("memory")),
        "wrapped": ("top", DirFileSystem(memory, fsspec.filesystem("memory"))),
    }[kind]
    write_ids(f"{root}/run1", [1], filesystem=filesystem)
    write_ids(f"{root}/run[1]", [2], filesystem=filesystem)
    write_ids(f"{root}/run[1]", [3], "overwrite", filesystem=filesystem)
    tl.write_tfrecord(f"{root}/[a].tfrecord", pa.table({"id": [1]}), filesystem=filesystem)
    assert read_ids(f"{root}/run1", filesystem=filesystem) == [1]
    assert read_ids(f"{root}/run[1]", filesystem=filesystem) == [3]
    assert len(filesystem.ls(f"{root}/run[1]")) == 2 and len(filesystem.ls(root)) == 3


def test_deleting_a_folder_follows_no_link(tmp_path):
    from fsspec.implementations.dirfs import DirFileSystem

    for name in ("kept", "doomed"):
        (tmp_path / name).mkdir()
    (tmp_path / "kept/file").touch()
    (tmp_path / "doomed/link").symlink_to(tmp_path / "kept")
    resolve("doomed", DirFileSystem(str(tmp_path), fsspec.filesystem("file"))).delete_folder()
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "file"]


def test_an_fsspec_uri_is_not_quoted(memory, tmp_path):
    uri = f"fsspec+memory://{memory}/my data/day=1"
    write_ids(uri, [1])
    assert fsspec.filesystem("memory").isfile(f"{memory}/my data/day=1/_manifest.json")
    assert read_ids(f"{uri}/*.parquet") == read_ids(str(resolve(uri).uri)) == [1]
    assert resolve(f"fsspec+file://{tmp_path}/a b") == resolve(tmp_path / "a b")


def test_a_hub_uri_is_not_quoted():
    pytest.importorskip("huggingface_hub", reason="needs huggingface_hub")
    uri = "hf://datasets/owner/name@refs/convert/parquet/my data/*.parquet"
    location = resolve(uri)  # This makes no request.
    assert (location.path, str(location), location.uri) == (uri.removeprefix("hf://"), uri, uri)


def test_a_web_servers_failure_is_not_absence(tmp_path):
    pytest.importorskip("aiohttp", reason="needs aiohttp")
    (tmp_path / "a file.csv").write_text("id\n1\n")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(503) if "busy" in self.path else super().send_head()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            site = f"fsspec+http://127.0.0.1:{server.server_port}"
            assert resolve(f"{site}/a file.csv").read_bytes() == b"id\n1\n"
            with pytest.raises(NotFoundError):
                resolve(f"{site}/gone").read_bytes()
            with pytest.raises(StorageError, match="503") as caught:
                resolve(f"{site}/busy?token=hunter2").exists()
            assert "hunter2" not in str(caught.value)
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cret@bucket/a@b?region=x", "s3://bucket/a@b?region=x"),
        ("at 'https://host/a?sv=1&sig=a/b%3D&sp=r'.", "at 'https://host/a?sv=1&sig=...&sp=r'."),
        ("https://host/a?X-Amz-Signature=1", "https://host/a?X-Amz-Signature=..."),
        ("sftp://user:a@b@host/c?password=d", "sftp://host/c?password=..."),
        ("hdfs://host:8020/a@b", "hdfs://host:8020/a@b"),
        ("hf://datasets/a/b@main", "hf://datasets/a/b@main"),
    ],
)
def test_secrets_are_left_out(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize("secret", ["hunter2", "hun/ter2"])
@pytest.mark.parametrize("scheme", ["nonesuch", "fsspec+nonesuch"])
def test_a_refused_uri_shows_no_secret(scheme, secret):
    with pytest.raises(ArgumentError, match="bucket/key") as caught:
        resolve(f"{scheme}://user:{secret}@bucket/key")
    assert "ter2" not in str(caught.value)
