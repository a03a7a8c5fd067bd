"""Which columns hold a tensor, and how. Every conversion is planned from a `Layout`."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.tensors.casting import array_of_scalars
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.nesting import KeyPath, name_of
from tfxio_lite.tensors.specs import RaggedSpec, Spec

Kind = Literal["dense", "varlen", "sparse", "ragged"]


@dataclasses.dataclass(frozen=True)
class Layout:
    """A TensorRepresentation, and all that one cannot say.

    Attributes:
        path: the tensor's keys in a nested dict.
        spec: its batched spec, with an open batch size.
        values: the column that holds its elements, then any struct fields below that.
        indices: a generic sparse tensor's index columns.
        shape_column: holds each row's shape, where the spec leaves a size open.
        partitions: row partitions that the lists do not give, outermost first. Each is a uniform
            length, or the name of a column of lengths beside the values.
        inner_lists: a ragged tensor's dense dimensions are lists of their own, not flattened.
        default: the bytes of the element that fills a dense tensor's null rows.
        null_free: our converter wrote the columns, so only a sparse or ragged row can be null.
    """

    path: KeyPath
    kind: Kind
    spec: Spec
    values: tuple[str, ...]
    indices: tuple[str, ...] = ()
    shape_column: str | None = None
    partitions: tuple[int | str, ...] = ()
    inner_lists: bool = False
    default: bytes | None = None
    null_free: bool = False

    @functools.cached_property
    def name(self) -> str:
        return name_of(self.path)

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        """The top-level columns that the tensor is read from."""
        is_top_level = len(self.values) == 1
        lengths = [part for part in self.partitions if isinstance(part, str) and is_top_level]
        shape = [] if self.shape_column is None else [self.shape_column]
        return (self.values[0], *self.indices, *lengths, *shape)

    @property
    def default_element(self) -> np.generic | bytes | None:
        if self.default is None or self.spec.dtype == STRING:
            return self.default
        return np.frombuffer(self.default, self.spec.dtype)[0]

    def with_default(self, element: object) -> "Layout":
        try:
            array = array_of_scalars([element], self.spec.dtype)
        except DataError as error:
            raise ArgumentError(
                f"The default of {self.name!r} does not fit: {error.problem}"
            ) from None
        raw = array.tobytes() if isinstance(array, np.ndarray) else array.buffers()[1]
        return dataclasses.replace(self, default=raw)


Layouts = dict[str, Layout]


def by_name(layouts: Iterable[Layout]) -> Layouts:
    """Index layouts by tensor name, which must be unique."""
    named: Layouts = {}
    for layout in layouts:
        if named.setdefault(layout.name, layout) is not layout:
            raise ArgumentError(f"Two tensors are named {layout.name!r}. Rename one of them.")
    paths = {layout.path for layout in named.values()}
    for path in paths:
        if any(path[:depth] in paths for depth in range(1, len(path))):
            raise ArgumentError(f"{name_of(path)!r} lies inside another tensor's name. Rename it.")
    return named


def select(layouts: Mapping[str, Layout], names: Iterable[str]) -> Layouts:
    """Return the named tensors. The name of a nested dict or a struct selects all below it."""
    chosen: Layouts = {}
    for name in names:
        if name in layouts:
            chosen[name] = layouts[name]
            continue
        below = {
            key: layout
            for key, layout in layouts.items()
            if (len(layout.path) > 1 and key.startswith(f"{name}/"))
            or (len(layout.values) > 1 and key.startswith(f"{name}."))
        }
        if not below:
            raise unknown_name("tensor", name, layouts)
        chosen.update(below)
    return chosen


def as_ragged(layout: Layout, purpose: str) -> Layout:
    """Return the layout that reads a ragged or varlen tensor as ragged."""
    if layout.kind == "varlen":
        spec = RaggedSpec([None, None], layout.spec.dtype)
        return dataclasses.replace(layout, kind="ragged", spec=spec)
    if layout.kind != "ragged":
        raise ArgumentError(
            f"{purpose} needs a ragged or varlen tensor, but {layout.name!r} is {layout.spec}."
        )
    return layout
