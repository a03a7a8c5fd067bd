"""The schema that holds a dataset's rows and those of an append with other columns.

Columns are only added, at the end, and none changes its type. So no shard needs to be rewritten.
"""

import dataclasses
import warnings
from collections.abc import Collection, Mapping

import msgspec
import pyarrow as pa

from tfxio_lite.arrow.types import list_levels
from tfxio_lite.errors import ArgumentError, SpecMismatchError
from tfxio_lite.metadata.inference import apply_defaults, infer_layouts
from tfxio_lite.metadata.layout import Layout, Layouts, by_name
from tfxio_lite.metadata.stamps import Stamped, stamp, stamped_layouts
from tfxio_lite.storage.documents.manifest import Shard
from tfxio_lite.storage.evolution.fills import fill_layout
from tfxio_lite.storage.evolution.plain import in_plain_columns, is_plain
from tfxio_lite.storage.evolution.widening import dense_spec_of, widened
from tfxio_lite.typing import Scalar


def merged(stored: Stamped, given: Stamped, defaults: Mapping[str, Scalar]) -> Stamped:
    """Return the columns of both. Whether the shared ones agree is left to a `Conformer`."""
    given = in_plain_columns(given) if is_plain(stored.schema) else given
    fields = {field.name: field for field in stored.schema}
    added = {field.name: field for field in given.schema if field.name not in fields}
    layouts = by_name(stored.layouts)
    for layout in given.layouts:
        if layout.values[0] in added and layouts.setdefault(layout.name, layout) is not layout:
            problem = f"it is {layout.spec}, not {layouts[layout.name].spec}. Convert it."
            raise SpecMismatchError(problem, layout.name)
    _require_addable(stored.schema, added.values())
    with_gaps = {*added, *(fields.keys() - set(given.schema.names)), *_gaining_gaps(given, layouts)}
    fields |= added
    layouts |= _with_defaults(pa.schema(fields.values()), layouts, defaults, added)
    for name, layout in layouts.items():
        if layout.kind == "dense" and layout.default is None and layout.values[0] in with_gaps:
            fields[layout.values[0]], layouts[name] = widened(fields[layout.values[0]], layout)
    nullable = with_gaps | {field.name for field in given.schema if field.nullable}
    columns = [f.with_nullable(f.nullable or f.name in nullable) for f in fields.values()]
    return Stamped.read(stamp(pa.schema(columns, stored.schema.metadata), layouts.values()))


def with_defaults(stored: Stamped, defaults: Mapping[str, Scalar]) -> Stamped:
    """Return a new dataset's schema with these fill values."""
    layouts = by_name(stored.layouts)
    layouts |= _with_defaults(stored.schema, layouts, defaults, stored.schema.names)
    return Stamped.read(stamp(stored.schema, layouts.values()))


def _require_addable(stored: pa.Schema, added: Collection[pa.Field]) -> None:
    """A column stays for good, so refuse one that would spoil the dataset."""
    for field in added:
        if pa.types.is_null(list_levels(field.type)[1]):
            problem = "it has only nulls, so its type is unknown. Cast it, or leave it out."
            raise SpecMismatchError(problem, field.name)
    if not added:
        return
    after = infer_layouts(pa.schema([*stored, *added]), lambda _: False)
    for name, layout in infer_layouts(stored, lambda _: False).items():
        if name not in after or after[name].values != layout.values:
            raise SpecMismatchError("a new column would take this name. Rename that one.", name)


def _gaining_gaps(given: Stamped, layouts: Layouts) -> list[str]:
    """Return the dense columns that the given rows have, but not all of them."""
    return [
        layout.values[0]
        for layout in given.layouts
        if layout.name in layouts
        and dense_spec_of(given.schema.field(layout.values[0]), layout) == layouts[layout.name].spec
    ]


def _with_defaults(
    schema: pa.Schema, stamped: Layouts, defaults: Mapping[str, Scalar], added: Collection[str]
) -> dict[str, Layout]:
    if not defaults:
        return {}
    before = infer_layouts(stamp(schema, stamped.values()), lambda _: False)
    after = apply_defaults(before, defaults)
    for name in defaults:
        old, new = before[name], after[name]
        is_settled = old.kind != "dense" or old.default not in (None, new.default)
        if is_settled and old.values[0] not in added:
            raise ArgumentError(
                f"What the older rows of {name!r} read as is settled, so it takes no new fill "
                "value. Leave it out of `defaults`, and pass `defaults` to open_dataset."
            )
        is_stored = fill_layout(stamp(pa.schema([schema.field(old.values[0])]), [new]).field(0))
        after[name] = dataclasses.replace(new, null_free=old.null_free and is_stored is not None)
    return {name: after[name] for name in defaults}


def lacking(shard: Shard, added: Collection[pa.Field]) -> Shard:
    """Return a shard's entry for a dataset that has these columns too."""
    nulls = [field.name for field in added if fill_layout(field) is None] if shard.rows else []
    return msgspec.structs.replace(
        shard,
        absent_columns=(*shard.absent_columns, *(field.name for field in added)),
        columns_with_nulls=(*shard.columns_with_nulls, *nulls),
    )


def warn_of_widening(old: pa.Schema, new: pa.Schema) -> None:
    now = by_name(stamped_layouts(new))
    changed = [x.name for x in stamped_layouts(old) if now.get(x.name, x).kind != x.kind]
    if changed:
        warnings.warn(
            f"This append has rows without {', '.join(map(repr, changed))}, which readers will no "
            f"longer get as dense, but as {now[changed[0]].spec}. To keep a tensor dense, append "
            f"with defaults={{{changed[0]!r}: ...}}.",
            stacklevel=2,
        )
