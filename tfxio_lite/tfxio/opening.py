"""`open_dataset`: the fitting TFXIO for whatever the caller has."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from tfxio_lite.arrow.tables import as_table, is_table
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.formats.detection import detect_format
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.tfxio.base import TFXIO, OpenSource
from tfxio_lite.tfxio.parquet import ParquetTFXIO, columnar_source
from tfxio_lite.typing import (
    FileSystemLike,
    PathsLike,
)

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import schema_pb2

# Paths, a table or a TFXIO. Beam checks the hints of a function that a user maps over paths, and
# fails on protocols, so the functions that take this say no more.
Openable: TypeAlias = Any
_Schema: TypeAlias = "schema_pb2.Schema | None"
_Options = TypeVar("_Options")


def open_dataset(
    path: Openable,
    columns: Sequence[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    *,
    format: str | None = None,
    schema: Any = None,
    filesystem: Any = None,
    telemetry_descriptors: Sequence[str] | None = None,
    **options: Any,
) -> TFXIO:
    """Open a file, folder, glob, URI or list of them, or a pyarrow, pandas or Polars table.

    Args:
        columns: read only these tensors or columns.
        defaults: a value for the null rows of each named column, which makes it dense.
        format: "parquet", "arrow", "csv", "tsv", "jsonl" or "tfrecord". It is needed only where
            the files' names and first bytes do not tell.
        schema: a TFMD Schema that declares the columns and tensors. Without one, the data does.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        options: settings of the format, such as a CSV file's `delimiter`, `quoting` or
            `accounting`. docs/reference/sources.md lists them.

    >>> import pyarrow as pa
    >>> import tfxio_lite as tl
    >>> source = open_dataset(pa.table({"x": [1, None], "y": [3, 4]}), ["x"], {"x": -1})
    >>> tl.from_arrow(source.take([0, 1]), "numpy")
    {'x': array([ 1, -1])}
    """
    _require_kinds(columns, defaults, schema)
    if isinstance(path, TFXIO):
        given = {"format": format, "schema": schema, "filesystem": filesystem}
        _refuse_options("a source", _not_none(given) | options)
        opened = path
    elif is_table(path):
        _refuse_options(
            "a table", _not_none({"format": format, "filesystem": filesystem}) | options
        )
        opened = OpenSource(columnar_source(MemoryFormat(as_table(path)), schema, None))
    else:
        format = detect_format(path, filesystem) if format is None else format
        if not isinstance(format, str) or format not in _OPENERS:
            raise unknown_name("format", format, _OPENERS)
        opened = _OPENERS[format](path, schema, filesystem, **options)
    source = opened._source
    source = source if columns is None else source.choose(columns)
    opened = opened._with_source(source.with_defaults(defaults) if defaults else source)
    opened._telemetry_descriptors = telemetry_descriptors or opened._telemetry_descriptors
    return opened


def _require_kinds(columns: object, defaults: object, schema: object) -> None:
    if columns is not None and not isinstance(columns, Iterable):
        raise ArgumentError(f"columns must be a list of names, not {columns!r:.60}.")
    if defaults is not None and not isinstance(defaults, Mapping):
        raise ArgumentError(f"defaults must be a dict from name to value, not {defaults!r:.60}.")
    if schema is not None:
        from tfxio_lite.metadata.tfmd_schema import checked_schema

        checked_schema(schema)


def _not_none(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}


def _open_parquet(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    _refuse_options("Parquet", options)
    return ParquetTFXIO(path, schema=schema, filesystem=filesystem)


def _open_arrow(
    path: PathsLike, schema: _Schema, filesystem: FileSystemLike | None, **options: object
) -> TFXIO:
    from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat

    _refuse_options("Arrow IPC", options)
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


def _refuse_options(what: str, options: Mapping[str, object]) -> None:
    if options:
        raise ArgumentError(f"Opening {what} takes no option {next(iter(options))!r}. Remove it.")


_OPENERS: dict[str, Callable[..., TFXIO]] = {
    "parquet": _open_parquet,
    "arrow": _open_arrow,
    "csv": _open_csv,
    "tsv": _open_tsv,
    "jsonl": _open_json_lines,
    "tfrecord": _open_tfrecord,
}
