"""One pass over a source, as RecordBatches or as tensors. Every local reader comes through here."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TypeVar

import pyarrow as pa

from tfxio_lite.arrow.batches import rebatch
from tfxio_lite.backends.frameworks import backend
from tfxio_lite.errors import DataError
from tfxio_lite.loader.batches.blocks import BlockDecoder
from tfxio_lite.loader.frontier import Frontier
from tfxio_lite.loader.order import Order
from tfxio_lite.loader.plan import Plan
from tfxio_lite.loader.stream import RowStream, SortKeys, open_stream
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.nesting import KeyPath, name_of, nest
from tfxio_lite.tensors.values import Value
from tfxio_lite.views.slice import sliced

_Made = TypeVar("_Made")


@dataclasses.dataclass(frozen=True)
class Pass:
    """What to read, in which order, and cut how."""

    source: Source
    order: Order
    plan: Plan
    sort_keys: SortKeys | None = None

    def open(self) -> RowStream:
        stream = self._stream()
        if self.plan.num_epochs is not None:
            stream.end_epoch = self.plan.first_epoch + self.plan.num_epochs
        if self.plan.blocks != 0:
            stream.frontier = Frontier(self.plan.block(0).start)
        return stream

    def _stream(self) -> RowStream:
        return open_stream(self.source, self.order, self.sort_keys)

    def of_share(self, worker: int, workers: int) -> "Pass":
        """Return this pass over one worker's run of the rows, which no seed or epoch changes."""
        if workers == 1:
            return self
        shared = dataclasses.replace(self.order, worker=worker, workers=workers)
        rows = shared.share(self.source.num_rows)
        plan = dataclasses.replace(self.plan, epoch_rows=self.order.worker_rows(len(rows)))
        share = sliced(self.source, rows.start, rows.stop)
        return dataclasses.replace(self, source=share, plan=plan)

    def record_batches(self, threads: int | None = None) -> Generator[pa.RecordBatch, None, None]:
        blocks = map_ahead(self.open().read, self._blocks(), threads)
        try:
            for parts in blocks:
                yield from rebatch(parts, self.plan.batch_size)
        finally:
            blocks.close()

    def tensors(
        self, decoder: BlockDecoder, framework: str, threads: int | None = None
    ) -> Generator[object, None, None]:
        stream, wrap, as_numpy = self.open(), backend(framework).wrap, framework == "numpy"
        read = functools.partial(decoder.read, stream, as_numpy=as_numpy)
        blocks = map_ahead(read, self._blocks(), threads)
        finish = nester(decoder.paths) if as_numpy else functools.partial(_wrapped, decoder, wrap)
        try:
            for pieces in blocks:
                yield from map(finish, decoder.batches(pieces))
        finally:
            blocks.close()

    def made_by(
        self,
        make: Callable[[RowStream, range], Sequence[_Made]],
        threads: int | None,
        finish: Callable[[_Made], object] | None = None,
    ) -> Generator[object, None, None]:
        """Yield the batches that `make` returns for each block. `finish` runs in this thread."""
        blocks = map_ahead(functools.partial(make, self.open()), self._blocks(), threads)
        try:
            for batches in blocks:
                yield from batches if finish is None else map(finish, batches)
        finally:
            blocks.close()

    def _blocks(self) -> Iterable[range]:
        count = self.plan.blocks
        return map(self.plan.block, itertools.count() if count is None else range(count))


def nester(paths: Sequence[KeyPath]) -> Callable[[Sequence[Value]], object]:
    if any(len(path) > 1 for path in paths):
        return lambda values: nest(zip(paths, values, strict=True))
    names = [name for (name,) in paths]
    return lambda values: dict(zip(names, values, strict=True))


def _wrapped(
    decoder: BlockDecoder, wrap: Callable[[Value], object], values: Sequence[Value]
) -> object:
    leaves = []
    for path, value in zip(decoder.paths, values, strict=True):
        try:
            leaves.append((path, wrap(value)))
        except DataError as error:
            raise error.located(tensor=name_of(path)) from None
    return nest(leaves)
