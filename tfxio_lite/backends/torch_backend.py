"""PyTorch tensors. Strings, which PyTorch lacks, stay NumPy object arrays."""

import numpy as np
import torch

from tfxio_lite.backends.numpy_backend import own_array
from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.tensors.dtypes import STRING, as_dtype
from tfxio_lite.tensors.values import Dense, RaggedArray, SparseArray, Value, map_arrays, splits_of
from tfxio_lite.typing import Tensor


def wrap(value: Value) -> Tensor:
    return map_arrays(value, _tensor, _tensor)


def _tensor(array: Dense) -> torch.Tensor | np.ndarray:
    owned = own_array(array)
    if owned.dtype == STRING:
        return owned
    if owned.dtype.kind == "V":
        return torch.from_numpy(owned.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(owned)


def unwrap(tensor: torch.Tensor) -> Value:
    tensor = tensor.detach().cpu()
    if tensor.is_nested:
        rows = tensor.unbind()
        if any(row.shape[1:] != rows[0].shape[1:] for row in rows):
            raise SpecMismatchError("a nested tensor may vary only in its second dimension.")
        return RaggedArray(_array(torch.cat(rows)), splits_of([len(row) for row in rows]))
    if tensor.layout == torch.strided:
        return _array(tensor)
    entries = tensor.to_sparse_coo().coalesce()
    if entries.dense_dim():
        raise SpecMismatchError("a hybrid sparse tensor has no column form. Make it fully sparse.")
    shape = np.array(entries.shape, np.int64)
    return SparseArray(_array(entries.indices().T), _array(entries.values()), shape)


def _array(tensor: torch.Tensor) -> np.ndarray:
    dtype = as_dtype(str(tensor.dtype).removeprefix("torch."))
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.view(torch.int16)
    return np.array(tensor.numpy(force=True), order="C").view(dtype)
