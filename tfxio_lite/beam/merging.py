"""Join the small shards that small bundles leave. A runner, not the user, sizes the bundles."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from tfxio_lite.formats.arrow_ipc import ArrowIpcFormat
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.storage.documents.manifest import Shard
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import StagedShard, WritePlan

# A shard this large is read about as fast as a full one, so it is not worth writing twice.
_LARGE_ENOUGH_BYTES = 16 << 20
_FORMATS = {"parquet": ParquetFormat, "arrow": ArrowIpcFormat}


class Merge(NamedTuple):
    """Shards that hold the same rows as the shards named."""

    replaced: frozenset[str]
    shards: list[StagedShard]


def groups_to_merge(
    staged: Sequence[StagedShard], options: WriteOptions
) -> list[list[StagedShard]]:
    """Return groups of small shards, each of which fits in one."""
    groups: list[list[StagedShard]] = [[]]
    filled = 0.0
    for entry in staged:
        share = _share_of_limit(entry.shard, options)
        if share > 0.5 or entry.shard.size >= _LARGE_ENOUGH_BYTES:
            continue
        if filled + share > 1 + 1e-9:
            groups.append([])
            filled = 0.0
        groups[-1].append(entry)
        filled += share
    return [group for group in groups if len(group) > 1]


def _share_of_limit(shard: Shard, options: WriteOptions) -> float:
    bounds = ((shard.rows, options.rows_per_shard), (shard.size, options.bytes_per_shard))
    return max(amount / limit for amount, limit in bounds if limit)


def merge(plan: WritePlan, group: Sequence[StagedShard]) -> Merge:
    """Stage the group's rows again. The originals stay until the commit, so this can be retried."""
    names = [entry.shard.name for entry in group]
    return Merge(frozenset(names), plan.write_shards(_rows_of(plan, names)))


def _rows_of(plan: WritePlan, names: Iterable[str]) -> Iterator[pa.RecordBatch]:
    for name in names:
        file = _FORMATS[plan.options.file_format](plan.staging.shard_folder / name)
        for fragment in file.fragments:
            yield file.read(fragment, file.schema.names)


def with_merges(staged: Iterable[StagedShard], merges: Iterable[Merge]) -> list[StagedShard]:
    """Return the shards to commit, in the order of their names.

    A runner that computes a step again may mix the merges of two attempts, so a merge counts only
    if all that it replaces is still there.
    """
    kept = {entry.shard.name: entry for entry in staged}
    for replaced, shards in merges:
        if replaced <= kept.keys():
            for name in replaced:
                del kept[name]
            kept.update((entry.shard.name, entry) for entry in shards)
    return [kept[name] for name in sorted(kept)]
