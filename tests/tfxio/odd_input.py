"""Calls with odd input, written once for two libraries: tfxio_lite and tfx-bsl.

Each case takes a library's names, and runs in a folder that `write_files` has filled.
"""

import importlib
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tests.beam_runners import Runner
from tests.coders.tf_example.records import (
    SEQUENCE,
    example,
    floats,
    ints,
    schema_of,
    sequence_example,
    write_records,
)
from tfxio_lite import errors

OUR_MODULES = ["tfxio_lite", *(f"tfxio_lite.{name}" for name in ["coders", "metadata", "beam"])]
PEER_MODULES = [
    f"tfx_bsl.{name}"
    for name in [
        "public.tfxio",
        "coders.example_coder",
        "coders.sequence_example_coder",
        "coders.csv_decoder",
        "coders.tf_graph_record_decoder",
        "tfxio.raw_tf_record",
        "tfxio.parquet_tfxio",
        "tfxio.record_to_tensor_tfxio",
        "tfxio.tensor_to_arrow",
        "tfxio.tensor_representation_util",
    ]
]


class Library:
    """The names of several modules, in one place."""

    def __init__(self, modules):
        self._modules = list(map(importlib.import_module, modules))

    def __getattr__(self, name):
        return next(getattr(module, name) for module in self._modules if hasattr(module, name))


INT_LISTS = pa.large_list(pa.int64())
X, XY = schema_of(x="INT"), schema_of(x="INT", y="INT")
UNTYPED = schema_of(x="TYPE_UNKNOWN")
STEPS = schema_of({"s": "INT"}, x="INT")
NO_STEPS = schema_pb2.Schema(feature=[*X.feature, {"name": SEQUENCE, "type": "STRUCT"}])
NOT_A_STRUCT = schema_of(**{SEQUENCE: "INT"})
MAYBE_ABSENT = schema_pb2.Schema(feature=[{"name": "x", "type": "INT", "shape": {}}])
DENSE = {"dense_tensor": {"column_name": "x", "shape": {"dim": [{"size": 2}]}}}
VARLEN = {"varlen_sparse_tensor": {"column_name": "x"}}
GARBAGE = b"\xff\xff\xff"
VECTOR = tf.TensorSpec([None], tf.int64)
SPARSE = tf.SparseTensorSpec([None, None], tf.int64)


def write_files():
    whole = write_records("good", [example(x=ints(1), y=ints(2))] * 2)
    write_records("floats", [example(x=floats(1))])
    write_records("garbage", [GARBAGE])
    data = Path(whole).read_bytes()
    Path("cut").write_bytes(data[:-6])
    Path("flipped").write_bytes(data[:-6] + b"?" + data[-5:])
    Path("good.csv").write_text("1,2\n")
    Path("latin.csv").write_bytes("café\n".encode("latin-1"))
    pq.write_table(batch(x=[[1]], y=[[2]], as_table=True), "good.parquet")
    tf.saved_model.save(tf.Module(), "model")


def batch(as_table=False, **columns):
    made = pa.record_batch({name: pa.array(rows, INT_LISTS) for name, rows in columns.items()})
    return pa.Table.from_batches([made]) if as_table else made


def nested(rows):
    return pa.record_batch({"x": pa.array(rows, pa.large_list(INT_LISTS))})


def ragged(*partitions, path=("x",)):
    return {"ragged_tensor": {"feature_path": {"step": path}, "partition": partitions}}


def representation(fields):
    return schema_pb2.TensorRepresentation(**fields)


def with_tensor(fields, schema=X):
    changed = schema_pb2.Schema(feature=schema.feature)
    changed.tensor_representation_group[""].tensor_representation["x"].CopyFrom(
        representation(fields)
    )
    return changed


def examples(lib, schema=None):
    return lib.ExamplesToRecordBatchDecoder(schema and schema.SerializeToString())


def sequences(lib, schema=None):
    serialized = [] if schema is None else [schema.SerializeToString()]
    return lib.SequenceExamplesToRecordBatchDecoder(SEQUENCE, *serialized)


