"""Batches that the kernels cut, against those of the codecs."""

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.kernels import batches
from tfxio_lite.kernels.declaring import kernel_mode
from tfxio_lite.loader.batches import blocks
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec

LAYOUTS = [
    Layout(("id",), "dense", DenseSpec([None], "int64"), ("id",)),
    Layout(("grid",), "dense", DenseSpec([None, 2, 2], "string"), ("grid",)),
    Layout(("words",), "ragged", RaggedSpec([None, None], "string"), ("words",)),
    Layout(("ids",), "ragged", RaggedSpec([None, None], "int64"), ("ids",)),
    Layout(("tags",), "varlen", SparseSpec([None, None], "int64"), ("tags",)),
    Layout(("few",), "varlen", SparseSpec([None, 4], "int64"), ("few",)),
    Layout(("cells",), "sparse", SparseSpec([None, 9, 7], "int64"), ("v",), ("i", "j")),
]


def source_of(seed, **last_cells):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 5, 23)

    def lists(make=int):
        return [[make(n) for n in rng.integers(0, 7, size)] for size in sizes]

    columns = {name: lists() for name in ("ids", "tags", "few", "v", "i", "j")}
    columns |= {"id": [[n] for n in range(23)], "words": lists(lambda n: b"w" * n)}
    columns["grid"] = [[rng.bytes(n) for n in range(4)] for _ in sizes]
    columns["ids"][3] = columns["tags"][4] = None
    for name, cell in last_cells.items():
        columns[name][-1] = cell
    types = dict.fromkeys(["words", "grid"], pa.large_binary())
    schema = pa.schema({name: pa.large_list(types.get(name, pa.int64())) for name in columns})
    table = pa.table(columns, stamp(schema, LAYOUTS))
    return tl.open_dataset(pa.Table.from_batches(table.to_batches(max_chunksize=6)))


def arrays_of(source, mode, batch_size, shuffle=False):
    with kernel_mode(mode):
        return [
            part
            for batch in tl.Loader(source, batch_size, shuffle, num_epochs=2, framework="numpy")
            for value in batch.values()
            for part in (value if isinstance(value, tuple) else [value])
            if part is not None
        ]


@pytest.mark.parametrize("mode", ["always", "checked"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("batch_size", [1, 4, 30])
def test_kernels_and_codecs_give_the_same_batches(mode, shuffle, batch_size, monkeypatch):
    source = source_of(seed=batch_size)
    expected = arrays_of(source, "never", batch_size, shuffle)
    monkeypatch.delattr(blocks, "decode_tensor")
    found = arrays_of(source, mode, batch_size, shuffle)
    assert [(a.dtype, a.shape, a.tolist()) for a in found] == [
        (a.dtype, a.shape, a.tolist()) for a in expected
    ]


@pytest.mark.parametrize("mode", ["always", "never"])
def test_writing_to_a_batch_changes_no_other(mode):
    source = source_of(seed=0)
    expected = [array.tolist() for array in arrays_of(source, mode, 4)]
    for array, values in zip(arrays_of(source, mode, 4), expected, strict=True):
        assert array.tolist() == values
        array[...] = 0


def test_two_tensors_of_one_column_share_no_memory():
    layouts = [
        Layout(("pairs",), "dense", DenseSpec([None, 2], "int64"), ("x",)),
        Layout(("lists",), "ragged", RaggedSpec([None, None], "int64"), ("x",)),
    ]
    schema = stamp(pa.schema({"x": pa.large_list(pa.int64())}), layouts)
    source = tl.open_dataset(pa.table({"x": [[1, 2], [3, 4]]}, schema))
    (batch,) = tl.Loader(source, 2, framework="numpy")
    batch["pairs"][...] = 0
    assert batch["lists"].values.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ({"id": [1, 2]}, "'id'"),
        ({"id": None}, "it is null"),
        ({"ids": [1, None]}, "holds a null"),
        ({"few": [1] * 5}, "width is 4"),
        ({"v": [1], "i": [9], "j": [0]}, "index 9 lies outside"),
        ({"v": [1], "i": [0], "j": [-1]}, "index -1 lies outside"),
        ({"v": [1], "i": [0], "j": [0, 1]}, "differ in length"),
    ],
)
def test_a_row_that_does_not_fit_is_named(cells, problem):
    with pytest.raises(tl.errors.DataError, match=problem) as caught:
        arrays_of(source_of(0, **cells), "checked", 4, shuffle=True)
    assert caught.value.row == 22


@pytest.mark.parametrize("mode", ["always", "checked"])
def test_repeated_strings_share_their_objects(mode):
    rng = np.random.default_rng(0)
    # These differ in one byte at any place, or only in how many zeros they end with.
    known = [bytes(n) + tail for n in range(18) for tail in (b"", b"\xff", b"a")]
    words = [known[n] for n in rng.integers(0, len(known), 5000)]
    with kernel_mode(mode):
        (batch,) = tl.Loader(tl.open_dataset(pa.table({"w": words})), 5000, framework="numpy")
    assert batch["w"].tolist() == words
    assert len(set(map(id, batch["w"]))) < 1000


def test_offsets_and_bounds_that_do_not_fit_are_refused():
    rng, accepted = np.random.default_rng(0), 0
    with kernel_mode("checked"):
        for _ in range(300):
            offsets, bounds = np.array([0, 2, 2, 5]), np.array([0, 2, 3])
            damaged = (offsets, bounds)[rng.integers(2)]
            damaged[rng.integers(len(damaged))] = rng.choice([-(2**63), -1, 1, 4, 6, 2**63 - 1])
            rise = [(array[1:] >= array[:-1]).all() and not array[0] for array in (offsets, bounds)]
            bounds_fit = rise[1] and bounds[-1] == 3
            assert batches.restart_splits(offsets, bounds, np.empty(5, int)) == bounds_fit
            fits = batches.number_entries(
                offsets, bounds, True, np.empty((5, 2), int), np.empty(2, int)
            )
            assert fits == (bounds_fit and rise[0] and offsets[-1] == 5)
            accepted += fits
    assert accepted
