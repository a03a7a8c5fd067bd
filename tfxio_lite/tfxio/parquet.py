"""Parquet files as a TFXIO."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from tfxio_lite.errors import CorruptionError, also_raised_as, whole_number
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.sources.contract import Format
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import resolve_all
from tfxio_lite.tfxio.base import TFXIO
from tfxio_lite.typing import (
    FileSystemLike,
    PathLike,
    PathsLike,
)
from tfxio_lite.views.struct_fields import narrowed

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import schema_pb2


class ParquetTFXIO(TFXIO):
    """Our datasets, and anyone's Parquet files.

    Args:
        file_pattern: a file, folder, glob or URI, or a list of them.
        column_names: read only these.
        min_bundle_size: taken for tfx-bsl's sake. Beam's work is always split by row group.
        schema: a TFMD Schema that declares the columns and tensors. Without one, the files do.
        validate: taken for tfx-bsl's sake. Files are always checked, when they are first needed.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
    """

    def __init__(
        self,
        file_pattern: PathsLike,
        *,
        column_names: Sequence[str] | None = None,
        min_bundle_size: int = 0,
        schema: "schema_pb2.Schema | None" = None,
        validate: bool = True,
        telemetry_descriptors: Sequence[str] | None = None,
        filesystem: FileSystemLike | None = None,
    ) -> None:
        whole_number("min_bundle_size", min_bundle_size, 0)
        if schema is not None:
            from tfxio_lite.metadata.tfmd_schema import checked_schema

            checked_schema(schema)
        self._file_pattern, self._filesystem = file_pattern, filesystem
        self._column_names = column_names or None
        self._serialized_schema = None if schema is None else schema.SerializeToString()
        self._telemetry_descriptors = telemetry_descriptors

    def _file_patterns(self) -> Sequence[PathLike]:
        given = self._file_pattern
        if self._filesystem is not None:
            return resolve_all(given, self._filesystem)
        # Resolving a URI may connect.
        return given if isinstance(given, (list, tuple)) else [cast(PathLike, given)]

    def _open(self) -> Source:
        schema = None
        if self._serialized_schema is not None:
            from tensorflow_metadata.proto.v0 import schema_pb2

            schema = schema_pb2.Schema.FromString(self._serialized_schema)
        with also_raised_as(pa.ArrowInvalid, when=CorruptionError):
            format = ParquetFormat(self._file_pattern, self._filesystem)
            return columnar_source(format, schema, self._column_names)


def columnar_source(
    format: Format, schema: "schema_pb2.Schema | None", columns: Sequence[str] | None
) -> Source:
    """Return the source of a format whose files carry their own types."""
    if schema is None:
        return Source.of(format) if columns is None else narrowed(Source.of(format), columns, None)
    from tfxio_lite.views.declared import declared_source

    return declared_source(format, schema, columns)
