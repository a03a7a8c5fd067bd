"""A range of a source's rows."""

import dataclasses
import functools
import operator
from collections.abc import Sequence

from tfxio_lite.errors import ArgumentError
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.ranges import spans_between
from tfxio_lite.sources.source import Source
from tfxio_lite.typing import Json
from tfxio_lite.views.base import View, part_of


def sliced(source: Source, start: int | None, stop: int | None, step: int | None = None) -> Source:
    """Return the rows that Python's slice would choose. They are counted when first needed."""
    try:
        bounds = slice(*(None if n is None else operator.index(n) for n in (start, stop, step)))
        bounds.indices(0)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"A slice needs integers, and a step that is not 0, not {start!r}:{stop!r}:{step!r}."
        ) from None
    return dataclasses.replace(source, format=Slice(source, bounds))


class Slice(View):
    kind = "slice"
    has_own_tasks = True
    stored_bytes = None  # The files hold other rows too.

    def __init__(self, parent: Source, bounds: slice) -> None:
        super().__init__([parent])
        self._bounds = bounds

    @property
    def _rows(self) -> range:
        return range(self.parents[0].num_rows)[self._bounds]

    @property
    def recipe(self) -> Json:  # type: ignore[override]
        rows = self._rows
        return (rows.start, rows.stop) if rows.step == 1 else (rows.start, rows.stop, rows.step)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        (parent,), rows = self.parents, self._rows
        if not rows:
            return []
        rising = rows if rows.step > 0 else rows[::-1]
        direction, fragments = 1 if rows.step > 0 else -1, []
        for index, start, stop in spans_between(parent.row_starts, rising[0], rising[-1] + 1):
            skipped = (rising[0] - int(parent.row_starts[index]) - start) % rising.step
            if kept := range(start + skipped, stop, min(rising.step, stop)):
                fragments.append(part_of(0, parent.fragments[index], kept[::direction]))
        return fragments[::direction]
