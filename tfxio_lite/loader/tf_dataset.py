"""A pass as a `tf.data.Dataset`."""

import dataclasses
import hashlib
import itertools
import math
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tfxio_lite.errors import UnsupportedError
from tfxio_lite.loader.blocks import BlockDecoder
from tfxio_lite.loader.passes import Pass
from tfxio_lite.loader.prefetch import default_threads
from tfxio_lite.loader.stream import RowStream
from tfxio_lite.tensors.nesting import nest
from tfxio_lite.tensors.pieces import Piece
from tfxio_lite.tensors.specs import Spec

# Nothing tells us when an iterator that came from a checkpoint is dropped. So one that sits out
# this many reads of other iterators loses its decoded rows, and decodes them again if it goes on.
_IDLE_READS = 64


def batch_specs(decoder: BlockDecoder, batch_size: int | None) -> list[Spec]:
    """Return the tensors' specs, with the batch size where every batch has it."""
    return [spec.with_shape((batch_size, *spec.shape[1:])) for spec in decoder.specs]


def make_tf_dataset(
    first_pass: Pass,
    decoder: BlockDecoder,
    fingerprint: str,
    *,
    advances_epochs: bool,
    structure: Callable[[Sequence[Any]], Any] | None = None,
    threads: int | None = None,
    prefetch: int = -1,
) -> Any:
    """Return the dataset. With `advances_epochs`, each new iterator reads the next epochs."""
    from tfxio_lite.backends.tf_data import BlockFeed, make_dataset

    plan = first_pass.plan
    is_full = first_pass.order.drop_remainder or plan.drops_last
    runs = _Runs(first_pass, decoder, (plan.num_epochs or 1) if advances_epochs else 0)
    feed = BlockFeed(
        specs=batch_specs(decoder, plan.batch_size if is_full else None),
        structure=structure or (lambda tensors: nest(zip(decoder.paths, tensors, strict=True))),
        begin=runs.begin,
        read=runs.read,
        end=runs.end,
        blocks=plan.blocks,
        batches=plan.batches,
        fingerprint=f"{fingerprint} tensors {_digest(decoder)}",
    )
    return make_dataset(feed, threads or default_threads(), prefetch, first_pass.order.workers > 1)


def _digest(decoder: BlockDecoder) -> str:
    """A checkpoint holds decoded blocks, which would pass for those of other tensors."""
    return hashlib.sha256(repr([decoder.paths, decoder.specs]).encode()).hexdigest()[:16]


class _Run:
    """One iterator's stream. After an error tf.data would go on, and lose that block's rows."""

    def __init__(self, stream: RowStream) -> None:
        self.last_read = 0
        self._stream = stream
        self._changed = threading.Condition()
        self._reading: set[int] = set()
        self._failed_at = math.inf

    def read(self, decoder: BlockDecoder, rows: range) -> Sequence[Piece]:
        with self._changed:
            self._reading.add(rows.start)
        try:
            pieces = decoder.read(self._stream, rows)
            with self._changed:
                self._changed.wait_for(lambda: min(self._reading, default=math.inf) >= rows.start)
                if self._failed_at == rows.start:  # A restored checkpoint has tried it again.
                    self._failed_at = math.inf
        except BaseException:
            self._failed_at = min(self._failed_at, rows.start)
            raise
        finally:
            with self._changed:
                self._reading.discard(rows.start)
                self._changed.notify_all()
        if self._failed_at < rows.start:
            raise UnsupportedError("An earlier read failed, so rows are missing. Start again.")
        return pieces


class _Runs:
    """The iterators of one dataset. Each is known by its seed, its first epoch and a token.

    Checkpoints keep those three, so a restored iterator goes on in the order that it began in.
    """

    def __init__(self, first_pass: Pass, decoder: BlockDecoder, epoch_step: int) -> None:
        self._pass, self._decoder = first_pass, decoder
        self._first_epochs = itertools.count(first_pass.plan.first_epoch, epoch_step)
        self._lock = threading.Lock()
        self._runs: dict[tuple[int, ...], _Run] = {}
        self._reads = 0

    def begin(self) -> Sequence[int]:
        return self._pass.order.seed, next(self._first_epochs), secrets.randbits(63)

    def read(self, key: tuple[int, ...], block: int) -> Sequence[Piece]:
        seed, first_epoch, _ = key
        plan = dataclasses.replace(self._pass.plan, first_epoch=first_epoch)
        return self._run(key, seed).read(self._decoder, plan.block(block))

    def end(self, key: tuple[int, ...]) -> None:
        """This is a finalizer, which may run on any thread at any time, so it takes no lock."""
        self._runs.pop(key, None)

    def _run(self, key: tuple[int, ...], seed: int) -> _Run:
        with self._lock:
            self._reads += 1
            run = self._runs.get(key)
            if run is None:
                order = dataclasses.replace(self._pass.order, seed=seed)
                run = self._runs[key] = _Run(dataclasses.replace(self._pass, order=order).open())
            run.last_read = self._reads
            for other, other_run in self._runs.copy().items():
                if self._reads - other_run.last_read >= _IDLE_READS:
                    self.end(other)
            return run
