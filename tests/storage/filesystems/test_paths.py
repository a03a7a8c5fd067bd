import os
import pickle

import pyarrow.fs as pafs
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError, NotFoundError, StorageError
from tfxio_lite.storage.filesystems import resolve

NAMES = ["a.csv", "b.txt", "odd[1].csv", "sub/c.csv", "sub/deep/d.csv"]


@pytest.fixture
def tree(tmp_path):
    for name in [*NAMES, "_SUCCESS", ".a.csv", "_tmp/e.csv", "sub/.cache/f.csv"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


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
