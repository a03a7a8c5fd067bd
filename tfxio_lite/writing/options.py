"""The options that every way of writing a dataset takes. `write_examples` explains each."""

import dataclasses
from typing import Self

from tfxio_lite.errors import unknown_name, whole_number
from tfxio_lite.storage.documents.manifest import FILE_FORMATS
from tfxio_lite.typing import FileSystemLike

MODES = ("error", "overwrite", "append")
DEFAULT_BYTES_PER_SHARD = 128 << 20


@dataclasses.dataclass(frozen=True)
class WriteOptions:
    mode: str = "error"
    rows_per_shard: int | None = None
    bytes_per_shard: int | None = None
    compression: str | None = "auto"
    format: str | None = None
    filesystem: FileSystemLike | None = None

    @property
    def file_format(self) -> str:
        return self.format or "parquet"

    def checked(self) -> Self:
        """Return these options with a bound on shards. Refuse what suits no dataset."""
        if self.mode not in MODES:
            raise unknown_name("mode", self.mode, MODES)
        if self.format is not None and self.format not in FILE_FORMATS:
            raise unknown_name("format", self.format, FILE_FORMATS)
        rows, size = self.rows_per_shard, self.bytes_per_shard
        if rows is not None:
            rows = whole_number("rows_per_shard", rows)
        if size is not None:
            size = whole_number("bytes_per_shard", size)
        elif rows is None:
            size = DEFAULT_BYTES_PER_SHARD
        return dataclasses.replace(self, rows_per_shard=rows, bytes_per_shard=size)


DEFAULT_OPTIONS = WriteOptions()
