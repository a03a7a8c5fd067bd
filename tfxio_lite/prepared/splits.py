"""The rows that `split=` selects, from any kind of prepared data."""

import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence

from tfxio_lite.errors import ArgumentError
from tfxio_lite.prepared.contract import Prepared
from tfxio_lite.prepared.split_expressions import Selection, parse
from tfxio_lite.sources.source import Source
from tfxio_lite.views.concat import Concat
from tfxio_lite.views.slice import sliced


class _OpenedSplits(Mapping[str, Sequence[int]]):
    """The shard lengths of each split. Only those that an expression names are opened."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self.source = functools.cache(prepared.open_split)

    def __getitem__(self, name: str) -> Sequence[int]:
        return self._prepared.shard_lengths(name, self.source(name))

    def __contains__(self, name: object) -> bool:
        return name in self._prepared.splits

    def __iter__(self) -> Iterator[str]:
        return iter(self._prepared.splits)

    def __len__(self) -> int:
        return len(self._prepared.splits)


def open_selection(prepared: Prepared, split: str | Selection | None, place: str) -> Source:
    """Return the rows of a split expression. Without one, there must be just one split."""
    names = prepared.splits
    if not names:
        raise ArgumentError(f"{place} is {prepared.kind} with no splits. Prepare it first.")
    if split is None and len(names) > 1:
        raise ArgumentError(
            f"{place} is {prepared.kind} with the splits {', '.join(map(repr, names))}. Choose "
            f"with split={names[0]!r}, or take them all with split='all'."
        )
    opened = _OpenedSplits(prepared)
    selection = parse("all" if split is None else split)
    if (whole := selection._whole_splits(names)) is not None:  # No rows need counting.
        parts = [opened.source(name) for name in whole]
    else:
        parts = [sliced(opened.source(name), *rows) for name, *rows in selection._rows(opened)]
    if prepared.is_unsplit and split not in (None, "all") and "split" in parts[0].columns:
        warnings.warn(
            f"{place} has no splits, so 'train' is all its rows, whatever its column 'split' says. "
            "To go by that column, leave out split= and use .filter(\"split = 'train'\").",
            stacklevel=5,
        )
    if len(parts) == 1:
        return parts[0]
    joined = Concat(parts)
    return Source.of(joined, joined.layouts)
