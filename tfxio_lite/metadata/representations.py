"""Layouts to and from TFMD TensorRepresentations."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow.types import list_levels
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.metadata.inference import element_dtype
from tfxio_lite.metadata.layout import Layout, Layouts, by_name
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.dtypes import STRING, is_float
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec

Representation: TypeAlias = schema_pb2.TensorRepresentation
TensorRepresentations = dict[str, schema_pb2.TensorRepresentation]

_DEFAULT_DTYPES: dict[str, np.dtype] = {
    "float_value": np.dtype(np.float32),
    "int_value": np.dtype(np.int64),
    "uint_value": np.dtype(np.uint64),
    "bytes_value": STRING,
}


def to_representations(layouts: Mapping[str, Layout]) -> TensorRepresentations:
    return {name: _to_representation(layout) for name, layout in layouts.items()}


def from_representations(
    schema: pa.Schema, representations: Mapping[str, Representation]
) -> Layouts:
    """Plan each tensor. Where the schema's own description agrees, it adds what it knows."""
    stamped = {layout.values: layout for layout in stamped_layouts(schema)}
    return by_name(
        _from_representation(name, representation, schema, stamped)
        for name, representation in representations.items()
    )


def value_path(representation: Representation) -> tuple[str, ...]:
    """Return the column, and the struct fields below it, that hold a tensor's elements."""
    kind = representation.WhichOneof("kind")
    if kind is None:
        raise ArgumentError("A TensorRepresentation is empty. Set one of its four kinds.")
    if kind == "ragged_tensor":
        return tuple(representation.ragged_tensor.feature_path.step)
    if kind == "sparse_tensor":
        return (representation.sparse_tensor.value_column_name,)
    return (getattr(representation, kind).column_name,)


def source_paths(representation: Representation) -> list[tuple[str, ...]]:
    """Return the paths of a tensor's indices, values and row lengths."""
    if representation.WhichOneof("kind") is None:
        return []
    values = value_path(representation)
    indices = [(name,) for name in representation.sparse_tensor.index_column_names]
    lengths = [
        (*values[:-1], part.row_length)
        for part in representation.ragged_tensor.partition
        if part.HasField("row_length")
    ]
    return [*indices, values, *lengths]


def _to_representation(layout: Layout) -> Representation:
    representation, spec = Representation(), layout.spec
    sizes = [-1 if size is None else size for size in spec.shape[1:]]
    if isinstance(spec, RaggedSpec):
        ragged = representation.ragged_tensor
        ragged.feature_path.step.extend(layout.values)
        narrow = spec.row_splits_dtype == np.int32
        ragged.row_partition_dtype = Representation.INT32 if narrow else Representation.INT64
        for part in (*layout.partitions, *(() if layout.inner_lists else spec.inner_shape)):
            key = "row_length" if isinstance(part, str) else "uniform_row_length"
            ragged.partition.add(**{key: part})
    elif layout.kind == "varlen":
        representation.varlen_sparse_tensor.column_name = layout.values[0]
    elif layout.kind == "sparse":
        sparse = representation.sparse_tensor
        sparse.value_column_name = layout.values[0]
        sparse.index_column_names.extend(layout.indices)
        for size in sizes:
            sparse.dense_shape.dim.add(size=size)
    else:
        dense = representation.dense_tensor
        dense.column_name = layout.values[0]
        for size in sizes:
            dense.shape.dim.add(size=size)
        if layout.default is not None and spec.dtype.kind != "c":
            field, element = _default_field(spec.dtype), layout.default_element
            plain = {"float_value": float, "bytes_value": bytes}.get(field, int)
            setattr(dense.default_value, field, plain(element))
    return representation


def _default_field(dtype: np.dtype) -> str:
    if dtype == STRING:
        return "bytes_value"
    return "float_value" if is_float(dtype) else "uint_value" if dtype.kind == "u" else "int_value"


