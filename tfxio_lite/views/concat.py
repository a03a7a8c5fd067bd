"""Sources one after another."""

import functools
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.views.combined import CombinedFormat, common_form, in_common_form


class ConcatFormat(CombinedFormat):
    def __init__(self, inputs: Sequence[Source]) -> None:
        super().__init__("concat", inputs)
        self._schema, self.layouts = common_form(inputs)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        return [
            fragment._replace(locator=(position, fragment))
            for position, source in enumerate(self._inputs)
            for fragment in source.fragments
        ]

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        position, inner = fragment.locator
        batch = self._inputs[position].read(inner, columns)
        return in_common_form(batch, pa.schema([self._schema.field(name) for name in columns]))

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        position, inner = fragment.locator
        return self._inputs[position].format.locate(inner, row, column)
