"""The options that every way of writing a dataset takes. `write_examples` explains each."""

import dataclasses
from collections.abc import Mapping
from typing import Self

from tfxio_lite.errors import ArgumentError, unknown_name, whole_number
from tfxio_lite.storage.documents.manifest import FILE_FORMATS
from tfxio_lite.typing import FileSystemLike, Scalar

MODES = ("error", "overwrite", "append")
DEFAULT_BYTES_PER_SHARD = 128 << 20
# The manifest keeps every id for good.
_LONGEST_APPEND_ID = 256


@dataclasses.dataclass(frozen=True)
class WriteOptions:
    mode: str = "error"
    rows_per_shard: int | None = None
    bytes_per_shard: int | None = None
    compression: str | None = "auto"
    format: str | None = None
    filesystem: FileSystemLike | None = None
    merge_schema: bool = False
    defaults: Mapping[str, Scalar] | None = None
    append_id: str | None = None
    plain_columns: bool = False

    @property
    def file_format(self) -> str:
        return self.format or "parquet"

    def checked(self) -> Self:
        """Return these options with a bound on shards. Refuse what suits no dataset."""
        if self.mode not in MODES:
            raise unknown_name("mode", self.mode, MODES)
        if self.format is not None and self.format not in FILE_FORMATS:
            raise unknown_name("format", self.format, FILE_FORMATS)
        self._check_appending()
        rows, size = self.rows_per_shard, self.bytes_per_shard
        if rows is not None:
            rows = whole_number("rows_per_shard", rows)
        if size is not None:
            size = whole_number("bytes_per_shard", size)
        elif rows is None:
            size = DEFAULT_BYTES_PER_SHARD
        return dataclasses.replace(self, rows_per_shard=rows, bytes_per_shard=size)

    def _check_appending(self) -> None:
        if self.mode != "append" and (self.merge_schema or self.append_id is not None):
            option = "merge_schema=True" if self.merge_schema else "append_id="
            raise ArgumentError(f'Only an append takes {option}. Pass mode="append".')
        given = self.append_id
        if given is not None and not (
            isinstance(given, str) and 0 < len(given) <= _LONGEST_APPEND_ID and given.isprintable()
        ):
            raise ArgumentError(
                f"append_id must be text of 1 to {_LONGEST_APPEND_ID} printable characters, such "
                f"as '2026-01-31', not {given!r:.60}."
            )
        if not isinstance(self.defaults, Mapping | None):
            raise ArgumentError(
                f"defaults must be a dict from name to value, not {self.defaults!r:.60}."
            )
        if self.defaults and not self.merge_schema:
            raise ArgumentError("defaults fill what merged rows lack. Pass merge_schema=True too.")


DEFAULT_OPTIONS = WriteOptions()
