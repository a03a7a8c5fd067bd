"""Random specs and values of every kind and dtype, and a bit-exact comparison of values.

Nothing here calls the code under test, apart from its spec and value containers.

    @given(batches())
    def test_round_trip(batch):
        arrow = tl.to_arrow(batch.tensors, batch.specs, generic_sparse_tensor_names=batch.generic)
        assert_same_value(tl.from_arrow(arrow), batch.tensors)
"""

import math
import sys
from collections.abc import Mapping
from typing import NamedTuple

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from tfxio_lite import DenseSpec, RaggedArray, RaggedSpec, SparseArray, SparseSpec

KINDS = ("dense", "varlen", "sparse", "ragged")
INTEGER_DTYPES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
FLOAT_DTYPES = ("float16", "float32", "float64")
DTYPES = (*INTEGER_DTYPES, *FLOAT_DTYPES, "string", "bool", "bfloat16", "complex64", "complex128")

_STRINGS = (b"", b"\0", b"a", b"a\0", b"\0b\0\0", b"\xff\xfe", "n\u00e9e".encode(), b"long " * 9)
_seeds = st.integers(0, 2**32 - 1)


class Batch(NamedTuple):
    """Batched specs and NumPy values under the same keys, and the generic sparse names."""

    specs: dict
    tensors: dict
    generic: frozenset
    rows: int


def random_array(rng, dtype, shape):
    """Return random bit patterns: extremes, signalling NaNs and bytes with NULs all occur."""
    count = math.prod(shape)
    if dtype in ("string", object):
        return np.array(_STRINGS, object)[rng.integers(len(_STRINGS), size=count)].reshape(shape)
    dtype = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    if dtype.kind == "b":
        return rng.integers(2, size=shape).astype(bool)
    raw = rng.integers(256, size=(count, dtype.itemsize), dtype=np.uint8)
    raw[rng.random(count) < 0.2, -2:] = 0xFF  # A NaN with a payload, in every float type.
    raw[rng.random(count) < 0.1] = 0
    if dtype.name in ("float32", "float64"):
        signalling = (0x80, 0x7F) if dtype.itemsize == 4 else (0xF0, 0x7F)
        raw[rng.random(count) < 0.1, -2:] = signalling
    return raw.reshape(-1).view(dtype).reshape(shape)


def random_value(rng, spec, rows, *, varlen=False):
    """Return a NumPy value of `spec` that survives a round trip unchanged.

    Sparse entries are in row-major order, and a varlen tensor is as wide as its longest row.
    """
    if isinstance(spec, RaggedSpec):
        return _random_ragged(rng, spec, rows, 1)
    sizes = [int(rng.integers(4)) if size is None else size for size in spec.shape[1:]]
    if not rows:  # No row can record a size.
        sizes = [size or 0 for size in spec.shape[1:]]
    if isinstance(spec, DenseSpec):
        return random_array(rng, spec.dtype, (rows, *sizes))
    if varlen:
        lengths = rng.integers(sizes[0] + 1, size=rows)
        sizes = [int(lengths.max(initial=0)) if spec.shape[1] is None else sizes[0]]
        filled = np.arange(sizes[0]) < lengths[:, None]
    else:
        filled = rng.random((rows, *sizes)) < 0.4
    indices = np.ascontiguousarray(np.argwhere(filled), np.int64)
    elements = random_array(rng, spec.dtype, (len(indices),))
    return SparseArray(indices, elements, np.array([rows, *sizes], np.int64))


def _random_ragged(rng, spec, rows, axis):
    if axis > spec.ragged_rank:
        return random_array(rng, spec.dtype, (rows, *spec.inner_shape))
    uniform = spec.shape[axis]
    lengths = rng.integers(4, size=rows) if uniform is None else np.full(rows, uniform)
    splits = np.concatenate([[0], np.cumsum(lengths)]).astype(spec.row_splits_dtype)
    return RaggedArray(_random_ragged(rng, spec, int(splits[-1]), axis + 1), splits, uniform)