def encode(lib, rows, schema=None):
    return lib.RecordBatchToExamplesEncoder(schema).encode(rows)


def adapter(lib, fields, rows=None, original=None):
    schema = (batch(x=[]) if rows is None else rows).schema
    config = lib.TensorAdapterConfig(schema, {"x": representation(fields)}, original)
    return lib.TensorAdapter(config)


def adapt(lib, fields, rows):
    return adapter(lib, fields, rows).ToBatchTensors(rows)


def convert(lib, specs, **tensors):
    return lib.TensorsToRecordBatchConverter(specs).convert(tensors)


def records(lib, path="good", schema=XY, **options):
    return lib.TFExampleRecord(path, schema=schema, **options)


def sequence_records(lib, schema):
    return lib.TFSequenceExampleRecord("good", ["test"], schema=schema)


def raw(lib):
    return lib.RawTfRecordTFXIO("good", "raw", ["test"])


def csv(lib, schema=XY, names=("x", "y"), **options):
    return lib.CsvTFXIO("good.csv", list(names), schema=schema, **options)


def lines(lib, schema=XY, **options):
    return lib.BeamRecordCsvTFXIO("text", ["x", "y"], schema=schema, **options)


def parquet(lib, schema=XY, **options):
    return lib.ParquetTFXIO("good.parquet", schema=schema, **options)


def read(lib, source, batch_size=2):
    options = lib.RecordBatchesOptions(batch_size, num_epochs=1, shuffle=False)
    return list(source.RecordBatches(options))


def dataset(lib, source, batch_size=2, **options):
    options = lib.TensorFlowDatasetOptions(batch_size, num_epochs=1, shuffle=False, **options)
    return list(source.TensorFlowDataset(options))


def run(source, given=None):
    def build(root):
        return (root if given is None else root | beam.Create(given)) | source.BeamSource()

    Runner().run(build)


def saved(lib, outputs=None, index=None):
    class Decoder(lib.TFGraphRecordDecoder):
        record_index_tensor_name = index

        def decode_record(self, records):
            return {"x": tf.strings.length(records)} if outputs is None else outputs(records)

    lib.save_decoder(Decoder(), "decoder")
    return "decoder"


def decoded(lib, path, raw_column=None):
    return lib.TFRecordToTensorTFXIO("good", path, ["test"], raw_column)


