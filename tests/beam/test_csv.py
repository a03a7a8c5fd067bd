"""CSV in pipelines, held against tfx-bsl."""

import inspect
import os

import apache_beam as beam
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.beam import samples
from tests.beam.test_telemetry import metrics_of
from tests.beam_runners import IN_PROCESS, runner_timeout
from tests.formats.text_samples import saved
from tests.tfxio.contract import rows_of
from tests.tfxio.test_parquet import tfmd
from tfxio_lite.beam import CSVToRecordBatch
from tfxio_lite.formats import text_files

COLUMNS = {
    "int": ["1", " -2 ", "+007", "1_000", str(-(2**63)), str(2**63 - 1), ""],
    "float": ["1", "0.1", "1e50", "-inf", ".5e+1", " 5. ", "nan"],
    "wide": ["1", "0.5", str(2**63), "", "", "", ""],
    "text": ["1", '"a,b"', '"say ""hi"""', 'x"y', '"a"b', " é ", '""'],
    "hex": ["0x1f", "1", "", "", "", "", ""],
    "blank": [""] * 7,
    "ints": ["1|2", "3", "", "4|5|6", "7", "8", "9"],
    "words": ["a||b", '"""x|y""|z"', "", "|", "c", "d", "e"],
    "none": [""] * 7,
}
NAMES, LINES = list(COLUMNS), [",".join(row) for row in zip(*COLUMNS.values(), strict=True)]
MULTIVALENT = {"multivalent_columns": ["ints", "words", "none"], "secondary_delimiter": "|"}
SCHEMA = tfmd("""
    feature { name: "ints" type: FLOAT } feature { name: "int" type: INT }
    feature { name: "blank" type: INT } feature { name: "float" type: BYTES }
""")


@pytest.fixture(scope="module")
def peer():
    return pytest.importorskip("tfx_bsl.public.tfxio", reason="tfx-bsl is not installed")


@pytest.fixture(scope="module")
def peer_decoder(peer):
    from tfx_bsl.coders import csv_decoder

    return csv_decoder


def result_of(transform, elements=None):
    batches = IN_PROCESS.collect(
        lambda pipeline: (pipeline | beam.Create(elements) if elements else pipeline) | transform
    )
    (columns,) = {tuple((field.name, field.type) for field in batch.schema) for batch in batches}
    return columns, sorted(rows_of(batches))


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]


def test_names_and_arguments_are_tfx_bsls(peer, peer_decoder):
    for name in ("CsvTFXIO", "BeamRecordCsvTFXIO"):
        assert positional(getattr(tl, name)) == positional(getattr(peer, name))
    assert positional(CSVToRecordBatch) == positional(peer_decoder.CSVToRecordBatch)
    assert positional(tl.coders.GetArrowSchema) == positional(peer_decoder.GetArrowSchema)
    assert tl.coders.ColumnType.__members__ == peer_decoder.ColumnType.__members__
    arguments = NAMES, SCHEMA, "raw"
    assert tl.coders.GetArrowSchema(*arguments) == peer_decoder.GetArrowSchema(*arguments)


@pytest.mark.parametrize(
    "options",
    [
        {"raw_record_column_name": "raw", **MULTIVALENT},
        {"skip_blank_lines": False},
        {"schema": SCHEMA, **MULTIVALENT},
    ],
    ids=["raw", "blank lines", "schema"],
)
def test_columns_and_nulls_are_tfx_bsls(peer_decoder, tmp_path, options):
    lines = [*LINES[:3], "", *LINES[3:]]
    expected = result_of(peer_decoder.CSVToRecordBatch(NAMES, 100, **options), lines)
    assert result_of(CSVToRecordBatch(NAMES, 2, **options), lines) == expected
    path = saved(tmp_path, "\r\n".join(["header", *lines]))
    source = tl.CsvTFXIO(path, NAMES, skip_header_lines=1, **options)
    assert tuple((field.name, field.type) for field in source.ArrowSchema()) == expected[0]
    assert sorted(rows_of([pa.table(source)])) == expected[1]


def test_tensors_and_telemetry_are_tfx_bsls(peer, tmp_path):
    path = str(saved(tmp_path, "\n".join(LINES)))
    ours, theirs = (
        module.CsvTFXIO(path, NAMES, ["a", "b"], schema=SCHEMA, **MULTIVALENT)
        for module in (tl, peer)
    )
    assert ours.ArrowSchema() == theirs.ArrowSchema()
    assert ours.TensorRepresentations() == theirs.TensorRepresentations()
    found, expected = (metrics_of(lambda p, s=s: p | s.BeamSource(99)) for s in (ours, theirs))
    prefix = "LogicalFormat[csv]-PhysicalFormat[text]-"
    # tfx-bsl samples batches at random for some metrics.
    assert set(found) >= {key for key in expected if key[1].startswith(prefix)}
    for name in ("num_rows", "num_raw_records", "raw_record_byte_size"):
        assert found["tfx.a.b.io", prefix + name] == expected["tfx.a.b.io", prefix + name]


def test_raw_records_keep_their_line_breaks_and_decode(tmp_path):
    source = tl.CsvTFXIO(
        saved(tmp_path, 'a,b\n1,"x\r\ny"\r\n2,\n'), ["a", "b"], skip_header_lines=1
    )
    records = IN_PROCESS.collect(lambda pipeline: pipeline | source.RawRecordBeamSource())
    assert sorted(records) == [b'1,"x\r\ny"', b"2,"]
    rows = ["{'a': [1], 'b': [b'x\\r\\ny']}", "{'a': [2], 'b': None}"]
    assert result_of(source.RawRecordToRecordBatch(), records)[1] == rows
    assert result_of(tl.BeamRecordCsvTFXIO("inmem", ["a", "b"]).BeamSource(), records)[1] == rows
    declared = tl.BeamRecordCsvTFXIO("inmem", NAMES, schema=SCHEMA).Project(["int"])
    assert result_of(declared.BeamSource(), [LINES[0].encode()])[1] == ["{'int': [1]}"]


@pytest.mark.parametrize("lines", [['1,"x', 'y",2'], ["1,x\n2,y"]], ids=["half", "two"])
def test_an_element_must_be_one_record(lines):
    with pytest.raises(Exception, match="not one whole record"):
        result_of(CSVToRecordBatch(["a", "b"], None), lines)


@runner_timeout
def test_one_large_file_spreads_with_its_line_breaks_intact(two_processes, tmp_path):
    # Each quoted cell holds what looks like a row, and the file spans three extents.
    padding, rows = "p" * 4000, 3 * text_files.EXTENT_BYTES // 4100
    content = "".join(f'{n},"{n},""\n{n},x\n",{padding}\n' for n in range(rows))
    schema = tfmd('feature { name: "id" type: INT } feature { name: "text" type: BYTES }')
    source = tl.CsvTFXIO(saved(tmp_path, content), ["id", "text", "padding"], schema=schema)
    (meeting_place := tmp_path / "processes").mkdir()
    # A lambda is pickled whole, so the workers need not import this module, and TensorFlow.
    note = beam.Map(lambda batch: (samples.with_process(batch, meeting_place)[1], batch))
    shares = two_processes.collect(lambda pipeline: pipeline | source.BeamSource() | note)
    found = sorted((row["id"], row["text"]) for _, batch in shares for row in batch.to_pylist())
    assert found == [([n], [b'%d,"\n%d,x\n' % (n, n)]) for n in range(rows)]
    assert len({process for process, _ in shares} - {os.getpid()}) == 2
    assert not source._format.is_counted, "the launcher read the file"
