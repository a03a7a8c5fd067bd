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
