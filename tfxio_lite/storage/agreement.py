"""Whether batches or files belong in one dataset."""

import dataclasses
import warnings
from collections.abc import Iterable

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.pandas_index import warn_of_described_index
from tfxio_lite.arrow.types import list_levels, plain_type, same_meaning
from tfxio_lite.conversion.codecs.protocol import Codec, codec_for, decode_tensor
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.metadata.class_names import RENUMBER, class_difference
from tfxio_lite.metadata.hugging_face import with_noted_meanings
from tfxio_lite.metadata.inference import infer_layouts
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.stamps import Stamped, stamped_layouts
from tfxio_lite.storage.columns import conformed, disk_schema, holds_values_of, storable_schema
from tfxio_lite.storage.documents.manifest import Manifest, Shard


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
    """Brings batches into the types that a dataset has on disk, or says why they do not fit."""

    def __init__(self, stored: Stamped, file_format: str) -> None:
        self._schema, self._layouts = stored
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
        # Scalars are dense or varlen by whether they have nulls, so the values must decide.
        theirs = {
            name: layout
            for name, layout in theirs.items()
            if plain_type(storable.field(layout.values[0]).type).num_fields
        }
        if problem := self._problem(storable, ours, theirs):
            raise SpecMismatchError(
                f"{problem}. All rows of a dataset have the same specs: convert these rows, or "
                "write them to another folder."
            )
        return [codec_for(layout) for layout in self._layouts if layout.name not in vouched]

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
            if not (fits or is_blank or same_meaning(field.type, found)):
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
        columns = []
        for field in self._fields:
            try:
                columns.append(conformed(batch.column(field.name), field))
            except DataError as error:
                raise error.located(tensor=field.name) from None
            except pa.ArrowException as error:
                raise DataError(f"it cannot be stored ({error}).", field.name) from None
        batch = make_batch(columns, self.disk_schema, batch.num_rows)
        for codec in self._to_try:  # What is written as a tensor must read back as one.
            decode_tensor(codec, batch)
        return batch
