"""A run of a source's rows."""

import dataclasses
import functools
from collections.abc import Sequence

from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.ranges import spans_between
from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import View, part_of


def sliced(source: Source, start: int, stop: int) -> Source:
    """Return rows `start` to `stop`, which lie within the source."""
    return dataclasses.replace(source, format=Slice(source, start, stop))


class Slice(View):
    kind = "slice"
    has_own_tasks = True
    stored_bytes = None  # The files hold other rows too.

    def __init__(self, parent: Source, start: int, stop: int) -> None:
        super().__init__([parent])
        self.recipe = self._bounds = int(start), int(stop)

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        (parent,) = self.parents
        return [
            part_of(0, parent.fragments[index], range(start, stop))
            for index, start, stop in spans_between(parent.row_starts, *self._bounds)
        ]
