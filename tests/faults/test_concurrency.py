import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.faults.test_crashes import ROOT
from tests.writing.datasets import FORMATS, assert_tidy, read_ids, shards_of, write_ids
from tfxio_lite.errors import AlreadyExistsError, NotFoundError, SpecMismatchError
from tfxio_lite.writing.dataset_writer import DatasetWriter
from tfxio_lite.writing.options import WriteOptions

APPENDER = """
import sys
from tests.writing.datasets import write_ids

print(flush=True)
sys.stdin.read()
for n in range(int(sys.argv[2]), 60, 6):
    write_ids(sys.argv[1], [n, n + 1], "append", rows_per_shard=1)
"""


def ids_of(batches):
    return [row[0] for batch in batches for row in batch["id"].to_pylist()]


def test_appends_from_several_processes_all_land(tmp_path):
    folder, pipes = tmp_path / "data", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    commands = ([sys.executable, "-c", APPENDER, folder, str(first)] for first in (0, 2, 4))
    writers = [subprocess.Popen(command, cwd=ROOT, **pipes) for command in commands]
    for writer in writers:
        with writer.stdout:
            writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    earlier = []
    while any(writer.poll() is None for writer in writers):
        if earlier or (folder / "_manifest.json").exists():
            ids = read_ids(folder)
            assert ids[: len(earlier)] == earlier and len(ids) % 2 == 0
            earlier = ids
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert sorted(read_ids(folder)) == list(range(60))
    assert shards_of(folder) == sorted(folder.glob("part*"))
    assert_tidy(folder)


@pytest.mark.parametrize("has_locks_and_links", [True, False])
def test_appends_from_several_threads_all_land(tmp_path, monkeypatch, has_locks_and_links):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if not has_locks_and_links:
        monkeypatch.setattr("fcntl.flock", unsupported)
        monkeypatch.setattr("os.link", unsupported)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write_ids(tmp_path, [n], "append"), range(8)))
    assert sorted(read_ids(tmp_path)) == list(range(8))
    assert_tidy(tmp_path)


def test_of_racing_overwrites_one_wins_whole(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: write_ids(tmp_path, [n] * 3, "overwrite", rows_per_shard=1), range(12)
            )
        )
    assert len(ids := read_ids(tmp_path)) == 3 and len(set(ids)) == 1
    assert_tidy(tmp_path)


@pytest.mark.parametrize(
    ("mode", "refusal"), [("error", AlreadyExistsError), ("append", SpecMismatchError)]
)
def test_the_folder_is_checked_again_at_the_commit(tmp_path, mode, refusal):
    with pytest.raises(refusal), DatasetWriter(tmp_path, options=WriteOptions(mode)) as slow:
        slow.write(pa.table({"other": [1]}))
        write_ids(tmp_path, [1])
    assert read_ids(tmp_path) == [1]
    assert_tidy(tmp_path)


def test_a_live_writers_shards_are_no_debris(tmp_path):
    def slow():
        yield tl.to_arrow({"id": [0, 0], "words": [[b"w"], []]})[1:]
        write_ids(tmp_path, [1], "append")

    tl.write_batches(tmp_path, slow(), mode="append", rows_per_shard=1)
    assert read_ids(tmp_path) == [1, 0]


def test_a_reader_keeps_its_snapshot_during_an_append(tmp_path):
    write_ids(tmp_path, [0, 1], rows_per_shard=1)
    source = tl.open_dataset(tmp_path)
    write_ids(tmp_path, [2], "append")
    assert len(source) == 2 and ids_of(source._source.scan()) == [0, 1]


@pytest.mark.parametrize("format", FORMATS)
def test_a_reader_fails_clearly_during_an_overwrite(tmp_path, format):
    write_ids(tmp_path, [0, 1], rows_per_shard=1, format=format)
    source = tl.open_dataset(tmp_path)
    first = source.take([0])
    write_ids(tmp_path, [2, 3], "overwrite", rows_per_shard=1, format=format)
    with pytest.raises(NotFoundError, match="part-000001.*overwritten"):
        source.take([1])
    assert ids_of([first]) == [0]