@st.composite
def specs(draw, kind=None, *, dtypes=DTYPES, open_sizes=True, zero_sizes=True):
    """Batched specs. `open_sizes` lets dense and generic sparse specs leave a size as None."""
    kind = kind or draw(st.sampled_from(KINDS))
    dtype = draw(st.sampled_from(dtypes))
    fixed = st.sampled_from([2, 1, 3, 2, 3, 0] if zero_sizes else [2, 1, 3])
    size = st.one_of(fixed, fixed, st.none()) if open_sizes else fixed
    if kind == "dense":
        return DenseSpec([None, *draw(st.lists(size, max_size=3))], dtype)
    if kind == "varlen":
        return SparseSpec([None, draw(st.none() | fixed)], dtype)
    if kind == "sparse":
        return SparseSpec([None, *draw(st.lists(size, min_size=1, max_size=3))], dtype)
    outer = draw(st.lists(st.one_of(st.none(), st.none(), fixed), min_size=1, max_size=3))
    inner = draw(st.lists(fixed, max_size=2))
    splits_dtype = draw(st.sampled_from(["int64", "int32"]))
    return RaggedSpec([None, *outer, *inner], dtype, len(outer), splits_dtype)


@st.composite
def values(draw, spec, rows=None, *, varlen=False):
    """NumPy values of `spec`."""
    rows = draw(st.integers(0, 6)) if rows is None else rows
    return random_value(np.random.default_rng(draw(_seeds)), spec, rows, varlen=varlen)


@st.composite
def batches(draw, *, kinds=KINDS, min_rows=0, max_rows=8, max_tensors=4, nested=False, **options):
    """`Batch`es of one or more tensors. `options` are those of `specs`."""
    rows = draw(st.integers(min_rows, max_rows))
    all_specs, tensors, generic = {}, {}, set()
    for number in range(draw(st.integers(1, max_tensors))):
        kind = draw(st.sampled_from(kinds))
        parents = ["outer", "inner"][: draw(st.integers(0, 2)) if nested else 0]
        spec_node, tensor_node, key = all_specs, tensors, f"{kind}{number}"
        for parent in parents:
            spec_node = spec_node.setdefault(parent, {})
            tensor_node = tensor_node.setdefault(parent, {})
        spec_node[key] = draw(specs(kind, **options))
        tensor_node[key] = draw(values(spec_node[key], rows, varlen=kind == "varlen"))
        if kind == "sparse":
            generic.add("/".join([*parents, key]))
    return Batch(all_specs, tensors, frozenset(generic), rows)


def slice_batch(batch, start, stop):
    """Return the `Batch` that reading only these rows must give."""

    def sliced(spec, value, path):
        if isinstance(spec, Mapping):
            return {key: sliced(spec[key], value[key], (*path, key)) for key in spec}
        part = slice_rows(value, start, stop)
        is_varlen = isinstance(spec, SparseSpec) and "/".join(path) not in batch.generic
        if is_varlen and spec.shape[1:] == (None,):
            part.dense_shape[1] = part.indices[:, 1].max(initial=-1) + 1
        if start == stop and not isinstance(spec, RaggedSpec):
            return random_value(np.random.default_rng(0), spec, 0)
        return part

    return batch._replace(tensors=sliced(batch.specs, batch.tensors, ()), rows=stop - start)


def slice_rows(value, start, stop):
    """Return rows `start` to `stop` of a NumPy value."""
    if isinstance(value, RaggedArray):
        splits = value.row_splits[start : stop + 1]
        inner = slice_rows(value.values, int(splits[0]), int(splits[-1]))
        return RaggedArray(inner, splits - splits[0], value.uniform_row_length)
    if isinstance(value, SparseArray):
        kept = (value.indices[:, 0] >= start) & (value.indices[:, 0] < stop)
        indices, shape = value.indices[kept], value.dense_shape.copy()
        indices[:, 0] -= start
        shape[0] = stop - start
        return SparseArray(indices, value.values[kept], shape)
    return value[start:stop]


