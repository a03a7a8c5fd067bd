"""Whether batches or files belong in one dataset."""

import dataclasses
import warnings
from collections.abc import Iterable

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.pandas_index import warn_of_described_index
from tfxio_lite.arrow.types import list_levels, plain_type, same_meaning, with_element
from tfxio_lite.conversion.codecs.protocol import Codec, codec_for, decode_tensor
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.class_names import RENUMBER, class_difference
from tfxio_lite.metadata.hugging_face import with_noted_meanings
from tfxio_lite.metadata.inference import infer_layouts
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import Stamped, stamped_layouts
from tfxio_lite.storage.columns import conformed, disk_schema, holds_values_of, storable_schema
from tfxio_lite.storage.documents.manifest import Manifest, Shard
from tfxio_lite.storage.evolution.fills import absent_column, fill_layout, filled
from tfxio_lite.storage.evolution.plain import as_plain, plain_type_for, takes_tensors
from tfxio_lite.storage.evolution.widening import dense_spec_of

MERGE_ADVICE = "To append rows with other columns, pass merge_schema=True."
SETTLED_ADVICE = "The first rows of an append settle its columns. Pass type_specs to declare them."


def schema_difference(
    expected: pa.Schema, found: pa.Schema, *, compares_classes: bool = True
) -> str | None:
    """Say how `found` differs in meaning, or return None. The order of columns means nothing."""
    if expected.equals(found, check_metadata=True):
        return None
    ours, theirs = _tensors(stamped_layouts(expected)), _tensors(stamped_layouts(found))
    if problem := _tensor_difference(ours, theirs) or _names_difference(expected, found):
        return problem
    for field in expected:
        if not same_meaning(field.type, given := found.field(field.name).type):
            return f"column {field.name!r} is {given}, not {field.type}"
    if one_sided := ours.keys() ^ theirs.keys():
        name = min(one_sided)
        column = (ours | theirs)[name].values[0]
        return f"column {column!r} is {'not ' if name in ours else ''}declared as a tensor"
    return _classes_difference(expected, found) if compares_classes else None


def _classes_difference(expected: pa.Schema, found: pa.Schema) -> str | None:
    given = {field.name: field for field in with_noted_meanings(found)}
    shared = (field for field in with_noted_meanings(expected) if field.name in given)
    return next(filter(None, (class_difference(f, given[f.name]) for f in shared)), None)


def _names_difference(expected: pa.Schema, found: pa.Schema) -> str | None:
    wanted, given = set(expected.names), set(found.names)
    problems = [
        *(f"column {name!r} is missing" for name in expected.names if name not in given),
        *(f"column {name!r} is extra" for name in found.names if name not in wanted),
    ]
    return ", ".join(problems[:5]) or None


def _tensors(layouts: Iterable[Layout]) -> dict[str, Layout]:
    return {
        layout.name: dataclasses.replace(layout, null_free=False, default=None)
        for layout in layouts
    }


def _tensor_difference(ours: dict[str, Layout], theirs: dict[str, Layout]) -> str | None:
    differing = [name for name in ours if name in theirs and ours[name] != theirs[name]]
    if not differing:
        return None
    expected, found = ours[differing[0]], theirs[differing[0]]
    if (found.kind, found.spec) == (expected.kind, expected.spec):
        return f"column {found.values[0]!r} lays out tensor {found.name!r} in another way"
    return (
        f"column {found.values[0]!r} holds {found.kind} {found.spec}, "
        f"not {expected.kind} {expected.spec}"
    )


def _same_but_for_digits(expected: pa.DataType, found: pa.DataType) -> bool:
    """A decimal's digits are often guessed from a few rows, so each value decides if it fits."""
    own = list_levels(expected)[1]
    if pa.types.is_decimal(own) and pa.types.is_decimal(list_levels(found)[1]):
        found = with_element(found, own)
    return same_meaning(expected, found)


def warn_of_first_nulls(dataset: Manifest, appended: Iterable[Shard]) -> None:
    """A plain column is a dense tensor only for as long as none of its rows is null."""
    had_nulls = {column for shard in dataset.shards for column in shard.columns_with_nulls}
    gains_nulls = {column for shard in appended for column in shard.columns_with_nulls} - had_nulls
    if not gains_nulls:
        return
    changed = [
        name
        for name, layout in infer_layouts(dataset.schema, had_nulls.__contains__).items()
        if layout.kind == "dense" and layout.default is None and layout.values[0] in gains_nulls
    ]
    if changed:
        warnings.warn(
            f"This append brings the first nulls to {', '.join(map(repr, changed))}, which readers "
            "will no longer get as dense: scalars turn sparse, and a null vector is an error. Fill "
            f"the nulls first, or open the dataset with defaults={{{changed[0]!r}: ...}}.",
            stacklevel=2,
        )