# Both libraries refuse these.
FAILURES = {
    "decoder: bytes that are no schema": lambda lib: lib.ExamplesToRecordBatchDecoder(GARBAGE),
    "decoder: a schema not serialized": lambda lib: lib.ExamplesToRecordBatchDecoder(X),
    "decoder: a feature without a type": lambda lib: examples(lib, UNTYPED),
    "decoder: a struct": lambda lib: examples(lib, STEPS),
    "decoder: ArrowSchema without a schema": lambda lib: examples(lib).ArrowSchema(),
    "decoder: garbage": lambda lib: examples(lib).DecodeBatch([GARBAGE]),
    "decoder: garbage, with a schema": lambda lib: examples(lib, X).DecodeBatch([GARBAGE]),
    "decoder: another kind": lambda lib: examples(lib, X).DecodeBatch([example(x=floats(1))]),
    "decoder: two kinds": lambda lib: examples(lib).DecodeBatch(
        [example(x=ints(1)), example(x=floats(1))]
    ),
    "decoder: None as a record": lambda lib: examples(lib).DecodeBatch([None]),
    "decoder: a record for a list": lambda lib: examples(lib).DecodeBatch(example(x=ints(1))),
    "sequences: bytes that are no schema": lambda lib: lib.SequenceExamplesToRecordBatchDecoder(
        SEQUENCE, GARBAGE
    ),
    "sequences: no column name": lambda lib: lib.SequenceExamplesToRecordBatchDecoder(None),
    "sequences: not a struct": lambda lib: sequences(lib, NOT_A_STRUCT),
    "sequences: a step without a type": lambda lib: sequences(
        lib, schema_of({"s": "TYPE_UNKNOWN"})
    ),
    "sequences: ArrowSchema without a schema": lambda lib: sequences(lib).ArrowSchema(),
    "sequences: garbage": lambda lib: sequences(lib, STEPS).DecodeBatch([GARBAGE]),
    "sequences: another kind": lambda lib: sequences(lib, STEPS).DecodeBatch(
        [sequence_example(s=[floats(1)])]
    ),
    "sequences: two kinds": lambda lib: sequences(lib).DecodeBatch(
        [sequence_example(s=[ints(1), floats(1)])]
    ),
    "encoder: a struct": lambda lib: encode(lib, pa.record_batch({"x": [[{"a": 1}]]})),
    "encoder: a double": lambda lib: encode(lib, pa.record_batch({"x": [[0.1]]})),
    "encoder: lists without lengths": lambda lib: encode(lib, nested([[[1]]])),
    "encoder: lengths without lists": lambda lib: encode(
        lib, batch(x=[[1]]), with_tensor(ragged({"row_length": "n"}))
    ),
    "encoder: one feature twice": lambda lib: encode(
        lib, nested([[[1]]]), with_tensor(ragged({"row_length": "x"}))
    ),
    "encoder: one column twice": lambda lib: encode(lib, batch(x=[[1]]).select([0, 0])),
    "encoder: a dict": lambda lib: encode(lib, {"x": [[1]]}),
    "encoder: a serialized schema": lambda lib: encode(lib, batch(x=[]), X.SerializeToString()),
    "adapter: no kind": lambda lib: adapter(lib, {}),
    "adapter: no such column": lambda lib: adapter(lib, VARLEN, batch(y=[])),
    "adapter: no such ragged column": lambda lib: adapter(lib, ragged(), batch(y=[])),
    "adapter: no such field": lambda lib: adapter(lib, ragged(path=["x", "y"])),
    "adapter: no path": lambda lib: adapter(lib, ragged(path=[])),
    "adapter: no lengths": lambda lib: adapter(lib, ragged({"row_length": "n"})),
    "adapter: an empty partition": lambda lib: adapt(lib, ragged({}), batch(x=[[1]])),
    "adapter: nested as varlen": lambda lib: adapter(lib, VARLEN, nested([])),
    "adapter: a default of another type": lambda lib: adapter(
        lib, {"dense_tensor": {"column_name": "x", "default_value": {"bytes_value": b"a"}}}
    ),
    "adapter: other original specs": lambda lib: adapter(lib, VARLEN, original={"x": VECTOR}),
    "adapter: a short row": lambda lib: adapt(lib, DENSE, batch(x=[[1]])),
    "adapter: a null row": lambda lib: adapt(lib, DENSE, batch(x=[None])),
    "adapter: half a pair": lambda lib: adapt(
        lib, ragged({"uniform_row_length": 2}), batch(x=[[1]])
    ),
    "adapter: wrong lengths": lambda lib: adapt(
        lib, ragged({"row_length": "n"}), batch(x=[[1]], n=[[2]])
    ),
    "adapter: another batch": lambda lib: adapter(lib, VARLEN).ToBatchTensors(batch(y=[[1]])),
    "adapter: eager in a graph": lambda lib: tf.function(
        lambda: adapter(lib, VARLEN).ToBatchTensors(batch(x=[[1]]), True), autograph=False
    )(),
    "converter: a scalar spec": lambda lib: convert(lib, {"x": tf.TensorSpec([], tf.int64)}),
    "converter: an open size": lambda lib: convert(lib, {"x": tf.TensorSpec([None, None])}),
    "converter: no spec": lambda lib: convert(lib, {"x": 1}),
    "converter: one column twice": lambda lib: convert(
        lib, {"x": tf.SparseTensorSpec([None, 2, 2]), "x$values": VECTOR}
    ),
    "converter: a missing tensor": lambda lib: convert(lib, {"x": VECTOR}),
    "converter: an extra tensor": lambda lib: convert(
        lib, {"x": VECTOR}, x=np.arange(2), y=np.arange(2)
    ),
    "converter: another name": lambda lib: convert(lib, {"x": VECTOR}, y=np.arange(2)),
    "converter: another dtype": lambda lib: convert(lib, {"x": VECTOR}, x=tf.constant([0.5])),
    "converter: another shape": lambda lib: convert(lib, {"x": VECTOR}, x=np.eye(2, dtype=int)),
    "converter: another kind": lambda lib: convert(lib, {"x": SPARSE}, x=np.eye(2, dtype=int)),
    "converter: unequal rows": lambda lib: convert(
        lib, {"x": VECTOR, "y": VECTOR}, x=np.arange(2), y=np.arange(3)
    ),
    "schema: a shape that may be absent": lambda lib: lib.InferTensorRepresentationsFromSchema(
        MAYBE_ABSENT
    ),
    "schema: no such tensor": lambda lib: lib.ProjectTensorRepresentationsInSchema(X, ["z"]),
    "schema: no group": lambda lib: lib.ValidateTensorRepresentationsInSchema(X),
    "schema: an unused feature": lambda lib: lib.ValidateTensorRepresentationsInSchema(
        with_tensor(VARLEN, XY)
    ),
    "schema: values of no kind": lambda lib: lib.GetSourceValueColumnFromTensorRepresentation(
        representation({})
    ),
    "parser: no kind": lambda lib: lib.CreateTfExampleParserConfig(
        representation({}), schema_pb2.INT
    ),
    "parser: no type": lambda lib: lib.CreateTfExampleParserConfig(representation(VARLEN), 0),
    "parser: an empty partition": lambda lib: lib.CreateTfExampleParserConfig(
        representation(ragged({})), schema_pb2.INT
    ),
    "parser: no tensors": lambda lib: lib.CreateTfSequenceExampleParserConfig(X),
    "parser: no such feature": lambda lib: lib.CreateTfSequenceExampleParserConfig(
        with_tensor(ragged(path=["z"]))
    ),
    "records: no patterns": lambda lib: read(lib, records(lib, [])),
    "records: no files": lambda lib: read(lib, records(lib, "absent*")),
    "records: no files, as a dataset": lambda lib: dataset(lib, records(lib, "absent*")),
    "records: no files, on Beam": lambda lib: run(records(lib, "absent*")),
    "records: cut": lambda lib: read(lib, records(lib, "cut")),
    "records: cut, as a dataset": lambda lib: dataset(lib, records(lib, "cut")),
    "records: flipped": lambda lib: read(lib, records(lib, "flipped")),
    "records: flipped, on Beam": lambda lib: run(records(lib, "flipped")),
    "records: garbage": lambda lib: read(lib, records(lib, "garbage")),
    "records: another kind, as a dataset": lambda lib: dataset(lib, records(lib, "floats")),
    "records: a short row, as a dataset": lambda lib: dataset(
        lib, records(lib, schema=with_tensor(DENSE))
    ),
    "records: a shape that may be absent": lambda lib: dataset(
        lib, records(lib, schema=MAYBE_ABSENT)
    ),
    "records: a feature without a type, as a dataset": lambda lib: dataset(
        lib, records(lib, schema=UNTYPED)
    ),
    "records: a serialized schema": lambda lib: records(lib, schema=b"").ArrowSchema(),
    "records: Project the raw column": lambda lib: records(
        lib, raw_record_column_name="raw"
    ).Project(["raw"]),
    "records: another kind": lambda lib: read(lib, records(lib, "floats")),
    "records: another kind, on Beam": lambda lib: run(records(lib, "floats")),
    "records: a feature without a type": lambda lib: records(lib, schema=UNTYPED).ArrowSchema(),
    "records: a raw column's name taken": lambda lib: records(
        lib, raw_record_column_name="x"
    ).ArrowSchema(),
    "records: no such tensor": lambda lib: records(lib).Project(["z"]),
    "records: no such label": lambda lib: dataset(lib, records(lib), label_key="z"),
    "records: batches of 0": lambda lib: read(lib, records(lib), 0),
    "pipeline: no schema": lambda lib: lib.TFExampleBeamRecord("memory").ArrowSchema(),
    "pipeline: a dataset": lambda lib: dataset(lib, lib.TFExampleBeamRecord("memory", schema=X)),
    "pipeline: batches": lambda lib: read(lib, lib.TFExampleBeamRecord("memory", schema=X)),
    "pipeline: batches, no schema": lambda lib: read(lib, lib.TFExampleBeamRecord("memory")),
    "pipeline: garbage": lambda lib: run(lib.TFExampleBeamRecord("memory"), [GARBAGE]),
    "sequence records: no schema": lambda lib: sequence_records(lib, None).schema,
    "sequence records: not a struct": lambda lib: sequence_records(lib, NOT_A_STRUCT).ArrowSchema(),
    "sequence records: no such tensor": lambda lib: sequence_records(lib, STEPS).Project(["z"]),
    "raw: no such tensor": lambda lib: raw(lib).Project(["z"]),
    "raw: cut": lambda lib: dataset(lib, lib.RawTfRecordTFXIO("cut", "raw", ["test"])),
    "raw: no patterns": lambda lib: lib.RawTfRecordTFXIO([], "raw", ["test"]),
    "raw: no column name": lambda lib: lib.RawTfRecordTFXIO("good", None, ["test"]).ArrowSchema(),
    "csv: no such column": lambda lib: csv(lib, schema_of(z="INT")),
    "csv: a feature without a type": lambda lib: csv(lib, UNTYPED).ArrowSchema(),
    "csv: a raw column's name taken": lambda lib: csv(
        lib, raw_record_column_name="x"
    ).ArrowSchema(),
    "csv: no schema": lambda lib: lines(lib, None).ArrowSchema(),
    "csv: no patterns": lambda lib: run(lib.CsvTFXIO([], ["x"], schema=X)),
    "csv: no files": lambda lib: run(lib.CsvTFXIO("absent*", ["x"], schema=X)),
    "csv: a file that is not UTF-8": lambda lib: run(
        lib.CsvTFXIO("latin.csv", ["x"], schema=schema_of(x="BYTES"))
    ),
    "csv: a long line in a file": lambda lib: run(csv(lib, X, ["x"])),
    "csv: batches": lambda lib: read(lib, lines(lib)),
    "csv: no secondary delimiter": lambda lib: run(lines(lib, multivalent_columns=["x"]), [b"1,2"]),
    "csv: a long delimiter": lambda lib: run(lines(lib, delimiter="::"), [b"1::2"]),
    "csv: a short line": lambda lib: run(lines(lib), [b"1"]),
    "csv: text for a number": lambda lib: run(lines(lib), [b"1,a"]),
    "csv: a huge number": lambda lib: run(lines(lib), [b"1," + b"9" * 30]),
    "csv: not UTF-8": lambda lib: run(lines(lib), [b"1,\xff"]),
    "parquet: no such tensor": lambda lib: parquet(lib).Project(["z"]),
    "parquet: no files": lambda lib: run(lib.ParquetTFXIO("absent*", schema=X)),
    "parquet: another format": lambda lib: lib.ParquetTFXIO("good").ArrowSchema(),
    "graph: no folder": lambda lib: lib.load_decoder("absent"),
    "graph: another model": lambda lib: lib.load_decoder("model"),
    "graph: no such index": lambda lib: saved(lib, index="z"),
    "graph: no dict": lambda lib: lib.load_decoder(saved(lib, tf.strings.length)),
    "graph: a dense index": lambda lib: decoded(lib, saved(lib, index="x")),
    "graph: a raw column's name taken": lambda lib: decoded(lib, saved(lib), "x"),
    "graph: fewer rows than raw records": lambda lib: run(
        decoded(lib, saved(lib, lambda text: {"x": text[:0]}), "raw")
    ),
    "graph: an op fails": lambda lib: run(
        decoded(lib, saved(lib, lambda text: {"x": tf.strings.to_number(text)}))
    ),
}


