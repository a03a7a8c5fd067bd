"""Serialized records as a format: in TFRecord files, or in a pipeline that brings its own."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfxio_lite.coders.record_decoder import RecordDecoder
from tfxio_lite.errors import UnsupportedError
from tfxio_lite.formats.tfrecord.files import RecordFiles, Share, errors_in
from tfxio_lite.formats.tfrecord.framing import Block
from tfxio_lite.sources.contract import Format, Fragment


@dataclasses.dataclass(eq=False)
class RecordFormat(Format):
    """A fragment is one block of a file.

    Attributes:
        observe: is shown the sizes of the records of each block that Beam reads.
    """

    files: RecordFiles | None
    decoder: RecordDecoder
    logical_name: str
    physical_name: str
    observe: Callable[[np.ndarray], None] | None = None

    @property
    def description(self) -> str:
        return str(self.files or "a pipeline's records")

    @property
    def schema(self) -> pa.Schema:
        return self.decoder.schema

    @property
    def stored_bytes(self) -> int:
        return self._files.stored_bytes

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        fragments, first_row = [], 0
        for span in self._files.spans:
            rows = span.num_records
            if not self.decoder.one_row_a_record:
                rows = self._decode(self._files.block(span), []).num_rows
            first_row = first_row if span.offset else 0
            path = str(self._files.entries[span.file].location)
            fragments.append(Fragment(path, first_row, rows, span.size, span))
            first_row += rows
        return fragments

    @functools.cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(span.digest for span in self._files.spans)).hexdigest()

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return self._decode(self._files.block(fragment.locator), columns)

    def splits(self) -> Sequence[int]:
        return self._files.splits()

    def subdivide(self, split: int) -> Iterable[Share]:
        return self._files.subdivide(split)

    def read_split(self, split: Share, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for block in self._files.blocks(split):
            if self.observe is not None:
                self.observe(block.record_sizes())
            yield self._decode(block, columns)

    @property
    def _files(self) -> RecordFiles:
        if self.files is None:
            raise UnsupportedError(
                "This source has no files: it decodes the records of a Beam pipeline. Apply its "
                "BeamSource to them, or open files with tl.open_dataset."
            )
        return self.files

    def _decode(self, block: Block, columns: Sequence[str]) -> pa.RecordBatch:
        decoder = self.decoder.select({(column,) for column in columns})
        with errors_in(block):
            return decoder.decode(block.records(), block.first_record).batch.select(columns)
