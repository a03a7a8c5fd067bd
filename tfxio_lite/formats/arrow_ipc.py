"""Arrow IPC: our `format="arrow"` datasets, and anyone's files and streams, memory-mapped."""

import functools
import hashlib
import struct
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from zlib_ng import zlib_ng

from tfxio_lite.arrow.batches import concat_batches, with_schema
from tfxio_lite.arrow.types import holds
from tfxio_lite.errors import CorruptionError
from tfxio_lite.formats.columnar import ColumnarFormat
from tfxio_lite.formats.columnar_files import FileReader, Outline, SealedShard, footer_of
from tfxio_lite.metadata.stamps import Stamped
from tfxio_lite.storage.columns import disk_schema
from tfxio_lite.storage.discovery import DataFile
from tfxio_lite.storage.documents import seal
from tfxio_lite.storage.documents.parsing import RowGroup, damaged
from tfxio_lite.storage.filesystems import RemoteInput
from tfxio_lite.storage.filesystems.fetching.ranges import Range

_MESSAGE_START = b"\xff\xff\xff\xff"
# Neighbouring record batches are read together up to this size: some writers make them tiny.
FRAGMENT_BYTES = 4 << 20
# Below this, to fetch a batch from a store takes less time than a request for the next header.
SKIPPED_BODY_BYTES = 1 << 20
# The places of fields in Arrow's flatbuffers: two of a Message, and one of a RecordBatch.
_HEADER, _BODY_LENGTH, _COMPRESSION = 2, 3, 3


class ArrowIpcFormat(ColumnarFormat):
    """A file, folder or glob, or a list of these."""

    logical_name = file_format = "arrow"
    physical_name = "arrow_ipc"

    @functools.cached_property
    def _walked(self) -> dict[tuple[str, int], FileReader]:
        """Walking a store's file takes many requests, so what that found is kept, and pickled."""
        return {}

    def _open(self, file: DataFile) -> pa.NativeFile:
        if not file.location.is_local:
            return file.location.open_input()
        with file.location.errors("read"):
            return pa.memory_map(file.location.path)

    def _load(self, opened: pa.NativeFile, file: DataFile) -> FileReader:
        key = (file.location.path, opened.size())
        if key in self._walked:
            return self._walked[key]
        footer = footer_of(opened, file, self.file_format)
        if footer is not None and footer.seal is not None:
            return _SealedArrow(footer, footer.seal)
        opened.seek(0)
        start = opened.read(6)
        if footer is None and start == seal.END_MAGIC["arrow"]:
            raise damaged(file.location, "it is cut short")
        if footer is None and not start.startswith(_MESSAGE_START):
            raise CorruptionError(
                f"{file.location} is no Arrow IPC file or stream; a glob such as '*.arrow' leaves "
                "other files out."
            )
        reader = _ForeignArrow(opened, footer)
        if not file.location.is_local:
            self._walked[key] = reader
        return reader


class _SealedArrow(SealedShard):
    def __init__(self, footer: seal.Footer, sealed: seal.Seal) -> None:
        super().__init__(footer, sealed)
        self._disk_schema = disk_schema(Stamped.read(self.schema))

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch:
        if self.location.is_local:
            start, end = self.seal.span(1 + group)
            opened.seek(start)
            message = opened.read_buffer(end - start)
            seal.require_crc(self.location, self.seal, 1 + group, zlib_ng.crc32(message))
        else:
            _, message = self.checked.spans(opened, [1 + group])
        batch = pa.ipc.read_record_batch(message, self._disk_schema).select(columns)
        batch.validate()
        return with_schema(batch, pa.schema(map(self.schema.field, columns)))

    def requests(self, group: int, columns: Sequence[str], rows: np.ndarray | None) -> list[Range]:
        return self.checked.span_requests([1 + group])


