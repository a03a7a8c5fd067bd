"""Parts of a sealed shard, fetched and checked.

A CRC-32 can be continued. So with the CRC of the file up to each of two positions, one sum checks
all that lies between them, however many spans or blocks that is.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.documents.seal import Seal, require_crc
from tfxio_lite.storage.filesystems import Location

_ALIGNMENT = 64  # That of Arrow's own buffers, and what TensorFlow needs to share one.
# Reading across a gap is cheaper than another request, up to these sizes.
_LOCAL_GAP_BYTES, _REMOTE_GAP_BYTES = 4 << 10, 64 << 10


class CheckedBytes:
    """Holds no open file, and threads may share it.

    Attributes:
        span_edges: where each span starts, and then where the last one ends.
    """

    def __init__(self, location: Location, seal: Seal) -> None:
        self._location, self._seal = location, seal
        self._gap = _LOCAL_GAP_BYTES if location.is_local else _REMOTE_GAP_BYTES
        self.span_edges: NDArray[np.int64] = np.array([0, *seal.span_ends], np.int64)

    @functools.cached_property
    def _crcs_before_spans(self) -> list[int]:
        crcs = [0]
        for crc, size in zip(self._seal.span_crcs, np.diff(self.span_edges).tolist(), strict=True):
            crcs.append(zlib_ng.crc32_combine(crcs[-1], crc, size))
        return crcs

    def spans(
        self,
        file: pa.NativeFile,
        indices: Sequence[int],
        aligned: int | None = None,
        padding: int = 0,
    ) -> tuple[int, pa.Buffer]:
        """Read and check spans, given in rising order.

        Returns where the first starts, and a buffer from there to `padding` past the end of the
        last. What lies between the spans may be left unread. The file's position `aligned`, by
        default the first span's start, gets an aligned address.
        """
        edge = self.span_edges.item
        runs = [[indices[0], indices[0]]]  # Of spans that follow each other.
        for index in indices:
            if index > runs[-1][1]:
                runs.append([index, index])
            runs[-1][1] = index + 1
        base = edge(runs[0][0])
        requests = [[base, base]]
        for first, end in runs:
            if edge(first) - requests[-1][1] > self._gap:
                requests.append([edge(first), 0])
            requests[-1][1] = edge(end)

        lead = 0 if aligned is None else (base - aligned) % _ALIGNMENT
        buffer = pa.allocate_buffer(lead + requests[-1][1] - base + padding)
        view = memoryview(buffer)[lead:]
        with self._location.errors("read"):
            for start, end in requests:
                self._read(file, start, view[start - base : end - base])
        crcs = self._crcs_before_spans
        for first, end in runs:
            if zlib_ng.crc32(view[edge(first) - base : edge(end) - base], crcs[first]) != crcs[end]:
                for index in range(first, end):  # The error names the one that is damaged.
                    crc = zlib_ng.crc32(view[edge(index) - base : edge(index + 1) - base])
                    require_crc(self._location, self._seal, index, crc)
        return base, buffer.slice(lead)

    @functools.cached_property
    def _marks(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The positions, in order, up to which the file's CRC is known, and those CRCs."""
        block_crcs = np.frombuffer(self._seal.block_crcs, "<u4")
        block_ends = np.arange(1, len(block_crcs) + 1) * self._seal.block_bytes
        positions = np.concatenate([self.span_edges, block_ends])
        order = positions.argsort(kind="stable")
        return positions[order], np.concatenate([self._crcs_before_spans, block_crcs])[order]

    def ranges(
        self, file: pa.NativeFile, starts: NDArray[np.int64], ends: NDArray[np.int64], padding: int
    ) -> tuple[pa.Buffer, NDArray[np.int64]]:
        """Read and check the blocks, or else the spans, that hold ranges which do not overlap.

        Returns a buffer with `padding` at its end, and where each range starts in it.
        """
        positions, crcs = self._marks
        order = starts.argsort(kind="stable")
        firsts = positions.searchsorted(starts[order], side="right") - 1
        lasts = positions.searchsorted(ends[order])
        if firsts[0] < 0 or lasts.max() == len(positions):
            raise damaged(self._location, "its pages lie outside its data")
        # Ranges that share or touch a block become one run, which has one sum.
        firsts, lasts = _joined(firsts, lasts, 0)
        run_starts, run_ends = positions[firsts], positions[lasts]
        request_starts, request_ends = _joined(run_starts, run_ends, self._gap)
        sizes = request_ends - request_starts
        place_ends = sizes.cumsum()
        shifts = place_ends - request_ends

        buffer = pa.allocate_buffer(place_ends.item(-1) + padding)
        view, place = memoryview(buffer), 0
        with self._location.errors("read"):
            for start, place_end in zip(request_starts.tolist(), place_ends.tolist(), strict=True):
                self._read(file, start, view[place:place_end])
                place = place_end
        run_shifts = shifts[request_ends.searchsorted(run_ends)]
        runs = run_starts, run_ends, run_shifts, crcs[firsts], crcs[lasts]
        for start, end, shift, before, after in zip(*(each.tolist() for each in runs), strict=True):
            if zlib_ng.crc32(view[start + shift : end + shift], before) != after:
                problem = f"the checksum of bytes {start:,} to {end:,} does not match"
                raise damaged(self._location, problem)
        return buffer, starts + shifts[request_ends.searchsorted(ends)]

    def _read(self, file: pa.NativeFile, start: int, target: memoryview) -> None:
        file.seek(start)
        if len(target) and file.readinto(target) != len(target):
            raise damaged(self._location, "it ends too early")


def _joined(
    starts: NDArray[np.int64], ends: NDArray[np.int64], gap: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Join rising ranges that are at most `gap` apart."""
    is_edge = np.empty(len(starts) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.greater(starts[1:] - ends[:-1], gap, out=is_edge[1:-1])
    return starts[is_edge[:-1]], ends[is_edge[1:]]
