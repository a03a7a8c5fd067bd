"""`delete_rows`: rewrite the shards that hold some rows, without them."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.gather import take_rows
from tfxio_lite.maintenance.commit import Replacement
from tfxio_lite.maintenance.rewriting import Rewrite, new_commit, open_for_change, source_at
from tfxio_lite.sources.contract import Fragment
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.documents.manifest import Manifest, Shard
from tfxio_lite.typing import FileSystemLike, PathLike
from tfxio_lite.views.base import Origin
from tfxio_lite.views.filter import filtered

if TYPE_CHECKING:
    import pyarrow.compute as pc

# The rows that meet the predicate: for each shard's position, by the first row of a fragment.
_Matches = dict[int, dict[int, Origin]]


def delete_rows(
    path: PathLike,
    predicate: "pc.Expression | str",
    *,
    purge: bool = False,
    compression: str | None = None,
    filesystem: FileSystemLike | None = None,
    progress: bool | None = None,
) -> int:
    """Delete the rows that meet a condition, as a new version. Where it gives null, a row stays.

    Only the shards that hold such rows are rewritten. Rows that are appended meanwhile all stay.
    Without `purge`, a warning says that earlier versions still hold the deleted rows.

    >>> import tempfile, pyarrow.compute as pc, tfxio_lite as tl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tl.write_examples(folder, [{"user": 17}, {"user": 4}, {"user": 17}])
    ...     delete_rows(folder, pc.field("user") == 17, purge=True), len(tl.open_dataset(folder))
    (2, 1)

    Args:
        path: the dataset's folder, as a path or a URI.
        predicate: a pyarrow expression or SQL text, as in `TFXIO.filter`.
        purge: also remove all earlier versions, and with them the bytes of these rows and of those
            that were deleted before. Whoever still reads a removed shard gets an error.
        compression: that of the rewritten shards, as in `write_examples`. By default a Parquet
            shard keeps its own.
        filesystem: a pyarrow or fsspec filesystem.
        progress: whether to show bars. By default, only on a terminal or in a notebook.

    Returns:
        How many rows were deleted. If none were, there is no new version.

    Raises:
        NotFoundError: the folder holds no dataset.
        ArgumentError: the predicate is not a condition on one row's values.
        UnknownNameError: it names a column that the dataset does not have.
        StorageError: another writer has rewritten the same shards meanwhile. Nothing is deleted.
    """
    folder, manifest = open_for_change(path, filesystem)
    rewrite, source = Rewrite(folder, manifest.format, compression), source_at(folder, manifest)
    matching = filtered(source, predicate, progress)
    if not matching.num_rows:
        if purge:
            new_commit(folder).drop_versions(_versions_with_other_rows, purges=True)
        return 0
    matches: _Matches = {}
    for fragment in matching.fragments:
        origin = fragment.locator
        matches.setdefault(origin.whole.locator[0], {})[origin.whole.first_row] = origin
    with rewrite:
        replacements = _stage(rewrite, manifest, source, matches, progress)
        rewrite.commit.replace("delete_rows", replacements, purges=purge)
    if not purge:
        warnings.warn(
            f"The deleted rows are still in {folder}, in the versions before "
            f"{rewrite.commit.version}, until a vacuum. To remove their bytes now, delete them "
            "again with purge=True.",
            stacklevel=2,
        )
    return matching.num_rows


def _stage(
    rewrite: Rewrite, manifest: Manifest, source: Source, matches: _Matches, progress: bool | None
) -> list[Replacement]:
    def schema_of(group: Sequence[Shard]) -> pa.Schema:
        """A shard gains no columns, for DuckDB refuses a file that has fewer than the first."""
        absent = set(group[0].absent_columns)
        fields = [field for field in manifest.schema if field.name not in absent]
        return pa.schema(fields, manifest.schema.metadata)

    def remaining_rows(fragment: Fragment) -> pa.RecordBatch:
        position = fragment.locator[0]
        batch = source.read(fragment, schema_of([manifest.shards[position]]).names)
        if (origin := matches[position].get(fragment.first_row)) is None:
            return batch
        return take_rows(batch, np.delete(np.arange(batch.num_rows), origin.rows()))

    thinned: list[Shard] = []
    emptied: list[Shard] = []
    for position, origins in matches.items():
        shard = manifest.shards[position]
        is_emptied = shard.rows == sum(len(origin.rows()) for origin in origins.values())
        (emptied if is_emptied else thinned).append(shard)
    if len(emptied) == len(manifest.shards):  # One without rows tells other readers the columns.
        return [rewrite.write(emptied, manifest.schema, iter(()))]
    groups = [[shard] for shard in thinned]
    staged = rewrite.stage(source, groups, schema_of, remaining_rows, (progress, "Deleting"))
    return [*staged, *(Replacement([shard], [], []) for shard in emptied)]


def _versions_with_other_rows(manifest: Manifest) -> int:
    """Count those before the last rewrite. The later ones hold only rows that are still there."""
    return sum(version.listing is not None for version in manifest.history)
