"""Folders that are not what they seem, through the calls that users make."""

import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.writing.datasets import read_ids, shards_of, write_ids
from tfxio_lite.cli.main import main
from tfxio_lite.errors import CorruptionError, DataError, NotFoundError, StorageError
from tfxio_lite.sources.source import source_of
from tfxio_lite.storage.discovery import find_files
from tfxio_lite.storage.filesystems import Location

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROW = pa.table({"id": [1]})


def write_arrow(path):
    with pa.ipc.new_file(str(path), ROW.schema) as writer:
        writer.write_table(ROW)


WRITERS = {
    ".parquet": lambda path: pq.write_table(ROW, path),
    ".arrow": write_arrow,
    ".csv": lambda path: path.write_text("id\n1\n"),
    ".jsonl": lambda path: path.write_text('{"id": 1}\n'),
    ".tfrecord": lambda path: tl.write_tfrecord(path, ROW),
}


def fill(folder, *names):
    for path in map(folder.joinpath, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS.get(path.suffix, lambda path: path.write_text("{}"))(path)
    return folder


LAKES = {
    "Delta": ["t/day=1/a.parquet", "t/_delta_log/00000000000000000000.json"],
    "Delta Lake": ["t/Xq/a.parquet", "t/_delta_log/00000000000000000000.json"],
    "Iceberg": ["t/data/day=1/a.parquet", "t/metadata/00001-9f.metadata.json"],
    "Apache Iceberg": ["t/data/0110/10011010/a.parquet", "t/metadata/v3.gz.metadata.json"],
    "Hudi": ["t/2024/01/31/a.parquet", "t/.hoodie/hoodie.properties"],
    "Apache Hudi": ["t/asia/a.parquet", "t/asia/.hoodie_partition_metadata"],
}


@pytest.mark.parametrize("kind", LAKES)
def test_a_lake_table_is_refused_however_it_is_reached(tmp_path, kind):
    file = fill(tmp_path, *LAKES[kind]) / LAKES[kind][0]
    folders = [each for each in file.parents if each.is_relative_to(tmp_path)]
    globs = [f"{folder}/{glob}" for folder in folders for glob in ("*", "**/*.parquet")]
    for path in [*folders, *globs, [file.parent]]:
        for read in (tl.open_dataset, tl.verify, lambda at: tl.ParquetTFXIO(at).ArrowSchema()):
            if "Delta" in kind and read is tl.open_dataset and path == tmp_path / "t":
                continue  # There its log is read.
            with pytest.raises(DataError, match=f"{kind}.* list of the live files"):
                read(path)
    assert len(tl.open_dataset(file)) == len(tl.open_dataset([file])) == 1


def test_what_only_lies_near_a_lake_table_opens(tmp_path):
    fill(tmp_path, *LAKES["Delta"], "t/notes.csv", "plain/data/a.parquet")
    fill(tmp_path, "plain/metadata/run.metadata.json")
    write_ids(tmp_path / "t/ab", [1])
    for path in ("t/*.csv", "t/ab", "plain/data", "plain/**.parquet"):
        assert len(tl.open_dataset(tmp_path / path)) == 1


def test_lake_tables_are_refused_on_stores(store):
    for kind in ("Delta", "Iceberg"):
        for name in LAKES[kind]:
            store.put(f"{kind}/{name}", b"x")
        for path in ("t", LAKES[kind][0].removesuffix("/a.parquet")):
            with pytest.raises(DataError, match=kind):
                tl.open_dataset(store.path(f"{kind}/{path}"), format="parquet", **store.options)


def test_a_failed_look_above_a_partition_warns(tmp_path, monkeypatch):
    def info(self, real=Location.info):
        if self.name == "_delta_log":
            raise StorageError(f"Cannot inspect {self}: access denied.")
        return real(self)

    monkeypatch.setattr(Location, "info", info)
    with pytest.warns(UserWarning, match="Cannot tell whether.*Delta.*access denied"):
        assert len(tl.open_dataset(fill(tmp_path, "day=1/a.parquet") / "day=1")) == 1


@pytest.mark.parametrize("extension", WRITERS)
def test_a_missing_shard_warns_once_in_every_format(tmp_path, extension):
    names = [f"train-0000{n}-of-00003{extension}" for n in (0, 2)]
    with pytest.warns(UserWarning, match=f"lacks train-00001-of-00003{extension}") as caught:
        assert len(tl.open_dataset(fill(tmp_path, *names))) == 2
    assert len(caught) == 1
    assert len(tl.open_dataset([tmp_path / name for name in names])) == 2


HASHES = [digit * 16 for digit in "abc"]


@pytest.mark.parametrize(
    ("names", "pattern", "fault"),
    [
        (["a-00000-of-00002", "a-00001-of-00002", "b-00000-of-00001"], "", None),
        (["a-00001-of-00002", "a-00002-of-00002"], "", None),
        (["x/a-00000-of-00002", "y/a-00001-of-00002"], "", None),
        (["x/a-00000-of-00001", "y/a-00000-of-00002", "y/a-00001-of-00002"], "", None),
        ([f"a-0000{n}-of-00002-{HASHES[n]}.pq" for n in (0, 1)], "", None),
        (["a-00000-of-00002"], "", "lacks a-00001-of-00002,"),
        (["a-00001-of-00002"], "a-*", "lacks a-00000-of-00002 (or a-00002-of-00002, if"),
        (["jan_1_of_2", "feb_2_of_2"], "", None),
        (["part-1-of-2-north.csv", "part-2-of-2-south.csv"], "", None),
        (["a_1_of_3.x", "a_3_of_3.x"], "**.x", "lacks a_2_of_3.x,"),
        (["c4.00000-of-01024.json.gz"], "*.gz", "c4.00003-of-01024.json.gz and more"),
        ([f"a-00000-of-00002-{HASHES[0]}.pq"], "", "lacks a-00001-of-00002-*.pq"),
        (["x/a-0-of-2", "x/a-1-of-2", "y/a-0-of-2"], "*/a-*", "y lacks a-1-of-2"),
        (["a-00000-of-00009"], "a-00000-*", None),
        (["a-00000-of-00009", "a-00001-of-00009"], "a-0000[01]-*", None),
        (["a-00000-of-00009", "a-00002-of-00009"], "a-0000[0-2]-*", "lacks a-00001-of-00009,"),
        (["a-00000-of-00001", "a-00000-of-00002", "a-00001-of-00002"], "a-*", "two exports"),
        (["a-00000-of-00001", "a-00000-of-00002", "a-00001-of-00002"], "*-of-00002", None),
        (["a-00000-of-00001", "a-00000-of-00001.gz"], "", "two exports"),
        (["a-0-of-2", "a-1-of-2", "a-2-of-2"], "", "two exports"),
        ([f"a-00000-of-00001-{each}.pq" for each in HASHES], "", "two exports"),
    ],
)
def test_numbered_shards(tmp_path, names, pattern, fault):
    faults = find_files(fill(tmp_path, *names) / pattern).faults
    assert [fault in each for each in faults] == ([True] if fault else [])


def test_every_entry_point_tells_of_a_missing_shard(tmp_path):
    fill(tmp_path, "r/a-00000-of-00002.tfrecord", "c/a-00000-of-00002.csv")
    for read in (
        lambda: len(tl.TFExampleRecord(f"{tmp_path}/r/a-*")),
        lambda: len(tl.CsvTFXIO(f"{tmp_path}/c/a-*", ["id"])),
    ):
        with pytest.warns(UserWarning, match="lacks a-00001-of-00002"):
            read()
    for path in (tmp_path / "r", tmp_path / "r/a-*"):
        with pytest.raises(CorruptionError, match="lacks a-00001-of-00002"):
            tl.verify(path)
    assert tl.verify(tmp_path / "r/a-00000-*").rows == 1


def test_the_command_tells_of_a_missing_shard(tmp_path, capsys):
    warnings.simplefilter("always")
    assert main(["head", str(fill(tmp_path, "a-00000-of-00002.csv"))]) == 0
    assert capsys.readouterr().err.count(f"tfxio-lite: warning: {tmp_path} lacks a-00001") == 1


def test_our_shards_without_their_manifest_warn(tmp_path):
    write_ids(data := tmp_path / "data", range(3), rows_per_shard=1)
    shards = shards_of(data)
    for lost in (data / "_manifest.json", shards.pop()):
        lost.unlink()
    for path in (data, tmp_path, data / "*.parquet", data / "part-0*"):
        with pytest.warns(UserWarning, match="data/_manifest.json is missing"):
            assert read_ids(path) == [0, 1]
    with pytest.raises(CorruptionError, match="_manifest.json is missing"):
        tl.verify(data / "*.parquet")
    assert read_ids(shards) == read_ids(data / "part-00000[01]-*") == [0, 1]


def test_a_glob_misses_a_shard_that_the_manifest_lists(tmp_path):
    write_ids(tmp_path, range(3), rows_per_shard=1)
    (lost := shards_of(tmp_path)[1]).unlink()
    with pytest.raises(NotFoundError, match=f"{lost.name} is missing"):
        read_ids(tmp_path / "*.parquet")
    with pytest.raises(CorruptionError, match=lost.name):
        tl.verify(tmp_path / "*.parquet")
    assert read_ids(tmp_path / "part-00000[02]-*") == [0, 2]


def test_a_glob_misses_a_dataset_of_which_only_the_manifest_was_copied(tmp_path):
    for name in "ab":
        write_ids(tmp_path / name, [1])
    fill(tmp_path, "_manifest.json")  # Someone else's.
    assert read_ids(tmp_path / "**.parquet") == [1, 1]
    (lost := shards_of(tmp_path / "b")[0]).unlink()
    with pytest.raises(NotFoundError, match=f"{lost.name} is missing"):
        read_ids(tmp_path / "**.parquet")


@pytest.mark.parametrize("extension", [".parquet", ".arrow", ".csv", ".jsonl"])
def test_listed_partitions_keep_their_columns(tmp_path, extension):
    names = [f"year=2024/day={day}/part{extension}" for day in (2, 3)]
    files = [fill(tmp_path, name) / name for name in names]
    expected = [{"id": 1, "day": 2}, {"id": 1, "day": 3}]
    assert tl.open_dataset(files).ArrowSchema().names == ["id"]
    for listed in ([file.parent for file in files], [f.parent / "*" for f in files]):
        assert pa.table(tl.open_dataset(listed)).to_pylist() == expected
    other = fill(tmp_path, f"year=2025/day=4/part{extension}", f"extra{extension}") / "year=2025"
    both = pa.table(tl.open_dataset([files[0].parent, other]))
    assert both.to_pydict() == {"id": [1, 1], "year": [2024, 2025], "day": [2, 4]}
    assert tl.open_dataset([*files, tmp_path / f"extra{extension}"]).ArrowSchema().names == ["id"]


@pytest.mark.parametrize("extension", [".parquet", ".csv"])
def test_listed_partitions_leave_the_fingerprint_of_other_columns(tmp_path, extension):
    def fingerprint(*folders):
        paths = [fill(tmp_path / folder, f"part{extension}") for folder in folders]
        return source_of(tl.open_dataset(paths, ["id"])).format.fingerprint

    assert fingerprint("day=1", "day=2") == fingerprint("a", "b") == fingerprint("id=1", "id=2")


def test_one_export_may_span_listed_folders_but_not_partitions_or_names(tmp_path):
    def faults(*names):
        return find_files([(fill(tmp_path, name) / name).parent for name in names]).faults

    assert faults("a/t-00000-of-00002", "b/t-00001-of-00002") == []
    assert len(faults("day=1/t-00000-of-00002", "day=2/t-00001-of-00002")) == 2
    fill(tmp_path, "c/train-00000-of-00002")
    assert len(faults("c/test-00001-of-00002")) == 2


def test_a_link_into_a_lake_table_is_refused(tmp_path):
    fill(tmp_path, *LAKES["Delta"], "t/data/a.parquet", "outside/b.parquet")
    (link := tmp_path / "outside/link").symlink_to(tmp_path / "t/day=1")
    for path in (link, link.parent, tmp_path / "t/data"):
        with pytest.raises(DataError, match="Delta"):
            tl.open_dataset(path)


def test_a_broken_link_that_may_have_been_a_folder_warns(tmp_path):
    (fill(tmp_path, "x/a.parquet") / "latest").symlink_to("gone")
    with pytest.warns(UserWarning, match="latest is a broken link.*may be missing"):
        assert len(tl.open_dataset(tmp_path / "**/*.parquet")) == 1
    with pytest.raises(CorruptionError, match="latest is a broken link"):
        tl.verify(tmp_path / "**/*.parquet")
    with pytest.raises(NotFoundError, match="latest is a broken link"):
        tl.open_dataset(tmp_path / "l*/*.parquet")
