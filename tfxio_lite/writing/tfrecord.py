"""Write rows as one TFRecord file: all of them, or none."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import rebatch, size_of
from tfxio_lite.arrow.pandas_index import warn_of_described_index
from tfxio_lite.coders.joined_records import JoinedRecords
from tfxio_lite.coders.tf_example.encoder import encode_rows
from tfxio_lite.coders.tf_example.features import SEQUENCE_COLUMN
from tfxio_lite.coders.tf_example.ragged_features import (
    RaggedFeature,
    declared_features,
    implied_features,
)
from tfxio_lite.coders.tf_example.wire import Pieces
from tfxio_lite.errors import AlreadyExistsError, DataError, unknown_name
from tfxio_lite.formats.tfrecord.framing import EXTENT_BYTES, checksums
from tfxio_lite.progress import counting
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.replacing import atomic_file
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.typing import FileSystemLike, PathLike, TfmdSchema
from tfxio_lite.writing.inputs.batches import BatchesLike, batch_items, record_batches
from tfxio_lite.writing.inputs.forms import Forms

_MODES = ("error", "overwrite")
_COMPRESSIONS = ("none", "gzip")
_GZIP_LEVEL = 9
_GZIP_WBITS = 31  # The largest window, inside gzip's header and trailer.


def write_tfrecord(
    path: PathLike,
    batches: BatchesLike,
    *,
    mode: str = "error",
    compression: str | None = None,
    schema: TfmdSchema | None = None,
    round_floats: bool = False,
    filesystem: FileSystemLike | None = None,
    progress: bool | None = None,
) -> Summary:
    """Write one tf.Example a row, or one SequenceExample if a struct is named `##SEQUENCE##`.

    Args:
        path: the file, as a path or a URI.
        batches: a source, a table, or an iterable of RecordBatches or dicts of tensors.
        mode: "error" or "overwrite", for when the file is already there.
        compression: "none" or "gzip". By default, gzip if the name ends in `.gz`.
        schema: a TFMD Schema whose ragged representations name the features of nested lists.
            Without one, the lengths of `x`'s inner lists go in `x$row_lengths0`, and so on.
        round_floats: let a float64 take the nearest float32. Otherwise it must fit exactly.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        progress: whether to show a bar. By default, only on a terminal or in a notebook.

    Returns:
        The `rows`, `shards` and `bytes` that were written.

    Raises:
        AlreadyExistsError: the file is there, and `mode` is "error".
        DataError: an Example cannot hold one of the values exactly. Nothing is written.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_tfrecord(f"{folder}/x.tfrecord", pa.table({"x": [1, 2]})).rows
    2
    """
    location = resolve(path, filesystem)
    if mode not in _MODES:
        raise unknown_name("mode for a TFRecord file", mode, _MODES)
    if compression is None:
        compression = "gzip" if location.name.endswith(".gz") else "none"
    if compression not in _COMPRESSIONS:
        raise unknown_name("compression for a TFRecord file", compression, _COMPRESSIONS)
    declared = declared_features(schema)
    _require_free(location, mode)
    items, total = batch_items(batches)
    rows = 0
    compressor = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP_WBITS) if compression == "gzip" else None
    with (
        counting(progress, f"Writing {location.name}", total) as advance,
        atomic_file(location, replace=mode == "overwrite") as file,
    ):
        for batch in _in_extents(record_batches(items, Forms())):
            try:
                frames = framed(_encode(batch, declared, round_floats))
            except DataError as error:
                raise error.located(row=None if error.row is None else rows + error.row) from None
            with location.errors("write"):
                file.write(compressor.compress(frames) if compressor else frames)
            rows += batch.num_rows
            advance(batch.num_rows)
        with location.errors("write"):
            if compressor:
                file.write(compressor.flush())
            size = file.tell()
    return Summary(rows, 1, size)


def framed(records: pa.Array) -> pa.Buffer:
    """Return the bytes of a file that holds these `large_binary` records."""
    bodies = Pieces.of(records)
    lengths = JoinedRecords(bodies.lengths.astype("<u8").tobytes(), np.full(len(records), 8))
    headers = np.zeros((len(records), 3), "<u4")
    headers[:, 0], headers[:, 2] = bodies.lengths, checksums(lengths)
    sums = checksums(JoinedRecords(ByteStrings(records).buffers()[1], bodies.lengths)).astype("<u4")
    frames = Pieces.chain([Pieces.of_rows(headers), bodies, Pieces.of_rows(sums)], len(records))
    return frames.joined().buffers()[2].slice(0, frames.lengths.sum())


def _in_extents(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[pa.RecordBatch]:
    for data in batches:
        warn_of_described_index(data.schema)
        rows = max(data.num_rows * EXTENT_BYTES // max(size_of(data), 1), 1)
        yield from rebatch(data.to_batches() if isinstance(data, pa.Table) else [data], rows)


def _encode(
    batch: pa.RecordBatch, declared: dict[str, RaggedFeature], round_floats: bool
) -> pa.Array:
    has_steps = any(
        field.name == SEQUENCE_COLUMN and pa.types.is_struct(field.type) for field in batch.schema
    )
    ragged = implied_features(batch.schema) | declared
    return encode_rows(batch, ragged, round_floats, SEQUENCE_COLUMN if has_steps else None)


def _require_free(location: Location, mode: str) -> None:
    if location.is_folder():
        raise AlreadyExistsError(f"{location} is a folder. Name the TFRecord file to write.")
    if mode == "error" and location.exists():
        raise AlreadyExistsError(f'{location} exists. Pass mode="overwrite" to replace it.')
