"""Encoded rows that are kept for a while, so that each batch can decode just its own."""

import copy
import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.sources.cache import Cache
from tfxio_lite.sources.contract import Fragment, FragmentRows
from tfxio_lite.sources.source import Source
from tfxio_lite.views.base import View


class Holder:
    """Keeps the fragments that a reader meets, until it has passed the position `until`."""

    def __init__(self) -> None:
        self.cache: Cache[tuple[int, int, tuple[str, ...]], pa.RecordBatch] = Cache()
        self.until = 0


def holding(source: Source, holder: Holder) -> Source:
    """Return the same rows, of which any few can be taken at the cost of only those."""
    format = source.format
    if format.takes_single_rows:
        return source
    if not (isinstance(format, View) and format.decodes_media):
        return dataclasses.replace(source, format=_Held(source, holder))
    twin = copy.copy(format)
    twin.parents = [holding(parent, holder) for parent in format.parents]
    return dataclasses.replace(source, format=twin)


class _Held(View):
    """It is given its parent's own fragments."""

    takes_single_rows = True

    def __init__(self, parent: Source, holder: Holder) -> None:
        super().__init__([parent])
        self._holder = holder

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        return self.take_all([(fragment, rows)], columns)[0]

    def take_all(
        self, wanted: Sequence[FragmentRows], columns: Sequence[str]
    ) -> list[pa.RecordBatch]:
        keys = [(id(self), id(fragment), tuple(columns)) for fragment, _ in wanted]
        fragments = {key: fragment for key, (fragment, _) in zip(keys, wanted, strict=True)}
        needed_until = dict.fromkeys(keys, self._holder.until)
        read = self._holder.cache.get(
            needed_until, lambda key: self.parents[0].read(fragments[key], columns)
        )
        whole = dict(zip(needed_until, read, strict=True))
        return [take_rows(whole[key], rows) for key, (_, rows) in zip(keys, wanted, strict=True)]

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        return self.parents[0].format.locate(fragment, row, column)
