"""What zipped, concatenated and mixed sources have in common."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tfxio_lite.arrow.types import same_meaning
from tfxio_lite.errors import ArgumentError
from tfxio_lite.formats.contract import Format
from tfxio_lite.formats.source import Source
from tfxio_lite.metadata.layout import Layout, Layouts


class CombinedFormat(Format):
    """Rows drawn from other sources. `recipe` is whatever else decides them."""

    def __init__(self, name: str, inputs: Sequence[Source], recipe: Any = None) -> None:
        if not inputs:
            raise ArgumentError(f"{name}_sources needs at least one source.")
        self._name, self._inputs, self._recipe = name, list(inputs), recipe

    @property
    def description(self) -> str:
        return f"{self._name}({', '.join(source.format.description for source in self._inputs)})"

    @functools.cached_property
    def fingerprint(self) -> str:
        parts = [self._name, self._recipe, [source.format.fingerprint for source in self._inputs]]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @property
    def stored_bytes(self) -> int | None:
        sizes = [source.format.stored_bytes for source in self._inputs]
        return None if None in sizes else sum(size or 0 for size in sizes)


def common_form(inputs: Sequence[Source]) -> tuple[pa.Schema, Layouts]:
    """Return the columns and tensors of sources whose rows are to follow one another."""
    first = inputs[0]
    for position, other in enumerate(inputs[1:], 1):
        if difference := _difference(first, other):
            raise ArgumentError(
                f"Source {position} ({other.format.description}) does not match the first: "
                f"{difference}. Give both the same tensors, with `columns=` or `defaults=`."
            )
    layouts = {
        name: dataclasses.replace(
            layout, null_free=all(source.layouts[name].null_free for source in inputs)
        )
        for name, layout in first.layouts.items()
    }
    return pa.schema([field.with_nullable(True) for field in first.schema]), layouts


def _difference(first: Source, other: Source) -> str | None:
    for name in first.layouts | other.layouts:
        here, there = first.layouts.get(name), other.layouts.get(name)
        if _comparable(here) != _comparable(there):
            return f"tensor {name!r} is {_described(there)}, not {_described(here)}"
    for name in sorted(set(first.columns) ^ set(other.columns)):
        return f"only one of them has the column {name!r}"
    for field in first.schema:
        if not same_meaning(field.type, found := other.schema.field(field.name).type):
            return f"column {field.name!r} holds {found}, not {field.type}"
    return None


def _comparable(layout: Layout | None) -> Layout | None:
    return layout and dataclasses.replace(layout, null_free=False)


def _described(layout: Layout | None) -> str:
    if layout is None:
        return "absent"
    default = "" if layout.default is None else f" with the default {layout.default_element!r}"
    return f"{layout.kind} {layout.spec}{default}"
