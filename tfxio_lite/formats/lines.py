"""Plain text files: a row for each line."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.coders.text_records import Records, line_ends
from tfxio_lite.formats.text_files import Extent
from tfxio_lite.formats.text_format import InferredText, Survey
from tfxio_lite.storage.filesystems import resolve_all
from tfxio_lite.typing import FileSystemLike, PathsLike

_SCHEMA = pa.schema([("text", pa.large_string())])


@dataclasses.dataclass
class LinesOptions:
    """The options of `open_dataset` for plain text. docs/reference/sources.md explains them."""

    encoding: str | None = None


class LinesFormat(InferredText):
    """The column `text` holds each line without its line break. A blank line is an empty string."""

    logical_name = "lines"

    def __init__(
        self, patterns: PathsLike, filesystem: FileSystemLike | None, options: LinesOptions
    ) -> None:
        super().__init__(resolve_all(patterns, filesystem), options.encoding)

    def _take_survey(self) -> Survey:
        extents = [
            (index, extent, len(self._lines(index, extent, data)))
            for index, file in enumerate(self._files)
            for extent, data in file.extents(line_ends)
        ]
        return Survey(extents, _SCHEMA, frozenset())

    def _lines(self, index: int, extent: Extent, data: bytes) -> Records:
        return Records.cut(data, line_ends(data), self._files[index].name, extent.first_line)

    def _decode(self, index: int, extent: Extent, columns: Sequence[str]) -> Sequence[pa.Array]:
        lines = self._lines(index, extent, self._files[index].read(extent))
        return [pc.ascii_rtrim(lines.texts, "\r\n") for _ in columns]
