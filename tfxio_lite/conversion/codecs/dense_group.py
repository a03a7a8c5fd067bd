"""Many dense tensors of numbers at once.

A batch of scalars costs little but the calls that handle it, and a model may have hundreds of such
features. A group takes fewer calls than its codecs do. It gives nothing if any member is not
exactly as declared, and the codecs then convert or refuse each.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.backends.frameworks import backend, framework_of
from tfxio_lite.conversion.codecs.dense import DenseCodec
from tfxio_lite.conversion.codecs.protocol import Codec
from tfxio_lite.tensors.nesting import KeyPath
from tfxio_lite.typing import Tensor, TensorLike

# With fewer members, a group's own calls outweigh what it saves.
_MIN_MEMBERS = 4
# Reading a group copies it, so wide tensors stay out, and a large batch is left to the codecs.
_MAX_ROW_BYTES, _MAX_COPIED_BYTES = 32, 32 << 10

_format_and_shape = operator.attrgetter("format", "shape")


class _Plan(NamedTuple):
    """What each member has in a batch of so many rows. A form is a dtype's code and a shape."""

    rows: int
    forms: list[tuple[str, tuple[int, ...]]]
    counts: list[int]
    offsets: list[pa.Buffer]


class DenseGroup:
    """The narrow dense tensors among some codecs. Results are keyed by the tensors' paths."""

    def __init__(self, codecs: Sequence[Codec]) -> None:
        members = [c for c in codecs if isinstance(c, DenseCodec) and _is_narrow(c)]
        members = members if len(members) >= _MIN_MEMBERS else []
        self._paths = [codec.layout.path for codec in members]
        self._names = [codec.layout.columns[0] for codec in members]
        specs = [codec.layout.spec for codec in members]
        self._row_forms = [
            (spec.dtype.char, cast(tuple[int, ...], spec.shape[1:])) for spec in specs
        ]
        self._sizes = [codec.size for codec in members]
        self._types = [codec.column_types()[0] for codec in members]
        self._element_types = [list_type.value_type for list_type in self._types]
        self._schema = pa.schema(zip(self._names, self._types, strict=True))
        self._max_rows = _MAX_COPIED_BYTES // max(map(_row_bytes, members), default=1)
        self._last_plan = _Plan(-1, [], [], [])

    def encode(self, tensors: Mapping[KeyPath, TensorLike]) -> dict[KeyPath, pa.Array]:
        """Return the members' columns if all are TensorFlow's tensors as declared, or else none."""
        if not self._paths or framework_of(tensors[self._paths[0]]) != "tf":
            return {}
        views = backend("tf").views(list(map(tensors.__getitem__, self._paths)))
        if views is None or not views[0].ndim:
            return {}
        rows = len(views[0])
        _, forms, counts, offsets = self._plan(rows)
        if list(map(_format_and_shape, views)) != forms:
            return {}
        make, wrap = pa.Array.from_buffers, pa.py_buffer
        parts = zip(self._types, offsets, self._element_types, counts, views, strict=True)
        columns = [
            make(lists, rows, (None, splits), 0, 0, (make(items, count, (None, wrap(view)), 0),))
            for lists, splits, items, count, view in parts
        ]
        return dict(zip(self._paths, columns, strict=True))

    def decode(self, batch: pa.RecordBatch) -> dict[KeyPath, Tensor]:
        """Return the members as eager tensors if all their rows are whole, or else none."""
        rows = batch.num_rows
        if not self._paths or not 0 < rows <= self._max_rows:
            return {}
        try:
            chosen = batch.select(self._names)
        except KeyError:
            return {}
        if chosen.schema != self._schema:
            return {}
        # One call copies every column to aligned buffers that start at its first row.
        buffers = pa.concat_batches([chosen]).to_struct_array().buffers()
        _, forms, _, offsets = self._plan(rows)
        has_nulls = any(bitmap is not None for bitmap in buffers[1::2])
        if has_nulls or not all(map(pa.Buffer.equals, buffers[2::4], offsets)):
            return {}
        return dict(zip(self._paths, backend("tf").wrap_buffers(buffers[4::4], forms), strict=True))

    def _plan(self, rows: int) -> _Plan:
        plan = self._last_plan
        if plan.rows != rows:
            plan = self._last_plan = _Plan(
                rows,
                [(code, (rows, *shape)) for code, shape in self._row_forms],
                [rows * size for size in self._sizes],
                [access.uniform_offset_buffer(rows, size) for size in self._sizes],
            )
        return plan


def _row_bytes(codec: DenseCodec) -> int:
    return codec.size * codec.layout.spec.dtype.itemsize


def _is_narrow(codec: DenseCodec) -> bool:
    return codec.is_plain and _row_bytes(codec) <= _MAX_ROW_BYTES
