"""TensorFlow Transform gives the same results from our sources as from tfx-bsl's."""

import pickle
import runpy
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.public import tfxio as tfx_bsl

import tfxio_lite as tl

ROOT = Path(__file__).resolve().parents[2]
TAXI = str(ROOT / "converters" / "taxi_transform.py")
ROWS = 300
TABLE = pa.table(
    {
        "id": range(ROWS),
        "fare": pa.array([n % 16 / 4 for n in range(ROWS)], pa.float32()),
        "city": [f"city {n % 7 % 4}" for n in range(ROWS)],
        "tolls": [None if n % 3 else n % 5 for n in range(ROWS)],
    }
)
REQUIRED = {"shape": {}, "presence": {"min_fraction": 1}}
SCHEMA = schema_pb2.Schema(
    feature=[
        {"name": "id", "type": "INT", **REQUIRED},
        {"name": "fare", "type": "FLOAT", **REQUIRED},
        {"name": "city", "type": "BYTES", **REQUIRED},
        {"name": "tolls", "type": "INT"},
    ]
)


def preprocess(inputs):
    return {
        "id": inputs["id"],
        "fare": tft.scale_to_0_1(tf.cast(inputs["fare"], tf.float32)),
        "city": tft.compute_and_apply_vocabulary(inputs["city"]),
        "tolls": inputs["tolls"].with_values(inputs["tolls"].values - tft.max(inputs["tolls"])),
    }


def transform(source, folder, function=preprocess, *, batches=True, **context):
    """Return the dataset that Transform's output becomes."""
    with (
        tft_beam.Context(temp_dir=str(folder / "scratch"), **context),
        beam.Pipeline(FnApiRunner()) as pipeline,
    ):
        raw = pipeline | source.BeamSource(64), source.TensorAdapterConfig()
        transformed, _ = raw | tft_beam.AnalyzeAndTransformDataset(function, batches)
        _ = transformed | tl.beam.WriteDataset(folder / "out")
    return tl.open_dataset(folder / "out")


def rows_of(source):
    return sorted(pa.table(source).to_pylist(), key=lambda row: row["id"])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    lines = [",".join(str("" if v is None else v) for v in r.values()) for r in TABLE.to_pylist()]
    (folder / "a.csv").write_text("\n".join([",".join(TABLE.column_names), *lines, ""]))
    tl.write_tfrecord(folder / "a.tfrecord", TABLE)
    tl.write_batches(folder / "shards", tl.open_dataset(folder / "a.tfrecord", schema=SCHEMA))
    return folder


@pytest.fixture(scope="module")
def expected(files, tmp_path_factory):
    source = tfx_bsl.TFExampleRecord(str(files / "a.tfrecord"), schema=SCHEMA)
    rows = rows_of(transform(source, tmp_path_factory.mktemp("expected")))
    assert rows[3] == {"id": [3], "fare": [pytest.approx(0.2)], "city": [3], "tolls": [-1]}
    return rows