def _from_representation(
    name: str,
    representation: Representation,
    schema: pa.Schema,
    stamped: Mapping[tuple[str, ...], Layout],
) -> Layout:
    path = value_path(representation)
    depth, element = _element_type(name, schema, path)
    known = stamped.get(path)
    if known is not None and _to_representation(known) == representation:
        return known if known.name == name else dataclasses.replace(known, path=(name,))
    default_field = representation.dense_tensor.default_value.WhichOneof("kind")
    dtype = element_dtype(element) if known is None else known.spec.dtype
    if pa.types.is_null(element) and default_field:
        dtype = _DEFAULT_DTYPES[default_field]
    if dtype is None:
        raise ArgumentError(
            f"Tensor {name!r}: column {'.'.join(path)!r} holds {element}, which has no tensor "
            "form. For a struct, name one of its fields in a ragged tensor's feature_path."
        )
    kind = representation.WhichOneof("kind")
    if kind == "ragged_tensor":
        layout = _ragged(name, representation.ragged_tensor, path, depth, dtype)
        for part in layout.partitions:
            if isinstance(part, str):
                _require_integers(name, schema, (*path[:-1], part))
    elif kind == "dense_tensor":
        layout = _dense(name, representation.dense_tensor, dtype)
    elif depth > 1:
        raise ArgumentError(f"Tensor {name!r}: column {path[0]!r} is nested. Read it as ragged.")
    elif kind == "varlen_sparse_tensor":
        layout = Layout((name,), "varlen", SparseSpec([None, None], dtype), path)
    else:
        layout = _sparse(name, representation.sparse_tensor, dtype)
        for column in layout.indices:
            _require_integers(name, schema, (column,))
    return dataclasses.replace(layout, path=known.path) if known and known.name == name else layout


def _dense(
    name: str, dense: schema_pb2.TensorRepresentation.DenseTensor, dtype: np.dtype
) -> Layout:
    sizes = [dim.size for dim in dense.shape.dim]
    if any(size < 0 for size in sizes):
        raise ArgumentError(
            f"Tensor {name!r}: the dense shape {sizes} has an open size, and no column records it. "
            "Give every size, or read the column as ragged."
        )
    layout = Layout((name,), "dense", DenseSpec([None, *sizes], dtype), (dense.column_name,))
    field = dense.default_value.WhichOneof("kind")
    return layout.with_default(getattr(dense.default_value, field)) if field else layout


def _sparse(
    name: str, sparse: schema_pb2.TensorRepresentation.SparseTensor, dtype: np.dtype
) -> Layout:
    indices = tuple(sparse.index_column_names)
    sizes = [None if dim.size < 0 else dim.size for dim in sparse.dense_shape.dim]
    if len(sizes) != len(indices):
        raise ArgumentError(
            f"Tensor {name!r} has {len(indices)} index columns but {len(sizes)} sizes in its "
            "dense_shape. Give one size for each column, and -1 where it is unknown."
        )
    spec = SparseSpec([None, *sizes], dtype)
    return Layout((name,), "sparse", spec, (sparse.value_column_name,), indices)


def _ragged(
    name: str,
    ragged: schema_pb2.TensorRepresentation.RaggedTensor,
    path: tuple[str, ...],
    depth: int,
    dtype: np.dtype,
) -> Layout:
    partitions: list[int | str] = [
        part.row_length if part.HasField("row_length") else part.uniform_row_length
        for part in ragged.partition
    ]
    if any(not isinstance(part, str) and part < 1 for part in partitions):
        raise ArgumentError(f"Tensor {name!r}: a uniform_row_length must be at least 1.")
    inner: list[int] = []
    while partitions and isinstance(partitions[-1], int):
        inner.insert(0, int(partitions.pop()))
    rank = max(depth, 1) + len(partitions)
    splits_dtype = "int32" if ragged.row_partition_dtype == Representation.INT32 else "int64"
    spec = RaggedSpec([*[None] * (rank + 1), *inner], dtype, rank, splits_dtype)
    return Layout((name,), "ragged", spec, path, partitions=tuple(partitions))


def _require_integers(name: str, schema: pa.Schema, path: tuple[str, ...]) -> None:
    _, element = _element_type(name, schema, path)
    if not (pa.types.is_integer(element) or pa.types.is_null(element)):
        raise ArgumentError(
            f"Tensor {name!r}: {'.'.join(path)!r} must hold integers, not {element}."
        )


def _element_type(name: str, schema: pa.Schema, path: Sequence[str]) -> tuple[int, pa.DataType]:
    """Return the number of list levels along a path, and the type at its end."""
    if not path:
        raise ArgumentError(f"Tensor {name!r} has an empty feature_path. Name its column.")
    depth = 0
    parent: pa.Schema | pa.DataType = schema
    for step in path:
        is_parent = isinstance(parent, (pa.Schema, pa.StructType))
        if not is_parent or parent.get_field_index(step) < 0:
            children = [field.name for field in parent] if is_parent else []
            raise unknown_name(f"column (for tensor {name!r})", step, children)
        sizes, parent = list_levels(parent.field(step).type)
        depth += len(sizes)
    return depth, parent
