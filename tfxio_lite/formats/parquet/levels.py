"""Parquet's run-length encoded levels, read run by run where pyarrow reads them value by value.

A run is a varint and then its levels. An even varint is twice a count, and one byte follows with
the level that repeats. An odd one counts groups of eight levels, which follow bit-packed.
"""

import functools

import numpy as np

from tfxio_lite.tensors.values import splits_of

# Python follows the chain of runs in steps of 2**5, and NumPy fills in the runs between.
_DOUBLINGS = 5
_MAX_VARINT_BYTES = 4


def levels_below(stream: bytes, count: int, top: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the places, in order, and the values of the levels below `top`, which is 1 to 3.

    Returns None unless the stream is `count` levels in the form that pyarrow writes.
    """
    width = top.bit_length()
    data = np.frombuffer(stream + bytes(_MAX_VARINT_BYTES), np.uint8)
    edges = _run_edges(data, len(stream), width)
    if edges is None:
        return None
    heads, sizes = edges[:-1], np.diff(edges) - 1
    words = np.ndarray(len(stream), "<u4", data, strides=(1,)).take(heads).astype(np.int64)
    packed = words & 1
    varints = words & 0x7F | words >> 1 & 0x3F80 | words >> 2 & 0x1FC000 | words >> 3 & 0xFE00000
    varint_sizes = np.where(packed, 1, sizes)
    if (data.take(heads + varint_sizes - 1) >= 0x80).any():
        return None
    counts = (varints & (1 << 7 * varint_sizes) - 1) >> 1 << 3 * packed
    starts = splits_of(counts)
    if not count <= starts[-1] < count + 8:  # The last group is padded.
        return None

    runs, per_byte = np.flatnonzero(packed), 8 // width
    run, step = _spread(runs, sizes.take(runs))
    levels = _unpacked(width).take(data.take(heads.take(run) + 1 + step), axis=0).reshape(-1)
    found = np.flatnonzero(levels < top)
    places = (starts.take(run) + step * per_byte).take(found // per_byte) + (found & per_byte - 1)
    levels = levels.take(found)

    repeated = data.take(heads + sizes)
    if len(runs := np.flatnonzero((repeated < top) > packed)):
        run, step = _spread(runs, counts.take(runs))
        places = np.concatenate([places, starts.take(run) + step])
        order = np.argsort(places, kind="stable")
        places, levels = places[order], np.concatenate([levels, repeated.take(run)])[order]
    kept = places.searchsorted(count)
    return places[:kept], levels[:kept]


def _run_edges(data: np.ndarray, size: int, width: int) -> np.ndarray | None:
    """Return where each run starts, then `size`.

    Only the run before tells where one starts, so this works out where a run would end at every
    byte, and follows those links.
    """
    if not size:
        return None
    goes_on = data >= 0x80
    third = goes_on[:size] & goes_on[1 : size + 1]
    fourth = third & goes_on[2 : size + 2]
    ends = np.arange(size + 1)
    ends[:size] += _run_bytes(width).take(data[:size]) + third + fourth
    links = [np.minimum(ends, size)]
    for _ in range(_DOUBLINGS):
        links.append(links[-1].take(links[-1], mode="clip"))
    leap, landings = links.pop().item, [0]
    while landings[-1] < size:
        landings.append(leap(landings[-1]))
    edges = np.empty((len(landings), 1 << _DOUBLINGS), np.int64)
    edges[:, 0] = landings
    for power, link in enumerate(links):
        edges[:, 1 << power : 2 << power] = link.take(edges[:, : 1 << power], mode="clip")
    flat = edges.reshape(-1)
    runs = flat.searchsorted(size)
    return flat[: runs + 1] if ends[flat[runs - 1]] == size else None


def _spread(runs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each run `counts` times, and beside it 0, 1, 2 and so on."""
    splits = splits_of(counts)
    return runs.repeat(counts), np.arange(splits[-1]) - splits[:-1].repeat(counts)


@functools.cache
def _run_bytes(width: int) -> np.ndarray:
    """The size of a run, by its first byte, but for a varint's third and fourth."""
    first = np.arange(256, dtype=np.int16)
    return np.where(first & 1, 1 + (first >> 1) * width, 2 + (first >> 7))


@functools.cache
def _unpacked(width: int) -> np.ndarray:
    """The levels in each byte."""
    shifted = np.arange(256)[:, None] >> np.arange(0, 8, width)
    return (shifted & (1 << width) - 1).astype(np.uint8)