class Conformer:
    """Brings batches into the types that a dataset has on disk, or says why they do not fit.

    With `fills_gaps`, a column that a batch lacks becomes its fill value or null, if it has either.
    """

    def __init__(self, stored: Stamped, file_format: str, fills_gaps: bool = False) -> None:
        self._schema, self._layouts = stored
        self._fills_gaps, self._takes_tensors = fills_gaps, takes_tensors(stored)
        fills = map(fill_layout, self._schema if fills_gaps else ())
        self._fills = {layout.values[0]: layout for layout in fills if layout}
        # The given columns that must be made plain, and whether an empty list stands for null.
        self._to_plain: dict[str, bool] = {}
        self._file_format = file_format
        self.disk_schema = disk_schema(stored)
        self._fields = list(self.disk_schema)
        self._accepted: pa.Schema | None = None
        self._to_try: list[Codec] = []

    def accept(self, given: pa.Schema) -> None:
        """Refuse a schema whose batches could not be stored."""
        if self._accepted is not None and given.equals(self._accepted, check_metadata=True):
            return
        is_own = given.equals(self._schema, check_metadata=True)
        self._accepted, self._to_plain = None, {}
        self._to_try = [] if is_own else self._doubtful_tensors(given)
        self._accepted = given
        warn_of_described_index(given)

    def _doubtful_tensors(self, given: pa.Schema) -> list[Codec]:
        """Return the codecs of the tensors that only a batch's values can show to fit."""
        if problem := _classes_difference(self._schema, given):
            raise SpecMismatchError(f"{problem}. {RENUMBER}, or write to another folder.")
        storable, layouts = storable_schema(given, self._file_format)
        ours, theirs = _tensors(self._layouts), _tensors(layouts)
        vouched = {name for name in ours if ours[name] == theirs.get(name)}
        storable = self._with_gaps(self._made_plain(storable, layouts))
        theirs = {n: x for n, x in theirs.items() if not self._is_other_form(ours, x, storable)}
        # Scalars are dense or varlen by whether they have nulls, so the values must decide.
        theirs = {
            name: layout
            for name, layout in theirs.items()
            if plain_type(storable.field(layout.values[0]).type).num_fields
        }
        if problem := self._problem(storable, ours, theirs):
            raise SpecMismatchError(
                f"{problem}. All rows of a dataset have the same specs: convert these rows, or "
                f"write them to another folder.{self._advice(storable)}"
            )
        return [codec_for(layout) for layout in self._layouts if layout.name not in vouched]

    def _advice(self, given: pa.Schema) -> str:
        if not _names_difference(self._schema, given):
            return ""
        return f" {SETTLED_ADVICE if self._fills_gaps else MERGE_ADVICE}"

    def _made_plain(self, given: pa.Schema, layouts: Iterable[Layout]) -> pa.Schema:
        """Return the given schema as it is once tensors have become scalars and strings."""
        fields, stored_names = {field.name: field for field in given}, set(self._schema.names)
        for layout in layouts if self._takes_tensors else ():
            if (name := layout.values[0]) in stored_names:
                plain = plain_type_for(fields[name].type, layout, self._schema.field(name).type)
                if plain != fields[name].type:
                    fields[name] = fields[name].with_type(plain)
                    self._to_plain[name] = layout.kind == "varlen"
        return pa.schema(fields.values())

    def _with_gaps(self, given: pa.Schema) -> pa.Schema:
        """Return the given schema with the columns that it may lack."""
        if not self._fills_gaps:
            return given
        needed = {x.values[0] for x in self._layouts if x.kind == "dense" and x.default is None}
        needed.update(given.names)
        return pa.schema([*given, *(field for field in self._schema if field.name not in needed)])

    def _is_other_form(self, ours: dict[str, Layout], theirs: Layout, given: pa.Schema) -> bool:
        """Whether a tensor is dense on one side and has gaps on the other, and so still fits."""
        own, column = ours.get(theirs.name), theirs.values[0]
        if own is None or own.values != theirs.values:
            return False
        if theirs.kind == "dense":
            return dense_spec_of(self._schema.field(column), own) == theirs.spec
        is_scalar = theirs.kind == "varlen" and own.spec.shape == (None,)
        was_dense = dense_spec_of(given.field(column), theirs) == own.spec
        return column in self._fills and (is_scalar or was_dense)

    def _problem(
        self, given: pa.Schema, ours: dict[str, Layout], theirs: dict[str, Layout]
    ) -> str | None:
        if problem := _tensor_difference(ours, theirs) or _names_difference(self._schema, given):
            return problem
        converted = {name for each in self._layouts if each.null_free for name in each.columns}
        for field in self._schema:
            found = given.field(field.name).type
            levels, element = list_levels(found)
            is_blank = pa.types.is_null(element) and len(levels) <= len(list_levels(field.type)[0])
            fits = field.name in converted and holds_values_of(field.type, found)
            if not (fits or is_blank or _same_but_for_digits(field.type, found)):
                return f"column {field.name!r} is {found}, not {field.type}"
        plain = infer_layouts(self._schema, lambda _: False) if theirs.keys() - ours.keys() else {}
        for name in sorted(theirs.keys() - ours.keys()):
            if theirs[name] != plain.get(name):  # Without its stamp, it would be another tensor.
                return (
                    f"column {theirs[name].values[0]!r} holds {theirs[name].spec}, not plain lists"
                )
        return None

    def conform(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """An error's `row` counts from the start of this batch."""
        self.accept(batch.schema)
        columns, present = [], set(batch.schema.names)
        for field in self._fields:
            try:
                if field.name in present:
                    columns.append(self._conformed(batch.column(field.name), field))
                else:
                    columns.append(absent_column(field, batch.num_rows))
            except DataError as error:
                raise error.located(tensor=field.name) from None
            except pa.ArrowException as error:
                raise DataError(f"it cannot be stored ({error}).", field.name) from None
        batch = make_batch(columns, self.disk_schema, batch.num_rows)
        for codec in self._to_try:  # What is written as a tensor must read back as one.
            decode_tensor(codec, batch)
        return batch

    def _conformed(self, column: pa.Array, field: pa.Field) -> pa.Array:
        if field.name in self._to_plain:
            column = as_plain(column, field.type, self._to_plain[field.name])
        if field.name in self._fills and column.null_count:
            return filled(
                conformed(column, field.with_nullable(True)), field, self._fills[field.name]
            )
        return conformed(column, field)
