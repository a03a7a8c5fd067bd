import os

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.beam.samples import SPECS, example, in_bundles
from tests.beam_runners import IN_PROCESS, Runner
from tfxio_lite.beam import WriteDataset, merging, sink
from tfxio_lite.beam.running import make_pipeline
from tfxio_lite.storage.documents.manifest import Shard
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.writing import shards
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import StagedShard, plan_write


def write(transform, *bundles):
    runner = Runner(*IN_PROCESS.flags, f"--direct_num_workers={len(bundles)}")
    (summary,) = runner.collect(lambda pipeline: in_bundles(pipeline, *bundles) | transform)
    return summary


def examples(start, stop):
    return [example(number) for number in range(start, stop)]


def numbers(*values):
    return pa.record_batch({"id": pa.array(values, pa.int64())})


def rows_of(path):
    return sorted(pa.table(tl.open_dataset(path)).to_pylist(), key=lambda row: row["id"])


def assert_holds(path, ids):
    """Our reader and pyarrow's must both see these rows, and nothing may be left over."""
    for table in (pa.table(tl.open_dataset(path)), pq.read_table(path)):
        assert sorted(np.ravel(table["id"].to_pylist())) == list(ids)
    assert len(os.listdir(path)) == tl.verify(path).shards + 1


def as_remote(folder):
    """Return a filesystem on which shards are uploaded to their last place, as on S3."""
    dirfs = pytest.importorskip("fsspec.implementations.dirfs", reason="fsspec is not installed")
    filesystem = dirfs.DirFileSystem(str(folder), target_protocol="file")
    assert not resolve("data", filesystem).is_local
    return filesystem


@pytest.fixture(params=["disk", "remote"])
def place(request, tmp_path):
    """The path and options of `tmp_path / "data"`, also on a filesystem that counts as remote."""
    if request.param == "disk":
        return tmp_path / "data", {}
    return "data", {"filesystem": as_remote(tmp_path)}


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize("specs", [SPECS, None])
def test_it_writes_what_the_local_writer_does(tmp_path, format, specs):
    tl.write_examples(tmp_path / "local", examples(0, 30), specs, format=format)
    transform = WriteDataset(tmp_path / "beam", specs, format=format)
    summary = write(transform, examples(0, 12), [], examples(12, 30))
    assert summary == tl.verify(tmp_path / "beam")
    assert (summary.rows, summary.shards) == (30, 1)
    ours, local = (tl.open_dataset(tmp_path / name).ArrowSchema() for name in ("beam", "local"))
    assert ours.equals(local, check_metadata=True)
    assert rows_of(tmp_path / "beam") == rows_of(tmp_path / "local")


def test_batches_tables_and_examples_mix(tmp_path):
    batch = tl.to_arrow({"id": np.arange(3)})
    table = pa.table(tl.to_arrow({"id": np.arange(3, 5)}))
    write(WriteDataset(tmp_path, {"id": SPECS["id"]}), [batch, {"id": 5}], [table])
    assert_holds(tmp_path, range(6))


def test_merging_keeps_plain_arrow_types(tmp_path):
    batch = pa.record_batch(
        {
            "id": [0, 1],
            "kind": pa.array(["a", None]).dictionary_encode(),
            "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
            "point": [{"x": 1.5}, None],
            "when": pa.array([1, 2], pa.timestamp("s")),
        }
    )
    tl.write_batches(tmp_path / "local", batch)
    assert write(WriteDataset(tmp_path / "beam"), [batch[:1]], [batch[1:]]).shards == 1
    ours, local = (tl.open_dataset(tmp_path / name).ArrowSchema() for name in ("beam", "local"))
    assert ours.equals(local, check_metadata=True)
    assert rows_of(tmp_path / "beam") == rows_of(tmp_path / "local")


def test_modes(place, tmp_path):
    path, options = place
    write(WriteDataset(path, SPECS, **options), examples(0, 3))
    with pytest.raises(FileExistsError, match="already holds"):
        make_pipeline() | beam.Create([1]) | WriteDataset(path, SPECS, **options)
    assert (
        write(WriteDataset(path, mode="append", **options), examples(3, 4), examples(4, 5))[0] == 2
    )
    assert write(WriteDataset(path, mode="append", **options), []).rows == 0
    assert_holds(tmp_path / "data", range(5))
    write(WriteDataset(path, mode="overwrite", **options), [numbers(7, 8)])
    assert_holds(tmp_path / "data", [7, 8])
    write(WriteDataset(path, mode="append", **options), numbers(9).to_pylist())
    assert_holds(tmp_path / "data", [7, 8, 9])


