"""Constraints on the columns that make up a sparse or weighted feature, or a dense tensor."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.schema.domains import feature_type_of, numbers_of
from tfxio_lite.analysis.statistics.cells import Cells, array_cells
from tfxio_lite.metadata.tfmd_schema import is_live

Path = tuple[str, ...]


class Joint(NamedTuple):
    """Columns that hold equally many values in each row. The first `rank` hold indices.

    A dense tensor has one column, whose rows hold `size` values or none.
    """

    name: str
    parts: tuple[Path, ...]
    rank: int = 0
    dense_shape: tuple[int, ...] = ()
    is_sorted: bool = False
    size: int | None = None


class Breach(NamedTuple):
    kind: str
    description: str
    rows: np.ndarray


def sparse_joints(features: Iterable[schema_pb2.SparseFeature]) -> list[Joint]:
    joints = []
    for sparse in filter(is_live, features):
        indices = [index.name for index in sparse.index_feature]
        joint = _sparse(sparse.name, indices, sparse.value_feature.name, sparse.dense_shape)
        joints.append(joint._replace(is_sorted=sparse.is_sorted))
    return joints


def schema_joints(schema: schema_pb2.Schema) -> list[Joint]:
    """Return the tensors, sparse features and weighted features at a schema's top level."""
    joints = {}
    for group in schema.tensor_representation_group.values():
        for name, representation in sorted(group.tensor_representation.items()):
            if representation.HasField("sparse_tensor"):
                tensor = representation.sparse_tensor
                indices, values = tensor.index_column_names, tensor.value_column_name
                joints[name] = _sparse(name, indices, values, tensor.dense_shape)
            elif representation.HasField("dense_tensor"):
                dense = representation.dense_tensor
                shape = tuple(dim.size for dim in dense.shape.dim)
                if min(shape, default=0) >= 0:
                    joints[name] = Joint(name, ((dense.column_name,),), size=math.prod(shape))
    joints.update((joint.name, joint) for joint in sparse_joints(schema.sparse_feature))
    for weighted in schema.weighted_feature:
        parts = (tuple(weighted.feature.step), tuple(weighted.weight_feature.step))
        if all(parts) and is_live(schema_pb2.Feature(lifecycle_stage=weighted.lifecycle_stage)):
            joints[weighted.name] = Joint(weighted.name, parts)
    return list(joints.values())


def breaches(joint: Joint, arrays: Mapping[str, pa.Array], count: int) -> Iterator[Breach]:
    """Check `count` rows. A part that is not among the arrays has no values."""
    parts = [_cells_at(path, arrays, count) for path in joint.parts]
    lengths = [part.elements_per_row() for part in parts]
    if joint.size is not None:  # Whether a row may have no values is for `presence` to say.
        misfits = np.flatnonzero((lengths[0] != joint.size) & (lengths[0] > 0))
        yield Breach("shape", f"has rows that do not fit its {joint.size} values", misfits)
        return
    unequal = np.flatnonzero(np.ptp(lengths, axis=0))
    what = "indices and values" if joint.rank else "values and weights"
    yield Breach("shape", f"has {what} of unequal lengths", unequal)
    index_parts = parts[: joint.rank]
    for axis, part in enumerate(index_parts):
        size = joint.dense_shape[axis] if axis < len(joint.dense_shape) else 0
        wanted = f"integers from 0 to {size - 1}" if size > 0 else "integers from 0 up"
        description = f"has indices in {joint.parts[axis][0]!r} that are not {wanted}"
        yield Breach("domain", description, part.rows_of(np.flatnonzero(_are_outside(part, size))))
    if joint.is_sorted and index_parts and all(map(_holds_integers, index_parts)):
        rows = _unsorted_rows(index_parts, is_checked=np.ptp(lengths, axis=0) == 0)
        yield Breach("domain", "has indices that are not sorted", rows)


def _sparse(name: str, indices: Sequence[str], values: str, shape: schema_pb2.FixedShape) -> Joint:
    parts = tuple((part,) for part in (*indices, values))
    return Joint(name, parts, len(indices), tuple(dim.size for dim in shape.dim))


def _cells_at(path: Path, arrays: Mapping[str, pa.Array], count: int) -> Cells:
    absent = array_cells(pa.nulls(count, pa.list_(pa.int64())))
    if path[0] not in arrays:
        return absent
    for depth in range(1, len(path)):
        struct = array_cells(arrays[path[0]], path[1:depth]).elements.type
        if not pa.types.is_struct(struct) or struct.get_field_index(path[depth]) < 0:
            return absent
    return array_cells(arrays[path[0]], path[1:])


def _holds_integers(part: Cells) -> bool:
    return feature_type_of(part.elements.type) == schema_pb2.INT and not part.elements.null_count


def _are_outside(part: Cells, size: int) -> np.ndarray:
    is_outside = np.ones(len(part.elements), bool)
    if feature_type_of(part.elements.type) == schema_pb2.INT:
        present, positions = part.without_nulls()
        indices = numbers_of(present)
        is_wrong = (indices < 0) | (indices >= size) if size > 0 else indices < 0
        is_outside[slice(None) if positions is None else positions] = is_wrong
    return is_outside


def _unsorted_rows(index_parts: Sequence[Cells], is_checked: np.ndarray) -> np.ndarray:
    """Compare each index with the one before it in its row, axis by axis."""
    rows = np.repeat(np.flatnonzero(is_checked), index_parts[0].elements_per_row()[is_checked])
    is_tied = rows[1:] == rows[:-1]
    falls = np.zeros_like(is_tied)
    for part in index_parts:
        indices = numbers_of(part.elements)[np.repeat(is_checked, part.elements_per_row())]
        falls |= is_tied & (indices[1:] < indices[:-1])
        is_tied &= indices[1:] == indices[:-1]
    return rows[1:][falls]
