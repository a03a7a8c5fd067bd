"""The quick way of copying cells gives what the general way gives, or fails as it does."""

import collections

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tfxio_lite import datasets as tfds
from tfxio_lite.arrow.ipc import batch_to_bytes
from tfxio_lite.datasets.build.encoding import KeyedEncoder

F = tfds.features
FEATURES = F.FeaturesDict(
    {
        "small": np.uint8,
        "a": np.float32,
        "b": np.float32,
        "pairs": F.Tensor(shape=(None, 2), dtype=np.int32),
        "fixed": F.Tensor(shape=(2,), dtype=np.float64),
        "words": F.Sequence(F.Text()),
    }
)
GRID = np.arange(6, dtype=np.int32).reshape(3, 2)
SIGNALLING_NAN = np.array([0x7F800001], np.uint32).view(np.float32)[0]
FLOATS = [np.float32(1.5), SIGNALLING_NAN, 0.1, np.float64(1e-50), 1e300, 3, 2**24 + 1, "2", None]
# The first of each is packed.
CELLS = {
    "small": [1, np.int64(255), True, 256, -1, 2.0, 2.5, np.array(3), np.array([3]), np.True_],
    "a": FLOATS,
    "b": FLOATS,
    "pairs": [GRID, GRID[::-2], GRID[:0], GRID.T, GRID[0], GRID.astype(">i4"), GRID / 2, [], None],
    "fixed": [np.ones(2), np.ones(3), np.ones((2, 1)), np.array(1.0), np.ones(2, int), [1, 2]],
    "words": [
        ["a", "é"],
        [b"a", "é"],
        np.array(["a", "bc"]),
        np.array([b"\0"], object),
        np.array("a"),
        *([], ("a",), "ab", [1], [["a"]], [bytearray(b"a")], ["\ud800"]),
        *([b"a", b"", b"\xff"], [b"a\x1fb"], ["\x1f"], [""], [b"a", np.int64(1)], [b"a", None]),
    ],
}
USUAL = {name: cells[0] for name, cells in CELLS.items()}
CHANGES = [(name, cell) for name, cells in CELLS.items() for cell in cells] + [("stray", 1)]


def outcome(examples, packs):
    encoder = KeyedEncoder(FEATURES, "train", shuffles=True)
    if not packs:
        encoder._buffer._plan([])
    try:
        batches = [*encoder.feed(enumerate(examples)), *encoder.flush()]
    except tl.errors.DataError as error:
        return str(error)
    return batch_to_bytes(pa.concat_batches(batches))


@pytest.mark.parametrize("name", [*CELLS, "stray"])
def test_each_kind_of_cell(name):
    for change in (change for change in CHANGES if change[0] == name):
        examples = [USUAL, USUAL | dict([change]), USUAL]
        assert outcome(examples, True) == outcome(examples, False), change


@settings(max_examples=60)
@given(st.lists(st.sampled_from(CHANGES), min_size=2, max_size=3))
def test_several_changes_of_kind(changes):
    examples = [USUAL | dict([change]) for change in changes] + [USUAL | dict(changes)]
    packed, general = outcome(examples, True), outcome(examples, False)
    assert packed == general or (isinstance(packed, str) and isinstance(general, str))


def test_usual_cells_are_packed_and_other_mappings_are_taken():
    encoder = KeyedEncoder(FEATURES, "train", shuffles=True)
    assert list(encoder.feed([(0, USUAL)])) == [] and encoder._buffer._rest_names == []
    assert outcome([USUAL, collections.OrderedDict(USUAL)], True) == outcome([USUAL] * 2, False)
    without = {name: cell for name, cell in USUAL.items() if name != "pairs"}
    assert "key 1, tensor 'pairs': it is missing" in outcome([USUAL, without], True)
    assert "Unknown feature 'z'" in outcome([without | {"z": 1}], True)
