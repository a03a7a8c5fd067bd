"""Which features of examples, or of dicts of batches, become tensors and which plain columns."""

import dataclasses
from typing import NamedTuple, Self

import pyarrow as pa

from tfxio_lite.arrow.types import same_meaning
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.errors import ArgumentError
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import Stamped, stamped_layouts
from tfxio_lite.tensors.nesting import nest

_NO_COLUMNS = pa.schema([])


class Forms(NamedTuple):
    """With neither a converter nor plain columns, the first rows will decide."""

    converter: TensorsToRecordBatchConverter | None = None
    plain: pa.Schema = _NO_COLUMNS

    @classmethod
    def of(cls, stored: Stamped) -> Self:
        """Return the forms that give a dataset's columns, however it was first written."""
        tensors = tensor_layouts(stored)
        return cls(
            _converter_for(tensors) if tensors else None, other_columns(stored.schema, tensors)
        )

    @property
    def schema(self) -> pa.Schema | None:
        """What an `ExampleBatcher` takes."""
        tensors = self.converter.arrow_schema() if self.converter else _NO_COLUMNS
        return pa.schema([*tensors, *self.plain]) if self.are_known else None

    @property
    def are_known(self) -> bool:
        return self.converter is not None or bool(len(self.plain))


def tensor_layouts(stored: Stamped) -> list[Layout]:
    """Return those of a dataset's tensors that a converter gives."""
    return [each for each in stored.layouts if each.null_free or _is_converted(each, stored.schema)]


def other_columns(schema: pa.Schema, tensors: list[Layout]) -> pa.Schema:
    """Return the names and types of the columns that hold none of these tensors."""
    taken = {column for layout in tensors for column in layout.columns}
    return pa.schema((field.name, field.type) for field in schema if field.name not in taken)


def _converter_for(layouts: list[Layout]) -> TensorsToRecordBatchConverter:
    return declared_converter(
        nest((layout.path, layout.spec) for layout in layouts),
        {layout.name for layout in layouts if layout.kind == "sparse"},
    )


def _is_converted(layout: Layout, schema: pa.Schema) -> bool:
    """Return whether a converter would lay out this tensor as it is stored."""
    try:
        made = _converter_for([layout]).arrow_schema()
    except ArgumentError:
        return False
    if stamped_layouts(made) != [dataclasses.replace(layout, null_free=True, default=None)]:
        return False
    return all(same_meaning(field.type, schema.field(field.name).type) for field in made)
