"""A dataset of very many fragments behaves as any other, without making an object for each."""

import hashlib
import pickle

import pytest

import tfxio_lite as tl
from tests.writing.datasets import write_ids
from tfxio_lite.errors import DataError
from tfxio_lite.formats import columnar
from tfxio_lite.sources import source as sources
from tfxio_lite.sources.fragments import FragmentTable
from tfxio_lite.storage.documents import manifest
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.staging import Staging
from tfxio_lite.writing import dataset_commit


@pytest.fixture
def few_and_many(tmp_path, monkeypatch):
    """One dataset, opened as a small one and as a very large one."""
    rows = [{"id": n, "vector": [0.5] * 200_000} for n in range(30)]
    tl.write_examples(tmp_path / "data", rows, rows_per_shard=13)
    few = tl.open_dataset(tmp_path / "data", ["id"])
    assert len(few._source.fragments) > 3 and not few._source.format.subdivides_tasks
    monkeypatch.setattr(columnar, "MANY_FRAGMENTS", 1)
    monkeypatch.setattr(columnar, "_FIRST_TASKS", 2)
    return few, tl.open_dataset(tmp_path / "data", ["id"])


def test_rows_states_and_tasks_are_the_same(few_and_many, monkeypatch):
    few, many = few_and_many
    table, listed = many._source.fragments, few._source.fragments
    assert isinstance(table, FragmentTable) and list(table) == listed and table[-1] == listed[-1]

    monkeypatch.setattr(sources, "_SIZES_AT_ONCE", 2)
    sizes = [(each.num_rows, each.num_bytes) for each in listed]
    text = f"{few._source.format.fingerprint} {sizes}"
    assert many._source.fragments_digest == hashlib.sha256(text.encode()).hexdigest()
    loaders = [tl.Loader(each[3:], 4, shuffle=True, framework="numpy") for each in few_and_many]
    first, second = ([batch["id"].tolist() for batch in loader] for loader in loaders)
    assert first == second and loaders[0].state_dict() == loaders[1].state_dict()

    format = many._source.format
    assert len(format.tasks()) == 2
    assert [part for task in format.tasks() for part in format.subdivide(task)] == listed


def test_it_is_pickled_as_its_folder_and_version(few_and_many, tmp_path):
    _, many = few_and_many
    assert len(many) == 30
    pickled, row = pickle.dumps(many), {"id": 30, "vector": [0.5] * 200_000}
    assert b"part-0" not in pickled
    tl.write_examples(tmp_path / "data", [row], mode="append")
    assert len(pickle.loads(pickled)) == 30
    (tmp_path / "data").rename(tmp_path / "old")
    tl.write_examples(tmp_path / "data", [row])
    with pytest.raises(DataError, match="written anew since it was opened"):
        pickle.loads(pickled)


def test_a_manifest_is_parsed_once_for_an_open_and_for_all_bundles(tmp_path, monkeypatch):
    write_ids(tmp_path / "data", range(3))
    parsed, parse = [], manifest._parse
    monkeypatch.setattr(manifest, "_parse", lambda *given: parsed.append(1) or parse(*given))
    monkeypatch.setattr(dataset_commit, "_LONG_MANIFEST_BYTES", 0)
    manifest._parsed.clear()
    assert len(tl.open_dataset(tmp_path / "data")) == 3 and len(parsed) == 1
    staging = Staging(resolve(tmp_path / "data"), "0" * 16)
    for _ in range(3):
        manifest._parsed.clear()
        assert dataset_commit.committed_shards(staging) == []
    assert len(parsed) == 2


def test_the_scale_benchmark_runs(capsys):
    pytest.importorskip("fsspec", reason="needs fsspec")
    from benchmarks import scale

    scale.main(["--shards", "100"])
    assert "| Commit an append of one shard |" in capsys.readouterr().out
