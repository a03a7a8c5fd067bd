"""Rows too large to hold a window of come in the same order, in bounded memory."""

import pyarrow as pa
import pytest

from tests.loader.sources import decoded_rows, ids, loader, source_with
from tfxio_lite.loader import stream
from tfxio_lite.loader.order import Order

SIZES = [3, 7, 0, 6, 1, 9] * 8


def hold_only(monkeypatch, rows):
    """Every row of `source_with` claims 1,000 bytes."""
    monkeypatch.setattr(stream, "LARGE_ROW_BYTES", 1000)
    monkeypatch.setattr(stream, "HELD_BYTES", rows * 1000)


@pytest.mark.parametrize(
    "settings",
    [
        {"shuffle": True},
        {"shuffle": True, "shuffle_buffer_size": 10_000, "num_threads": 0},
        {"shuffle": True, "shard": (1, 3), "drop_remainder": True},
        {"shuffle": True, "bucket_by": "x", "shard": (0, 2)},
        {"bucket_by": "x", "framework": "arrow"},
    ],
)
def test_the_order_and_a_saved_place_are_those_of_whole_windows(monkeypatch, settings):
    def batches():
        source = source_with(SIZES, x=[[1] * (row * 7 % 5) for row in range(sum(SIZES))])
        return source, loader(source, 5, num_epochs=2, **settings)

    whole_source, whole = batches()
    expected = ids(whole)
    whole.seek(9)
    hold_only(monkeypatch, 13)
    source, piecewise = batches()
    assert ids(piecewise) == expected
    assert decoded_rows(source) > decoded_rows(whole_source)
    piecewise.load_state_dict(whole.state_dict())
    assert ids(piecewise) == expected[9:]


def test_only_a_stretch_of_rows_is_held(monkeypatch):
    hold_only(monkeypatch, 20)
    source = source_with([5] * 40, x=[b"x" * 10_000] * 200)._source
    rows, before, held = stream.open_stream(source, Order(2, True)), pa.total_allocated_bytes(), []
    for start in range(0, 400, 2):
        rows.read(range(start, start + 2))
        held.append(pa.total_allocated_bytes() - before)
    assert 0 < max(held) < 25 * 10_000


def test_a_bad_value_is_named_by_its_file_and_its_row_there(monkeypatch):
    hold_only(monkeypatch, 20)
    values = [[1]] * 400
    values[253] = [1, None]
    with pytest.raises(ValueError, match="file25, tensor 'x', row 3: a list holds a null"):
        list(loader(source_with([10] * 40, x=values), 8, shuffle=True))