class _ForeignArrow:
    """A file's footer does not count rows and a stream has none, so the batches are walked."""

    def __init__(self, opened: pa.NativeFile, footer: seal.Footer | None) -> None:
        self._is_stream = footer is None
        self._first_batches = [0]
        self._offsets: list[int] = []
        groups: list[RowGroup] = []
        with_nulls: set[str] = set()
        opened.seek(0)
        reader = pa.ipc.open_stream(opened) if self._is_stream else pa.ipc.open_file(opened)
        self._schema: pa.Schema = reader.schema
        self._has_dictionaries = any(
            holds(each, pa.types.is_dictionary) for each in self._schema.types
        )
        for batch in self._walk(opened, reader):
            batch.validate()
            size = batch.get_total_buffer_size()
            if not groups or groups[-1].num_bytes + size > FRAGMENT_BYTES:
                groups.append(RowGroup(0, 0))
                self._first_batches.append(self._first_batches[-1])
            groups[-1] = RowGroup(groups[-1].rows + batch.num_rows, groups[-1].num_bytes + size)
            self._first_batches[-1] += 1
            columns = zip(self._schema.names, batch.columns, strict=True)
            with_nulls.update(name for name, column in columns if column.null_count)
        self.digest = hashlib.sha256(
            repr((self._schema.serialize().hex(), groups)).encode()
        ).hexdigest()
        unsure = frozenset(f.name for f in self._schema if _may_hide_nulls(f.type))
        self._outline = Outline(
            self._schema, tuple(groups), self.digest, frozenset(with_nulls), unsure, False
        )

    def _walk(
        self, opened: pa.NativeFile, reader: pa.RecordBatchReader
    ) -> Iterator[pa.RecordBatch]:
        if not self._is_stream:
            yield from map(reader.get_batch, range(reader.num_record_batches))
            return
        self._offsets.append(opened.tell())
        needs_values = any(holds(each, _may_hide_nulls) for each in self._schema.types)
        skips = isinstance(opened, RemoteInput) and not needs_values
        for batch in _hollow_batches(opened, self._schema) if skips else reader:
            self._offsets.append(opened.tell())
            yield batch

    def outline(self, opened: pa.NativeFile) -> Outline:
        return self._outline

    def read(self, opened: pa.NativeFile, group: int, columns: Sequence[str]) -> pa.RecordBatch:
        wanted = range(self._first_batches[group], self._first_batches[group + 1])
        batches = [batch.select(columns) for batch in self._batches(opened, wanted, columns)]
        for batch in batches:
            batch.validate(full=True)  # Nothing else stands between bad offsets and a crash.
        return concat_batches(batches, batches[0].schema)

    def requests(self, group: int, columns: Sequence[str], rows: np.ndarray | None) -> list[Range]:
        if not self._is_stream:  # pyarrow does not tell where a file's batches lie.
            return []
        first, end = self._first_batches[group : group + 2]
        return [(self._offsets[first], self._offsets[end])]

    def _batches(
        self, opened: pa.NativeFile, wanted: range, columns: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        if not self._is_stream:
            # Choosing fields spares decompressing the others, but makes pyarrow copy the rest.
            chosen = sorted(set(map(self._schema.get_field_index, columns)))
            fields = chosen if len(chosen) < len(self._schema) else None
            options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
            yield from map(pa.ipc.open_file(opened, options=options).get_batch, wanted)
        elif self._has_dictionaries:  # Any earlier message may define or extend one.
            opened.seek(0)
            for number, batch in zip(range(wanted.stop), pa.ipc.open_stream(opened), strict=False):
                if number in wanted:
                    yield batch
        else:
            for number in wanted:
                opened.seek(self._offsets[number])
                message = opened.read_buffer(self._offsets[number + 1] - self._offsets[number])
                yield pa.ipc.read_record_batch(message, self._schema)


def _hollow_batches(opened: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield a stream's batches, with zeros in place of a large one's values.

    The counts of rows, nulls and bytes all stand in a batch's header, so they are the true ones.
    """
    head = b""
    while head := _next_head(opened, len(head)):
        try:
            size, is_compressed = _body_of(head[8:])
        except struct.error:
            raise pa.ArrowInvalid("a batch's header is malformed") from None
        if not 0 <= size <= opened.size() - opened.tell():
            raise pa.ArrowInvalid("it is cut short")
        if is_compressed or size < SKIPPED_BODY_BYTES:
            message = pa.py_buffer(head + opened.read(size))
        else:
            hollow = np.zeros(len(head) + size, np.uint8)
            hollow[: len(head)] = np.frombuffer(head, np.uint8)
            message = pa.py_buffer(hollow)
            opened.seek(opened.tell() + size)
        yield pa.ipc.read_record_batch(message, schema)


def _next_head(opened: pa.NativeFile, likely_size: int) -> bytes:
    """Read a marker, a length and a header of that length, in one request if the guess holds."""
    start = opened.tell()
    head = opened.read(max(likely_size, 8))
    if not head or head.startswith(_MESSAGE_START + bytes(4)):  # The stream ends.
        return b""
    size = 8 + int.from_bytes(head[4:8], "little")
    if not head.startswith(_MESSAGE_START) or start + size > opened.size():
        raise pa.ArrowInvalid("it is cut short, or a batch's header is malformed")
    head += opened.read(max(size - len(head), 0))
    opened.seek(start + size)
    return head[:size]


def _body_of(message: bytes) -> tuple[int, bool]:
    """Return the size of a record batch's values, and whether they are compressed."""

    def number(code: str, at: int) -> int:
        return struct.unpack_from(f"<{code}", message, at)[0]

    def place_of(field: int, table: int) -> int:
        """A table points back to a list of two sizes and its fields' places. 0 is absent."""
        places, entry = table - number("i", table), 4 + 2 * field
        place = number("H", places + entry) if entry < number("H", places) else 0
        return place and table + place

    root = number("I", 0)
    length, header = place_of(_BODY_LENGTH, root), place_of(_HEADER, root)
    batch = header + number("I", header)
    return length and number("q", length), place_of(_COMPRESSION, batch) != 0


def _may_hide_nulls(data_type: pa.DataType) -> bool:
    """These keep nulls among their values, where `null_count` does not look."""
    return isinstance(data_type, (pa.DictionaryType, pa.RunEndEncodedType))
