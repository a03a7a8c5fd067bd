"""The source for files of a named format. A format's reader is imported when it is first used."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.tfxio.base import TFXIO, OpenSource
from tfxio_lite.tfxio.parquet import ParquetTFXIO, columnar_source
from tfxio_lite.typing import FileSystemLike, PathsLike

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import schema_pb2

_Schema: TypeAlias = "schema_pb2.Schema | None"
_Options = TypeVar("_Options")


def open_format(
    format: object,
    paths: PathsLike,
    schema: _Schema,
    filesystem: FileSystemLike | None,
    options: Mapping[str, object],
) -> TFXIO:
    if not isinstance(format, str) or format not in _OPENERS:
        raise unknown_name("format", format, _OPENERS)
    return _OPENERS[format](paths, schema, filesystem, **options)


def _open_parquet(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    refuse_options("Parquet", options)
    return ParquetTFXIO(path, schema=schema, filesystem=filesystem)


def _open_arrow(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat

    refuse_options("Arrow IPC", options)
    return OpenSource(columnar_source(ArrowIpcFormat(path, filesystem), schema, None))


def _open_csv(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    from tfxio_lite.formats.csv.format import CsvFormat
    from tfxio_lite.formats.csv.layout import CsvOptions

    settings = _text_options("CSV", CsvOptions, options)
    declared: list[str] = []
    if schema is not None:  # Digits that are declared as bytes are not numbers.
        from tensorflow_metadata.proto.v0 import schema_pb2

        declared = [feature.name for feature in schema.feature if feature.type == schema_pb2.BYTES]
    format = CsvFormat(path, filesystem, settings, declared)
    return OpenSource(columnar_source(format, schema, None))


def _open_tsv(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    return _open_csv(path, schema, filesystem, **{"delimiter": "\t", **options})


def _open_json_lines(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    from tfxio_lite.formats.jsonl.format import JsonLinesFormat, JsonOptions

    settings = _text_options("JSON Lines", JsonOptions, options)
    return OpenSource(columnar_source(JsonLinesFormat(path, filesystem, settings), schema, None))


def _open_text(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    from tfxio_lite.formats.lines import LinesFormat, LinesOptions

    settings = _text_options("text", LinesOptions, options)
    return OpenSource(columnar_source(LinesFormat(path, filesystem, settings), schema, None))


def _open_tfrecord(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    from tfxio_lite.tfxio.examples import open_tfrecord

    return open_tfrecord(path, schema, filesystem, **options)


def _text_options(what: str, kind: type[_Options], options: Mapping[str, object]) -> _Options:
    valid = list(inspect.signature(kind).parameters)
    if unknown := [name for name in options if name not in valid]:
        raise ArgumentError(str(unknown_name(f"option for {what}", unknown[0], valid)))
    return kind(**options)


def refuse_options(what: str, options: Mapping[str, object]) -> None:
    if options:
        raise ArgumentError(f"Opening {what} takes no option {next(iter(options))!r}. Remove it.")


_OPENERS: dict[str, Callable[..., TFXIO]] = {
    "parquet": _open_parquet,
    "arrow": _open_arrow,
    "csv": _open_csv,
    "tsv": _open_tsv,
    "jsonl": _open_json_lines,
    "text": _open_text,
    "tfrecord": _open_tfrecord,
}
