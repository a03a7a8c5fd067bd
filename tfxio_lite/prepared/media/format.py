"""A table in which some columns are the bytes of files, which are read as their rows are."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch, size_of
from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.limits import MAX_VALUE_BYTES
from tfxio_lite.metadata.meanings import Meaning, with_meaning
from tfxio_lite.sources.contract import Format, Fragment, FragmentRows
from tfxio_lite.sources.prefetch import STORE_THREADS, map_ahead
from tfxio_lite.storage.filesystems import Location

# Files lie class by class, so a shuffle mixes well only if its window holds many fragments. Saved
# loader states depend on both numbers.
_FRAGMENT_FILES = 16
_FRAGMENT_BYTES = 8 << 20


class Files(NamedTuple):
    """One column's files: what they are, and each row's path and size."""

    medium: str
    paths: pa.Array
    sizes: np.ndarray


class MediaFormat(Format):
    logical_name, physical_name = "media", "file_per_row"
    is_counted = True
    takes_single_rows = True

    def __init__(
        self, root: Location, folder: str, files: Mapping[str, Files], rest: pa.RecordBatch
    ) -> None:
        """Paths are those below `root`. `folder` is the split's, and `rest` the other columns."""
        self._root, self._folder, self._files, self._rest = root, folder, dict(files), rest
        self._sizes = np.sum([each.sizes for each in files.values()], axis=0, dtype=np.int64)

    @property
    def description(self) -> str:
        return str(self._root / self._folder).removesuffix("/")

    @functools.cached_property
    def schema(self) -> pa.Schema:
        own = [
            with_meaning(pa.field(name, pa.large_binary(), False), Meaning(media=files.medium))
            for name, files in self._files.items()
        ]
        return pa.schema([*own, *self._rest.schema])

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        ends, place = np.cumsum(self._sizes), self.description
        other_bytes = size_of(self._rest) // max(len(ends), 1)
        fragments, start, bytes_before = [], 0, 0
        while start < len(ends):
            fitting = int(ends.searchsorted(bytes_before + _FRAGMENT_BYTES, "right"))
            rows = min(max(fitting - start, 1), _FRAGMENT_FILES)
            size = ends.item(start + rows - 1) - bytes_before
            fragments.append(Fragment(place, start, rows, size + rows * other_bytes))
            start, bytes_before = start + rows, bytes_before + size
        return fragments

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of names, sizes and the other columns. The files' content would take a whole pass."""
        digest = hashlib.sha256(b"media files")
        for files in self._files.values():
            names = (path.removeprefix(self._folder) for path in files.paths.to_pylist())
            digest.update("\0".join(names).encode())
            digest.update(files.sizes.astype("<i8").tobytes())
        digest.update(MemoryFormat(pa.table(self._rest)).fingerprint.encode())
        return digest.hexdigest()

    @property
    def stored_bytes(self) -> int:
        return int(self._sizes.sum())

    def has_nulls(self, column: str) -> bool:
        return column not in self._files and bool(access.plain_array(self._rest[column]).null_count)

    def locate(self, fragment: Fragment, row: int, column: str) -> tuple[str, int]:
        files = self._files.get(column) or next(iter(self._files.values()))
        return str(self._root / files.paths[fragment.first_row + row].as_py()), 0

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        return self.take(fragment, np.arange(fragment.num_rows), columns)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        return self.take_all([(fragment, rows)], columns)[0]

    def take_all(
        self, wanted: Sequence[FragmentRows], columns: Sequence[str]
    ) -> list[pa.RecordBatch]:
        if not wanted:
            return []
        rows = np.concatenate([fragment.first_row + rows for fragment, rows in wanted])
        schema = pa.schema([self.schema.field(name) for name in columns])
        return [make_batch([self._column(name, rows) for name in columns], schema, len(rows))]

    def _column(self, name: str, rows: np.ndarray) -> pa.Array:
        indices = access.from_numpy(rows.astype(np.int64, copy=False), pa.int64())
        if (files := self._files.get(name)) is None:
            return access.take(self._rest[name], indices)
        listed = zip(files.paths.take(indices).to_pylist(), files.sizes[rows].tolist(), strict=True)
        threads = 0 if self._root.is_local or len(rows) < 2 else STORE_THREADS
        return pa.array(list(map_ahead(self._read_file, listed, threads)), pa.large_binary())

    def _read_file(self, listed: tuple[str, int]) -> bytes:
        path, size = listed
        location = self._root / path
        if size > MAX_VALUE_BYTES:
            raise LimitError(
                f"it is past the limit of {MAX_VALUE_BYTES:,} bytes. Cut it into pieces.",
                origin=str(location),
            )
        if location.is_local:  # Arrow's way takes twice the calls, which shows with small files.
            with location.errors("read"), open(location.path, "rb", buffering=0) as file:
                data = file.read()
        else:
            data = location.read_bytes()
        if len(data) != size:
            raise DataError(
                f"it has {len(data):,} bytes, and had {size:,} when it was listed. Open the "
                "dataset again.",
                origin=str(location),
            )
        return data
