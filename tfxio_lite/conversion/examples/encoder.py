"""Examples, which are dicts of unbatched cells, to RecordBatches."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.objects import simpler
from tfxio_lite.conversion.codecs.protocol import Codec, codec_for
from tfxio_lite.conversion.examples.cells import IMMUTABLE_TYPES, Cell, snapshot
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError, unknown_name
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.nesting import KeyPath, name_of, nest

# An example whose cells are copies. Those that `packing` takes are checked by exact type.
Example = dict[str, Any]
# Feature names as the specs nest them. A leaf is None.
_Names = Mapping[str, "_Names | None"]


def snapshot_example(example: Mapping[str, object]) -> Example:
    """Copy an example as soon as it is yielded."""
    try:
        return {
            key: cell if type(cell) in IMMUTABLE_TYPES else snapshot(cell)
            for key, cell in example.items()
        }
    except AttributeError:
        if isinstance(example, Mapping):
            raise
        if isinstance(fields := simpler(example), dict):  # It is a dataclass.
            return snapshot_example(fields)
        problem = f"it is a {type(example).__name__}. Yield a dict of features."
        raise SpecMismatchError(problem) from None
    except (DataError, ArgumentError):
        for key, cell in example.items():
            try:
                snapshot(cell)
            except DataError as error:
                raise error.located(tensor=key, row=None) from None
            except ArgumentError as error:
                raise SpecMismatchError(str(error), key) from None
        raise


class ExampleEncoder:
    """Encodes snapshots of examples to the schema of a converter."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self._codecs = [codec_for(layout) for layout in stamped_layouts(schema)]
        self._tree = nest((codec.layout.path, None) for codec in self._codecs)

    def encode(self, examples: Sequence[Example]) -> pa.RecordBatch:
        """Return one batch. An error's `row` is the example's position in `examples`."""
        cells: dict[KeyPath, Sequence[Cell]] = {}
        _transpose(examples, self._tree, (), cells)
        columns = []
        for codec in self._codecs:
            try:
                columns += encode_column(codec, cells[codec.layout.path])
            except DataError as error:
                raise error.located(tensor=codec.layout.name) from None
        return make_batch(columns, self.schema, len(examples))


def encode_column(codec: Codec, cells: Sequence[Cell]) -> list[pa.Array]:
    """Encode one feature's cells. On an error, halve them until the first bad one is found."""
    try:
        return codec.encode_cells(cells)
    except DataError as error:
        if len(cells) <= 1:
            raise error.located(row=0) from None
        half = len(cells) // 2
        for start, part in ((0, cells[:half]), (half, cells[half:])):
            try:
                encode_column(codec, part)
            except DataError as inner:
                raise inner.located(row=start + (inner.row or 0)) from None
        raise


def _transpose(
    rows: Sequence[Cell], tree: _Names, prefix: KeyPath, cells: dict[KeyPath, Sequence[Cell]]
) -> None:
    """Collect each leaf's cells. A missing key, or a missing dict above it, gives None."""
    for (key, subtree), column in zip(tree.items(), _columns(rows, tree, prefix), strict=True):
        if subtree is None:
            cells[(*prefix, key)] = column
        else:
            _transpose(column, subtree, (*prefix, key), cells)


def _columns(rows: Sequence[Any], tree: _Names, prefix: KeyPath) -> list[Sequence[Cell]]:
    if len(tree) > 1 and set(map(type, rows)) == {dict} and set(map(len, rows)) == {len(tree)}:
        try:
            return list(zip(*map(operator.itemgetter(*tree), rows), strict=True))
        except KeyError:
            pass
    for position, row in enumerate(rows):
        if row is not None and not isinstance(row, dict):
            problem = f"{row!r:.60} stands where the specs have a dict of {sorted(tree)}."
            raise SpecMismatchError(problem, name_of(prefix), position)
        if row and not row.keys() <= tree.keys():
            extra = next(key for key in row if key not in tree)
            problem = f"{unknown_name('feature', extra, tree)} Give it a spec, or leave it out."
            raise SpecMismatchError(problem, name_of((*prefix, extra)), position)
    return [[row.get(key) if row else None for row in rows] for key in tree]
