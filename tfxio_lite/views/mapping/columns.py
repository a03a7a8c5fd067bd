"""The columns that a function makes of a source's rows. It knows nothing of views."""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import concat_batches, make_batch
from tfxio_lite.arrow.types import is_list_like, plain_type
from tfxio_lite.conversion.codecs.protocol import codec_for
from tfxio_lite.conversion.examples.spec_inference import Inferred
from tfxio_lite.conversion.notebook import declared_converter, inferred_converter
from tfxio_lite.conversion.values.text import TextWitness
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.metadata.meanings import Meaning, meaning_of, with_meaning
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.take import first_rows
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.specs import SparseSpec
from tfxio_lite.typing import Specs
from tfxio_lite.views.mapping.calling import BatchCaller, ExampleCaller, Result, encode_value
from tfxio_lite.views.mapping.function import Function
from tfxio_lite.views.mapping.lazy_batch import Key

# One call's rows. More would only cost memory; with fewer, the cost of each call shows.
_CALL_ROWS = 8192
# Specs come from this many rows, or from the larger number where those do not tell them.
_FIRST_ROWS = (100, 4096)


class FunctionColumns:
    """Called with a batch of all the source's columns, it returns a batch of `schema`.

    Args:
        type_specs: of all that the function adds or changes. Without them it is called here, on
            the first rows.
        ignored: keys of its result that are not wanted.

    Attributes:
        schema: the new columns, and those of the source that the function may change.
        layouts: the new tensors.
        replaced: the keys of the source's that new tensors take the place of.
        met_ignored: the `ignored` keys that the function was seen to return.
    """

    def __init__(
        self,
        source: Source,
        function: Callable[[Any], object],
        *,
        per_example: bool = False,
        type_specs: Specs | None = None,
        ignored: Collection[str] = (),
    ) -> None:
        self._source, self._function = source, Function(function)
        kind = ExampleCaller if per_example else BatchCaller
        self._caller = kind(source, self._function, ignored)
        # What the first rows got back as it came keeps its type, even if later rows change it.
        self._handed_back: list[Key] = []
        if type_specs is None:
            keys, new = self._learn()
        else:
            keys, new = self._declare(type_specs, ignored)
        self._keys, layouts = keys, stamped_layouts(new)
        self.layouts = by_name(x for key in keys for x in layouts if x.path[0] == key)
        self.replaced = [key for key in keys if key in self._caller.columns]
        fields = {name: new.field(name) for x in self.layouts.values() for name in x.columns}
        if type_specs is not None or not per_example:
            fields |= {x.values[0]: self._as_before(x, new) for x in self.layouts.values()}
        kept = {name for key in self._handed_back for name in self._caller.columns[key]}
        fields |= {f.name: f for f in source.schema if f.name in kept and f.name not in fields}
        self.schema = pa.schema(fields.values())

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_encode"}

    # Learning the specs.

    def _declare(self, specs: Specs, ignored: Collection[str]) -> tuple[list[Key], pa.Schema]:
        """Return the new keys and their columns."""
        if not isinstance(specs, Mapping):
            raise ArgumentError(f"type_specs must be a dict of specs, not {specs!r:.60}.")
        self.met_ignored: set[Key] = {key for key in specs if key in ignored}
        wanted = {key: spec for key, spec in specs.items() if key not in ignored}
        # As in a write, a sparse tensor of rank 2 is varlen. Not so where the source's is generic.
        layouts = self._source.layouts.values()
        generic = [x.name for x in layouts if x.kind == "sparse" and x.path[0] in wanted]
        self._converter = declared_converter(wanted, generic)
        return list(wanted), self._converter.arrow_schema()

    def _learn(self) -> tuple[list[Key], pa.Schema]:
        """Return the new keys and their columns, from what the function makes of the first rows."""
        usual, most = _FIRST_ROWS
        batch = first_rows(self._source, usual)
        if not batch.num_rows and isinstance(self._caller, ExampleCaller):
            raise ArgumentError(
                f"The source has no rows to infer the specs of {self._function.name} from. Pass "
                "type_specs."
            )
        try:
            result = self._caller(batch)
            try:
                inferred = self._infer(result)
            except SpecMismatchError:  # Perhaps these rows gave only None or empty lists.
                if batch.num_rows < usual:
                    raise
                result = self._caller(batch := first_rows(self._source, most))
                inferred = self._infer(result)
            self._converter = inferred_converter(*inferred)
            schema = self._described(result, inferred, batch)
        except DataError as error:
            if not batch.num_rows:
                raise error.located(row=None) from error.__cause__
            raise self._source.located(error, error.row or 0) from error.__cause__
        self._handed_back, self.met_ignored = list(result.untouched), result.ignored
        return list(result.values), schema

    def _infer(self, result: Result) -> Inferred:
        with self._function.about_result():
            specs, varlen = self._caller.infer(result.values)
        for layout in self._source.layouts.values():
            spec = specs.get(layout.path)
            # A varlen tensor's width is that of its batch's longest row, so it is no evidence.
            if layout.kind == "varlen" and isinstance(spec, SparseSpec) and len(spec.shape) == 2:
                specs[layout.path] = spec.with_shape(layout.spec.shape)
                varlen.add(layout.path)
        return Inferred(specs, varlen)

    def _described(self, result: Result, inferred: Inferred, batch: pa.RecordBatch) -> pa.Schema:
        """Check the first result, and return its schema, which says what is text or a scalar."""
        if not result.values:
            return pa.schema([])
        with self._function.about_result():
            made = self._encode(result.values)
        self._require_rows(made.num_rows, batch)
        are_cells = [path for path in inferred.varlen if isinstance(result.values[path[0]], list)]
        witness = TextWitness.of(made.schema, are_cells)
        for tensors in self._caller.as_dicts(result.values):
            witness.see(tensors)
        return witness.marked(made).schema

    def _as_before(self, layout: Layout, new: pa.Schema) -> pa.Field:
        """Neither a batch nor a spec tells text from bytes, so what replaces text is text."""
        field, old = new.field(layout.values[0]), self._source.layouts.get(layout.name)
        if old is None:
            return field
        before, now = meaning_of(self._source.schema.field(old.values[0])), meaning_of(field)
        is_text = now.text or (before.text and layout.spec.dtype == STRING)
        is_scalar = now.scalar or (before.scalar and layout.kind == "varlen")
        return with_meaning(field, Meaning(is_text, is_scalar))

    # Making the columns.

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A `DataError` gives its row in the batch."""
        parts = []
        for start in range(0, batch.num_rows, _CALL_ROWS):
            rows = batch.slice(start, _CALL_ROWS) if batch.num_rows > _CALL_ROWS else batch
            try:
                parts.append(self._columns_of(rows))
            except DataError as error:
                raise error.located(row=start + (error.row or 0)) from error.__cause__
        return concat_batches(parts, self.schema)

    @functools.cached_property
    def _encode(self) -> Callable[[Mapping[Any, Any]], pa.RecordBatch]:
        return self._caller.encoder(self._converter)

    def _columns_of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        values = self._caller(batch, self.replaced).values
        columns: dict[str, pa.Array] = {}
        with self._function.about_result():
            if stray := [key for key in values if key not in (*self._keys, *self._handed_back)]:
                raise SpecMismatchError("it has no spec. Declare it in type_specs.", str(stray[0]))
            for key in self._handed_back:
                if key in values:
                    columns |= self._in_own_type(key, values[key])
            if self._keys:
                made = self._encode(self._declared(values, batch.num_rows))
                columns |= zip(made.schema.names, made.columns, strict=True)
        for column in columns.values():
            self._require_rows(len(column), batch)
        arrays = [columns[name] if name in columns else batch[name] for name in self.schema.names]
        return make_batch(arrays, self.schema, batch.num_rows)

    def _declared(self, values: Mapping[Key, Any], rows: int) -> dict[Key, Any]:
        """An example may leave a key out, which stands for None. A batch may not."""
        missing = [key for key in self._keys if key not in values]
        if missing and isinstance(self._caller, BatchCaller):
            raise SpecMismatchError("it is missing. Return it for every batch.", str(missing[0]))
        declared = {key: values[key] if key in values else [None] * rows for key in self._keys}
        for key, value in declared.items():
            layout = self.layouts.get(str(key))
            if layout and layout.kind == "ragged" and isinstance(value, np.ndarray) and value.ndim:
                declared[key] = list(value)  # This batch's rows happen to have one length.
        return declared

    def _in_own_type(self, key: Key, value: object) -> dict[str, pa.Array]:
        layout, schema = self._source.layouts.get(str(key)), self._source.schema
        if layout is not None and len(layout.values) == 1 and not layout.partitions:
            with contextlib.suppress(pa.ArrowException):
                try:
                    columns = encode_value(codec_for(layout), value)
                except DataError as error:
                    raise error.located(tensor=layout.name) from None
                return {
                    name: _as_type(column, schema.field(name).type)
                    for name, column in zip(layout.columns, columns, strict=True)
                }
        raise SpecMismatchError(
            "it came back unchanged in the first rows, and its new values do not fit its column. "
            "Declare it in type_specs, or give it another name.",
            str(key),
        )

    def _require_rows(self, rows: int, batch: pa.RecordBatch) -> None:
        if rows != batch.num_rows:
            raise DataError(
                f"the function {self._function.name} returned {rows} rows for the "
                f"{batch.num_rows} from here. It must keep the row count: leave rows out with "
                "filter, and join or cut them with pack.",
                row=0,
            )


def _as_type(lists: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Cast a codec's column. Where the type is a scalar's, an empty list stands for null."""
    if not is_list_like(plain_type(data_type)):
        offsets, items = access.list_parts(lists)
        lengths = np.diff(offsets)
        if lengths.max(initial=0) > 1:
            raise pa.ArrowInvalid("A row has several values.")
        lists = items.take(pa.array(offsets[:-1], mask=lengths == 0))
    return lists.cast(data_type)
