import numpy as np
import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl
from tests.formats.text_samples import saved
from tfxio_lite.errors import ArgumentError, DataError, Error


def declared_bytes(*names):
    return schema_pb2.Schema(feature=[{"name": name, "type": "BYTES"} for name in names])


@pytest.mark.filterwarnings("error")
def test_a_schema_keeps_digits_as_text_and_nulls_as_nulls(tmp_path):
    path = saved(tmp_path, "zip;sex;code;odd\n1.50;NA;1.234;1\nNA;f;2.345;x\n2;m;3.456;2\n")
    source = tl.open_dataset(path, schema=declared_bytes("zip", "sex", "code", "odd"))
    assert pa.table(source).to_pydict() == {
        "zip": [[b"1.50"], None, [b"2"]],
        "sex": [None, [b"f"], [b"m"]],
        "code": [[b"1.234"], [b"2.345"], [b"3.456"]],
        "odd": [[b"1"], [b"x"], [b"2"]],
    }


def test_text_columns_still_keep_markers_under_a_schema(tmp_path):
    path = saved(tmp_path, "n,land\nNA,NA\n1,DE\n")
    source = tl.open_dataset(path, schema=declared_bytes("land"), text_columns=["land"])
    assert pa.table(source).to_pydict() == {"land": [[b"NA"], [b"DE"]]}


@pytest.mark.parametrize(
    ("name", "value"),
    [("schema", "a.pbtxt"), ("defaults", [1]), ("columns", 5), ("format", []), ("quoting", "no")],
)
def test_an_argument_of_the_wrong_kind_is_named(tmp_path, name, value):
    with pytest.raises(Error, match=f"(?i){name}"):
        tl.open_dataset(saved(tmp_path, "a,b\n1,2\n"), **{name: value})


def test_slice_sql_must_be_text():
    with pytest.raises(ArgumentError, match="as a string"):
        tl.statistics({"x": [1]}, slice_sql=5)


@pytest.mark.parametrize("column", [{0: 5, 1: 6}, {5, 6}, "ab"])
def test_a_column_that_is_no_sequence_of_rows_is_refused(column):
    with pytest.raises(DataError, match=r"'x' is one \w+, not a value for each row"):
        tl.open_dataset({"x": column})


def test_big_endian_arrays_keep_their_values():
    assert pa.table(tl.open_dataset({"x": np.array([1, 2], ">i4")})).to_pydict() == {"x": [1, 2]}
