"""Examples copied as they come, until they make a RecordBatch."""

from collections.abc import Callable, Collection

import pyarrow as pa

from tfxio_lite.arrow.batches import concat_batches
from tfxio_lite.conversion.examples.encoder import Example, ExampleEncoder, snapshot_example
from tfxio_lite.conversion.examples.packing import MISFITS, Misfit, Packing, can_pack
from tfxio_lite.conversion.examples.weights import weight_of
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import stamped_layouts

FULL_ROWS, FULL_BYTES = 4096, 4 << 20
# Weighing an example costs more than copying it, so small ones are sampled. The stride is a
# prime, which no regular pattern of sizes is likely to share.
_WEIGHING_STRIDE, _SMALL_BYTES = 31, 32 << 10


class ExampleBuffer:
    """Packs a feature's cells until one does not fit. From then on they take the general way.

    An error's `row` counts the examples since the last `take`. One that is about the example being
    added leaves it out. Every other error drops all examples.

    Args:
        schema: a converter's.
        never_packed: names of tensors that take the general way from the start.
        repair: gives another form of an example, to be tried if its own does not fit.
        full_rows, full_bytes: when it is time to `take`.

    Attributes:
        names: the keys that an example may have.
        refused: after an error, a copy of the example; or None, if it is the one being added.
    """

    def __init__(
        self,
        schema: pa.Schema,
        never_packed: Collection[str] = (),
        repair: Callable[[Example], Example] | None = None,
        *,
        full_rows: int | None = None,
        full_bytes: float = FULL_BYTES,
    ) -> None:
        self._schema, self._repair = schema, repair
        self._full_rows, self._full_bytes = full_rows or FULL_ROWS, full_bytes
        layouts = stamped_layouts(schema)
        self.names = dict.fromkeys(str(layout.path[0]) for layout in layouts).keys()
        self._name_count = len(self.names)
        self.refused: Example | None = None
        self._plan([layout for layout in layouts if layout.name not in never_packed])
        self._clear()

    def _plan(self, to_pack: list[Layout]) -> None:
        self._packing = Packing(to_pack)
        self._adders, packed = self._packing.adders, self._packing.layouts
        names = {layout.name for layout in packed}
        self._rest_names = [name for name in self.names if name not in names]
        columns = {column for layout in packed for column in layout.columns}
        self._general = ExampleEncoder(pa.schema(f for f in self._schema if f.name not in columns))

    def _clear(self) -> None:
        self._packing.keep(0)
        self._rests: list[Example] = []
        self._encoded: list[pa.RecordBatch] = []
        self.rows = self._encoded_rows = self._bytes = self._next_weighed = 0

    def add(self, example: Example) -> bool:
        """Copy an example, and return whether it is time to `take`."""
        try:
            if self._rest_names:
                if self._adders and not self._is_plain(example):
                    raise Misfit
            # Where every feature is packed, a stray name shows in the example's length.
            elif type(example) is not dict or len(example) != self._name_count:
                raise Misfit
            for add in self._adders:
                add(example)
        except MISFITS:
            self._replan(example)
            for add in self._adders:
                add(example)
        if self._rest_names:
            self._rests.append(self._copy_rest(example))
        self.rows += 1
        return self.rows > self._next_weighed and self._is_full()

    def take(self) -> pa.RecordBatch:
        """Return the examples, and start afresh."""
        self._encode()
        batch = concat_batches(self._encoded, self._schema)
        self._clear()
        return batch

    @property
    def _unencoded_rows(self) -> int:
        return self.rows - self._encoded_rows

    def _is_plain(self, example: Example) -> bool:
        return type(example) is dict and example.keys() <= self.names

    def _replan(self, example: Example) -> None:
        """Stop packing the features whose cells in this example do not fit."""
        self._packing.keep(self._unencoded_rows)
        self._encode()
        is_plain = self._is_plain(example)
        packed = [each for each in self._packing.layouts if is_plain and can_pack([each], example)]
        if not can_pack(packed, example):  # Each fits alone, but NumPy's and Python's floats mix.
            packed = [layout for layout in packed if layout.spec.dtype.kind != "f"]
        self._plan(packed)

    def _copy_rest(self, example: Example) -> Example:
        if self._adders:
            example = {name: example.get(name) for name in self._rest_names}
        try:
            return snapshot_example(example)
        except DataError as error:
            self._packing.keep(self._unencoded_rows)
            self.refused = None
            raise error.located(row=self.rows) from None

    def _example(self, row: int) -> Example:
        return self._packing.example(row) | (self._rests[row] if self._rests else {})

    def _is_full(self) -> bool:
        weight = self._packing.last_weight() + weight_of(self._rests[-1] if self._rests else {})
        stride = _WEIGHING_STRIDE if weight < _SMALL_BYTES else 1
        self._bytes += weight * stride
        self._next_weighed = min(self._next_weighed + stride, self._full_rows - 1)
        return self._bytes >= self._full_bytes or self.rows >= self._full_rows

    def _encode(self) -> None:
        if not self._unencoded_rows:
            return
        try:
            named = self._columns()
        except DataError as error:
            self.refused = self._example(error.row or 0)
            row = self._encoded_rows + (error.row or 0)
            self._clear()
            raise error.located(row=row) from None
        columns = [named[name] for name in self._schema.names]
        self._encoded.append(pa.RecordBatch.from_arrays(columns, schema=self._schema))
        self._encoded_rows = self.rows
        self._packing.keep(0)
        self._rests.clear()

    def _columns(self) -> dict[str, pa.Array]:
        try:
            packed = self._packing.columns()
        except DataError:  # The general way tells which error is the first, and explains it.
            examples = [self._example(row) for row in range(self._unencoded_rows)]
            return self._general_columns(ExampleEncoder(self._schema), examples)
        return packed | self._general_columns(self._general, self._rests)

    def _general_columns(
        self, encoder: ExampleEncoder, examples: list[Example]
    ) -> dict[str, pa.Array]:
        if not examples:
            return {}
        try:
            batch = encoder.encode(examples)
        except SpecMismatchError:
            if self._repair is None:
                raise
            batch = encoder.encode([*map(self._repair, examples)])
        return dict(zip(batch.schema.names, batch.columns, strict=True))
