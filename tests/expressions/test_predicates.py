"""Predicates on floats."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError

NUMBERS = [0.1, 0.7, float("nan"), None, 0.0]
NARROW, WIDE = pc.field("narrow"), pc.field("wide")


@pytest.fixture(params=["plain", "written"])
def source(request, tmp_path):
    narrow = pa.array(NUMBERS, pa.float32())
    table = pa.table({"row": range(5), "narrow": narrow, "wide": NUMBERS})
    if request.param == "plain":
        return tl.open_dataset(table)
    tl.write_batches(tmp_path / "data", tl.open_dataset(table))
    return tl.open_dataset(tmp_path / "data")


def rows(source, predicate):
    if isinstance(predicate, str):
        pytest.importorskip("duckdb")
    return [example["row"] for example in source.filter(predicate)]


def test_a_number_is_rounded_as_the_column_that_it_is_compared_with(source):
    assert rows(source, NARROW == 0.1) == rows(source, "narrow = 0.1") == [0]
    assert rows(source, NARROW > 0.1) == rows(source, pc.scalar(0.7) <= NARROW) == [1]
    assert rows(source, (NARROW >= 0.7) & (WIDE == 0.7) & NARROW.isin([0.7])) == [1]
    assert rows(source, NARROW >= 1e-60) == [0, 1]
    assert rows(source, NARROW < 1e60) == [0, 1, 4]


def test_nan_is_neither_above_nor_below_a_number(source):
    assert rows(source, WIDE > 0.5) == rows(source, "Wide > 0.5") == [1]
    assert rows(source, "0.5 <= narrow * 2") == [1]
    assert rows(source, "wide NOT BETWEEN 0 AND 0.5") == [1]
    assert rows(source, "wide > 0.5 OR isnan(wide)") == [1, 2]
    assert rows(source, "wide IS NULL AND row > 0") == [3]


def test_an_expression_cannot_draw_at_random(source):
    with pytest.raises(ArgumentError, match="use split"):
        source.filter(pc.Expression._call("random", [], pc.RandomOptions()) > 0.5)


def test_text_must_fit_the_type_that_it_is_compared_with():
    pytest.importorskip("duckdb")
    days = pa.array([0, 1], pa.date32())
    columns = {"row": [0, 1], "w": [2, 3], "ws": [[2, 4], []], "day": days, "s": ["1.5", "2"]}
    source = tl.open_dataset(pa.table(columns))
    rounded = ["w = '1.5'", "'2.5' = w + 1", "w IN ('7', '1.5')", "w BETWEEN '2.4' AND 9"]
    rounded.append("len(list_filter(ws, lambda x: x = '1.5')) = 1")
    for predicate in (*rounded, "list_contains(ws, '1.5')", "day = '1970-01-01 10:00:00'"):
        with pytest.raises(ArgumentError, match="cannot hold it exactly"):
            source.filter(predicate)
    assert rows(source, "w = '2' AND w = '2.0' AND s = '1.5' AND day = '1970-01-01'") == [0]
    assert rows(source, "len(list_filter(ws, lambda x: x = '4')) = 1") == [0]


def test_a_byte_is_not_taken_for_the_text_of_its_escape():
    source = tl.open_dataset(pa.table({"row": range(3), "b": [b"\xff", b"a", rb"\xff"]}))
    assert rows(source, pc.field("b") == b"\xff") == [0]
    assert rows(source, "b = 'a'") == [1]
    assert rows(source.filter("row < 2"), r"b = '\xff'") == [0]
    with pytest.raises(tl.Error, match="pyarrow expression"):
        rows(source, r"b = '\xff'")


def test_sums_and_parts_of_dates_are_allowed_but_the_clock_is_not(source):
    assert rows(source, "row + 2 - 1 = year(DATE '2020-01-01') - 2018") == [1]
    for call in ("now()", "today()", "random()", "age(TIMESTAMP '2020-01-01')"):
        with pytest.raises(ArgumentError, match="one row's values alone"):
            source.filter(f"{call} IS NULL")
