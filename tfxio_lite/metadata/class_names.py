"""The names of a column's classes, at any depth, and whether two columns agree on them."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import msgspec
import pyarrow as pa

from tfxio_lite.arrow.types import list_levels, with_element
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.metadata.meanings import meaning_of, with_meaning

# A column's name, then those of any struct fields below it.
FieldPath = tuple[str, ...]

RENUMBER = "The same number would stand for two classes. Renumber the labels of one side with map"


def class_names_in(field: pa.Field) -> dict[FieldPath, tuple[str, ...]]:
    """Return the class names of a column, and of the struct fields below it."""
    return {
        path: names for path, each in _fields(field, ()) if (names := meaning_of(each).class_names)
    }


def class_names_of(schema: pa.Schema, layout: Layout) -> Sequence[str]:
    """Return those of one tensor. Without any, they are empty."""
    return class_names_in(schema.field(layout.values[0])).get(layout.values, ())


def _fields(field: pa.Field, above: FieldPath) -> Iterator[tuple[FieldPath, pa.Field]]:
    yield (path := (*above, field.name)), field
    if isinstance(element := list_levels(field.type)[1], pa.StructType):
        for child in element:
            yield from _fields(child, path)


def class_difference(expected: pa.Field, found: pa.Field) -> str | None:
    """Say how two columns number their classes differently. One without names claims nothing."""
    theirs = class_names_in(found)
    for path, names in class_names_in(expected).items():
        if theirs.get(path, names) != names:
            pairs = enumerate(itertools.zip_longest(theirs[path], names))
            label, pair = next((label, pair) for label, pair in pairs if pair[0] != pair[1])
            given, wanted = ("absent" if name is None else f"{name!r:.60}" for name in pair)
            column = ".".join(path)
            return f"column {column!r} has other class names: {label} is {given}, not {wanted}"
    return None


def first_class_difference(fields: Sequence[pa.Field]) -> tuple[int, int, str] | None:
    """Return the positions of two of these columns that disagree, and how the later one differs."""
    distinct: dict[object, int] = {}
    for position, field in enumerate(fields):
        distinct.setdefault(tuple(class_names_in(field).items()), position)
    for earlier, later in itertools.combinations(distinct.values(), 2):
        if problem := class_difference(fields[earlier], fields[later]):
            return earlier, later, problem
    return None


def with_shared_class_names(field: pa.Field, parts: Sequence[pa.Field]) -> pa.Field:
    """Return a column made of `parts`, without names that some of their labels do not have."""
    unnamed = {
        path
        for part in parts
        for path, each in _fields(part, ())
        if not meaning_of(each).class_names and not pa.types.is_null(list_levels(each.type)[1])
    }
    doubtful = unnamed.intersection(class_names_in(field))
    return _without_names(field, (), doubtful) if doubtful else field


def _without_names(field: pa.Field, above: FieldPath, paths: Collection[FieldPath]) -> pa.Field:
    path = (*above, field.name)
    if path in paths:
        return with_meaning(field, msgspec.structs.replace(meaning_of(field), class_names=()))
    if isinstance(element := list_levels(field.type)[1], pa.StructType):
        children = [_without_names(child, path, paths) for child in element]
        return field.with_type(with_element(field.type, pa.struct(children)))
    return field
