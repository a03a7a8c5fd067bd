import pytest

import tfxio_lite as tl
from tests.loader.sources import decoded_rows, flat, ids, source_with


def test_take_reads_only_what_it_needs_in_the_order_asked():
    source = source_with([10, 0, 10, 10, 10])
    assert flat(ids([source.take([35, 2, 35, 3])])) == [35, 2, 35, 3]
    assert decoded_rows(source) == 20
    assert source.take([]).schema == source.ArrowSchema()
    assert source.take(row for row in (1, 0))["id"].to_pylist() == [1, 0]


@pytest.mark.parametrize("row", [-1, 5, 2**70])
def test_take_refuses_rows_outside(row):
    with pytest.raises(IndexError, match=f"Row {row} is outside"):
        source_with([5]).take([0, row])


@pytest.mark.parametrize("indices", [3, [0.5], [True], [[0]], [[0], [0, 1]], "1"])
def test_take_refuses_what_is_no_list_of_rows(indices):
    with pytest.raises(tl.Error, match="list of integer"):
        source_with([5]).take(indices)