def outline(source):
    """Return a source's column types, its tensors, and the tensors before it was projected."""
    schema, specs = source.ArrowSchema(), source.TensorAdapter().OriginalTypeSpecs()
    columns = [(field.name, field.type) for field in schema]
    return columns, sorted(source.TensorRepresentations()), sorted(specs)


def contents(rows):
    return rows.schema.types, rows.to_pydict()


# Both give the same result for these.
RESULTS = {
    "csv: a schema in another order": lambda lib: outline(csv(lib, schema_of(y="INT", x="INT"))),
    "csv: an empty schema": lambda lib: outline(csv(lib, schema_of())),
    "csv: Project the raw column, tensors": lambda lib: outline(
        csv(lib, raw_record_column_name="raw").Project(["x", "y", "raw"])
    ),
    "graph: Project the raw column": lambda lib: outline(
        decoded(lib, saved(lib), "raw").Project(["x", "raw"])
    ),
    "raw: Project": lambda lib: outline(raw(lib).Project(["raw"])),
    "records: Project nothing": lambda lib: outline(records(lib).Project([])),
    "records: Project a name twice": lambda lib: outline(records(lib).Project(["y", "x", "y"])),
    "records: Project keeps the raw column": lambda lib: outline(
        records(lib, raw_record_column_name="raw").Project(["y"])
    ),
    "records: an empty schema": lambda lib: outline(records(lib, schema=schema_of())),
    "parquet: Project": lambda lib: outline(parquet(lib).Project(["y"])),
    "parquet: Project nothing": lambda lib: outline(parquet(lib).Project([])),
    "parquet: schema order": lambda lib: outline(parquet(lib, schema_of(y="INT", x="INT"))),
    "parquet: column order": lambda lib: outline(parquet(lib, column_names=["y", "x"])),
    "sequence records: only a context": lambda lib: outline(sequence_records(lib, X)),
    "sequence records: an empty struct": lambda lib: outline(sequence_records(lib, NO_STEPS)),
    "sequence records: Project the context": lambda lib: outline(
        sequence_records(lib, STEPS).Project(["x"])
    ),
    "sequence records: Project the steps": lambda lib: outline(
        sequence_records(lib, STEPS).Project([f"{SEQUENCE}.s"])
    ),
    "sequence records: schema, only a context": lambda lib: sequence_records(lib, X).schema,
    "sequences: only a context, declared": lambda lib: contents(
        sequences(lib, X).DecodeBatch([sequence_example({"x": ints(1)})])
    ),
    "sequences: only a context, an empty struct": lambda lib: contents(
        sequences(lib, NO_STEPS).DecodeBatch([sequence_example({"x": ints(1)})])
    ),
    "sequences: only a context, steps declared": lambda lib: contents(
        sequences(lib, STEPS).DecodeBatch([sequence_example({"x": ints(1)})])
    ),
    "sequences: only a context, no schema": lambda lib: contents(
        sequences(lib).DecodeBatch([sequence_example({"x": ints(1)})])
    ),
    "sequences: an Example, declared": lambda lib: contents(
        sequences(lib, X).DecodeBatch([example(x=ints(1))])
    ),
    "sequences: an Example, steps declared": lambda lib: contents(
        sequences(lib, STEPS).DecodeBatch([example(x=ints(1))])
    ),
    "sequences: ArrowSchema, only a context": lambda lib: sequences(lib, X).ArrowSchema(),
    "sequences: ArrowSchema, an empty struct": lambda lib: sequences(lib, NO_STEPS).ArrowSchema(),
    "sequences: no steps": lambda lib: contents(
        sequences(lib).DecodeBatch([sequence_example(s=[])])
    ),
    "sequences: an empty schema": lambda lib: contents(
        sequences(lib, schema_of()).DecodeBatch([sequence_example({"x": ints(1)})])
    ),
    "decoder: no records": lambda lib: contents(examples(lib).DecodeBatch([])),
    "decoder: an empty schema": lambda lib: contents(
        examples(lib, schema_of()).DecodeBatch([example(x=ints(1))])
    ),
    "decoder: a feature declared twice": lambda lib: contents(
        examples(lib, schema_pb2.Schema(feature=[*X.feature] * 2)).DecodeBatch([b""])
    ),
    "decoder: a bytearray": lambda lib: contents(
        examples(lib).DecodeBatch([bytearray(example(x=ints(1)))])
    ),
    "encoder: no rows": lambda lib: encode(lib, batch(x=[])),
    "converter: no tensors": lambda lib: contents(convert(lib, {})),
}