def as_tensorflow(item):
    """Return specs or NumPy values, or a dict of them, as TensorFlow's, by its public API."""
    import tensorflow as tf

    if isinstance(item, Mapping):
        return {key: as_tensorflow(child) for key, child in item.items()}
    if isinstance(item, RaggedArray):
        inner, splits = as_tensorflow(item.values), tf.constant(item.row_splits)
        if item.uniform_row_length is None:
            return tf.RaggedTensor.from_row_splits(inner, splits, validate=False)
        length, rows = (
            tf.constant(n, splits.dtype) for n in (item.uniform_row_length, len(splits) - 1)
        )
        return tf.RaggedTensor.from_uniform_row_length(inner, length, rows, validate=False)
    if isinstance(item, SparseArray):
        return tf.SparseTensor(item.indices, as_tensorflow(item.values), item.dense_shape)
    dtype = tf.string if item.dtype == object else tf.as_dtype(item.dtype)
    if isinstance(item, RaggedSpec):
        return tf.RaggedTensorSpec(item.shape, dtype, item.ragged_rank, item.row_splits_dtype)
    if isinstance(item, (DenseSpec, SparseSpec)):
        kind = tf.TensorSpec if isinstance(item, DenseSpec) else tf.SparseTensorSpec
        return kind(item.shape, dtype)
    return tf.constant(item, dtype)


def assert_same_value(actual, expected, where="value"):
    """Assert equal kinds, dtypes, shapes and bits, whichever framework holds each side.

    Takes dense, ragged and sparse values, and dicts, tuples and lists of them.
    """
    kind = _kind(expected)
    assert _kind(actual) == kind, f"{where}: {_kind(actual)} is not {kind}"
    if kind == "dict":
        assert actual.keys() == expected.keys(), f"{where}: {list(actual)} != {list(expected)}"
        for key in expected:
            assert_same_value(actual[key], expected[key], f"{where}[{key!r}]")
    elif kind == "sequence":
        assert len(actual) == len(expected), f"{where}: {len(actual)} != {len(expected)} items"
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same_value(*pair, f"{where}[{position}]")
    elif kind == "dense":
        _assert_same_array(_as_array(actual), _as_array(expected), where)
    else:
        parts = ("row_splits",) if kind == "ragged" else ("indices", "dense_shape")
        for part in (*parts, "values"):
            assert_same_value(getattr(actual, part), getattr(expected, part), f"{where}.{part}")
        # A RaggedTensorValue cannot say that a partition is uniform.
        if all(hasattr(side, "uniform_row_length") for side in (actual, expected)):
            left, right = (side.uniform_row_length for side in (actual, expected))
            same = left is right if left is None or right is None else int(left) == int(right)
            assert same, f"{where}: uniform_row_length {left} != {right}"


def _kind(value):
    if isinstance(value, Mapping):
        return "dict"
    if hasattr(value, "row_splits"):
        return "ragged"
    if hasattr(value, "dense_shape"):
        return "sparse"
    return "sequence" if isinstance(value, (list, tuple)) else "dense"


def _as_array(value):
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
        return value.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    if hasattr(value, "to_objects"):
        return value.to_objects()
    plain = value.numpy() if hasattr(value, "numpy") else value
    return np.array(plain, object) if isinstance(plain, bytes) else np.asarray(plain)


def _assert_same_array(actual, expected, where):
    assert actual.dtype == expected.dtype, f"{where}: dtype {actual.dtype} != {expected.dtype}"
    assert actual.shape == expected.shape, f"{where}: shape {actual.shape} != {expected.shape}"
    bits = np.ndarray.tolist if expected.dtype == object else np.ndarray.tobytes
    assert bits(actual) == bits(expected), f"{where}: {actual!r} != {expected!r}"
