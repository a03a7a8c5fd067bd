"""Sources side by side. Column `x` of input 1 becomes `1/x`, and its tensor's path `(1, "x")`."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.errors import ArgumentError
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.metadata.stamps import stamp, stamped_layouts
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import Fetch
from tfxio_lite.tensors.nesting import KeyPath
from tfxio_lite.views.base import call_text
from tfxio_lite.views.recut import Recut


class Zip(Recut):
    kind = "zip"

    def __init__(self, parents: Sequence[Source]) -> None:
        for position, source in enumerate(parents):
            if not source.layouts:  # The tuples would be a place short.
                raise ArgumentError(
                    f"Source {position} ({source.format.description}) has no tensors to zip. "
                    "Choose at least one column that has a tensor form."
                )
        schema = pa.schema(
            field.with_name(f"{position}/{field.name}")
            for position, source in enumerate(parents)
            for field in source.schema
        )
        super().__init__(parents, schema, call_text(self.kind, parents))
        self.layouts = by_name(
            moved(layout, (position, *layout.path), f"{position}/{{}}".format)
            for position, source in enumerate(parents)
            for layout in source.layouts.values()
        )

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        """Cut where the heaviest input is cut, so that it is decoded only once."""
        rows = min(source.num_rows for source in self.parents)
        heaviest = max(self.readers, key=lambda reader: reader.bytes_between(0, rows))
        edges = [start for start in heaviest.source.row_starts.tolist() if start < rows]
        return [
            Fragment(
                self.description,
                start,
                stop - start,
                sum(reader.bytes_between(start, stop) for reader in self.readers),
            )
            for start, stop in itertools.pairwise([*edges, rows])
        ]

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        start, stop = fragment.first_row, fragment.first_row + fragment.num_rows
        arrays: dict[str, pa.Array] = {}
        for position, reader in enumerate(self.readers):
            if own := [column for column in columns if _origin(column)[0] == position]:
                batch = reader.read(start, stop, [_origin(column)[1] for column in own])
                arrays.update(zip(own, batch.columns, strict=True))
        return make_batch(
            [arrays[name] for name in columns], self.schema_of(columns), fragment.num_rows
        )

    def fetches(
        self, fragment: Fragment, columns: Sequence[str], rows: np.ndarray | None = None
    ) -> Sequence[Fetch]:
        start, stop = fragment.first_row, fragment.first_row + fragment.num_rows
        origins, found = list(map(_origin, columns)), []
        for position, reader in enumerate(self.readers):
            if own := [name for at, name in origins if at == position]:
                found += reader.fetches(start, stop, own)
        return found

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        position, name = _origin(column)
        return self.parents[position].locate(fragment.first_row + row, name)


class Unzipper:
    """Splits a zipped source's RecordBatches into a tuple of its inputs'. Others pass through."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._inputs: list[tuple[list[int], Unzipper]] = []
        layouts = stamped_layouts(schema)
        for position in sorted({x.path[0] for x in layouts if isinstance(x.path[0], int)}):
            own = [i for i, name in enumerate(schema.names) if name.startswith(f"{position}/")]
            fields = [schema.field(i).with_name(_origin(schema.field(i).name)[1]) for i in own]
            described = [
                moved(layout, layout.path[1:], lambda column: _origin(column)[1])
                for layout in layouts
                if layout.path[0] == position
            ]
            self._inputs.append((own, Unzipper(stamp(pa.schema(fields), described))))

    @property
    def schema(self) -> pa.Schema | tuple[object, ...]:
        return tuple(inner.schema for _, inner in self._inputs) or self._schema

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch | tuple[object, ...]:
        if not self._inputs:
            return batch
        return tuple(
            inner(make_batch([batch.column(i) for i in own], inner._schema, batch.num_rows))
            for own, inner in self._inputs
        )


def _origin(column: str) -> tuple[int, str]:
    position, _, name = column.partition("/")
    return int(position), name


def moved(layout: Layout, path: KeyPath, rename: Callable[[str], str]) -> Layout:
    """Return the layout with another path, and other names for its columns."""
    is_top_level = len(layout.values) == 1
    return dataclasses.replace(
        layout,
        path=path,
        values=(rename(layout.values[0]), *layout.values[1:]),
        indices=tuple(map(rename, layout.indices)),
        shape_column=layout.shape_column and rename(layout.shape_column),
        partitions=tuple(
            rename(part) if isinstance(part, str) and is_top_level else part
            for part in layout.partitions
        ),
    )
