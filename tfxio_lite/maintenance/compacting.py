"""`compact`: merge small shards with their neighbours."""

from collections.abc import Iterator, Sequence

from tfxio_lite.maintenance.rewriting import Rewrite, open_for_change, source_at
from tfxio_lite.storage.documents.manifest import Shard, Summary
from tfxio_lite.typing import FileSystemLike, PathLike
from tfxio_lite.writing.options import WriteOptions


def compact(
    path: PathLike,
    *,
    rows_per_shard: int | None = None,
    bytes_per_shard: int | None = None,
    compression: str | None = None,
    filesystem: FileSystemLike | None = None,
    progress: bool | None = None,
) -> Summary:
    """Merge small shards, as a new version with the same rows in the same order.

    A shard is small if it is at most half of the bounds. One that was written before a column was
    merged in is rewritten whatever its size, so that other programs find all columns in all files.

    >>> import tempfile, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tl.write_examples(folder, [{"x": n} for n in range(6)], rows_per_shard=1)
    ...     compact(folder)[:2]
    (6, 1)

    Args:
        path: the dataset's folder, as a path or a URI.
        rows_per_shard: the most rows in a merged file.
        bytes_per_shard: about the largest size of one: 128 MiB, if neither bound is given.
        compression: that of the new shards, as in `write_examples`. By default a Parquet shard
            gets that of the first one that it replaces.
        filesystem: a pyarrow or fsspec filesystem.
        progress: whether to show a bar. By default, only on a terminal or in a notebook.

    Returns:
        The `rows`, `shards` and `bytes` that were written. If none were, there is no new version.

    Raises:
        NotFoundError: the folder holds no dataset.
        StorageError: another writer has rewritten the same shards meanwhile. Nothing changes.
    """
    bounds = WriteOptions(rows_per_shard=rows_per_shard, bytes_per_shard=bytes_per_shard).checked()
    folder, manifest = open_for_change(path, filesystem)
    rewrite = Rewrite(folder, manifest.format, compression)
    groups = [
        group
        for group in _groups(manifest.shards, bounds)
        if len(group) > 1 or group[0].absent_columns
    ]
    if not groups:
        return Summary(0, 0, 0)
    source = source_at(folder, manifest)
    with rewrite:
        replacements = rewrite.stage(
            source, groups, lambda _: manifest.schema, source.read, (progress, "Compacting")
        )
        rewrite.commit.replace("compact", replacements)
    return Summary.of([shard for each in replacements for shard in each.new])


def _groups(shards: Sequence[Shard], bounds: WriteOptions) -> Iterator[list[Shard]]:
    """Yield all shards in order: small ones in groups that fit the bounds, and the others alone."""
    group: list[Shard] = []
    rows = size = 0
    for shard in shards:
        data_size = shard.size - shard.footer_size  # A tiny shard is mostly footer.
        is_small = _fits(2 * shard.rows, 2 * data_size, bounds)
        if group and not (is_small and _fits(rows + shard.rows, size + data_size, bounds)):
            yield group
            group, rows, size = [], 0, 0
        if is_small:
            group.append(shard)
            rows, size = rows + shard.rows, size + data_size
        else:
            yield [shard]
    if group:
        yield group


def _fits(rows: int, size: int, bounds: WriteOptions) -> bool:
    return rows <= (bounds.rows_per_shard or rows) and size <= (bounds.bytes_per_shard or size)
