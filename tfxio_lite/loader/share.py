"""A run of a source's rows as a source, for a worker that shuffles on its own."""

import dataclasses
import functools
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.ranges import spans_between
from tfxio_lite.sources.source import Source


def share_of(source: Source, rows: range) -> Source:
    return dataclasses.replace(source, format=_Share(source, rows))


class _Share(Format):
    def __init__(self, source: Source, rows: range) -> None:
        self._source, self._rows = source, rows

    @property
    def description(self) -> str:
        return self._source.format.description

    @property
    def schema(self) -> pa.Schema:
        return self._source.format.schema

    @property
    def fingerprint(self) -> str:
        return f"{self._source.format.fingerprint} {self._rows}"

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        source, fragments = self._source, []
        for index, start, stop in spans_between(
            source.row_starts, self._rows.start, self._rows.stop
        ):
            whole = source.fragments[index]
            size = whole.num_bytes * (stop - start) // whole.num_rows
            place = (whole, start)
            fragments.append(
                Fragment(whole.path, whole.first_row + start, stop - start, size, place)
            )
        return fragments

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        whole, start = fragment.locator
        return self._source.read(whole, columns).slice(start, fragment.num_rows)

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        whole, start = fragment.locator
        return self._source.format.locate(whole, start + row, column)