SOURCES = {
    "shards": lambda files: tl.open_dataset(files / "shards"),
    "plain CSV": lambda files: tl.open_dataset(files / "a.csv"),
    "CsvTFXIO": lambda files: tl.CsvTFXIO(
        str(files / "a.csv"), TABLE.column_names, schema=SCHEMA, skip_header_lines=1
    ),
    "TFRecord": lambda files: tl.TFExampleRecord(str(files / "a.tfrecord"), schema=SCHEMA),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_results_equal_those_with_tfx_bsls_source(files, expected, tmp_path, kind):
    written = transform(SOURCES[kind](files), tmp_path)
    assert rows_of(written) == expected
    assert written.specs == {
        "id": tl.DenseSpec([None], "int64"),
        "fare": tl.DenseSpec([None], "float32"),
        "city": tl.DenseSpec([None], "int64"),
        "tolls": tl.SparseSpec([None, None], "int64"),
    }


SPECS = {
    "id": tl.DenseSpec([None], "int64"),
    "flag": tl.DenseSpec([None], "bool"),
    "nested": {"grid": tl.DenseSpec([None, 2, 2], "float32")},
    "words": tl.RaggedSpec([None, None, None], "string"),
    "marks": tl.SparseSpec([None, 5, 7], "float32"),
    "unused": tl.DenseSpec([None], "int64"),
}


def example(n):
    return {
        "id": n,
        "flag": n % 2 == 0,
        "nested": {"grid": np.full((2, 2), n, np.float32)},
        "words": [[b"a\0"] * (n % 3), [b"b"]][: n % 4],
        "marks": tl.SparseArray(np.array([[n % 5, n % 7]]), np.float32([n]), (5, 7)),
        "unused": 0,
    }


def keep(inputs):
    kept = {name: inputs[name] for name in ("id", "words", "marks")}
    return {**kept, "flag": tf.cast(inputs["flag"], tf.int64), "grid": inputs["nested/grid"]}


@pytest.mark.parametrize("batches", [True, False], ids=["batches", "instances"])
def test_every_kind_of_tensor_goes_in_and_comes_out(tmp_path, batches):
    """tfx-bsl's own handlers refuse booleans, and the slices that 200 rows are cut into."""
    tl.write_examples(tmp_path / "in", map(example, range(200)), SPECS)
    source = tl.open_dataset(tmp_path / "in").Project(SPECS.keys() - {"unused"})
    written = transform(source, tmp_path, keep, batches=batches)
    assert [written.specs[n] for n in ("words", "marks")] == [SPECS["words"], SPECS["marks"]]
    found = sorted(written, key=lambda row: row["id"])
    for row, given in zip(found, source, strict=True):
        assert (row["id"], row["flag"]) == (given["id"], given["flag"])
        np.testing.assert_array_equal(row["grid"], given["nested"]["grid"])
        assert (repr(row["words"]), repr(row["marks"])) == (
            repr(given["words"]),
            repr(given["marks"]),
        )


def only_id(inputs):
    return {"id": inputs["id"]}


def test_no_rows_give_an_empty_dataset_with_specs(files, tmp_path):
    written = transform(tl.open_dataset(files / "shards")[:0], tmp_path, only_id)
    assert (len(written), written.specs) == (0, {"id": tl.DenseSpec([None], "int64")})


def test_passthrough_columns_are_written(files, tmp_path):
    path = str(files / "a.tfrecord")
    source = tl.TFExampleRecord(path, schema=SCHEMA, raw_record_column_name="raw")
    written = transform(source, tmp_path, only_id, passthrough_keys={"raw"})
    raw = [row["raw"][0] for row in rows_of(written)]
    assert raw == list(tf.data.TFRecordDataset(path).as_numpy_iterator())


def test_output_batches_are_written_without_their_metadata(tmp_path):
    batch = pa.record_batch({"id": [[1], [2]]})
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | beam.Create([(batch, {})]) | tl.beam.WriteDataset(tmp_path / "out")
    assert rows_of(tl.open_dataset(tmp_path / "out")) == batch.to_pylist()
    with pytest.raises(Exception, match="passthrough keys"), beam.Pipeline(FnApiRunner()) as again:
        _ = (
            again
            | beam.Create([(batch, {"k": pa.array([[1]])})])
            | tl.beam.WriteDataset(tmp_path / "b")
        )


def test_the_config_still_serves_our_adapter_and_other_configs_keep_tfx_bsls_handlers(tmp_path):
    tl.write_examples(tmp_path / "in", map(example, range(3)), SPECS)
    whole = tl.open_dataset(tmp_path / "in")
    config = pickle.loads(pickle.dumps(whole.Project(["nested", "flag"]).TensorAdapterConfig()))
    assert tl.TensorAdapter(config).OriginalTypeSpecs() == whole.TensorAdapter().TypeSpecs()
    assert tfx_bsl.TensorAdapter(config).TypeSpecs().keys() == {"nested/grid", "flag"}
    theirs = tfx_bsl.TensorAdapterConfig(whole.ArrowSchema(), whole.TensorRepresentations())
    with pytest.raises(ValueError, match="Unable to handle tensor flag"):
        tfx_bsl.TensorAdapter(theirs)


def test_the_taxi_program_learns_who_tips(tmp_path, monkeypatch, capsys):
    lines = ["fare,trip_miles,trip_seconds,payment_type,company,tips"]
    for n in range(2000):
        payment, tip = ("Credit Card", 9) if n % 3 else ("Cash", 0)
        lines.append(f"{5 + n % 20}.5,{n % 9}.0,{n % 600 or ''},{payment},{n % 4 * 'Co'},{tip}.0")
    (tmp_path / "trips.csv").write_text("\n".join(lines))
    monkeypatch.setattr("sys.argv", [TAXI, str(tmp_path / "trips.csv"), str(tmp_path / "out")])
    tf.keras.utils.set_random_seed(0)
    runpy.run_path(TAXI, run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.9
    train, valid = (tl.open_dataset(tmp_path / "out" / name) for name in ("train", "valid"))
    assert (len(train), len(valid)) == (1600, 400)
    assert np.mean([row["fare"] for row in train]) == pytest.approx(0, abs=1e-4)
    graph = tft.TFTransformOutput(str(tmp_path / "out" / "transform"))
    assert graph.vocabulary_by_name("payment_type") == [b"Credit Card", b"Cash"]


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "reference" / "clients.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(page.partition("```python no-run\n")[2].partition("```")[0], {"__name__": "page"})
    assert len(tl.open_dataset("data/scaled")) == 3
