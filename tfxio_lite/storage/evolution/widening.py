"""A dense tensor has no null rows. One that gains some is widened, and its bytes stay as they are.

[None]           varlen, with at most one value in a row
[None, 2, 3]     ragged [None, None, 3]
"""

import dataclasses
import json

import msgspec
import pyarrow as pa

from tfxio_lite.arrow.types import list_levels
from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.meanings import meaning_of, with_meaning
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec

# The field metadata that keeps the dense shape, in which later writes may still give the tensor.
_KEY = b"tfxio_lite.dense_shape"


def widened(field: pa.Field, dense: Layout) -> tuple[pa.Field, Layout]:
    """Return a dense tensor's column and layout, in the form that allows null rows."""
    _, *row_shape = dense.spec.shape
    dtype, depth = dense.spec.dtype, len(list_levels(field.type)[0])
    is_lists = isinstance(field.type, (pa.LargeListType, pa.ListType))
    if row_shape and not (all(row_shape) and is_lists and depth in (1, len(row_shape))):
        remedy = "Store it as ragged" if dense.shape_column else "Give it a value in `defaults`"
        raise SpecMismatchError(
            f"some rows would lack it, but {dense.spec} has no null rows. {remedy}.", dense.name
        )
    field = field.with_metadata({**(field.metadata or {}), _KEY: json.dumps(dense.spec.shape)})
    if row_shape:
        spec = RaggedSpec([None, None, *row_shape[1:]], dtype, 1)
        return field, dataclasses.replace(dense, kind="ragged", spec=spec, inner_lists=depth > 1)
    field = with_meaning(field, msgspec.structs.replace(meaning_of(field), scalar=True))
    return field, dataclasses.replace(dense, kind="varlen", spec=SparseSpec([None, None], dtype))


def dense_spec_of(field: pa.Field, layout: Layout) -> DenseSpec | None:
    """Return the spec that a tensor had before it was widened, or None if it never was."""
    shape = (field.metadata or {}).get(_KEY)
    if shape is None or layout.kind == "dense":
        return None
    return DenseSpec(json.loads(shape), layout.spec.dtype)
