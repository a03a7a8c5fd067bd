"""On Prism, results equal the local ones."""

import os

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability import portable_runner

import tfxio_lite as tl
from tests.beam.samples import SPECS, example, ids_in
from tests.beam_runners import IN_PROCESS
from tfxio_lite import datasets
from tfxio_lite.cli.main import main

ROWS = 600
TABLE = pa.table(
    {
        "id": range(ROWS),
        "fare": [None if n % 7 == 0 else n / 4 for n in range(ROWS)],
        "city": [f"city {n % 9}" for n in range(ROWS)],
    }
)


def rows_of(batches):
    rows = [row for batch in batches for row in batch.to_pylist()]
    return sorted(rows, key=lambda row: np.ravel(row["id"])[0])


def local_rows(source):
    return rows_of(pa.table(source).to_batches())


def examples_in(pipeline):
    return pipeline | beam.Create(range(ROWS)) | beam.Map(example)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local") / "shards"
    tl.write_examples(folder, map(example, range(ROWS)), SPECS, rows_per_shard=100)
    return tl.open_dataset(folder)


def test_the_workers_are_in_another_process(prism):
    (worker,) = prism.collect(lambda p: p | beam.Create([0]) | beam.Map(lambda _: os.getpid()))
    assert worker != os.getpid()


def test_examples_go_to_shards_and_come_back_as_tensors(prism, shards, tmp_path):
    sink = tl.beam.WriteDataset(tmp_path / "out", SPECS, rows_per_shard=250)
    (summary,) = prism.collect(lambda p: examples_in(p) | sink)
    source = tl.open_dataset(tmp_path / "out")
    assert (summary.rows, source.specs) == (ROWS, shards.specs)
    assert local_rows(source) == local_rows(shards)

    to_tensors = tl.beam.ToTensors(source.TensorAdapterConfig(), framework="numpy")
    batches = prism.collect(lambda p: p | source.BeamSource(64) | to_tensors)
    assert max(len(batch["id"]) for batch in batches) <= 64
    assert rows_of(tl.to_arrow(batch, SPECS) for batch in batches) == local_rows(shards)


def test_beams_default_runner_is_prism_and_copies_a_dataset(prism_flags, shards, tmp_path):
    flags = [flag for flag in prism_flags if not flag.startswith("--runner")]
    with beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
        _ = pipeline | shards.BeamSource() | tl.beam.WriteDataset(tmp_path / "out")
    assert isinstance(pipeline.result, portable_runner.PipelineResult)  # It did not fall back.
    assert local_rows(tl.open_dataset(tmp_path / "out")) == local_rows(shards)


@pytest.mark.parametrize("kind", ["plain CSV", "CsvTFXIO", "TFRecord", "gzip TFRecord"])
def test_csv_and_tfrecord(prism, tmp_path, kind):
    if "TFRecord" in kind:
        path = tmp_path / ("a.tfrecord.gz" if "gzip" in kind else "a.tfrecord")
        tl.write_tfrecord(path, TABLE)
        source = tl.TFExampleRecord(str(path))
    else:
        pyarrow.csv.write_csv(TABLE, path := tmp_path / "a.csv")
        with_lists = tl.CsvTFXIO(str(path), TABLE.column_names, skip_header_lines=1)
        source = with_lists if kind == "CsvTFXIO" else tl.open_dataset(path)
    batches = prism.collect(lambda p: p | source.BeamSource(100))
    assert {batch.schema for batch in batches} == {source.ArrowSchema()}
    assert len(rows_of(batches)) == ROWS and rows_of(batches) == local_rows(source)


