"""Which requests fetch some ranges of a file."""

import itertools
from collections.abc import Iterable

# Where some bytes start, and where they stop.
Range = tuple[int, int]

# Reading across a gap of this size costs less than a request, however near the store is.
FREE_GAP_BYTES = 64 << 10
# A row group's columns take at most this many requests, unless they lie further apart than what
# a far store sends while one request waits.
_FEW_REQUESTS, _WIDEST_GAP_BYTES = 3, 4 << 20
# One connection is slower than a link, so more than this is fetched in parts, at the same time.
_LARGEST_REQUEST_BYTES = 16 << 20


def merged(ranges: Iterable[Range]) -> list[Range]:
    """Return few ranges that cover these, in order. The narrowest gaps are read across."""
    runs: list[list[int]] = []
    for start, stop in sorted(ranges):
        if not runs or start - runs[-1][1] > FREE_GAP_BYTES:
            runs.append([start, stop])
        runs[-1][1] = max(runs[-1][1], stop)
    gaps = sorted(
        ((before[1], after[0]) for before, after in itertools.pairwise(runs)),
        key=lambda gap: gap[0] - gap[1],
    )
    skipped = sorted(
        (start, stop)
        for rank, (start, stop) in enumerate(gaps, 1)
        if rank < _FEW_REQUESTS or stop - start > _WIDEST_GAP_BYTES
    )
    edges = [runs[0][0], *itertools.chain(*skipped), runs[-1][1]] if runs else []
    return list(zip(edges[::2], edges[1::2], strict=True))


def as_requests(ranges: Iterable[Range]) -> list[Range]:
    return [
        (offset, min(offset + _LARGEST_REQUEST_BYTES, stop))
        for start, stop in ranges
        for offset in range(start, stop, _LARGEST_REQUEST_BYTES)
    ]
