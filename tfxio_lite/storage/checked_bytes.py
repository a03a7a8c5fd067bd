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

from tfxio_lite.kernels.parquet.fetching import Request, Run, plan_requests
from tfxio_lite.kernels.parquet.scattered import join_runs, read_requests
from tfxio_lite.storage.documents.parsing import damaged
from tfxio_lite.storage.documents.seal import Seal, require_crc
from tfxio_lite.storage.filesystems import Location, RemoteInput
from tfxio_lite.storage.filesystems.fetching.ranges import FREE_GAP_BYTES, Range, merged

_ALIGNMENT = 64  # That of Arrow's own buffers, and what TensorFlow needs to share one.
# Reading across a gap is cheaper than another call, up to this size.
_LOCAL_GAP_BYTES = 4 << 10
# Python makes this many reads in about the time that it takes to hand them to a kernel.
_FEW_REQUESTS = 16


class CheckedBytes:
    """Holds no open file, and threads may share it.

    Attributes:
        span_edges: where each span starts, and then where the last one ends.
    """

    def __init__(self, location: Location, seal: Seal) -> None:
        self._location, self._seal = location, seal
        self._gap = _LOCAL_GAP_BYTES if location.is_local else FREE_GAP_BYTES
        self.span_edges: NDArray[np.int64] = np.array([0, *seal.span_ends], np.int64)

    @functools.cached_property
    def _crcs_before_spans(self) -> list[int]:
        crcs = [0]
        for crc, size in zip(self._seal.span_crcs, np.diff(self.span_edges).tolist(), strict=True):
            crcs.append(zlib_ng.crc32_combine(crcs[-1], crc, size))
        return crcs

    def span_requests(self, indices: Sequence[int]) -> list[Range]:
        """Return what `spans` asks a store for."""
        return merged(map(self._seal.span, indices))

    def range_requests(self, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> list[Range]:
        """Return what `ranges` asks a store for."""
        return _in_file(self._plan(starts, ends)[1])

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
        if isinstance(file, RemoteInput):
            file.expect(self.span_requests(indices))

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
        """Read and check the blocks, or else the spans, that hold these ranges.

        Returns a buffer with `padding` at its end, and where each range starts in it.
        """
        runs, requests, places = self._plan(starts, ends)
        if isinstance(file, RemoteInput):
            file.expect(_in_file(requests))
        buffer = pa.allocate_buffer(requests.item(-1)[-1] + padding)
        is_worth_kernels = self._location.is_local and len(requests) > _FEW_REQUESTS
        if is_worth_kernels and self._read_at_once(requests, runs, buffer):
            return buffer, places
        view = memoryview(buffer)
        with self._location.errors("read"):
            for start, place, place_end in requests.tolist():
                self._read(file, start, view[place:place_end])
        for start, end, place, before, after in runs.tolist():
            if zlib_ng.crc32(view[place : place + end - start], before) != after:
                problem = f"the checksum of bytes {start:,} to {end:,} does not match"
                raise damaged(self._location, problem)
        return buffer, places

    def _read_at_once(
        self, requests: NDArray[np.void], runs: NDArray[np.void], buffer: pa.Buffer
    ) -> bool:
        """Return whether all was read and is sound. If not, the slower way finds the cause."""
        target = np.frombuffer(buffer, np.uint8)
        try:  # Arrow does not give out its file's descriptor.
            with open(self._location.path, "rb", buffering=0) as file:
                if not read_requests(file.fileno(), requests, target):
                    return False
        except OSError:
            return False
        joined = np.empty_like(runs)
        return all(
            zlib_ng.crc32(target[place : place + end - start], before) == after
            for start, end, place, before, after in joined[: join_runs(runs, joined)].tolist()
        )

    def _plan(
        self, starts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> tuple[NDArray[np.void], NDArray[np.void], NDArray[np.int64]]:
        """Return the runs, the requests, and where each range lies among the fetched bytes."""
        count = len(starts)
        runs, requests = np.empty(count, Run.dtype), np.empty(count, Request.dtype)
        order, places = starts.argsort(kind="stable"), np.empty(count, np.int64)
        run_count, request_count = plan_requests(
            starts, ends, order, *self._marks, self._gap, runs, requests, places
        )
        if not run_count:
            raise damaged(self._location, "its pages lie outside its data")
        return runs[:run_count], requests[:request_count], places

    def _read(self, file: pa.NativeFile, start: int, target: memoryview) -> None:
        file.seek(start)
        if len(target) and file.readinto(target) != len(target):
            raise damaged(self._location, "it ends too early")


def _in_file(requests: NDArray[np.void]) -> list[Range]:
    return [(start, start + place_end - place) for start, place, place_end in requests.tolist()]
