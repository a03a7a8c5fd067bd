"""The contract over text sources, and `CsvTFXIO` without Beam."""

import gzip
import json

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.formats.text_samples import saved, table_of
from tests.s3_server import s3, s3_server  # noqa: F401
from tests.tfxio.contract import SourceContract, in_order
from tests.tfxio.test_parquet import tfmd
from tfxio_lite import errors
from tfxio_lite.formats import text_files

NAMES = ["n", "x", "text", "ids"]
CSV = 'n,x,text,ids\n1,0.1,"a,\nb",1|2\n2,,,\n\n3,1e3,"say ""hi""",3\n4,-2,007,4|5|6\n'
JSON = "\n".join(
    json.dumps({"n": n, "at": {"xs": [0.5] * n}, "s": "a" * n or None}) for n in range(5)
)
SCHEMA = tfmd("""
    feature { name: "ids" type: INT }
    feature { name: "n" type: INT shape {} presence { min_fraction: 1 } }
    feature { name: "text" type: BYTES }
""")


def lists(path, **options):
    options = {"multivalent_columns": ["ids"], "secondary_delimiter": "|", **options}
    return tl.CsvTFXIO(path, NAMES, **{"skip_header_lines": 1, **options})


OPENERS = {
    "csv": lambda folder: tl.open_dataset(saved(folder, gzip.compress(CSV.encode("utf-16")))),
    "jsonl": lambda folder: tl.open_dataset(saved(folder, JSON, "data.jsonl")),
    "inferred": lambda folder: lists(saved(folder, CSV)),
    "declared": lambda folder: lists(saved(folder, CSV), schema=SCHEMA),
}


class TestTextSources(SourceContract):
    @pytest.fixture(scope="class", params=OPENERS)
    @staticmethod
    def source(request, tmp_path_factory):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(text_files, "EXTENT_BYTES", 40)
            yield OPENERS[request.param](tmp_path_factory.mktemp("source"))


def test_a_schema_names_some_columns_and_the_raw_record_stays_last(tmp_path):
    source = lists(saved(tmp_path, CSV), schema=SCHEMA, raw_record_column_name="raw")
    assert source.ArrowSchema() == tl.coders.GetArrowSchema(NAMES, SCHEMA, "raw")
    assert source.take([0, 1]).to_pylist() == [
        {"n": [1], "text": [b"a,\nb"], "ids": [1, 2], "raw": [b'1,0.1,"a,\nb",1|2']},
        {"n": [2], "text": None, "ids": None, "raw": [b"2,,,"]},
    ]
    assert in_order(source.Project(["n"])).schema.names == ["n", "raw"]


def test_with_a_schema_no_file_is_needed_until_rows_are(tmp_path):
    source = lists(tmp_path / "absent*", schema=SCHEMA)
    assert set(source.TensorAdapter().TypeSpecs()) == {"n", "text", "ids"}
    with pytest.raises(errors.NotFoundError, match="absent"):
        len(source)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1.5,,,", "column 'n' is INT, but holds '1.5'"),
        (f"{2**63},,,", "column 'n' is INT"),
        ("5,,,1||2", "column 'ids' is INT, but holds ''"),
        ("5,,", "expected 4 cells"),
        ('5,,"x,', "a quote is never closed"),
    ],
)
def test_a_bad_row_is_reported_with_file_and_line(tmp_path, row, message):
    with pytest.raises(errors.DataError, match=rf"data\.csv, line 8: {message}"):
        in_order(lists(saved(tmp_path, CSV + row), schema=SCHEMA))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": tfmd('feature { name: "nope" type: INT }')}, "'nope'"),
        ({"schema": tfmd('feature { name: "n" type: STRUCT }')}, "INT, FLOAT or BYTES"),
        ({"raw_record_column_name": "n"}, "another name"),
        ({"secondary_delimiter": None}, "secondary_delimiter"),
        ({"multivalent_columns": "idz"}, "Did you mean 'ids'"),
        ({"skip_header_lines": -1}, "skip_header_lines"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        lists("data.csv", **options)


def test_a_source_of_beam_records_has_only_what_needs_no_file():
    source = tl.BeamRecordCsvTFXIO("inmem", NAMES, schema=SCHEMA)
    assert list(source.Project(["n"]).TensorAdapter().TypeSpecs()) == ["n"]
    with pytest.raises(errors.UnsupportedError, match="no files"):
        in_order(source)
    with pytest.raises(ValueError, match="schema="):
        tl.BeamRecordCsvTFXIO("inmem", NAMES).ArrowSchema()


def test_open_dataset_with_a_schema_keeps_declared_text_and_doubles(tmp_path):
    schema = tfmd('feature { name: "zip" type: BYTES } feature { name: "x" type: FLOAT }')
    table = table_of(saved(tmp_path, "x,zip,other\n0.1,99501,a\n"), schema=schema)
    assert table.to_pydict() == {"zip": [[b"99501"]], "x": [[0.1]]}


def test_several_patterns_uris_and_filesystems(s3):  # noqa: F811
    store = s3.pyarrow()
    for name in ("a.csv", "b.csv"):
        with store.open_output_stream(f"{s3.name}/{name}") as file:
            file.write(gzip.compress(CSV.encode()))
    assert pa.table(tl.open_dataset(s3.uri("a.csv")))["n"].to_pylist() == [1, 2, 3, 4]
    patterns = [f"{s3.name}/a*", f"{s3.name}/b.csv"]
    assert in_order(lists(patterns, filesystem=store))["n"].to_pylist() == [[1], [2], [3], [4]] * 2
    assert len(tl.open_dataset(patterns, filesystem=s3.fsspec())) == 8
