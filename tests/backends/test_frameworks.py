"""NumPy, PyTorch and JAX: dtypes never change, and a returned array belongs to its caller."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings

import tfxio_lite as tl
from tests.conversion.shortcuts import sparse_array
from tests.strategies import DTYPES, assert_same_value, batches, random_array
from tfxio_lite.backends.frameworks import backend
from tfxio_lite.errors import DataError, MissingDependencyError, UnknownNameError


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture(scope="module")
def jax():
    return pytest.importorskip("jax", reason="JAX is not installed")


def assert_round_trip(batch, framework):
    options = {"type_specs": batch.specs, "generic_sparse_tensor_names": batch.generic}
    tensors = tl.from_arrow(tl.to_arrow(batch.tensors, **options), framework)
    assert_same_value(tensors, batch.tensors)
    assert_same_value(tl.from_arrow(tl.to_arrow(tensors, **options), "numpy"), batch.tensors)


@settings(max_examples=60)
@given(batches(nested=True))
def test_torch_round_trip(torch, batch):
    assert_round_trip(batch, "torch")


@settings(max_examples=15)
@given(batches(max_tensors=2))
def test_jax_round_trip_with_64_bits(jax, batch):
    with jax.enable_x64(True):
        assert_round_trip(batch, "jax")


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "string"])
def test_each_dtype_is_the_frameworks_own(torch, jax, dtype):
    array = random_array(np.random.default_rng(0), dtype, (3, 2))
    batch = tl.to_arrow({"x": array})
    tensor = tl.from_arrow(batch, "torch")["x"]
    assert tensor.dtype is getattr(torch, dtype)
    assert_same_value(tl.stack(tl.unbatch(tensor)), array)
    if dtype in ("int64", "uint64", "float64", "complex128"):
        with pytest.raises(DataError, match=f"tensor 'x': JAX would turn {dtype}.*jax_enable_x64"):
            tl.from_arrow(batch, "jax")
    else:
        tensor = tl.from_arrow(batch, "jax")["x"]
        assert isinstance(tensor, jax.Array)
        assert_same_value(tensor, array)


def test_jax_narrows_indices_only_when_all_fit(jax):
    def read(index):
        value = sparse_array([[0, index]], np.ones(1, np.float32), [1, -1])
        return tl.from_arrow(tl.to_arrow({"x": value}), "jax")["x"]

    assert read(2**31 - 1).indices.tolist() == [[0, 2**31 - 1]]
    with pytest.raises(DataError, match="tensor 'x': .*jax_enable_x64"):
        read(2**31)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_writing_to_a_result_alters_nothing_else(framework):
    pytest.importorskip(framework, reason=f"{framework} is not installed")
    tensors = {
        "dense": np.array([1, 2]),
        "ragged": tl.RaggedArray(np.array([3, 4]), np.array([0, 1, 2]), 1),
        "sparse": sparse_array([[1, 1]], [5], [2, 2]),
    }
    batch = tl.to_arrow(tensors)
    first, second = (tl.from_arrow(batch, framework) for _ in range(2))
    for array in (first["dense"], *first["ragged"][:2], *first["sparse"]):
        array[...] = 99
    assert_same_value([second, tl.from_arrow(batch, framework)], [tensors, tensors])


def test_torch_inputs_are_copied_whatever_their_layout(torch):
    matrix = torch.tensor([[0.0, 1.0], [2.0, 0.0]])
    tensors = {
        "grad": matrix.clone().requires_grad_(),
        "view": matrix.T,
        "shared": matrix,
        "coo": matrix.to_sparse(),
        "nested": torch.nested.nested_tensor([matrix[0], matrix[1, :1]], layout=torch.jagged),
    }
    batch = tl.to_arrow(tensors)
    matrix.zero_()
    assert batch.to_pydict() == {
        "coo$values": [[1], [2]],
        "coo$index0": [[1], [0]],
        "grad": [[0, 1], [2, 0]],
        "nested": [[0, 1], [2]],
        "shared": [[0, 1], [2, 0]],
        "view": [[0, 2], [1, 0]],
    }


def test_torch_tensors_with_no_column_form(torch):
    spec = {"x": tl.DenseSpec([None], "float32")}
    with pytest.raises(DataError, match="tensor 'x'.*not a supported dtype"):
        tl.to_arrow({"x": torch.ones(1, dtype=torch.float8_e5m2)}, spec)
    with pytest.raises(DataError, match="tensor 'x'.*hybrid"):
        tl.to_arrow({"x": torch.ones(2, 2).to_sparse(1)})


def test_choosing_a_framework(monkeypatch):
    batch = pa.record_batch({"x": [1]})
    assert tl.from_arrow(batch, "arrow") is batch
    with pytest.raises(UnknownNameError, match="Did you mean 'torch'"):
        tl.from_arrow(batch, "pytorch")
    backend.cache_clear()
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(MissingDependencyError, match="pip install 'jax'"):
        tl.from_arrow(batch, "jax")
