"""Packed sparse cells give what the general way gives, and a buffer outlives its errors."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import tfxio_lite as tl
from tfxio_lite.arrow.ipc import batch_to_bytes
from tfxio_lite.conversion.examples.buffer import ExampleBuffer
from tfxio_lite.conversion.examples.weights import weight_of
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.errors import DataError

SPECS = {
    "grid": tl.SparseSpec([None, 3, 4], "float32"),
    "id": tl.DenseSpec([None], "int64"),
    "line": tl.SparseSpec([None, 5], "int64"),
    "tags": tl.SparseSpec([None, None], "int32"),
    "words": tl.SparseSpec([None, None], "string"),
}
SCHEMA = declared_converter(SPECS, {"line"}).arrow_schema()
TAGS = np.arange(4, dtype=np.int32)


def grid(indices=((0, 1), (2, 3)), values=(1, 2), sizes=(3, 4), dtype=np.float32):
    return SimpleNamespace(
        indices=np.asarray(indices), values=np.array(values, dtype), dense_shape=sizes
    )


def line(index):
    return tl.SparseArray(np.array([[index]]), np.array([7]), np.array([5]))


# The first of each is packed.
CELLS = {
    "grid": [
        grid(),
        *map(grid, ([[2, 3], [0, 1]], [[1, 1], [1, 1]], [[0, 4], [0, 0]], [[-1, 0], [0, 0]])),
        *map(grid, ([0, 1], [[0, 1]], [[0.5, 1], [1, 1]], np.array([[0, 2], [1, 3]]).T)),
        *(
            grid(np.ones((2, 2), np.int32)),
            grid(np.empty((0, 2), int), []),
            grid(values=[[1], [2]]),
        ),
        *(grid(values=[0.1, 1e300], dtype=float), grid(values=1), None, np.ones((3, 4)), {}),
        *(grid(sizes=sizes) for sizes in ([3, 4], np.array([3, 4], "u1"), (3, -1), (4, 3), (3,))),
        *(grid(sizes=sizes) for sizes in ((3.0, 4.0), (3.5, 4), b"\3\4", np.array([[3], [4]]))),
    ],
    "id": [1, 1.5],
    "line": [line(4), line(5), [1]],
    "tags": [TAGS, TAGS[::-2], TAGS[:0], TAGS[None], TAGS / 2, np.array(1, np.int32), 1, line(0)],
    "words": [["a"], [], [b"a", b""], np.array(["a", "bc"]), "ab", [["a"]], [1], None],
}
USUAL = {name: cells[0] for name, cells in CELLS.items()}


def outcome(examples, never_packed=(), schema=SCHEMA):
    buffer = ExampleBuffer(schema, never_packed)
    try:
        for example in examples:
            buffer.add(example)
        return batch_to_bytes(buffer.take())
    except DataError as error:
        return str(error)


def test_usual_cells_are_packed():
    buffer = ExampleBuffer(SCHEMA)
    buffer.add(USUAL)
    assert buffer._rest_names == []
    assert buffer.take()["grid$index1"].to_pylist() == [[1, 3]]


@pytest.mark.parametrize("name", CELLS)
def test_each_kind_of_cell(name):
    for cell in CELLS[name]:
        examples = [USUAL, USUAL | {name: cell}, USUAL]
        assert outcome(examples) == outcome(examples, SPECS), cell


def test_of_several_errors_the_same_one_is_told():
    faults = [{"grid": grid([[0, 4], [0, 0]])}, {"id": 1.5}, {"line": line(5)}]
    for order in itertools.permutations(faults):
        examples = [USUAL | fault for fault in order]
        assert outcome(examples, {"id"}) == outcome(examples, SPECS)


def test_a_batch_is_not_overwritten_by_later_examples():
    buffer, tags, batches = ExampleBuffer(SCHEMA), np.zeros(50, np.int32), []
    for number in range(40):
        tags[:] = number
        buffer.add(USUAL | {"tags": tags[:number]})
        if number % 8 == 7:
            batches.append(buffer.take())
    stored = [row for batch in batches for row in batch["tags"].to_pylist()]
    assert stored == [[number] * number for number in range(40)]


def test_rows_stay_aligned_after_errors():
    buffer = ExampleBuffer(SCHEMA)
    buffer.add(USUAL | {"line": line(5), "id": 7})
    with pytest.raises(DataError, match="'line', row 0: index 5"):
        buffer.take()
    assert buffer.refused["id"] == 7
    buffer.add(USUAL | {"id": 1})
    with pytest.raises(DataError, match="'words', row 1: a set"):
        buffer.add(USUAL | {"id": 2, "words": {"a"}})
    buffer.add(USUAL | {"id": 3})
    assert buffer.refused is None and buffer.take()["id"].to_pylist() == [[1], [3]]


@pytest.mark.parametrize("words", [[], ["a", "bcd"], [b"x" * size for size in range(29)]])
def test_packed_cells_weigh_what_their_copies_would(words):
    more = {"a": ("float32", []), "b": ("float32", []), "pairs": ("int16", [2, 2])}
    specs = SPECS | {
        name: tl.DenseSpec([None, *shape], kind) for name, (kind, shape) in more.items()
    }
    buffer = ExampleBuffer(declared_converter(specs, {"line"}).arrow_schema())
    usual = USUAL | {"a": 0.5, "b": 1.5, "pairs": np.ones((2, 2), np.int16)}
    for example in (usual, usual | {"words": words, "tags": TAGS[:1]}):
        buffer.add(example)
        assert buffer._rest_names == []
        packed = buffer._packing
        assert packed.last_weight() == sum(map(weight_of, packed.example(buffer.rows - 1).values()))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_a_lone_integer_is_exact_or_refused(dtype):
    schema = declared_converter({"n": tl.DenseSpec([None], dtype)}, ()).arrow_schema()
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    for cell in (low, high, low - 1, high + 1, np.int8(-1), np.uint64(2**63), 2.0, 2.5, "1", None):
        examples = [{"n": 1}, {"n": cell}]
        assert outcome(examples, schema=schema) == outcome(examples, {"n"}, schema), cell
