"""`add_columns`: rewrite every shard, with a function's result merged into its rows."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from tfxio_lite.maintenance.commit import Replacement, UnseenRowsError, conflict
from tfxio_lite.maintenance.rewriting import Rewrite, open_for_change, source_at
from tfxio_lite.metadata.stamps import Stamped
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.columns import storable_schema
from tfxio_lite.storage.documents.manifest import Manifest, Summary
from tfxio_lite.storage.evolution.plain import in_plain_columns, is_plain, marked_plain
from tfxio_lite.storage.versions import require_manifest
from tfxio_lite.typing import FileSystemLike, PathLike, Specs
from tfxio_lite.views.mapping.view import mapped

# How often the rows that were appended meanwhile are caught up with, before giving up.
_CATCH_UPS = 8


def add_columns(
    path: PathLike,
    fn: Callable[[Any], Mapping[str, object]],
    *,
    drop: Iterable[str] = (),
    per_example: bool = False,
    type_specs: Specs | None = None,
    compression: str | None = None,
    filesystem: FileSystemLike | None = None,
    progress: bool | None = None,
) -> Summary:
    """Store the dict that `fn` returns with each row, as a new version. All other specs stay.

    `fn` is called as `TFXIO.map` calls it, also for the rows that are appended meanwhile.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tl.write_examples(folder, [{"x": 1}, {"x": 2}])
    ...     _ = add_columns(folder, lambda batch: {"square": batch["x"] ** 2})
    ...     int(tl.open_dataset(folder)[1]["square"])
    4

    Args:
        path: the dataset's folder, as a path or a URI.
        fn: takes a dict of NumPy batches, and returns batched tensors or lists with an item for
            each row. A name that the dataset has replaces that tensor.
        drop: tensors or columns to leave out of the new version.
        per_example: `fn` takes a dict of one row's Python values, and returns another.
        type_specs: the batched specs of all that `fn` adds or changes. By default its results for
            the first rows give them.
        compression: that of the new shards, as in `write_examples`. By default a Parquet shard
            keeps its own.
        filesystem: a pyarrow or fsspec filesystem.
        progress: whether to show a bar. By default, only on a terminal or in a notebook.

    Returns:
        The `rows`, `shards` and `bytes` that were written.

    Raises:
        NotFoundError: the folder holds no dataset.
        DataError: `fn` fails, or returns what does not fit the specs. It names the row.
        StorageError: another writer has rewritten shards or changed the columns meanwhile.
    """
    folder, first = open_for_change(path, filesystem)
    rewrite = Rewrite(folder, first.format, compression)
    with_results = functools.partial(
        mapped,
        function=fn,
        drop=list(drop) if isinstance(drop, Iterable) and not isinstance(drop, str) else drop,
        per_example=per_example,
        type_specs=type_specs,
        fingerprint="",
    )
    source = source_at(folder, first)
    result = with_results(source)
    schema = _stored_schema(first, source, result)
    manifest = first
    done: list[Replacement] = []
    with rewrite:
        for catch_ups_left in reversed(range(_CATCH_UPS + 1)):
            groups = [[shard] for shard in manifest.shards[len(done) :]]
            done += rewrite.stage(
                result, groups, lambda _: schema, result.read, (progress, "Adding columns")
            )
            try:
                rewrite.commit.replace("add_columns", done, schema)
                break
            except UnseenRowsError:
                if not catch_ups_left:
                    raise
            seen, manifest = manifest.shards, require_manifest(folder)
            if manifest.shards[: len(seen)] != seen or not manifest.schema.equals(
                first.schema, True
            ):
                raise conflict(rewrite.commit.staging, manifest, "add_columns")
            result = with_results(source_at(folder, manifest))
    return Summary.of([shard for each in done for shard in each.new])


def _stored_schema(manifest: Manifest, source: Source, result: Source) -> pa.Schema:
    """Return the result's columns: the dataset's as they are stored, and new ones to match them."""
    new_layouts = [x for name, x in result.layouts.items() if source.layouts.get(name) is not x]
    new_names = {column for layout in new_layouts for column in layout.columns}
    made = storable_schema(result.schema, manifest.format)
    # A dataset that was written from tables has scalars, and takes tables with scalars.
    is_of_tensors = any(layout.null_free for layout in Stamped.read(manifest.schema).layouts)
    stays_plain = is_plain(manifest.schema) or not is_of_tensors
    new = (in_plain_columns(made) if stays_plain else made).schema
    fields = [
        (new if name in new_names else manifest.schema).field(name) for name in result.columns
    ]
    schema = pa.schema(fields, manifest.schema.metadata)
    return marked_plain(schema) if stays_plain else schema
