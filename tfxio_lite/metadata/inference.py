"""The tensor form of each column of an Arrow schema, whoever wrote it."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.types import is_binary_like, is_list_like, list_levels, plain_type
from tfxio_lite.errors import ArgumentError, DataError, LimitError, unknown_name
from tfxio_lite.limits import MAX_NESTING
from tfxio_lite.metadata.layout import Layout, Layouts, by_name
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.dtypes import STRING, dtype_of_storage
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec


def require_distinct_names(schema: pa.Schema) -> None:
    for name, count in collections.Counter(schema.names).most_common(1):
        if count > 1:
            raise DataError(f"two columns are named {name!r}. Rename one of them.")


def element_dtype(arrow_type: pa.DataType) -> np.dtype | None:
    """Return the dtype that holds every value of an element type, or None if there is none.

    Times are counts of their own unit, and decimals are their digits as text.
    """
    arrow_type = plain_type(arrow_type)
    if is_binary_like(arrow_type) or pa.types.is_decimal(arrow_type):
        return STRING
    if pa.types.is_null(arrow_type):
        return np.dtype(np.float32)  # What TensorFlow gives an empty list.
    if pa.types.is_temporal(arrow_type) and not pa.types.is_interval(arrow_type):
        return np.dtype(f"int{arrow_type.bit_width}")
    return dtype_of_storage(arrow_type)


def tensor_shape(arrow_type: pa.FixedShapeTensorType) -> list[int]:
    """Return the logical shape of a `fixed_shape_tensor`, whose `shape` is the physical one."""
    physical = arrow_type.shape
    return [physical[axis] for axis in arrow_type.permutation or range(len(physical))]


def infer_layouts(schema: pa.Schema, has_nulls: Callable[[str], bool]) -> Layouts:
    """Return the tensors that the schema describes, and a tensor for each other column.

    `has_nulls` is asked only about columns whose kind depends on it. Columns with no tensor form
    are left out.
    """
    names = schema.names
    require_distinct_names(schema)
    stamped = stamped_layouts(schema)
    taken = {column for layout in stamped for column in layout.columns}
    order = {name: position for position, name in enumerate(names)}
    inferred = [
        layout
        for field in schema
        if field.name not in taken
        for layout in _column_layouts(field, has_nulls)
    ]
    uses = collections.Counter(layout.name for layout in stamped + inferred)
    layouts = stamped + [_bracketed(each) if uses[each.name] > 1 else each for each in inferred]
    return by_name(sorted(layouts, key=lambda layout: order[layout.values[0]]))


def _bracketed(layout: Layout) -> Layout:
    """Field `b` of struct `a` is called `a[b]` where something else is called `a.b`."""
    column, *fields = layout.values
    return dataclasses.replace(layout, path=(column + "".join(f"[{name}]" for name in fields),))


def apply_defaults(layouts: Layouts, defaults: Mapping[str, object]) -> Layouts:
    """Make each named tensor dense, with a value for its null rows."""
    changed = dict(layouts)
    for name, default in defaults.items():
        if name not in layouts:
            raise unknown_name("tensor in `defaults`", name, layouts)
        layout = layouts[name]
        if layout.kind == "varlen":
            scalar = DenseSpec([None], layout.spec.dtype)
            layout = dataclasses.replace(layout, kind="dense", spec=scalar, null_free=False)
        if layout.kind != "dense" or layout.shape_column is not None:
            raise ArgumentError(
                f"{name!r} is {layout.spec}, so it takes no default: only a scalar or fixed-shape "
                "column does. To fill ragged rows, use the loader's `pad`."
            )
        changed[name] = layout.with_default(default)
    return changed


def _column_layouts(field: pa.Field, has_nulls: Callable[[str], bool]) -> Iterator[Layout]:
    name = field.name
    sizes, element = list_levels(field.type)
    dtype = element_dtype(element)
    if dtype is None or None in sizes:
        yield from _ragged_layouts((name,), field.type, [])
    elif not sizes and (pa.types.is_null(element) or has_nulls(name)):
        yield Layout((name,), "varlen", SparseSpec([None, None], dtype), (name,))
    else:
        shape = [None, *_with_tensor_shape(sizes, field.type)]
        yield Layout((name,), "dense", DenseSpec(shape, dtype), (name,))


def _with_tensor_shape(sizes: list[int | None], arrow_type: pa.DataType) -> list[int | None]:
    """Unfold the last list size, if that list is the storage of a `fixed_shape_tensor`."""
    while is_list_like(arrow_type):
        arrow_type = arrow_type.value_type
    if sizes and isinstance(arrow_type, pa.FixedShapeTensorType):
        return [*sizes[:-1], *tensor_shape(arrow_type)]
    return sizes


def _ragged_layouts(
    path: tuple[str, ...], arrow_type: pa.DataType, outer_sizes: list[int | None]
) -> Iterator[Layout]:
    own_sizes, element = list_levels(arrow_type)
    sizes = outer_sizes + own_sizes
    if len(path) + len(sizes) > MAX_NESTING:
        raise LimitError(f"column {path[0]!r} is nested more than {MAX_NESTING} deep; flatten it.")
    if pa.types.is_struct(element):
        for child in element:
            yield from _ragged_layouts((*path, child.name), child.type, sizes)
        return
    dtype = element_dtype(element)
    if dtype is None:
        return
    open_levels = [level + 1 for level, size in enumerate(sizes) if size is None]
    ragged_rank = max([1, len(outer_sizes), *open_levels])
    inner = _with_tensor_shape(sizes[ragged_rank:], arrow_type)
    spec = RaggedSpec([None] * (ragged_rank + 1) + inner, dtype, ragged_rank)
    yield Layout((".".join(path),), "ragged", spec, path, inner_lists=bool(inner))
