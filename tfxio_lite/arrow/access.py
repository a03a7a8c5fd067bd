"""The one way into an array's buffers.

A list's `.values` ignores its slice, a null list may cover real values, and a struct's `.field()`
ignores the parent's nulls. The functions here account for all three.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.types import holds, is_list_like, plain_type, without_views

_NO_ROWS = np.zeros(1, np.int64)
_LEVELS = (
    pa.ExtensionArray,
    pa.StructArray,
    pa.ListArray,
    pa.LargeListArray,
    pa.FixedSizeListArray,
)
_WRAPPERS = (pa.ChunkedArray, pa.ExtensionArray, pa.DictionaryArray, pa.RunEndEncodedArray)


def plain_array(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one array without wrappers. A permuted tensor's elements come in logical order."""
    while isinstance(array, _WRAPPERS):
        if isinstance(array, pa.ChunkedArray):
            array = concat(array.chunks) if array.num_chunks else empty_array(array.type)
        elif isinstance(array, pa.ExtensionArray):
            is_permuted = getattr(array.type, "permutation", None)
            array = _in_logical_order(array) if is_permuted else array.storage
        elif isinstance(array, pa.DictionaryArray):
            array = take(array.dictionary, array.indices)
        else:
            import pyarrow.compute as pc

            array = pc.run_end_decode(array)
    if isinstance(array, pa.MapArray):
        return _over(array, plain_type(array.type), array.values)
    return array


def _in_logical_order(tensors: pa.ExtensionArray) -> pa.Array:
    storage, tensor_type = tensors.storage, tensors.type
    rows, size = len(storage), storage.type.list_size
    physical = (np.arange(rows * size) + storage.offset * size).reshape(rows, *tensor_type.shape)
    logical = physical.transpose(0, *(axis + 1 for axis in tensor_type.permutation))
    values = take(storage.values, from_numpy(np.ascontiguousarray(logical), pa.int64()))
    validity = validity_of(storage)
    return pa.Array.from_buffers(pa.list_(values.type, size), rows, [validity], -1, 0, [values])


def take(array: pa.Array, indices: pa.Array) -> pa.Array:
    """Gather items. Arrow cannot gather string views, so bare ones come back as large strings."""
    if isinstance(array, pa.RunEndEncodedArray):
        import pyarrow.compute as pc

        return pc.run_end_encode(take(plain_array(array), indices), array.type.run_end_type)
    if holds(array.type, _is_grid) and _is_sliced(array):
        array = concat([array, array[:0]])  # Arrow gathers the wrong items of sliced grids.
    try:
        return array.take(indices)
    except pa.ArrowNotImplementedError:
        if not isinstance(array, _LEVELS):
            return array.cast(without_views(array.type)).take(indices)
    return _take_level(array, indices)


def _is_grid(data_type: pa.DataType) -> bool:
    """Return whether this is a fixed-size list with other fixed-size lists in it."""
    is_fixed = pa.types.is_fixed_size_list
    return is_fixed(data_type) and holds(data_type.value_type, is_fixed)


def _is_sliced(array: pa.Array) -> bool:
    """Return whether the array, or one nested in it, starts after its buffers do."""
    if isinstance(array, pa.ExtensionArray):
        return _is_sliced(array.storage)
    if isinstance(array, pa.StructArray):
        return array.offset > 0 or any(map(_is_sliced, _children(array)))
    return array.offset > 0 or (hasattr(array, "values") and _is_sliced(array.values))