def test_small_bundles_give_well_sized_shards(tmp_path):
    bundles = [[numbers(*range(start, start + 4))] for start in range(0, 40, 4)]
    write(WriteDataset(tmp_path, rows_per_shard=20), *bundles, [numbers(*range(40, 95))])
    sizes = sorted(pq.read_metadata(path).num_rows for path in tmp_path.glob("*.parquet"))
    assert sizes == [15, 20, 20, 20, 20]
    assert_holds(tmp_path, range(95))


def test_shards_keep_to_their_bytes(tmp_path):
    values = np.random.default_rng(0).permutation(60_000)
    bundles = [[numbers(*part)] for part in np.split(values, [500, 1000, 1500, 2000])]
    write(WriteDataset(tmp_path, bytes_per_shard=100_000, compression="none"), *bundles)
    sizes = sorted(path.stat().st_size for path in tmp_path.glob("*.parquet"))
    assert 50_000 < sizes[1] <= sizes[-1] <= 100_000
    assert_holds(tmp_path, range(60_000))


def test_empty_input(tmp_path):
    assert write(WriteDataset(tmp_path / "declared", SPECS), []).rows == 0
    tl.write_examples(tmp_path / "local", [], SPECS)
    source = tl.open_dataset(tmp_path / "declared")
    assert source.ArrowSchema().equals(tl.open_dataset(tmp_path / "local").ArrowSchema(), True)
    assert IN_PROCESS.collect(lambda pipeline: pipeline | source.BeamSource()) == []
    assert_holds(tmp_path / "declared", [])
    assert write(WriteDataset(tmp_path / "described"), [numbers()], [numbers()])[:2] == (0, 1)
    no_chunks = pa.Table.from_batches([], numbers().schema)
    assert write(WriteDataset(tmp_path / "table"), [no_chunks])[:2] == (0, 1)
    with pytest.raises(Exception, match="Pass type_specs"):
        write(WriteDataset(tmp_path / "unknown"), [])


@pytest.mark.parametrize(
    ("first", "second"),
    [(1, 1.5), (1, None), ([1], []), (np.zeros(2), np.zeros(3)), (1, "a"), (1, 2**63), (True, 2)],
)
def test_bundles_that_infer_other_specs_are_loud(tmp_path, first, second):
    with pytest.raises(Exception, match="Pass type_specs"):
        write(WriteDataset(tmp_path), [{"id": 0, "x": first}], [{"id": 1, "x": second}])
    assert not (tmp_path / "_manifest.json").exists()


def test_a_late_example_that_does_not_fit_the_inferred_specs_is_loud(tmp_path):
    with pytest.raises(Exception, match=r"example \{'x': 1.5\}.*Pass type_specs"):
        write(WriteDataset(tmp_path), [{"x": 1}] * 10_000 + [{"x": 1.5}])


def test_repeated_bundles_add_no_row_twice(place, tmp_path):
    path, options = place
    for mode, start in (("error", 0), ("append", 20)):
        transform = WriteDataset(path, SPECS, mode, rows_per_shard=8, **options)
        bundles = examples(start, start + 10), examples(start + 10, start + 20)
        runner = Runner(*IN_PROCESS.flags, "--direct_runner_bundle_repeat=2")
        runner.run(lambda pipeline, t=transform, b=bundles: in_bundles(pipeline, *b) | t)
    assert_holds(tmp_path / "data", range(40))


def test_a_spare_bundle_that_ends_after_the_commit_leaves_nothing(place, tmp_path):
    path, options = place
    plan = plan_write(path, options=WriteOptions(**options))
    first, spare = sink._Stage(plan, None), sink._Stage(plan, None)
    for stage in (first, spare):
        stage.start_bundle()
        stage.process(numbers(0, 1))
    plan.commit(output.value for output in first.finish_bundle())
    assert len(list(spare.finish_bundle())) == 1
    assert_holds(tmp_path / "data", [0, 1])


