import os
import pickle

import pyarrow.fs as pafs
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError, NotFoundError, StorageError
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.listing import expand

NAMES = ["a.csv", "b.txt", "odd[1].csv", "sub/c.csv", "sub/deep/d.csv"]


@pytest.fixture
def tree(tmp_path):
    for name in [*NAMES, "_SUCCESS", ".a.csv", "_tmp/e.csv", "sub/.cache/f.csv"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", NAMES),
        ("*", NAMES),
        ("**", NAMES),
        ("*.csv", ["a.csv", "odd[1].csv"]),
        ("[ab].???", ["a.csv", "b.txt"]),
        ("odd[1].csv", ["odd[1].csv"]),
        ("*/*.csv", ["sub/c.csv"]),
        ("**/?.csv", ["a.csv", "sub/c.csv", "sub/deep/d.csv"]),
        ("s*", ["sub/c.csv", "sub/deep/d.csv"]),
        ("_tmp", ["_tmp/e.csv"]),
        ("_S*", ["_SUCCESS"]),
    ],
)
def test_patterns(tree, pattern, expected):
    found = [(str(entry.location), entry.size) for entry in expand(tree / pattern)]
    assert found == [(str(tree / name), len(name)) for name in expected]


def test_a_list_keeps_its_order(tree):
    found = expand([tree / "sub", f"file://{tree}/a.csv"])
    assert [entry.location.name for entry in found] == ["c.csv", "d.csv", "a.csv"]


@pytest.mark.parametrize("pattern", ["empty", "*.json", "gone", "gone/*.csv", "a.csv/*"])
def test_nothing_found_names_the_pattern(tree, pattern):
    (tree / "empty").mkdir()
    with pytest.raises(NotFoundError) as caught:
        expand(tree / pattern)
    assert str(tree / pattern) in str(caught.value)


@pytest.mark.parametrize("path", [None, 3, "", b"x", "a\0b", [], "nonesuch://bucket/key"])
def test_what_is_no_path_is_refused(path):
    with pytest.raises(ArgumentError):
        expand(path)


def test_a_location_survives_pickling_and_a_change_of_directory(tree, monkeypatch):
    monkeypatch.chdir(tree)
    location = pickle.loads(pickle.dumps(resolve("sub") / "c.csv"))
    monkeypatch.chdir("/")
    assert location.read_range(4, 100).to_pybytes() == b"c.csv"
    assert location.read_range(100, 1).size == 0


def test_wrappers_of_the_local_disk_are_local(tree):
    fsspec = pytest.importorskip("fsspec", reason="needs fsspec")
    below = pafs.SubTreeFileSystem(str(tree), pafs.LocalFileSystem())
    assert resolve("a.csv", below) == resolve(tree / "a.csv", fsspec.filesystem("file"))
    assert resolve("a.csv", below).is_local
    with pytest.raises(ArgumentError, match="pyarrow or fsspec"):
        resolve("a.csv", "s3")


def test_names_do_not_compress(tmp_path):
    resolve(tmp_path / "x.gz").write_bytes(b"plain")
    assert (tmp_path / "x.gz").read_bytes() == resolve(tmp_path / "x.gz").read_bytes() == b"plain"


def test_os_errors_name_the_file(tree):
    with pytest.raises(NotFoundError, match="gone"):
        resolve(tree / "gone").open_input()
    with pytest.raises(StorageError, match="Cannot write .*sub"):
        resolve(tree / "sub").open_output()


@pytest.mark.parametrize("format", [None, "csv", "jsonl", "parquet", "arrow", "tfrecord"])
def test_a_pipe_is_refused_with_a_remedy(tmp_path, format):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(StorageError, match="pipe or a device.*Save it to a file"):
        len(tl.open_dataset(tmp_path / "pipe", format=format))
    with pytest.raises(StorageError, match="pipe or a device"):
        resolve(tmp_path / "pipe").read_bytes()