VIEWS = {
    "slice": lambda source: source[50:420:3],
    "filter": lambda source: source.filter(pc.field("id") > 333),
    "split": lambda source: source.split({"a": 0.3, "b": 0.7}, by="id")["a"],
    "map": lambda source: source.map(lambda batch: {"double": 2 * batch["id"]}),
    "rename and cast": lambda source: source.rename({"tokens": "t"}).cast({"t": "int64"}),
    "pack": lambda source: source.pack("tokens", 16),
    "mix": lambda source: tl.mix_sources([source[:100], source[500:]], [1, 1], seed=0),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views(prism, shards, name):
    view = VIEWS[name](shards)
    batches = prism.collect(lambda p: p | view.BeamSource())
    found = sorted(repr(row) for batch in batches for row in batch.to_pylist())
    assert found and found == sorted(map(repr, pa.table(view).to_pylist()))


def test_statistics(prism, tmp_path):
    nested = pa.array([[{"n": n % 3}] * (n % 2) for n in range(ROWS)])
    tl.write_batches(tmp_path / "a", TABLE.append_column("nested", nested), rows_per_shard=100)
    source = tl.open_dataset(tmp_path / "a")
    (found,) = prism.collect(lambda p: p | source.BeamSource(50) | tl.beam.GenerateStatistics())
    (local,) = tl.statistics(source).datasets
    assert found.datasets[0].num_examples == ROWS
    for theirs, ours in zip(found.datasets[0].features, local.features, strict=True):
        if ours.HasField("num_stats"):  # Sums are rounded in another order.
            for name in ("mean", "std_dev"):
                value = getattr(ours.num_stats, name)
                assert getattr(theirs.num_stats, name) == pytest.approx(value, rel=1e-12)
                setattr(theirs.num_stats, name, value)
        if ours.HasField("string_stats"):
            assert theirs.string_stats.avg_length == pytest.approx(ours.string_stats.avg_length)
        assert theirs == ours


def test_telemetry(prism, tmp_path):
    tl.write_tfrecord(tmp_path / "a.tfrecord", TABLE)
    source = tl.TFExampleRecord(str(tmp_path / "a.tfrecord"), telemetry_descriptors=["Test"])

    def totals(runner):
        """Without the sampled ones, which depend on how the runner cuts bundles."""
        result = runner.run(lambda p: p | source.BeamSource(100))
        metrics = result.metrics().query(beam.metrics.MetricsFilter().with_namespace("tfx.Test.io"))
        found = {m.key.metric.name: m.result for m in metrics["counters"]}
        found |= {m.key.metric.name: m.result.sum for m in metrics["distributions"]}
        sampled = ("num_columns", "num_feature_values")
        named = {name.rpartition("-")[2]: total for name, total in found.items()}
        return {name: total for name, total in named.items() if not name.startswith(sampled)}

    found = totals(prism)
    assert found["num_rows"] == found["num_raw_records"] == ROWS
    assert found == totals(IN_PROCESS)


class PrismSquares(datasets.core.GeneratorBasedBuilder):
    VERSION = datasets.core.Version("1.0.0")

    def _info(self):
        features = datasets.features.FeaturesDict({"id": np.int64, "square": np.int64})
        return self.dataset_info_from_configs(features=features)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(ROWS), "test": self._generate_examples(20)}

    def _generate_examples(self, count):
        return beam.Create(range(count)) | beam.Map(_square)


class LocalSquares(PrismSquares):
    def _generate_examples(self, count):
        return map(_square, range(count))


def _square(number):
    return number, {"id": number, "square": number**2}


def test_a_builder_gives_the_rows_and_order_of_a_local_build(prism, tmp_path):
    spread, local = PrismSquares(data_dir=tmp_path), LocalSquares(data_dir=tmp_path)
    config = datasets.download.DownloadConfig(beam_options=prism.flags, num_shards=3)
    spread.download_and_prepare(download_config=config)
    local.download_and_prepare()
    for split, count in [("train", ROWS), ("test", 20)]:
        rows = pa.table(spread.as_source(split)).to_pylist()
        assert len(rows) == count and rows == pa.table(local.as_source(split)).to_pylist()


def test_empty_input(prism, tmp_path):
    prism.run(lambda p: p | beam.Create([]) | tl.beam.WriteDataset(tmp_path / "out", SPECS))
    source = tl.open_dataset(tmp_path / "out")
    assert (len(source), source.specs) == (0, SPECS)
    describe = tl.beam.GenerateStatistics(source.ArrowSchema())
    (found,) = prism.collect(lambda p: p | source.BeamSource() | describe)
    (local,) = tl.statistics(source).datasets
    assert found.datasets[0].num_examples == 0
    assert [f.path for f in found.datasets[0].features] == [f.path for f in local.features]


def _fail_once(batch, marker):
    if ROWS - 1 in ids_in(batch) and not marker.exists():
        marker.touch()
        raise OSError("a passing fault")
    return batch


def test_a_bundle_that_fails_once_publishes_nothing_until_the_next_run(prism, shards, tmp_path):
    """Prism does not retry a bundle: the job fails."""
    out, sinks = tmp_path / "out", []
    tl.write_examples(out, [example(ROWS)], SPECS)

    def append(pipeline):
        sinks.append(tl.beam.WriteDataset(out, mode="append", rows_per_shard=10))
        flaky = beam.Map(_fail_once, tmp_path / "failed")
        return pipeline | shards.BeamSource(10) | flaky | sinks[-1]

    with pytest.raises(RuntimeError, match="a passing fault"):
        prism.run(append)
    assert ids_in(pa.table(tl.open_dataset(out)).to_batches()[0]) == [ROWS]
    prism.run(append)
    assert local_rows(tl.open_dataset(out))[:-1] == local_rows(shards)
    tl.verify(out)


def test_an_object_store(prism, shards, s3):
    prism.run(lambda p: examples_in(p) | tl.beam.WriteDataset(s3.uri("out"), SPECS))
    source = tl.open_dataset(s3.uri("out"))
    assert rows_of(prism.collect(lambda p: p | source.BeamSource())) == local_rows(shards)
    assert "_staging" not in " ".join(s3.keys())


def test_the_convert_command(prism, tmp_path):
    pyarrow.csv.write_csv(TABLE, tmp_path / "a.csv")
    assert main(["convert", str(tmp_path / "a.csv"), str(tmp_path / "out"), *prism.flags]) == 0
    assert local_rows(tl.open_dataset(tmp_path / "out")) == TABLE.to_pylist()
