"""A source with other names for some of its tensors and columns."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import pyarrow as pa

from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.metadata.layout import Layout, by_name
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.nesting import KeyPath, name_of
from tfxio_lite.views.base import View
from tfxio_lite.views.zip import moved


def renamed(source: Source, names: Mapping[str, str]) -> Source:
    """Rename tensors, nested dicts and columns, all at once. A tensor's own columns follow it."""
    _require_names(source, names)
    columns = {column: names.get(column, column) for column in source.columns}
    paths = {name: _new_path(layout, names) for name, layout in source.layouts.items()}
    for name, layout in source.layouts.items():
        for column in layout.columns:
            if column == name or (column.startswith(f"{name}$") and column not in names):
                columns[column] = name_of(paths[name]) + column.removeprefix(name)
    if taken := [new for new, uses in collections.Counter(columns.values()).items() if uses > 1]:
        raise ArgumentError(f"Two columns would be named {taken[0]!r}. Rename the other one too.")
    layouts = by_name(
        moved(x, paths[name], columns.__getitem__) for name, x in source.layouts.items()
    )
    fields = [field.with_name(columns[field.name]) for field in source.schema]
    view = Rename(source, stamp(pa.schema(fields), layouts.values()), names)
    declared = {n: d for n, d in source.declared.items() if layouts.get(n) == source.layouts[n]}
    return dataclasses.replace(Source.of(view, layouts), declared=declared)


def _require_names(source: Source, names: Mapping[str, str]) -> None:
    is_text = isinstance(names, Mapping) and all(isinstance(n, str) for n in names.values())
    if not is_text or not all(names.values()):
        raise ArgumentError(f"rename needs a dict from old names to new ones, not {names!r:.80}.")
    valid = dict.fromkeys(
        name_of(layout.path[:depth])
        for layout in source.layouts.values()
        for depth in range(1, len(layout.path) + 1)
        if isinstance(layout.path[depth - 1], str)
    ) | dict.fromkeys(source.columns)
    if unknown := [name for name in names if name not in valid]:
        raise unknown_name("column", unknown[0], valid)


def _new_path(layout: Layout, names: Mapping[str, str]) -> KeyPath:
    """A tensor of a zipped source keeps its place in the tuple."""
    path = layout.path
    place = tuple(key for key in path if isinstance(key, int))
    prefix = f"{name_of(place)}/" if place else ""
    for depth in range(len(path), len(place), -1):
        if (new := names.get(name_of(path[:depth]))) is not None:
            new = new.removeprefix(prefix)
            keys = new.split("/") if len(path) - len(place) > 1 else [new]
            return (*place, *keys, *path[depth:])
    struct = layout.values[0]
    if struct in names and layout.name.startswith(f"{struct}."):
        if not names[struct].startswith(prefix):
            raise ArgumentError(f"The new name of {struct!r} must start with {prefix!r} too.")
        return (*place, names[struct].removeprefix(prefix) + layout.name.removeprefix(struct))
    return path


class Rename(View):
    kind = "rename"
    converts_to_new_buffers = True

    def __init__(self, parent: Source, schema: pa.Schema, names: Mapping[str, str]) -> None:
        super().__init__([parent], schema)
        self.recipe = sorted(names.items())
        self._old_names = dict(zip(schema.names, parent.columns, strict=True))

    def parent_columns(self, columns: Sequence[str]) -> Sequence[str]:
        return [self._old_names[column] for column in columns]

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        return make_batch(batch.columns, self.schema_of(columns), batch.num_rows)
