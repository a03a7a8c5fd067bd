"""A format, the columns chosen from it, and the tensors that they hold."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.types import with_wide_dictionaries
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.metadata.inference import apply_defaults, infer_layouts
from tfxio_lite.metadata.layout import Layouts, select
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.tensors.values import splits_of


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """What every reader works from. A TFXIO is a thin public face on one of these.

    Attributes:
        declared: the serialized TensorRepresentations that a TFMD Schema gave, to be handed back
            as they came.
    """

    format: Format
    columns: tuple[str, ...]
    layouts: Layouts
    declared: Mapping[str, bytes] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, format: Format, layouts: Layouts | None = None) -> "Source":
        """Return all of a format's columns. Without `layouts`, the schema gives the tensors."""
        if layouts is None:
            layouts = infer_layouts(format.schema, format.has_nulls)
        return cls(format, tuple(format.schema.names), layouts)

    @classmethod
    def represented(cls, format: Format, representations: Mapping[str, Any]) -> "Source":
        """Return all of a format's columns, with the tensors of these TensorRepresentations."""
        from tfxio_lite.metadata.representations import from_representations

        layouts = from_representations(format.schema, representations)
        declared = {name: each.SerializeToString() for name, each in representations.items()}
        return cls(format, tuple(format.schema.names), layouts, declared)

    def representations(self) -> dict[str, Any]:
        from tfxio_lite.metadata.representations import Representation, to_representations

        return {
            name: Representation.FromString(self.declared[name]) if name in self.declared else own
            for name, own in to_representations(self.layouts).items()
        }

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """The schema of every batch. It describes the tensors, so that `from_arrow` agrees."""
        whole = self.format.schema
        chosen = [whole.field(name) for name in self.columns]
        fields = [field.with_type(with_wide_dictionaries(field.type)) for field in chosen]
        return stamp(pa.schema(fields, whole.metadata), self.layouts.values())

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        """The fragments that hold rows."""
        return [fragment for fragment in self.format.fragments if fragment.num_rows]

    @functools.cached_property
    def row_starts(self) -> np.ndarray:
        """The first row of each fragment, then the number of rows."""
        return splits_of([fragment.num_rows for fragment in self.fragments])

    @property
    def num_rows(self) -> int:
        return int(self.row_starts[-1])

    def read(self, fragment: Fragment, columns: Sequence[str] | None = None) -> pa.RecordBatch:
        """Return a fragment's rows, with all the chosen columns or with some of them."""
        batch = self.format.read(fragment, self.columns if columns is None else columns)
        if batch.num_rows != fragment.num_rows:
            raise DataError(
                f"{batch.num_rows} rows were read where {fragment.num_rows} were counted. If the "
                "file has changed, open the dataset again.",
                origin=fragment.path,
            )
        if columns is None:
            return self.described(batch)
        return _in_schema(batch, pa.schema(map(self.schema.field, columns)))

    def described(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Give a batch of the chosen columns this source's types and metadata."""
        return _in_schema(batch, self.schema)

    def scan(self) -> Iterator[pa.RecordBatch]:
        """Yield all rows in order, one fragment at a time."""
        return map(self.read, self.fragments)

    def project(self, tensor_names: Iterable[str]) -> "Source":
        """Keep these tensors, and only the columns that they need."""
        layouts = select(self.layouts, self._with_tensor_forms(tensor_names))
        needed = {column for layout in layouts.values() for column in layout.columns}
        columns = tuple(column for column in self.columns if column in needed)
        return dataclasses.replace(self, columns=columns, layouts=layouts)

    def choose(self, names: Iterable[str]) -> "Source":
        """Keep these tensors or columns, in this order."""
        columns: dict[str, None] = {}
        own = set(self.columns)
        for name in self._with_tensor_forms(names):
            if name in own and name not in self.layouts:
                columns[name] = None
                continue
            try:
                chosen = select(self.layouts, [name]).values()
            except KeyError:
                valid = dict.fromkeys([*self.layouts, *self.columns])
                raise unknown_name("column", name, valid) from None
            columns.update((column, None) for layout in chosen for column in layout.columns)
        layouts = {
            name: layout
            for name, layout in self.layouts.items()
            if all(column in columns for column in layout.columns)
        }
        return dataclasses.replace(self, columns=tuple(columns), layouts=layouts)

    def _with_tensor_forms(self, names: Iterable[str]) -> list[str]:
        if isinstance(names, str):
            raise ArgumentError(f"Expected a list of names. Write [{names!r}].")
        if not isinstance(names, Iterable):
            raise ArgumentError(f"Expected a list of names, not {names!r:.60}.")
        names = list(names)
        used = {column for layout in self.layouts.values() for column in layout.columns}
        formless = set(self.columns).difference(used, self.layouts)
        for name in names:
            if name in formless:
                raise DataError(
                    f"column {name!r} holds {self.schema.field(name).type}, and has no tensor "
                    "form. Leave it out, or cast it first.",
                    origin=self.format.description,
                )
        return names

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Source":
        declared = {name: data for name, data in self.declared.items() if name not in defaults}
        layouts = apply_defaults(self.layouts, defaults)
        return dataclasses.replace(self, layouts=layouts, declared=declared)

    def locate(self, row: int, column: str) -> tuple[str, int]:
        """Return the file that a cell came from, and its row there."""
        index = int(np.searchsorted(self.row_starts, row, side="right")) - 1
        return self.format.locate(self.fragments[index], row - int(self.row_starts[index]), column)

    def located(self, error: DataError, row: int) -> DataError:
        """Return an error about a tensor in this source's `row`, naming its file and row there."""
        layout = self.layouts.get(error.tensor or "")
        path, in_file = self.locate(row, layout.values[0] if layout else self.columns[0])
        return error.located(origin=path, row=in_file)


def _in_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    # Arrow casts the columns whose type differs, which are the narrow dictionaries.
    return pa.RecordBatch.from_arrays(batch.columns, schema=schema) if len(schema) else batch


def source_of(tfxio: Any) -> Source:
    """Return the source behind a TFXIO."""
    if isinstance(tfxio, Source):
        return tfxio
    if not hasattr(type(tfxio), "_source") or not isinstance(tfxio._source, Source):
        raise ArgumentError(
            f"Expected a source, not {type(tfxio).__name__}. Open it with tl.open_dataset."
        )
    return tfxio._source
