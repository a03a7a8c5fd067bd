"""`open_dataset`: the fitting TFXIO for whatever the caller has."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tfxio_lite.arrow.tables import as_table, is_hugging_face, is_table
from tfxio_lite.errors import ArgumentError
from tfxio_lite.formats.detection import detect_format
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.kinds import recognise
from tfxio_lite.prepared.plain import PlainFolder
from tfxio_lite.prepared.split_expressions import Selection
from tfxio_lite.prepared.splits import open_selection
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.documents.manifest import MANIFEST_NAME, Manifest, find_manifest
from tfxio_lite.storage.filesystems import Location, listing, resolve_all
from tfxio_lite.storage.filesystems.fetching.disk_cache import DiskCache
from tfxio_lite.storage.versions import manifest_at
from tfxio_lite.tfxio.base import TFXIO, OpenSource
from tfxio_lite.tfxio.file_formats import open_format, refuse_options
from tfxio_lite.tfxio.parquet import columnar_source
from tfxio_lite.typing import (
    DecodeLike,
    FileSystemLike,
    PathLike,
    PathsLike,
)
from tfxio_lite.views.struct_fields import narrowed

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import schema_pb2

# Paths, a table or a TFXIO. Beam checks the hints of a function that a user maps over paths, and
# fails on protocols, so the functions that take this say no more.
Openable: TypeAlias = Any
_Schema: TypeAlias = "schema_pb2.Schema | None"


def open_dataset(
    path: Openable,
    columns: Sequence[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    *,
    format: str | None = None,
    schema: Any = None,
    filesystem: Any = None,
    split: str | Selection | None = None,
    config: str | None = None,
    version: int | str | None = None,
    decode: DecodeLike = False,
    cache_dir: PathLike | None = None,
    cache_bytes: int | None = None,
    telemetry_descriptors: Sequence[str] | None = None,
    **options: Any,
) -> TFXIO:
    """Open a file, folder, glob, URI or list of them, or a pyarrow, pandas or Polars table.

    A Hugging Face `Dataset` or `DatasetDict` opens too.

    Args:
        path: what to open: any of those, or a source.
        columns: read only these tensors, columns or fields of a struct, such as "user.age".
        defaults: a value for the null rows of each named column, which makes it dense. For a
            struct's field inside lists, it fills the nulls there.
        format: "parquet", "arrow", "csv", "tsv", "jsonl", "tfrecord", or "text" for a row a
            line. It is needed only where the files' names and first bytes do not tell.
        schema: a TFMD Schema that declares the columns and tensors. Without one, the data does.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        split: which rows of a folder that has splits, such as "train" or "train[:10%]+test".
        config: which config of a prepared dataset, where it has several.
        version: which version of a dataset that keeps several. By default it is the newest.
        decode: give pixels and samples in place of the bytes of image and audio files. True
            decodes every such column, and `{"image": {"size": (224, 224), "channels": 3}}` those
            that it names. docs/reference/media.md lists the settings.
        cache_dir: a local folder that keeps what is fetched from a store, so that later epochs and
            runs fetch nothing. Processes may share it. Local files are not copied there.
        cache_bytes: the most that `cache_dir` holds. By default it is half of its disk's free room.
        telemetry_descriptors: turns on Beam metrics, and names their namespace.
        options: settings of the format, such as a CSV file's `delimiter`, `quoting` or
            `accounting`. docs/reference/sources.md lists them.

    Returns:
        A source, which is a `TFXIO`, of the files as they are now. Rows are read when asked for.

    Raises:
        NotFoundError: there is no data at that path.
        UnknownNameError: there is no such column, format or split.
        ArgumentError: an argument does not suit this kind of data.
        CorruptionError: now or later, if a file is damaged.

    >>> import pyarrow as pa
    >>> import tfxio_lite as tl
    >>> source = open_dataset(pa.table({"x": [1, None], "y": [3, 4]}), ["x"], {"x": -1})
    >>> tl.from_arrow(source.take([0, 1]), "numpy")
    {'x': array([ 1, -1])}
    """
    _require_kinds(columns, defaults, schema)
    asked = _Arguments(format, schema, filesystem, split, config, version, options)
    if cache_dir is not None or cache_bytes is not None:
        path = _cached(path, filesystem, cache_dir, cache_bytes)
    if isinstance(path, TFXIO):
        asked.refuse_all_but("a source")
        opened = path
    elif is_hugging_face(path):
        from tfxio_lite.prepared.huggingface.objects import LoadedDataset

        asked.refuse_all_but(LoadedDataset.kind, "split")
        opened = _open_prepared(LoadedDataset(path), f"This {type(path).__name__}", asked)
    elif is_table(path):
        asked.refuse_all_but("a table", "schema")
        opened = OpenSource(columnar_source(MemoryFormat(as_table(path)), schema, None))
    else:
        _refuse_rows(path)
        opened = _open_paths(path, asked)
    source = narrowed(opened._source, columns, defaults)
    if decode is not False and decode is not None:
        from tfxio_lite.views.decoding.view import decoded

        source = decoded(source, decode)
    opened = (
        opened._with_source(source)
        if source.format is opened._source.format
        else OpenSource(source)
    )
    opened._telemetry_descriptors = telemetry_descriptors or opened._telemetry_descriptors
    return opened


@dataclasses.dataclass(frozen=True)
class _Arguments:
    """The arguments of `open_dataset` that only some kinds of input take."""

    format: str | None = None
    schema: _Schema = None
    filesystem: FileSystemLike | None = None
    split: str | Selection | None = None
    config: str | None = None
    version: int | str | None = None
    options: Mapping[str, object] = dataclasses.field(default_factory=dict)

    def refuse_all_but(self, what: str, *taken: str) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        unwanted = {name: given[name] for name in given if name not in (*taken, "options")}
        refuse_options(what, unwanted if "options" in taken else {**unwanted, **self.options})

    def open_files(self, paths: PathsLike, format: str | None = None) -> TFXIO:
        """Open paths as plain files, whatever kind of folder they are or lie in."""
        format = format if self.format is None else self.format
        format = detect_format(paths, self.filesystem) if format is None else format
        return open_format(format, paths, self.schema, self.filesystem, self.options)

    def request(self) -> Request:
        def open_files(
            files: Sequence[Location], format: str | None = None, **stated: object
        ) -> Source:
            asked = dataclasses.replace(self, options={**stated, **self.options})
            return asked.open_files(list(files), format)._source

        return Request(open_files, self.config, self.version, self.options, self.split is not None)


def _cached(
    path: Openable, filesystem: FileSystemLike | None, cache_dir: object, cache_bytes: object
) -> list[Location]:
    """Return the locations of paths, from which every read goes through a cache."""
    if cache_dir is None:
        raise ArgumentError("cache_bytes needs a cache_dir. Give one, or leave it out.")
    if isinstance(path, TFXIO) or is_hugging_face(path) or is_table(path):
        refuse_options("a table" if is_table(path) else "a source", {"cache_dir": cache_dir})
    cache = DiskCache.at(cache_dir, cache_bytes)
    return [dataclasses.replace(each, cache=cache) for each in resolve_all(path, filesystem)]


def prepared_at(
    path: PathsLike, kind: type[Prepared] | None = None, **arguments: Any
) -> Prepared | None:
    """Return the dataset with splits in a folder, if there is one, of this kind or of any."""
    asked = _Arguments(**arguments)
    folder = _only_folder(path, asked)
    if folder is None or (folder / MANIFEST_NAME).is_file():
        return None
    return kind.recognise(Folder(folder), asked.request()) if kind else _recognised(folder, asked)


def _open_paths(paths: PathsLike, asked: _Arguments) -> TFXIO:
    if (folder := _only_folder(paths, asked)) is None:
        return _open_unsplit(paths, asked)
    # A dataset of ours opens without any listing.
    if asked.format is not None and asked.version is None:
        if (folder / MANIFEST_NAME).is_file():
            return _open_unsplit(paths, asked)
    elif (manifest := find_manifest(folder)) is not None:
        if asked.version is not None:
            return _open_version(folder, manifest, asked)
        opened = _open_unsplit(paths, asked, manifest.format)
        _ = opened._source  # A manifest that is still at hand is not parsed again.
        return opened
    with listing.remembered():
        prepared = _recognised(folder, asked)
        if isinstance(prepared, PlainFolder) and asked.split is None:
            prepared.warn_of_held_out_rows()
        elif isinstance(prepared, PlainFolder) and asked.split == "all":  # With its other files.
            asked = dataclasses.replace(asked, split=None)
        elif prepared is not None:
            return _open_prepared(prepared, str(folder), asked)
        opened = _open_unsplit(paths, asked)
        _ = opened._source  # It finds its files now, while the listing is at hand.
        return opened


def _only_folder(paths: PathsLike, asked: _Arguments) -> Location | None:
    first, *others = resolve_all(paths, asked.filesystem)
    return first if not others and first.is_folder() else None


def _recognised(location: Location, asked: _Arguments) -> Prepared | None:
    folder, request = Folder(location), asked.request()
    # Whoever names a format means the files themselves.
    found = recognise(folder, request) if asked.format is None else None
    return found or PlainFolder.recognise(folder, request, asked.format)


def _open_unsplit(paths: PathsLike, asked: _Arguments, format: str | None = None) -> TFXIO:
    if asked.split is not None:
        raise ArgumentError(
            "This input has no splits: those are found in one folder, which is prepared or holds "
            "names such as train and test. Leave out split=, and slice the source for a part of it."
        )
    asked.refuse_all_but("these files", "format", "schema", "filesystem", "options")
    return asked.open_files(paths, format)


def _open_version(folder: Location, newest: Manifest, asked: _Arguments) -> TFXIO:
    from tfxio_lite.formats.shards import format_of

    asked.refuse_all_but("a dataset", "format", "schema", "filesystem", "version")
    if asked.format not in (None, newest.format):
        raise ArgumentError(f"{folder} holds {newest.format} shards. Leave out format=.")
    format = format_of(folder, manifest_at(folder, newest, asked.version))
    return OpenSource(columnar_source(format, asked.schema, None))


def _open_prepared(prepared: Prepared, place: str, asked: _Arguments) -> TFXIO:
    asked.refuse_all_but(prepared.kind, "format", "filesystem", "split", *prepared.takes)
    return OpenSource(open_selection(prepared, asked.split, place))


def _refuse_rows(paths: object) -> None:
    if isinstance(paths, (list, tuple)) and paths and isinstance(paths[0], Mapping):
        raise ArgumentError(
            "Expected paths or a table, not a list of dicts. Open `pyarrow.Table.from_pylist(rows)`"
            ", or store the rows with write_examples."
        )
    if isinstance(paths, np.ndarray) and paths.dtype.kind in "biufc":
        raise ArgumentError("An array needs a name. Open a dict of them, such as {'x': array}.")


def _require_kinds(columns: object, defaults: object, schema: object) -> None:
    if columns is not None and not isinstance(columns, Iterable):
        raise ArgumentError(f"columns must be a list of names, not {columns!r:.60}.")
    if defaults is not None and not isinstance(defaults, Mapping):
        raise ArgumentError(f"defaults must be a dict from name to value, not {defaults!r:.60}.")
    if schema is not None:
        from tfxio_lite.metadata.tfmd_schema import checked_schema

        checked_schema(schema)
