"""A pass as a `tf.data.Dataset`."""

import dataclasses
import hashlib
import itertools
import secrets
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from tfxio_lite.loader.order import Order
from tfxio_lite.loader.passes import Pass
from tfxio_lite.loader.plan import Plan
from tfxio_lite.loader.stream import RowStream
from tfxio_lite.sources.prefetch import default_threads
from tfxio_lite.tensors.dtypes import dtype_name
from tfxio_lite.tensors.nesting import KeyPath, nest
from tfxio_lite.tensors.pieces import Piece
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, Spec
from tfxio_lite.typing import (
    Tensor,
)

if TYPE_CHECKING:
    import tensorflow as tf

# Builds a dataset's element from the tensors of a batch.
Structure = Callable[[Sequence[Tensor]], object]

# Nothing tells us when an iterator that came from a checkpoint is dropped. So one that sits out
# this many reads of other iterators loses its decoded rows, and decodes them again if it goes on.
_IDLE_READS = 64


class Decoder(Protocol):
    """Makes the pieces of a block, for tensors of these paths and specs."""

    paths: list[KeyPath]
    specs: list[Spec]

    def read(self, stream: RowStream, rows: range) -> list[Piece]: ...


def batch_specs(decoder: Decoder, batch_size: int | None) -> list[Spec]:
    """Return the tensors' specs, with the batch size where every batch has it."""
    return [spec.with_shape((batch_size, *spec.shape[1:])) for spec in decoder.specs]


def needs_own_share(order: Order, *, is_seed_drawn: bool) -> bool:
    """Return whether tf.distribute's workers might read in different orders.

    Workers that draw their own seeds can agree only on who reads which rows. With a given seed
    they agree on the order, and users' checkpoints hold the stages that read all rows in it.
    """
    from tfxio_lite.backends.tf_distribute import is_in_cluster

    return order.shuffle and is_seed_drawn and order.workers == 1 and is_in_cluster()


def make_tf_dataset(
    first_pass: Pass,
    decoder: Decoder,
    fingerprint: str,
    *,
    advances_epochs: bool,
    asks_for_share: bool,
    structure: Structure | None = None,
    threads: int | None = None,
    prefetch: int = -1,
) -> "tf.data.Dataset":
    """Return the dataset. With `advances_epochs`, each new iterator reads the next epochs.

    With `asks_for_share`, each worker of tf.distribute reads a fixed run of the rows.
    """
    from tfxio_lite.backends.tf_data import BlockFeed, make_dataset
    from tfxio_lite.backends.tf_distribute import without_auto_sharding

    plan = first_pass.plan
    is_full = first_pass.order.drop_remainder or plan.drops_last
    runs = _Runs(first_pass, decoder, (plan.num_epochs or 1) if advances_epochs else 0)
    feed = BlockFeed(
        specs=batch_specs(decoder, plan.batch_size if is_full else None),
        structure=structure or (lambda tensors: nest(zip(decoder.paths, tensors, strict=True))),
        begin=runs.begin,
        blocks=runs.blocks,
        read=runs.read,
        end=runs.end,
        batches=plan.batches,
        fingerprint=f"{fingerprint} tensors {_digest(decoder)}",
    )
    dataset = make_dataset(feed, threads or default_threads(), prefetch, asks_for_share)
    return without_auto_sharding(dataset) if first_pass.order.workers > 1 else dataset


def warning_of_repeats(dataset: "tf.data.Dataset", batches: int) -> "tf.data.Dataset":
    """Return a resumed pass's dataset, which warns if it is begun again after it was read whole."""
    from tfxio_lite.backends.tf_data import watch_ends

    # Keras may look at the first batch beforehand, which is a whole read if there is no other.
    reads_left = 2 if batches == 1 else 1

    def reached(index: int) -> None:
        nonlocal reads_left
        if index == 0 and reads_left <= 0:
            warnings.warn(
                "This dataset is the rest of a resumed pass, and it is being read again: the same "
                "batches in the same order, not a new epoch. Give the loader all the epochs, with "
                "num_epochs, and fit the dataset once.",
                stacklevel=1,  # The caller is one of tf.data's threads.
            )
        if index == batches - 1:
            reads_left -= 1

    return watch_ends(dataset, batches, reached)


def _digest(decoder: Decoder) -> str:
    """A checkpoint holds decoded blocks, which would pass for those of other tensors."""
    text = f"[{decoder.paths!r}, [{', '.join(map(_spec_text, decoder.specs))}]]"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _spec_text(spec: Spec) -> str:
    """Checkpoints hold a digest of this text, so it must not follow a class's name or `repr`."""
    arguments = f"{list(spec.shape)}, {dtype_name(spec.dtype)!r}"
    if isinstance(spec, RaggedSpec):
        narrow = ", row_splits_dtype='int32'" if spec.row_splits_dtype == "int32" else ""
        return f"RaggedSpec({arguments}, ragged_rank={spec.ragged_rank}{narrow})"
    return f"DenseSpec({arguments})" if isinstance(spec, DenseSpec) else f"SparseSpec({arguments})"


@dataclasses.dataclass
class _Run:
    """One iterator's rows."""

    plan: Plan
    stream: RowStream
    last_read: int = 0


class _Runs:
    """The iterators of one dataset. Each is known by its seed, its first epoch and a token.

    A worker's index and the number of workers may follow, and last a shuffle's version other than
    1. Checkpoints keep these numbers, so a restored iterator goes on in the order that it began in.
    """

    def __init__(self, first_pass: Pass, decoder: Decoder, epoch_step: int) -> None:
        self._pass, self._decoder = first_pass, decoder
        self._first_epochs = itertools.count(first_pass.plan.first_epoch, epoch_step)
        self._lock = threading.Lock()
        self._runs: dict[tuple[int, ...], _Run] = {}
        self._reads = 0

    def begin(self, share: Sequence[int]) -> Sequence[int]:
        order = self._pass.order
        version = [] if order.version == 1 else [order.version]
        return order.seed, next(self._first_epochs), secrets.randbits(63), *share, *version

    def blocks(self, key: tuple[int, ...]) -> int | None:
        return self._pass_of(key).plan.blocks

    def read(self, key: tuple[int, ...], block: int) -> Sequence[Piece]:
        run = self._run(key)
        return self._decoder.read(run.stream, run.plan.block(block))

    def end(self, key: tuple[int, ...]) -> None:
        """This is a finalizer, which may run on any thread at any time, so it takes no lock."""
        self._runs.pop(key, None)

    def _pass_of(self, key: tuple[int, ...]) -> Pass:
        seed, first_epoch, _, *share = key
        version = share.pop() if len(share) % 2 else 1
        reading = self._pass.of_share(*share) if share else self._pass
        order = dataclasses.replace(reading.order, seed=seed, version=version)
        plan = dataclasses.replace(reading.plan, first_epoch=first_epoch)
        return dataclasses.replace(reading, order=order, plan=plan)

    def _run(self, key: tuple[int, ...]) -> _Run:
        with self._lock:
            self._reads += 1
            run = self._runs.get(key)
            if run is None:
                reading = self._pass_of(key)
                run = self._runs[key] = _Run(reading.plan, reading.open())
            run.last_read = self._reads
            for other, other_run in self._runs.copy().items():
                if self._reads - other_run.last_read >= _IDLE_READS:
                    self.end(other)
            return run
