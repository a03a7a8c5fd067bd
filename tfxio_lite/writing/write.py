"""Write examples or batches as a dataset: all of them, or none."""

import functools
import warnings
from collections.abc import Collection, Iterable, Mapping

from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.conversion.notebook import declared_converter
from tfxio_lite.errors import ArgumentError
from tfxio_lite.formats.detection import format_by_name
from tfxio_lite.storage.documents.manifest import Summary
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.snapshots import snapshots_behind
from tfxio_lite.typing import Example, FileSystemLike, PathLike, Scalar, Specs
from tfxio_lite.writing.appending import (
    MergingBatcher,
    batch_forms,
    naming_merge_schema,
)
from tfxio_lite.writing.dataset_writer import DatasetWriter
from tfxio_lite.writing.inputs.batches import (
    BatchesLike,
    batch_items,
    record_batches,
    yields_hugging_face_rows,
)
from tfxio_lite.writing.inputs.class_labels import with_class_names
from tfxio_lite.writing.inputs.examples import ExampleBatcher, example_batches, require_examples
from tfxio_lite.writing.inputs.forms import Forms
from tfxio_lite.writing.options import WriteOptions


def write_examples(
    path: PathLike,
    examples: Iterable[Example],
    type_specs: Specs | None = None,
    mode: str = "error",
    *,
    generic_sparse_tensor_names: Collection[str] = (),
    rows_per_shard: int | None = None,
    bytes_per_shard: int | None = None,
    compression: str | None = "auto",
    format: str | None = None,
    filesystem: FileSystemLike | None = None,
    progress: bool | None = None,
    merge_schema: bool = False,
    defaults: Mapping[str, Scalar] | None = None,
    append_id: str | None = None,
    plain_columns: bool = False,
) -> Summary:
    """Stream dicts of unbatched values into shards: all of them, or none.

    Args:
        path: the dataset's folder, as a path or a URI.
        examples: an iterable of dicts, one for each row, of Python values, arrays or tensors.
        type_specs: batched specs. Without them, an append takes the dataset's, and any other
            write infers them from the first 10,000 or so examples.
        mode: "error", "overwrite" or "append", for when a dataset is already there. An
            overwrite from a source of that dataset is refused if rows were added since it was
            opened.
        generic_sparse_tensor_names: rank-2 sparse tensors whose indices are to be stored.
        rows_per_shard: the most rows in one file.
        bytes_per_shard: about the largest size of one file: 128 MiB, if neither bound is given.
        compression: "auto" compresses only the columns that shrink a lot; or "none", "snappy",
            "zstd", "lz4", "gzip" or "brotli".
        format: "parquet" or "arrow". By default an append keeps the dataset's, and any other
            write gives Parquet.
        filesystem: a pyarrow or fsspec filesystem.
        progress: whether to show a bar. By default, only on a terminal or in a notebook.
        merge_schema: an append may have new columns, and lack others. Rows without a column read
            as null, so a dense tensor becomes varlen or ragged.
        defaults: with `merge_schema`, a value for the rows that lack each named tensor, which then
            stays dense. The dataset remembers it.
        append_id: a second append with this id adds nothing, returns no rows and warns.
        plain_columns: store scalars as scalars and text as strings, for other programs' sake. The
            tensors are the same, and later appends follow suit.

    Returns:
        The `rows`, `shards` and `bytes` that were written.

    Raises:
        AlreadyExistsError: a dataset is there, and `mode` is "error".
        DataError: a value does not fit its spec. The error names the tensor and the row.
        StorageError: a file could not be written.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_examples(folder, ({"id": n, "tokens": [7] * n} for n in range(5))).rows
    5
    """
    require_examples(examples)
    converter = _declared(type_specs, generic_sparse_tensor_names)
    writer = DatasetWriter(
        path,
        None if converter is None else converter.arrow_schema(),
        WriteOptions(
            mode,
            rows_per_shard,
            bytes_per_shard,
            compression,
            format,
            filesystem,
            merge_schema,
            defaults,
            append_id,
            plain_columns,
        ),
        progress=progress,
        total_rows=len(examples) if isinstance(examples, (list, tuple)) else None,
        inputs=snapshots_behind(examples),
    )
    _warn_of_file_name(path, filesystem, format)
    if writer.plan.is_repeat:
        return writer.summary
    merges = converter is None and writer.plan.merges
    if merges:
        batcher_for = functools.partial(ExampleBatcher, describe=lambda number, _: str(number))
        batches = MergingBatcher(writer.plan, batcher_for).batches(examples)
    else:
        stored = None if converter else writer.plan.stored
        batches = example_batches(
            examples, (Forms.of(stored) if stored else Forms(converter)).schema
        )
    if yields_hugging_face_rows(examples):
        batches = with_class_names(batches, examples)
    with writer:
        for batch in naming_merge_schema(batches, writer.plan):
            writer.write(batch, is_lent=False)
    return writer.summary


