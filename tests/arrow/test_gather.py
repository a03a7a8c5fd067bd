import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from tfxio_lite.arrow import gather
from tfxio_lite.arrow.gather import Arrangement, RowPool

ELEMENTS = {
    pa.uint8(): lambda rng, count: rng.integers(0, 256, count).tolist(),
    pa.float64(): lambda rng, count: rng.normal(size=count).tolist(),
    pa.large_binary(): lambda rng, count: [rng.bytes(n) for n in rng.integers(0, 6, count)],
    pa.bool_(): lambda rng, count: (rng.random(count) < 0.5).tolist(),
}
# Sizes around the 12 bytes that a view holds itself, among rows large enough to be viewed.
SIZES = {
    "scalar": [1],
    "small": [0, 1, 3],
    "mixed": [0, 1, 3, 4, 11, 12, 13, 2000],
    "dense": [300],
    "none": [0],
}


@pytest.mark.parametrize("element", ELEMENTS, ids=str)
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("null_share", [0, 0.2])
def test_a_pool_gives_the_rows_of_its_sliced_parts(element, sizes, null_share):
    rng = np.random.default_rng(0)

    def part(rows, choices):
        cells = [
            None if rng.random() < null_share else ELEMENTS[element](rng, size)
            for size in rng.choice(choices, rows + 4)
        ]
        return pa.record_batch({"x": pa.array(cells, pa.large_list(element))}).slice(2, rows)

    parts = [part(30, SIZES[sizes]), part(0, [1]), part(9, SIZES[sizes]), part(2, SIZES[sizes][:1])]
    expected = [row for batch in parts for row in batch.to_pylist()]
    pool = RowPool(parts)
    for rows in (rng.permutation(41), rng.integers(0, 41, 7), np.arange(0)):
        taken = pool.take(rows)
        taken.validate(full=True)
        assert taken.schema == parts[0].schema
        assert taken.to_pylist() == [expected[row] for row in rows]
        arranged = Arrangement(parts, rows).slice(len(rows) // 3, len(rows))
        arranged.validate(full=True)
        assert arranged.equals(taken.slice(len(rows) // 3))


def test_threads_share_the_columns_of_an_arrangement(monkeypatch):
    both_at_work, prepared = threading.Barrier(2, timeout=30), gather._prepared

    def prepared_together(arrays):
        both_at_work.wait()
        return prepared(arrays)

    monkeypatch.setattr(gather, "_prepared", prepared_together)
    arranged = Arrangement([pa.record_batch({"x": [1, 2], "y": [3, 4]})], np.array([1, 0]))
    with ThreadPoolExecutor(2) as pool:
        rows = [batch.to_pydict() for batch in pool.map(arranged.slice, [0, 1], [1, 2])]
    assert rows == [{"x": [2], "y": [4]}, {"x": [1], "y": [3]}]


def test_strings_of_any_length_are_gathered():
    cells = [[b"a" * 255, b""], [b"b" * 256], [b"c" * 70_000, b"d"]]
    parts = [
        pa.record_batch([pa.array([c], pa.large_list(pa.large_binary()))], ["x"]) for c in cells
    ]
    assert RowPool(parts).take(np.array([2, 0, 1]))["x"].to_pylist() == [
        cells[i] for i in (2, 0, 1)
    ]
