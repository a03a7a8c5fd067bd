"""Examples copied as they come, until they make a RecordBatch."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.conversion.examples import Example, ExampleEncoder, snapshot_example
from tfxio_lite.conversion.packing import MISFITS, Misfit, Packing, is_packable, packs
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import stamped_layouts

_FULL_ROWS, _FULL_BYTES = 4096, 4 << 20
# Weighing an example costs as much as encoding it, so small ones are sampled. The stride is a
# prime, which no regular pattern of sizes is likely to share.
WEIGHING_STRIDE, SMALL_BYTES = 31, 32 << 10
_OBJECT_BYTES = 32


class ExampleBuffer:
    """Packs a feature's cells until one does not fit. From then on they take the general way.

    An error's `row` counts the examples since the last `take`.

    Args:
        schema: a converter's.
        never_packed: names of tensors that take the general way from the start.
        repair: gives another form of an example, to be tried if its own does not fit.

    Attributes:
        refused: after an error, the example's cells that were not packed.
    """

    def __init__(
        self,
        schema: pa.Schema,
        never_packed: Collection[str] = (),
        repair: Callable[[Example], Example] | None = None,
    ) -> None:
        self._schema, self._repair = schema, repair
        layouts = stamped_layouts(schema)
        self._names = dict.fromkeys(layout.path[0] for layout in layouts).keys()
        self._parts: list[Any] = []
        self._rests: list[Example] = []
        self._encoded: list[pa.RecordBatch] = []
        self.rows = self._encoded_rows = self._bytes = self._next_weighed = 0
        self.refused: Example = {}
        self._plan([x for x in layouts if x.name not in never_packed and is_packable(x)])

    def _plan(self, packed: list[Layout]) -> None:
        self._packed, self._packing = packed, Packing(packed)
        self._packers = self._packing.packers
        names = {layout.name for layout in packed}
        self._rest_names = [name for name in self._names if name not in names]
        rest = pa.schema(field for field in self._schema if field.name not in names)
        self._general = ExampleEncoder(rest)

    def add(self, example: Any) -> bool:
        """Copy an example, and return whether it is time to `take`."""
        parts, names = self._parts, self._names
        try:
            # Where every feature is packed, a stray name shows in the example's length.
            if self._packers and not (
                type(example) is dict
                and (example.keys() <= names if self._rest_names else len(example) == len(names))
            ):
                raise Misfit
            for pack in self._packers:
                parts.append(pack(example))
        except MISFITS:
            del parts[(self.rows - self._encoded_rows) * len(self._packers) :]
            self._replan(example)
            parts += [pack(example) for pack in self._packers]
        if self._rest_names:
            self._rests.append(self._copy_rest(example))
        self.rows += 1
        return self.rows > self._next_weighed and self._is_full()

    def take(self) -> pa.RecordBatch:
        """Return the examples, and start afresh."""
        self._encode()
        batch, self._encoded = concat_batches(self._encoded, self._schema), []
        self.rows = self._encoded_rows = self._bytes = self._next_weighed = 0
        return batch

    def _replan(self, example: Any) -> None:
        """Stop packing the features whose cells in this example do not fit."""
        is_plain = type(example) is dict and example.keys() <= self._names
        packed = [layout for layout in self._packed if is_plain and packs(layout, example)]
        try:
            for pack in Packing(packed).packers:
                pack(example)
        except MISFITS:  # Each float fits alone, but NumPy's and Python's are mixed.
            packed = [layout for layout in packed if layout.spec.dtype.kind != "f"]
        if len(packed) < len(self._packed):
            self._encode()
            self._plan(packed)

    def _copy_rest(self, example: Any) -> Example:
        if self._packed:
            example = {name: example.get(name) for name in self._rest_names}
        try:
            return snapshot_example(example, 0)
        except DataError as error:
            raise error.located(origin=None, row=self.rows) from None

    def _is_full(self) -> bool:
        latest = self._parts[len(self._parts) - len(self._packers) :] + self._rests[-1:]
        weight = sum(map(weight_of, latest))
        stride = WEIGHING_STRIDE if weight < SMALL_BYTES else 1
        self._bytes += weight * stride
        self._next_weighed = min(self._next_weighed + stride, _FULL_ROWS - 1)
        return self._bytes >= _FULL_BYTES or self.rows >= _FULL_ROWS

    def _encode(self) -> None:
        if self.rows == self._encoded_rows:
            return
        try:
            named = self._packing.columns(self._parts) | self._general_columns()
        except DataError as error:
            row = error.row or 0
            self.refused = self._rests[row] if self._rests else {}
            raise error.located(row=self._encoded_rows + row) from None
        columns = [named[name] for name in self._schema.names]
        self._encoded.append(pa.RecordBatch.from_arrays(columns, schema=self._schema))
        self._encoded_rows = self.rows
        self._parts.clear()
        self._rests.clear()

    def _general_columns(self) -> dict[str, pa.Array]:
        if not self._rests:
            return {}
        try:
            batch = self._general.encode(self._rests)
        except SpecMismatchError:
            if self._repair is None:
                raise
            batch = self._general.encode([*map(self._repair, self._rests)])
        return dict(zip(batch.schema.names, batch.columns, strict=True))


def weight_of(cell: Any) -> int:
    """Return about how many bytes an example, or one of its cells, takes in memory."""
    if isinstance(cell, np.ndarray):
        return weight_of(cell.ravel().tolist()) if cell.dtype == object else cell.nbytes + 100
    if isinstance(cell, (bytes, str)):
        return len(cell) + _OBJECT_BYTES
    if isinstance(cell, dict):
        return sum(map(weight_of, cell.values())) + _OBJECT_BYTES
    if isinstance(cell, list) and cell and isinstance(cell[0], (int, float)):
        return len(cell) * _OBJECT_BYTES
    if isinstance(cell, (list, tuple)):
        sample = cell[:: len(cell) // 8 + 1]
        return sum(map(weight_of, sample)) * len(cell) // max(1, len(sample)) + _OBJECT_BYTES
    return _OBJECT_BYTES
