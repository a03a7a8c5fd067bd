"""A source's rows, with a function's result merged into each."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.errors import ArgumentError, UnknownNameError, unknown_name
from tfxio_lite.metadata.layout import Layouts, by_name, select
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.typing import Specs
from tfxio_lite.views.base import View, part_of
from tfxio_lite.views.mapping.columns import FunctionColumns
from tfxio_lite.views.mapping.identity import digest_of

# A fragment is cut where the function's dense tensors, such as decoded images, would outgrow this.
_MOST_ADDED_BYTES = 64 << 20


def mapped(
    source: Source,
    function: Callable[[Any], object],
    *,
    drop: str | Iterable[str],
    per_example: bool,
    type_specs: Specs | None,
    fingerprint: str | None,
) -> Source:
    """Check the arguments of `TFXIO.map`, and return its source."""
    dropped = list(drop) if isinstance(drop, Iterable) and not isinstance(drop, str) else [drop]
    if not all(isinstance(name, str) for name in dropped):
        raise ArgumentError(f"drop needs a list of names, not {drop!r:.60}.")
    if not isinstance(fingerprint, str | None):
        raise ArgumentError(f"fingerprint must be a string, not {fingerprint!r:.60}.")
    # Before the first call, which may fill a cache that the function refers to.
    identity = ["digest", digest_of(function)] if fingerprint is None else ["named", fingerprint]
    made = FunctionColumns(
        source, function, per_example=per_example, type_specs=type_specs, ignored=dropped
    )
    columns, layouts = _merged(source, made)
    for name in dropped:
        is_known = name in made.met_ignored or name in source.columns
        if not (is_known or _tensors_of(name, source.layouts | layouts)):
            raise unknown_name("name in `drop`", name, {**layouts, **dict.fromkeys(columns)})
        columns, layouts = _without(_tensors_of(name, layouts), [name], columns, layouts)
    if not columns:
        raise ArgumentError("map would leave no columns. Drop fewer, or return some.")
    given = [list(source.columns), list(source.layouts)]  # A projection keeps its fingerprint.
    view = Map(source, made, columns, [*identity, bool(per_example), given])
    declared = {
        name: data
        for name, data in source.declared.items()
        if layouts.get(name) is source.layouts.get(name)
    }
    return Source(view, view.columns, layouts, declared)


def _merged(source: Source, made: FunctionColumns) -> tuple[list[str], Layouts]:
    """Return the columns and tensors. A new one stands where the one that it replaces stood."""
    new_columns = [column for layout in made.layouts.values() for column in layout.columns]
    taken = {*new_columns, *map(str, made.replaced)}  # A struct's key is its column's name.
    replaced = [
        name
        for name, layout in source.layouts.items()
        if layout.path[0] in made.replaced or not taken.isdisjoint(layout.columns)
    ]
    kept_columns, kept = _without(replaced, taken, list(source.columns), source.layouts)
    columns = dict.fromkeys([*source.columns, *new_columns])
    layouts = {**source.layouts, **made.layouts}
    return (
        [name for name in columns if name in kept_columns or name in new_columns],
        by_name(each for name, each in layouts.items() if name in kept or name in made.layouts),
    )


def _tensors_of(name: str, layouts: Layouts) -> list[str]:
    """Return the tensors that a tensor's, a nested dict's or a column's name stands for."""
    try:
        return list(select(layouts, [name]))
    except UnknownNameError:
        return [key for key, layout in layouts.items() if name in layout.columns]


def _without(
    tensors: Sequence[str], also: Iterable[str], columns: list[str], layouts: Layouts
) -> tuple[list[str], Layouts]:
    """Leave out these tensors. Their columns and those in `also` go, unless others need them."""
    kept = {name: layout for name, layout in layouts.items() if name not in tensors}
    gone = {*also, *(column for name in tensors for column in layouts[name].columns)}
    gone.difference_update(column for layout in kept.values() for column in layout.columns)
    return [name for name in columns if name not in gone], kept


class Map(View):
    """The function is called only where one of its columns is read."""

    kind = "map"
    converts_to_new_buffers = True

    def __init__(
        self, parent: Source, made: FunctionColumns, columns: Sequence[str], recipe: list[Any]
    ) -> None:
        self._made, self._own = made, frozenset(made.schema.names)
        fields = [(made if name in self._own else parent).schema.field(name) for name in columns]
        super().__init__([parent], pa.schema(fields, parent.schema.metadata))
        self.recipe, self.columns = recipe, tuple(columns)

    def _calls_for(self, columns: Sequence[str]) -> bool:
        """A function that gave the first rows nothing may yet change later ones: an error."""
        return not self._own or not self._own.isdisjoint(columns)

    def parent_columns(self, columns: Sequence[str]) -> Sequence[str]:
        return self.parents[0].columns if self._calls_for(columns) else columns

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        if not self._calls_for(columns):
            return batch
        # This copies. The function may keep a TensorFlow tensor whose memory the result shares.
        made = pa.concat_batches([self._made(batch)])
        arrays = dict(zip(self.parents[0].columns, batch.columns, strict=True))
        arrays |= zip(made.schema.names, made.columns, strict=True)
        schema = self.schema if columns == self.columns else self.schema_of(columns)
        return make_batch([arrays[name] for name in columns], schema, batch.num_rows)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        specs = [layout.spec for layout in self._made.layouts.values() if layout.kind == "dense"]
        added = sum(
            math.prod(size or 1 for size in spec.shape[1:]) * spec.dtype.itemsize for spec in specs
        )
        most_rows = max(_MOST_ADDED_BYTES // max(added, 1), 1)
        parts = [
            part_of(0, whole, range(start, min(start + most_rows, whole.num_rows)))
            for whole in self.parents[0].fragments
            for start in range(0, whole.num_rows, most_rows)
        ]
        return [part._replace(num_bytes=part.num_bytes + added * part.num_rows) for part in parts]
