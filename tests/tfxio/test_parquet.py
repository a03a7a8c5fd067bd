"""The main job: Parquet files to tensors, through every reader."""

import itertools
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests.strategies import assert_same_value
from tests.tfxio.contract import beam_batches, in_order

SCHEMA = """
feature { name: "n" type: INT shape {} presence { min_fraction: 1 } }
feature { name: "x" type: FLOAT }
feature { name: "words" type: BYTES }
"""


def tfmd(text):
    return text_format.Parse(text, schema_pb2.Schema())


@pytest.fixture
def plain(tmp_path):
    columns = {
        "n": pa.array([1, 2, 3], pa.int32()),
        "x": pa.array([0.5, None, 1.5], pa.float32()),
        "words": [["a", "b"], None, []],
    }
    pq.write_table(pa.table(columns), tmp_path / "plain.parquet", row_group_size=2)
    return tmp_path / "plain.parquet"


@pytest.fixture
def numbers(tmp_path):
    tensors = {"id": np.arange(10), "y": {"a": np.arange(10.0), "b": np.arange(10)}}
    tl.write_batches(tmp_path / "numbers", [tensors], rows_per_shard=3)
    return tl.open_dataset(tmp_path / "numbers")


def ids(batches):
    return [tl.from_arrow(b, "numpy")["id"].tolist() for b in batches]


def test_plain_columns_have_the_documented_kinds(plain):
    assert tl.open_dataset(plain).TensorAdapter().TypeSpecs() == {
        "n": tf.TensorSpec([None], tf.int32),
        "x": tf.SparseTensorSpec([None, None], tf.float32),
        "words": tf.RaggedTensorSpec([None, None], tf.string),
    }
    (filled,) = tl.Loader(tl.open_dataset(plain, ["x"], {"x": -1}), 3, framework="numpy")
    assert_same_value(filled, {"x": np.array([0.5, -1, 1.5], np.float32)})


def test_a_kind_comes_from_the_whole_file_and_not_from_one_batch(plain):
    source = tl.open_dataset(plain)
    assert isinstance(tl.from_arrow(source.take([0]))["x"], tf.SparseTensor)


def test_a_schema_declares_columns_and_tensors_as_in_tfx_bsl(plain):
    parquet_tfxio = pytest.importorskip("tfx_bsl.tfxio.parquet_tfxio", reason="needs tfx-bsl")
    without_x = SCHEMA.replace('feature { name: "x" type: FLOAT }', "")
    for schema, columns in ((SCHEMA, None), (without_x, ["words", "x", "n"])):
        ours, theirs = (
            kind(str(plain), schema=tfmd(schema), column_names=columns)
            for kind in (tl.ParquetTFXIO, parquet_tfxio.ParquetTFXIO)
        )
        assert ours.ArrowSchema() == theirs.ArrowSchema()
        assert ours.TensorRepresentations() == theirs.TensorRepresentations()
        assert ours.TensorAdapter().TypeSpecs() == theirs.TensorAdapter().TypeSpecs()


def test_a_schema_casts_exactly_or_fails(plain, tmp_path):
    batch = tl.ParquetTFXIO(plain, schema=tfmd(SCHEMA)).take([0, 1])
    expected = {"n": [[1], [2]], "x": [[0.5], None], "words": [[b"a", b"b"], None]}
    assert batch.to_pydict() == expected
    wide = pa.table({"x": [0.1] * 6, "big": [0, 0, 0, 0, 2**24 + 1, 0]})
    pq.write_table(wide, path := tmp_path / "wide.parquet", row_group_size=3)

    def opened(name, kind):
        return tl.open_dataset(path, schema=tfmd(f'feature {{ name: "{name}" type: {kind} }}'))

    assert opened("x", "FLOAT").take([0]).to_pydict() == {"x": [[0.1]]}
    with pytest.raises(ValueError, match=r"wide.parquet, tensor 'big', row 4.*does not fit"):
        opened("big", "FLOAT").take([3, 4])
    with pytest.raises(TypeError, match="'x' holds double, but the schema declares int64"):
        opened("x", "INT")
    with pytest.raises(KeyError, match="Did you mean 'big'"):
        opened("bigg", "INT")


def test_options_default_to_tfx_bsls():
    options = pytest.importorskip("tfx_bsl.tfxio.dataset_options", reason="needs tfx-bsl")
    for name in ("RecordBatchesOptions", "TensorFlowDatasetOptions"):
        assert getattr(tl, name)(8)._asdict() == getattr(options, name)(8)._asdict()


def test_batches_are_full_across_files_and_epochs(numbers):
    options = tl.RecordBatchesOptions(4, num_epochs=3, shuffle=False)
    rows = list(range(10)) * 3
    expected = [rows[start : start + 4] for start in range(0, 30, 4)]
    assert ids(numbers.RecordBatches(options)) == expected
    assert ids(numbers.RecordBatches(options._replace(drop_final_batch=True))) == expected[:-1]
    assert ids(numbers.RecordBatches(options._replace(batch_size=25))) == [rows[:25], rows[25:]]


