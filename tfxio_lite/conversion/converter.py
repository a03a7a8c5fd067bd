"""Batches of tensors to RecordBatches."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.backends.frameworks import framework_of, neutral_spec, unwrap
from tfxio_lite.conversion.codecs.dense_group import DenseGroup
from tfxio_lite.conversion.codecs.protocol import Codec, codec_for
from tfxio_lite.conversion.examples.cells import snapshot
from tfxio_lite.conversion.examples.encoder import encode_column
from tfxio_lite.errors import ArgumentError, DataError, Error, SpecMismatchError, also, unknown_name
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.tensors.dtypes import dtype_name
from tfxio_lite.tensors.nesting import KeyPath, flatten, name_of
from tfxio_lite.tensors.specs import RaggedSpec, SparseSpec, Spec
from tfxio_lite.typing import SpecLike, Specs, TensorLike

if TYPE_CHECKING:
    from tfxio_lite.metadata.representations import TensorRepresentations


class TensorsToRecordBatchConverter:
    """Turns dicts of batched tensors into RecordBatches of `large_list` columns.

    Args:
        type_specs: a dict of batched specs, ours or TensorFlow's. Dicts may nest.
        options: how sparse tensors and open sizes are laid out.

    Raises:
        ArgumentError: a spec cannot be stored, or `options` is not valid.

    >>> import numpy as np, tfxio_lite as tl
    >>> converter = TensorsToRecordBatchConverter({"x": tl.DenseSpec([None, 2], "int64")})
    >>> converter.convert({"x": np.array([[1, 2], [3, 4]])}).to_pydict()
    {'x': [[1, 2], [3, 4]]}
    """

    @dataclasses.dataclass(frozen=True)
    class Options:
        """How tensors are laid out.

        Attributes:
            sparse_tensor_value_column_name_template: names the column of a generic sparse tensor's
                values.
            sparse_tensor_index_column_name_template: names the column of its indices in each
                dimension.
            generic_sparse_tensor_names: rank-2 sparse tensors whose indices are to be stored.
            record_shapes: add a `name$shape` column where a dense or generic sparse spec leaves a
                size open.
        """

        sparse_tensor_value_column_name_template: str = "{tensor_name}$values"
        sparse_tensor_index_column_name_template: str = "{tensor_name}$index{index}"
        generic_sparse_tensor_names: Collection[str] = frozenset()
        record_shapes: bool = False

    def __init__(self, type_specs: Specs, options: Options = Options()) -> None:
        self._specs = {
            path: _checked_spec(path, spec) for path, spec in flatten(type_specs).items()
        }
        if not isinstance(options, self.Options):
            raise ArgumentError(
                f"options must be TensorsToRecordBatchConverter.Options(...), not {options!r:.80}."
            )
        if isinstance(options.generic_sparse_tensor_names, str):
            raise ArgumentError("generic_sparse_tensor_names is a set of names, not one string.")
        layouts = [_layout(path, spec, options) for path, spec in self._specs.items()]
        self._layouts = by_name(sorted(layouts, key=lambda layout: layout.name))
        self._codecs = [codec_for(layout) for layout in self._layouts.values()]
        self._group = DenseGroup(self._codecs)
        self._batch_sizes = [self._specs[layout.path].shape[0] for layout in self._layouts.values()]
        self._schema = stamp(_plain_schema(self._codecs), self._layouts.values())

    def arrow_schema(self) -> pa.Schema:
        """Return the schema of every batch. Its field metadata describes the tensors."""
        return self._schema

    def tensor_representations(self) -> "TensorRepresentations":
        """Return the representations with which a TensorAdapter gives the tensors back."""
        from tfxio_lite.metadata.representations import to_representations

        return to_representations(self._layouts)

    def convert(self, tensors: Mapping[str, Any]) -> pa.RecordBatch:
        """Convert eager tensors, NumPy, PyTorch or JAX arrays, or the result of `Session.run`.

        Args:
            tensors: a batch of each tensor that has a spec, and of no other.

        Returns:
            A RecordBatch of `arrow_schema()`.

        Raises:
            SpecMismatchError: a tensor's kind, dtype, shape or number of rows does not fit.
            DataError: a value cannot be stored exactly.
        """
        leaves = flatten(tensors)
        if leaves.keys() != self._specs.keys():
            wrong = self._wrong_names(leaves)
            raise wrong if len(leaves) == len(self._specs) else also(AssertionError, wrong)
        ready = self._group.encode(leaves)
        columns: list[pa.Array] = []
        rows = 0
        for codec, batch_size in zip(self._codecs, self._batch_sizes, strict=True):
            layout = codec.layout
            column = ready.get(layout.path)
            try:
                encoded = _encode(codec, leaves[layout.path]) if column is None else [column]
            except DataError as error:
                raise error.located(tensor=layout.name) from None
            except ArgumentError as error:
                raise SpecMismatchError(str(error), layout.name) from None
            earlier_rows, rows = rows, len(encoded[0])
            if batch_size is not None and rows != batch_size:
                problem = f"it has {rows} rows, but its spec fixes {batch_size}. Declare None."
                raise SpecMismatchError(problem, layout.name)
            if rows != earlier_rows and columns:
                first = self._codecs[0].layout.name
                problem = f"it has {rows} rows, but {first!r} has {earlier_rows}. They must agree."
                raise SpecMismatchError(problem, layout.name)
            columns += encoded
        return make_batch(columns, self._schema, 0)

    def _wrong_names(self, leaves: Mapping[KeyPath, TensorLike]) -> Error:
        for path in leaves.keys() - self._specs.keys():
            return unknown_name("tensor", name_of(path), self._layouts)
        missing = min(map(name_of, self._specs.keys() - leaves.keys()))
        return SpecMismatchError("it has a spec but no value. Add it, or drop the spec.", missing)


def _encode(codec: Codec, tensor: TensorLike) -> list[pa.Array]:
    if type(tensor) is list or type(tensor) is tuple:
        return encode_column(codec, snapshot(tensor))
    value, spec = unwrap(tensor), codec.layout.spec
    if not isinstance(value, codec.value_types):
        raise SpecMismatchError(f"a {type(tensor).__name__} does not fit the spec {spec}.")
    if value.dtype != spec.dtype and framework_of(tensor) == "tf":
        raise SpecMismatchError(
            f"its dtype is {dtype_name(value.dtype)}, but the spec says {dtype_name(spec.dtype)}. "
            "Declare the dtype that it has, or use tf.cast."
        )
    return codec.encode(value)


def _checked_spec(path: KeyPath, declared: SpecLike) -> Spec:
    try:
        spec = neutral_spec(declared)
    except ArgumentError as error:
        raise ArgumentError(f"Tensor {name_of(path)!r}: {error}") from None
    if not spec.shape:
        raise ArgumentError(
            f"Tensor {name_of(path)!r}: specs include the batch dimension, so a scalar in each "
            "row has the shape [None], not []."
        )
    return spec


def _layout(path: KeyPath, spec: Spec, options: TensorsToRecordBatchConverter.Options) -> Layout:
    name, row_shape = name_of(path), spec.shape[1:]
    spec = spec.with_shape((None, *row_shape))
    shape_column = f"{name}$shape" if options.record_shapes and None in row_shape else None
    if isinstance(spec, RaggedSpec):
        if None in spec.inner_shape:
            raise ArgumentError(
                f"Tensor {name!r}: {spec} leaves a dense inner size open. Give that size, or "
                "raise ragged_rank to cover it."
            )
        # Flattening a dimension of size 0 would lose the row lengths.
        return Layout(
            path, "ragged", spec, (name,), inner_lists=0 in spec.inner_shape, null_free=True
        )
    if not isinstance(spec, SparseSpec):
        if None in row_shape and not shape_column:
            raise ArgumentError(
                f"Tensor {name!r}: {spec} leaves a size open. Give it, or pass "
                "Options(record_shapes=True)."
            )
        return Layout(path, "dense", spec, (name,), shape_column=shape_column, null_free=True)
    if len(row_shape) == 1 and name not in options.generic_sparse_tensor_names:
        return Layout(path, "varlen", spec, (name,), null_free=True)
    try:
        values = options.sparse_tensor_value_column_name_template.format(tensor_name=name)
        indices = tuple(
            options.sparse_tensor_index_column_name_template.format(tensor_name=name, index=axis)
            for axis in range(len(row_shape))
        )
    except (LookupError, ValueError) as error:
        raise ArgumentError(
            f"A column name template is malformed ({error!r}). It may use {{tensor_name}} and, "
            "for indices, {index}."
        ) from None
    return Layout(path, "sparse", spec, (values,), indices, shape_column, null_free=True)


def _plain_schema(codecs: list[Codec]) -> pa.Schema:
    types: dict[str, pa.DataType] = {}
    for codec in codecs:
        for column, column_type in zip(codec.layout.columns, codec.column_types(), strict=True):
            if column in types:
                raise ArgumentError(
                    f"Tensor {codec.layout.name!r} needs the column {column!r}, which is taken. "
                    "Rename a tensor, or change the column name templates."
                )
            types[column] = column_type
    return pa.schema(types.items())