def write_batches(
    path: PathLike,
    batches: BatchesLike,
    type_specs: Specs | None = None,
    mode: str = "error",
    *,
    generic_sparse_tensor_names: Collection[str] = (),
    rows_per_shard: int | None = None,
    bytes_per_shard: int | None = None,
    compression: str | None = "auto",
    format: str | None = None,
    filesystem: FileSystemLike | None = None,
    progress: bool | None = None,
    merge_schema: bool = False,
    defaults: Mapping[str, Scalar] | None = None,
    append_id: str | None = None,
    plain_columns: bool = False,
) -> Summary:
    """Stream batches into shards: all of them, or none.

    Args:
        path: the dataset's folder, as a path or a URI.
        batches: an iterable of dicts of batched tensors, RecordBatches or Tables. It may also be
            just one of these, a source, or anything with `__arrow_c_stream__`, like a DataFrame.
        type_specs: a dict of batched specs, ours or TensorFlow's. Without it, the values decide.
        mode: "error", "overwrite" or "append", for when a dataset is already there.
        generic_sparse_tensor_names: rank-2 sparse tensors whose indices are to be stored.
        rows_per_shard: the most rows in one file.
        bytes_per_shard: about the largest size of one file: 128 MiB, if neither bound is given.
        compression: "auto" compresses only the columns that shrink a lot; or "none", "snappy",
            "zstd", "lz4", "gzip" or "brotli".
        format: "parquet" or "arrow". By default an append keeps the dataset's, and any other write
            gives Parquet.
        filesystem: a pyarrow or fsspec filesystem, for paths that are not URIs.
        progress: whether to show a bar. By default, one shows on a terminal or in a notebook.
        merge_schema: an append may have new columns, and lack others.
        defaults: with `merge_schema`, a value for the rows that lack each named tensor.
        append_id: a second append with this id adds nothing.
        plain_columns: store scalars as scalars and text as strings, for other programs' sake.

    Returns:
        The `rows`, `shards` and `bytes` that were written.

    Raises:
        AlreadyExistsError: a dataset is there, and `mode` is "error".
        DataError: a value does not fit its spec. The error names the tensor and the row.
        StorageError: a file could not be written.

    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_batches(folder, [{"x": np.zeros((4, 3))}] * 2, rows_per_shard=5)[:2]
    (8, 2)
    """
    converter = _declared(type_specs, generic_sparse_tensor_names)
    items, total_rows = batch_items(batches)
    writer = DatasetWriter(
        path,
        None if converter is None else converter.arrow_schema(),
        WriteOptions(
            mode,
            rows_per_shard,
            bytes_per_shard,
            compression,
            format,
            filesystem,
            merge_schema,
            defaults,
            append_id,
            plain_columns,
        ),
        progress=progress,
        total_rows=total_rows,
        inputs=snapshots_behind(batches),
    )
    _warn_of_file_name(path, filesystem, format)
    if writer.plan.is_repeat:
        return writer.summary
    forms = Forms(converter)
    if converter is None and writer.plan.stored is not None:
        items, forms = batch_forms(writer.plan.stored, items, merge_schema)
    with writer:
        for batch in naming_merge_schema(record_batches(items, forms), writer.plan):
            writer.write(batch)
    return writer.summary


def _warn_of_file_name(
    path: PathLike, filesystem: FileSystemLike | None, format: str | None
) -> None:
    folder = resolve(path, filesystem)
    if format is None and (named := format_by_name(folder)) in ("csv", "jsonl", "tfrecord"):
        tool = "write_tfrecord" if named == "tfrecord" else "the command 'tfxio-lite convert'"
        warnings.warn(
            f"{folder} will be a folder of shards, whatever its name. For one file of that kind, "
            f'use {tool}. If a folder is meant, pass format="parquet".',
            stacklevel=3,
        )


def _declared(
    type_specs: Specs | None, generic_names: Collection[str]
) -> TensorsToRecordBatchConverter | None:
    if type_specs is None:
        return None
    if not isinstance(type_specs, Mapping):
        hint = f" Did you mean mode={type_specs!r}?" if isinstance(type_specs, str) else ""
        raise ArgumentError(f"type_specs must be a dict of specs, not {type_specs!r:.60}.{hint}")
    return declared_converter(type_specs, generic_names)