def test_by_default_reading_shuffles_for_ever(numbers):
    epochs = ids(itertools.islice(numbers.RecordBatches(tl.RecordBatchesOptions(10)), 20))
    assert all(sorted(epoch) == list(range(10)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) > 10
    dataset = numbers.TensorFlowDataset(tl.TensorFlowDatasetOptions(10))
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY


def test_a_seed_gives_both_readers_one_order(numbers):
    settings = {"batch_size": 4, "num_epochs": 2, "shuffle_seed": 7, "drop_final_batch": True}
    tuning = {"prefetch_buffer_size": 0, "reader_num_threads": 3, "sloppy_ordering": True}
    dataset = numbers.TensorFlowDataset(tl.TensorFlowDatasetOptions(**settings, **tuning))
    expected = ids(numbers.RecordBatches(tl.RecordBatchesOptions(**settings)))
    assert [batch["id"].numpy().tolist() for batch in dataset] == expected
    assert len(dataset) == 5 and dataset.element_spec["id"].shape == [4]


def test_tensorflows_global_seed_fixes_the_order(numbers):
    def order():
        tf.random.set_seed(3)
        dataset = numbers.TensorFlowDataset(tl.TensorFlowDatasetOptions(10))
        tf.random.set_seed(None)
        return next(iter(dataset))["id"].numpy().tolist()

    assert order() == order()


def test_a_label_is_one_tensor_or_a_dict(numbers):
    def specs(label_key):
        options = tl.TensorFlowDatasetOptions(2, label_key=label_key)
        return tf.nest.map_structure(
            lambda spec: spec.dtype.name, numbers.TensorFlowDataset(options).element_spec
        )

    assert specs("y/a") == ({"id": "int64", "y": {"b": "int64"}}, "float64")
    assert specs("y") == ({"id": "int64"}, {"a": "float64", "b": "int64"})
    with pytest.raises(ValueError, match=r"label_key.*Did you mean 'id'"):
        specs("ids")


def test_projection_reaches_the_file(numbers, monkeypatch):
    format_class, asked = type(numbers._source.format), set()
    read = format_class.read
    monkeypatch.setattr(
        format_class, "read", lambda *args: asked.add(tuple(args[2])) or read(*args)
    )
    projected = numbers.Project(["y"]).Project(["y/b"])
    assert in_order(projected).schema.names == ["y/b"] and asked == {("y/b",)}
    assert projected.TensorAdapter().OriginalTypeSpecs() == numbers.TensorAdapter().TypeSpecs()
    with pytest.raises(ValueError, match="Unknown tensor 'id'"):
        projected.Project(["id"])


def test_a_column_without_a_tensor_form_fails_only_when_chosen():
    table = pa.table({"x": [1], "odd": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    assert list(next(iter(tl.Loader(tl.open_dataset(table), 1)))) == ["x"]
    with pytest.raises(ValueError, match=r"'odd' holds month_day_nano_interval.*no tensor form"):
        tl.open_dataset(table, columns=["odd"])


def test_construction_touches_no_file(tmp_path):
    source = pickle.loads(pickle.dumps(tl.ParquetTFXIO(tmp_path / "later", schema=tfmd(SCHEMA))))
    assert source
    with pytest.raises(FileNotFoundError, match="later"):
        source.ArrowSchema()


def test_taxi_goes_through_every_reader_and_trains_a_model(shared_data, tmp_path):
    pytest.importorskip("apache_beam", reason="Beam is not installed")
    original = pq.read_table(shared_data / "taxi" / "data.parquet")
    source = tl.open_dataset(shared_data / "taxi" / "data.parquet")
    options = tl.RecordBatchesOptions(999, num_epochs=1, shuffle=False)
    tl.write_batches(tmp_path, source.RecordBatches(options), rows_per_shard=3000)
    copy = tl.open_dataset(tmp_path)
    assert in_order(copy).to_pydict() == original.to_pydict()
    assert pq.read_table(tmp_path).to_pydict() == original.to_pydict()
    from_beam = pa.Table.from_batches(beam_batches(copy.BeamSource(512), tmp_path / "_beam"))
    assert sorted(map(str, from_beam.to_pylist())) == sorted(map(str, original.to_pylist()))
    dataset = copy.TensorFlowDataset(tl.TensorFlowDatasetOptions(*options))
    for tensors, batch in zip(dataset, source.RecordBatches(options), strict=True):
        assert_same_value(tensors, source.TensorAdapter().ToBatchTensors(batch))

    names = ["trip_miles", "trip_seconds"]
    trips = tl.open_dataset(tmp_path, [*names, "fare"], dict.fromkeys(names, 0))
    training = tl.TensorFlowDatasetOptions(256, num_epochs=1, shuffle_seed=0, label_key="fare")
    tf.keras.utils.set_random_seed(0)
    inputs = {name: tf.keras.Input([], name=name) for name in names}
    logs = tf.keras.ops.log1p(tf.keras.ops.stack(list(inputs.values()), axis=1))
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(1)(logs))
    model.compile(tf.keras.optimizers.Adam(0.05), "mae")
    history = model.fit(trips.TensorFlowDataset(training), epochs=3, verbose=0, shuffle=False)
    tf.random.set_seed(None)
    assert history.history["loss"][-1] < 0.8 * history.history["loss"][0]


def test_a_dotted_column_is_not_mistaken_for_a_structs_field(tmp_path):
    pq.write_table(pa.table({"a": [{"b": 1}], "a.b": [2]}), tmp_path / "dots.parquet")
    whole = tl.from_arrow(in_order(tl.open_dataset(tmp_path)), "numpy")
    assert whole["a[b]"].to_list() == [[1]] and whole["a.b"].tolist() == [2]
    assert in_order(tl.open_dataset(tmp_path, ["a.b"])).to_pydict() == {"a.b": [2]}
