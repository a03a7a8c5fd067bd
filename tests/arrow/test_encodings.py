"""Dictionary, run-end, null and view arrays, at any depth, where Arrow's own kernels give up."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfxio_lite as tl
from tfxio_lite.arrow import MergeRecordBatches
from tfxio_lite.arrow.gather import take_from_parts

OFFSETS, NULLS = [0, 2, 2, 3, 6], pa.array([False, True, False, False])
NESTINGS = {
    "alone": lambda values: values,
    "list": lambda values: pa.ListArray.from_arrays(OFFSETS, values, mask=NULLS),
    "large_list": lambda values: pa.LargeListArray.from_arrays(OFFSETS, values, mask=NULLS),
    "list_view": lambda values: pa.ListViewArray.from_arrays([4, 0, 1], [2, 3, 0], values),
    "fixed": lambda values: pa.FixedSizeListArray.from_arrays(values, 2, mask=NULLS[:3]),
    "map": lambda values: pa.MapArray.from_arrays(OFFSETS, list("abcdef"), values),
    "struct": lambda values: pa.StructArray.from_arrays(
        [values[:4], pa.array([1, 2, 3, 4])], ["a", "b"], mask=NULLS
    ),
    "deep": lambda values: pa.ListArray.from_arrays([0, 1, 1, 4], NESTINGS["list"](values)),
}
ENCODINGS = {
    "dictionary": lambda values: values.dictionary_encode(null_encoding="encode"),
    "run_end": pc.run_end_encode,
    "null": lambda values: pa.nulls(len(values)),
    "view": lambda values: values.cast(pa.string_view()),
}


@pytest.fixture(params=[(e, n) for e in ENCODINGS for n in NESTINGS], ids="-".join)
def batches(request):
    encode, nest = ENCODINGS[request.param[0]], NESTINGS[request.param[1]]
    parts = [["a", "a", None, "b", "b", "c"], [None, "z", "z", "a", None, "y"]]
    return [pa.record_batch({"x": nest(encode(pa.array(part)))}).slice(1) for part in parts]


def test_unions_are_concatenated():
    kinds, parts = pa.array([0, 1, 0], pa.int8()), [pa.array([1, 2, 3]), pa.array(["a", "b", "c"])]
    source = tl.open_dataset(pa.table({"x": pa.UnionArray.from_sparse(kinds, parts)}).slice(1))
    assert tl.concat_sources(source, source).take([3, 0])["x"].to_pylist() == [3, "b"]


def rows_of(batches):
    return [row for batch in batches for row in batch.to_pylist()]


def test_they_are_joined_and_gathered(batches):
    rows = rows_of(batches)
    assert MergeRecordBatches(batches).to_pylist() == rows
    order = np.random.default_rng(0).permutation(len(rows))
    taken = take_from_parts(batches, order)
    taken.validate(full=True)
    assert taken.schema == batches[0].schema
    assert taken.to_pylist() == [rows[row] for row in order]


@pytest.mark.parametrize("place", ["memory", "files"])
def test_a_source_of_them_is_shuffled_and_copied(batches, place, tmp_path):
    rows, data = rows_of(batches), pa.Table.from_batches(batches)
    if place == "files":
        data = [tmp_path / "0.arrow", tmp_path / "1.arrow"]
        for path, batch in zip(data, batches, strict=True):
            with pa.ipc.new_file(path, batch.schema) as writer:
                writer.write(batch)
    source = tl.open_dataset(data)
    assert rows_of(tl.Loader(source, 100, framework="arrow")) == rows
    shuffled = rows_of(tl.Loader(source, 3, shuffle=True, framework="arrow"))
    assert sorted(shuffled, key=str) == sorted(rows, key=str)
    twice = tl.concat_sources(source, source)
    assert rows_of(tl.Loader(twice, 100, framework="arrow")) == rows * 2
    assert twice.take([len(rows) + 1, 0]).to_pylist() == [rows[1], rows[0]]
    mixed = tl.mix_sources([source, source], [1, 1], 0, stop="all_exhausted")
    mixed_rows = rows_of(tl.Loader(mixed, 3, framework="arrow"))
    assert sorted(mixed_rows, key=str) == sorted(rows * 2, key=str)
    tl.write_batches(tmp_path / "copy", source)
    assert tl.open_dataset(tmp_path / "copy").take(range(len(rows))).to_pylist() == rows