def test_a_spare_shard_that_is_uploaded_after_the_commit_is_removed(tmp_path, monkeypatch):
    remote = as_remote(tmp_path)
    plan = plan_write("data", options=WriteOptions(filesystem=remote))
    staged, seal_file = plan.write_shards([numbers(0, 1)]), shards.seal_file
    monkeypatch.setattr(shards, "seal_file", lambda *args: plan.commit(staged) and seal_file(*args))
    spare = sink._Stage(plan, None)
    spare.process(numbers(0, 1))
    assert len(list(spare.finish_bundle())) == 1
    assert_holds(tmp_path / "data", [0, 1])


def test_merges_of_another_attempt_are_ignored():
    def staged(*names):
        return [StagedShard(Shard(name, 0, 0, 0, 0, "", (), ()), None) for name in names]

    merges = [
        merging.Merge(frozenset("ab"), staged("ab")),
        merging.Merge(frozenset("bc"), staged("bc")),
        merging.Merge(frozenset("dx"), staged("dx")),
    ]
    assert merging.with_merges(staged(*"abcd"), merges) == staged("ab", "c", "d")


def test_a_failed_pipeline_publishes_nothing(place, tmp_path):
    path, options = place
    tl.write_examples(path, examples(0, 2), SPECS, **options)
    transform = WriteDataset(path, {"id": SPECS["id"]}, "overwrite", rows_per_shard=100, **options)
    with pytest.raises(Exception, match=r"example \{'id': 0.5.*tensor 'id'"):
        write(transform, [tl.to_arrow({"id": np.arange(500)}), {"id": 0.5}])
    assert list((tmp_path / "data").glob("_staging-*"))
    assert len(tl.open_dataset(path, **options)) == 2
    transform.abandon()
    assert_holds(tmp_path / "data", [0, 1])


def test_a_second_run_of_one_pipeline_with_other_rows_is_loud(tmp_path):
    (tmp_path / "count").write_text("2")
    pipeline = make_pipeline()
    counts = pipeline | beam.Create([tmp_path / "count"])
    rows = counts | beam.Map(lambda path: numbers(*range(int(path.read_text()))))
    rows | WriteDataset(tmp_path / "data", mode="overwrite")
    pipeline.run()
    (tmp_path / "count").write_text("3")
    with pytest.raises(Exception, match="Construct it anew"):
        pipeline.run()
    assert_holds(tmp_path / "data", [0, 1])


def test_all_windows_go_into_one_dataset(tmp_path):
    IN_PROCESS.run(
        lambda pipeline: (
            pipeline
            | beam.Create(range(6))
            | beam.Map(lambda n: beam.window.TimestampedValue({"id": n}, n))
            | beam.WindowInto(beam.window.FixedWindows(2))
            | WriteDataset(tmp_path)
        )
    )
    assert_holds(tmp_path, range(6))


def test_a_stream_is_refused(tmp_path):
    with pytest.raises(tl.errors.UnsupportedError, match="stream"):
        beam.PCollection(make_pipeline(), is_bounded=False) | WriteDataset(tmp_path)


@pytest.mark.parametrize(
    "options",
    [{"mode": "replace"}, {"rows_per_shard": 0}, {"compression": "zip"}, {"type_specs": "append"}],
)
def test_bad_options_fail_before_the_pipeline_runs(tmp_path, options):
    with pytest.raises(tl.Error):
        make_pipeline() | beam.Create([1]) | WriteDataset(tmp_path / "data", **options)
    assert not (tmp_path / "data").exists()


def test_an_appended_null_and_an_index_in_metadata_are_announced(tmp_path):
    tl.write_batches(tmp_path, numbers(1))
    with pytest.warns(UserWarning, match="first nulls to 'id'"):
        write(WriteDataset(tmp_path, mode="append"), [numbers(2, None)])
    pd = pytest.importorskip("pandas", reason="pandas is not installed")
    table = pa.table(pd.DataFrame({"id": [3]}).rename_axis("user"))
    with pytest.warns(UserWarning, match="index 'user'"):
        write(WriteDataset(tmp_path, mode="append"), [table])
