"""The gathering kernels against Python's own indexing, also with their bounds checks on."""

import numpy as np
import pyarrow as pa
import pytest

from tfxio_lite.arrow.gather import Gathered, take_from_parts, take_rows
from tfxio_lite.arrow.pools import Forms, Picked, RowPool
from tfxio_lite.errors import DataError
from tfxio_lite.kernels.declaring import kernel_mode

ELEMENTS = {
    pa.uint8(): lambda rng: int(rng.integers(0, 256)),
    pa.int32(): lambda rng: int(rng.integers(-(2**31), 2**31)),
    pa.float64(): lambda rng: float(rng.normal()),
    pa.large_binary(): lambda rng: rng.bytes(rng.integers(0, 6)),
    pa.string(): lambda rng: "é" * rng.integers(0, 4),
    pa.bool_(): lambda rng: bool(rng.integers(2)),
}
# Each kind of column, and the sizes that its rows may have.
KINDS = [
    (lambda element: element, None),
    (pa.large_list, [1]),
    (pa.large_list, [0]),
    (pa.large_list, [0, 1, 3, 40]),
    (pa.list_, [2]),
    (pa.list_, [0, 2, 5]),
    (lambda element: pa.list_(element, 3), [3]),
]


def random_part(rng, rows, null_rows=0.0, null_elements=0.0):
    """A slice of a batch with every kind of column."""

    def cell(draw, sizes):
        if rng.random() < null_rows:
            return None
        if sizes is None:
            return draw(rng)
        return [
            None if rng.random() < null_elements else draw(rng) for _ in range(rng.choice(sizes))
        ]

    columns = [
        pa.array([cell(draw, sizes) for _ in range(rows + 11)], kind(element))
        for element, draw in ELEMENTS.items()
        for kind, sizes in KINDS
    ]
    return pa.record_batch(columns, [f"c{n}" for n in range(len(columns))]).slice(9, rows)


@pytest.fixture(params=["always", "checked"])
def kernels(request):
    with kernel_mode(request.param):
        yield


@pytest.mark.parametrize("mode", ["always", "checked", "never"])
@pytest.mark.parametrize("nulls", [(0, 0), (0.2, 0), (0, 0.05)])
def test_rows_of_sliced_parts_are_gathered(mode, nulls):
    rng = np.random.default_rng(0)
    parts = [random_part(rng, 12), random_part(rng, 0), random_part(rng, 9, *nulls)]
    expected = [row for part in parts for row in part.to_pylist()]
    with kernel_mode(mode):
        for rows in (rng.permutation(21), rng.integers(0, 21, 40), np.arange(0)):
            taken = take_from_parts(parts, rows)
            taken.validate(full=True)
            assert taken.schema == parts[0].schema
            assert taken.to_pylist() == [expected[row] for row in rows]
        pool, last = RowPool(parts), RowPool(parts[2:])
        picks = [last.stretch(2, 8), pool.pick(np.array([20, 0])), last.stretch(0, 1)]
        mixed = Gathered(picks).batch()
    assert mixed.to_pylist() == [expected[row] for row in (*range(14, 20), 20, 0, 12)]


def test_the_kernels_take_every_column_of_numbers_and_strings():
    part = random_part(np.random.default_rng(1), 5)
    taken = Gathered([RowPool([part]).stretch(0, 5)]).flats
    assert [*taken] == [n for n, field in enumerate(part.schema) if "bool" not in str(field.type)]


def test_values_under_a_null_row_are_left_out(kernels):
    offsets, hidden = pa.array([0, 2, 3, 5]), pa.array([False, True, False])
    lists = pa.LargeListArray.from_arrays(offsets, pa.array(range(5)), mask=hidden)
    taken = take_rows(pa.record_batch({"x": lists}), np.array([1, 2]))["x"]
    assert (taken.to_pylist(), taken.flatten().to_pylist()) == ([None, [3, 4]], [3, 4])


@pytest.mark.parametrize("row", [-1, 3, 2**62])
def test_a_row_outside_is_refused(kernels, row):
    pool = RowPool([pa.record_batch({"x": [1, 2, 3]})])
    with pytest.raises(IndexError, match="lies outside"):
        pool.pick(np.array([0, row]))
    for run in ([0, row, 1], [row, 0, 1], [0, 1, row]):
        with pytest.raises(IndexError, match="lies outside"):
            Gathered([Picked(pool, np.array([0]), np.array(run)[:, None].copy())])


@pytest.mark.parametrize("level", ["rows", "strings"])
def test_damaged_offsets_are_refused_or_read_within_bounds(kernels, level):
    rng, refused = np.random.default_rng(2), 0
    for _ in range(100):
        offsets = {"rows": np.arange(0, 13, 2), "strings": np.arange(0, 37, 3)}
        buffers = [None, pa.py_buffer(offsets["strings"]), pa.py_buffer(bytes(36))]
        strings = pa.Array.from_buffers(pa.large_binary(), 12, buffers)
        buffers = [None, pa.py_buffer(offsets["rows"])]
        lists = pa.Array.from_buffers(pa.large_list(strings.type), 6, buffers, children=[strings])
        batch = pa.record_batch({"x": lists})
        offsets[level][rng.integers(1, 6)] = rng.choice([-(2**63), -1, 0, 5, 7, 37, 2**63 - 1])
        try:
            take_rows(batch, rng.permutation(6)).validate(full=True)
        except DataError:
            refused += 1
    assert 50 < refused < 100


def test_a_part_of_another_type_is_not_read_as_the_declared_one():
    narrow = pa.record_batch({"x": pa.array([1, 2], pa.int8())})
    assert RowPool([narrow], Forms(pa.schema({"x": pa.int64()}))).found is None


def test_only_the_main_column_is_shared_and_only_on_request():
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(range(64)), 8)
    picks = [RowPool([pa.record_batch({"label": range(8), "x": vectors})]).stretch(1, 8)]
    own = vectors.values.to_numpy()
    assert np.shares_memory(Gathered(picks, may_share=True).flats[1].elements, own)
    assert not np.shares_memory(Gathered(picks).flats[1].elements, own)
    assert Gathered(picks, may_share=True).batch().equals(picks[0].pool.parts[0][1:])


@pytest.mark.parametrize("outer", ["bare", "list", "struct"])
@pytest.mark.parametrize(("inner_start", "outer_start"), [(0, 2), (3, 0), (3, 2)])
def test_sliced_fixed_size_lists_of_such_lists_give_their_own_rows(outer, inner_start, outer_start):
    pairs = pa.FixedSizeListArray.from_arrays(pa.array(range(60)), 2).slice(inner_start, 20)
    column = pa.FixedSizeListArray.from_arrays(pairs, 2).slice(outer_start, 6)
    if outer == "list":
        column = pa.ListArray.from_arrays(range(7), column)
    elif outer == "struct":
        column = pa.StructArray.from_arrays([column], ["grid"])
    taken = take_rows(pa.record_batch({"x": column}), np.array([4, 1]))
    assert taken["x"].to_pylist() == [column[4].as_py(), column[1].as_py()]