def _take_level(array: pa.Array, indices: pa.Array) -> pa.Array:
    """Let Arrow gather one level over its items' positions, and then gather the items."""

    def items(child: pa.Array, positions: pa.Array) -> pa.Array:
        taken = take(child, positions)
        return taken if taken.type == child.type else taken.cast(child.type)

    if isinstance(array, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(array.type, items(array.storage, indices))
    if isinstance(array, pa.StructArray):
        bare = pa.Array.from_buffers(pa.struct([]), len(array), [validity_of(array)], -1, 0, [])
        validity = validity_of(bare.take(indices))
        children = [items(child, indices) for child in _children(array)]
        return pa.Array.from_buffers(array.type, len(indices), [validity], -1, 0, children)
    if isinstance(array, pa.FixedSizeListArray):
        over_positions = pa.list_(pa.int64(), array.type.list_size)
    else:
        is_large = isinstance(array, pa.LargeListArray)
        over_positions = pa.large_list(pa.int64()) if is_large else pa.list_(pa.int64())
    positions = from_numpy(np.arange(len(array.values)), pa.int64())
    lists = _over(array, over_positions, positions).take(indices)
    return _over(lists, array.type, items(array.values, lists.values.fill_null(0)))


def concat(arrays: Sequence[pa.Array]) -> pa.Array:
    """Join one or more arrays of one type."""
    if len(arrays) == 1:
        return arrays[0]
    try:
        return pa.concat_arrays(arrays)
    except pa.ArrowInvalid:
        return pa.concat_arrays([with_nulls_in_indices(array) for array in arrays])


def with_nulls_in_indices(array: pa.Array) -> pa.Array:
    """Return the same rows with no null among any dictionary's values, which Arrow cannot join."""
    if not holds(array.type, pa.types.is_dictionary):
        return array
    if not isinstance(array, pa.DictionaryArray):
        return _with_children(array, with_nulls_in_indices)
    if not array.dictionary.null_count:
        return array
    nulls = null_mask(array.dictionary)
    codes = pa.array(np.cumsum(~nulls) - 1, mask=nulls).take(array.indices)
    values = take(array.dictionary, from_numpy(np.flatnonzero(~nulls), pa.int64()))
    return pa.DictionaryArray.from_arrays(
        codes.cast(array.type.index_type),
        values.cast(array.type.value_type),
        ordered=array.type.ordered,
    )


def empty_array(data_type: pa.DataType) -> pa.Array:
    """Return no rows. `pa.nulls` alone makes an invalid array where a run-end type is nested."""
    is_run_end = pa.types.is_run_end_encoded
    if is_run_end(data_type) or not holds(data_type, is_run_end):
        return pa.nulls(0, data_type)
    if isinstance(data_type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(data_type, empty_array(data_type.storage_type))
    children = [empty_array(data_type.field(index).type) for index in range(data_type.num_fields)]
    buffers = [None] + [pa.py_buffer(bytes(8))] * (data_type.num_buffers - 1)
    return pa.Array.from_buffers(data_type, 0, buffers, 0, 0, children)


def _with_children(array: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply a change that keeps types and lengths to what lies one level down."""
    if isinstance(array, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(array.type, change(array.storage))
    if isinstance(array, pa.StructArray):
        children = [change(child) for child in _children(array)]
        return pa.Array.from_buffers(array.type, len(array), [validity_of(array)], -1, 0, children)
    if not is_list_like(array.type) and not isinstance(array, pa.MapArray):
        return array
    return _over(array, array.type, change(array.values))


def _over(lists: pa.Array, list_type: pa.DataType, values: pa.Array) -> pa.Array:
    """Return the same offsets and nulls over other values."""
    own_buffers = lists.buffers()[: lists.type.num_buffers]
    return pa.Array.from_buffers(list_type, len(lists), own_buffers, -1, lists.offset, [values])


def _children(structs: pa.Array) -> list[pa.Array]:
    return [structs.field(index) for index in range(structs.type.num_fields)]


def validity_of(array: pa.Array) -> pa.Buffer | None:
    """Return a validity bitmap that starts at the array's first row, if it has nulls."""
    return _validity(null_mask(array)) if array.null_count else None


def null_mask(array: pa.Array) -> np.ndarray:
    """Return True for each null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    return ~_bits(array.buffers()[0], array.offset, len(array))


def to_numpy(array: pa.Array, dtype: np.dtype) -> np.ndarray:
    """Return a view of fixed-width values (a copy for bool). The caller has checked for nulls."""
    count = len(array)
    if not count:
        return np.empty(0, dtype)
    if dtype.kind == "b":
        return _bits(array.buffers()[1], array.offset, count)
    return np.frombuffer(array.buffers()[1], dtype, count, array.offset * dtype.itemsize)


def from_numpy(values: np.ndarray, data_type: pa.DataType) -> pa.Array:
    """Wrap the elements of a C-contiguous array without a copy, and without importing pandas."""
    count = values.size
    if values.dtype.kind == "b":
        values = np.packbits(values, axis=None, bitorder="little")
    return pa.Array.from_buffers(data_type, count, [None, pa.py_buffer(values)], 0)


def aligned_empty(shape: tuple[int, ...], dtype: type | np.dtype = np.int64) -> np.ndarray:
    """Return a new array from Arrow's pool, which reuses memory and aligns it for TensorFlow."""
    return np.ndarray(shape, dtype, pa.allocate_buffer(math.prod(shape) * np.dtype(dtype).itemsize))


def string_offsets(strings: pa.Array, dtype: type = np.int64) -> np.ndarray:
    """Return where each string starts in the data buffer, and where the last one ends."""
    if not len(strings):
        return np.zeros(1, dtype)
    first = strings.offset * np.dtype(dtype).itemsize
    return np.frombuffer(strings.buffers()[1], dtype, len(strings) + 1, first)


def list_parts(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Return int64 offsets that start at 0, and exactly the values that they index.

    A null row is empty. A column of scalars acts as lists of one value, or of none where null.
    """
    if type(array) is pa.LargeListArray:
        offset_dtype: type = np.int64
    elif type(array := plain_array(array)) in (pa.ListArray, pa.LargeListArray):
        offset_dtype = np.int32 if type(array) is pa.ListArray else np.int64
    else:
        return _parts_without_offsets(array)
    rows = len(array)
    if not rows:
        return _NO_ROWS.copy(), array.values.slice(0, 0)
    first = array.offset * (8 if offset_dtype is np.int64 else 4)
    offsets: np.ndarray = np.frombuffer(array.buffers()[1], offset_dtype, rows + 1, first)
    if offset_dtype is np.int32:
        offsets = offsets.astype(np.int64)
    if array.null_count:
        lengths, nulls = np.diff(offsets), null_mask(array)
        if lengths[nulls].any():
            lengths[nulls] = 0
            return _offsets_of(lengths), array.flatten()
    start, stop = offsets.item(0), offsets.item(rows)
    values = array.values
    if start:
        return offsets - start, values.slice(start, stop - start)
    return offsets, values if len(values) == stop else values.slice(0, stop)


def below_lists(array: pa.Array, levels: list[np.ndarray]) -> pa.Array:
    """Return the values below all list levels, and append each level's offsets to `levels`."""
    while is_list_like((array := plain_array(array)).type):
        offsets, array = list_parts(array)
        levels.append(offsets)
    return array


def _parts_without_offsets(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    if isinstance(array, (pa.ListViewArray, pa.LargeListViewArray)):
        sizes = array.sizes
        lengths = to_numpy(sizes, np.dtype(f"int{sizes.type.bit_width}"))
        return _offsets_of(lengths * ~null_mask(array)), array.flatten()
    is_list = is_list_like(array.type)
    size = array.type.list_size if is_list else 1
    if not array.null_count:
        return uniform_offsets(len(array), size), array.flatten() if is_list else array
    offsets = _offsets_of(~null_mask(array) * size)
    if is_list:
        return offsets, array.flatten()
    return offsets, take(array, from_numpy(np.flatnonzero(~null_mask(array)), pa.int64()))


def struct_field(array: pa.Array, name: str) -> pa.Array:
    """Return a struct's child, null wherever the struct is."""
    index = array.type.get_field_index(name)
    return array.flatten()[index] if array.null_count else array.field(index)


def large_list(
    list_type: pa.DataType, offsets: np.ndarray, values: pa.Array, nulls: np.ndarray | None = None
) -> pa.Array:
    """Wrap valid, contiguous int64 offsets and values without a copy."""
    buffers = [None if nulls is None else _validity(nulls), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(list_type, len(offsets) - 1, buffers, -1, 0, [values])


def uniform_offsets(rows: int, size: int) -> np.ndarray:
    """Return the read-only offsets of `rows` lists of one size."""
    return _uniform(rows, size)[0]


def uniform_offset_buffer(rows: int, size: int) -> pa.Buffer:
    return _uniform(rows, size)[1]


def is_uniform(offsets: np.ndarray, size: int) -> bool:
    """Return whether every list has `size` values."""
    rows = len(offsets) - 1
    return offsets.item(rows) == rows * size and _uniform(rows, size)[1].equals(
        pa.py_buffer(offsets)
    )


def uniform_lists(
    numbers: np.ndarray, list_type: pa.DataType, element_type: pa.DataType, size: int
) -> pa.Array:
    """Wrap the rows of a C-contiguous array, each of `size` numbers, without a copy."""
    rows = len(numbers)
    values = pa.Array.from_buffers(element_type, rows * size, [None, pa.py_buffer(numbers)], 0)
    return pa.Array.from_buffers(list_type, rows, [None, _uniform(rows, size)[1]], 0, 0, [values])


def uniform_numbers(lists: pa.Array, dtype: np.dtype, size: int) -> np.ndarray | None:
    """Return a view of a `large_list`'s numbers, if it is whole, uniform and without nulls."""
    rows, values = len(lists), lists.values
    if not rows or lists.offset or lists.null_count or values.null_count:
        return None
    _, offsets, _, data = lists.buffers()
    expected = _uniform(rows, size)[1]
    if offsets.size != expected.size:
        offsets = offsets.slice(0, expected.size)
    if not offsets.equals(expected):
        return None
    return np.frombuffer(data, dtype, rows * size, values.offset * dtype.itemsize)


def _uniform(rows: int, size: int) -> tuple[np.ndarray, pa.Buffer]:
    return _shared_offsets(rows, size) if rows <= 1 << 18 else _new_offsets(rows, size)


def _new_offsets(rows: int, size: int) -> tuple[np.ndarray, pa.Buffer]:
    offsets = np.arange(rows + 1, dtype=np.int64) * size
    offsets.flags.writeable = False
    return offsets, pa.py_buffer(offsets)


_shared_offsets = functools.lru_cache(maxsize=32)(_new_offsets)


def _offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([_NO_ROWS, np.cumsum(lengths, dtype=np.int64)])


def _validity(nulls: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(~nulls, bitorder="little"))


def _bits(buffer: pa.Buffer, offset: int, count: int) -> np.ndarray:
    skipped = offset % 8
    packed = np.frombuffer(buffer, np.uint8, (skipped + count + 7) // 8, offset // 8)
    return np.unpackbits(packed, count=skipped + count, bitorder="little")[skipped:].view(bool)
