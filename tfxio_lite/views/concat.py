"""Sources one after another."""

from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import View, call_text
from tfxio_lite.views.common_form import common_form, in_common_form


class Concat(View):
    kind = "concat"
    converts_to_new_buffers = True

    def __init__(self, parents: Sequence[Source]) -> None:
        schema, self.layouts = common_form(parents)
        super().__init__(parents, schema, call_text(self.kind, parents))

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        return in_common_form(batch, self.schema_of(columns))