# What tfx-bsl-differences.md lists: the call, then our result or error class, then tfx-bsl's.
DIFFERENCES = {
    "csv: Project's columns": (
        lambda lib: csv(lib, raw_record_column_name="raw").Project(["x"]).ArrowSchema().names,
        ["x", "raw"],
        ["x", "y", "raw"],
    ),
    "csv: Project an unknown name": (
        lambda lib: outline(csv(lib).Project(["x", "z"]))[1],
        errors.UnknownNameError,
        ["x"],
    ),
    "csv: a column name twice": (
        lambda lib: lib.GetArrowSchema(["x", "x"], X).names,
        errors.ArgumentError,
        ["x", "x"],
    ),
    "graph: Project an unknown name": (
        lambda lib: outline(decoded(lib, saved(lib)).Project(["x", "z"]))[1],
        errors.UnknownNameError,
        ["x"],
    ),
    "raw: Project nothing": (lambda lib: outline(raw(lib).Project([]))[1], [], ["raw"]),
    "raw: Project a name twice": (
        lambda lib: outline(raw(lib).Project(["raw", "raw"]))[1],
        ["raw"],
        AssertionError,
    ),
    "records: flipped, as a dataset": (
        lambda lib: dataset(lib, records(lib, "flipped")),
        tf.errors.InvalidArgumentError,
        tf.errors.DataLossError,
    ),
    "sequences: only a context, no schema": (
        lambda lib: sequences(lib).DecodeBatch([example(x=ints(1))]).schema.names,
        ["x", SEQUENCE],
        ["x"],
    ),
    "sequences: no records": (
        lambda lib: sequences(lib).DecodeBatch([]).schema.names,
        [SEQUENCE],
        [],
    ),
    "decoder: a record as text": (
        lambda lib: examples(lib).DecodeBatch([example(x=ints(1)).decode()]).to_pydict(),
        errors.ArgumentError,
        {"x": [[1]]},
    ),
    "encoder: half a pair": (
        lambda lib: len(
            encode(
                lib,
                nested([[[1]]]),
                with_tensor(ragged({"row_length": "n"}, {"uniform_row_length": 2})),
            )
        ),
        errors.DataError,
        1,
    ),
    "converter: unsorted indices": (
        lambda lib: convert(
            lib, {"x": SPARSE}, x=tf.SparseTensor([[1, 0], [0, 0]], np.arange(2), [2, 1])
        ).to_pydict(),
        {"x": [[1], [0]]},
        AssertionError,
    ),
    "parquet: no such column": (
        lambda lib: parquet(lib, schema_of(z="INT")).ArrowSchema().names,
        errors.UnknownNameError,
        ["z"],
    ),
    "parquet: another type": (
        lambda lib: parquet(lib, schema_of(x="BYTES")).ArrowSchema().names,
        errors.SpecMismatchError,
        ["x"],
    ),
    "parquet: no files, no schema": (
        lambda lib: lib.ParquetTFXIO("absent*").ArrowSchema(),
        errors.NotFoundError,
        IndexError,
    ),
}
