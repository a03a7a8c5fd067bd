"""The training loader."""

import copy
import dataclasses
import functools
import json
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfxio_lite.backends import torch_workers
from tfxio_lite.backends.frameworks import backend
from tfxio_lite.backends.tensorflow_forks import require_threads
from tfxio_lite.errors import ArgumentError, UnsupportedError, unknown_name, whole_number
from tfxio_lite.loader import state as saved
from tfxio_lite.loader.batches.blocks import BlockDecoder
from tfxio_lite.loader.batches.labels import labelled
from tfxio_lite.loader.batches.padding import Pad
from tfxio_lite.loader.batches.transforms import Transform, TransformedBlocks, TransformFunction
from tfxio_lite.loader.cursor import Cursor
from tfxio_lite.loader.order import Order, checked_seed, shuffle_version_for
from tfxio_lite.loader.passes import Pass
from tfxio_lite.loader.plan import Plan, block_rows_for
from tfxio_lite.loader.state import Position
from tfxio_lite.loader.tf_dataset import Decoder, batch_specs, make_tf_dataset, warning_of_repeats
from tfxio_lite.loader.turns import in_turn
from tfxio_lite.metadata.layout import as_ragged
from tfxio_lite.sources.source import HasSource, Source, source_of
from tfxio_lite.tensors.nesting import nest
from tfxio_lite.typing import (
    JsonObject,
)
from tfxio_lite.views.long_rows import WithoutLongRows, count_long_rows, row_lengths
from tfxio_lite.views.mapping.function import Function
from tfxio_lite.views.zip import Unzipper

if TYPE_CHECKING:
    import tensorflow as tf

# The row length that is assumed, to size blocks, where padding has no limit.
_USUAL_PADDED_LENGTH = 256


class Loader(torch_workers.IterableForTorch):
    """Batches of a source, in an order that depends only on the data, settings, seed and epoch.

    Each `iter(loader)` starts again, unless `load_state_dict` or `seek` came just before.

    Args:
        source: what `open_dataset` returned, or a view of it.
        batch_size: the rows in one of this worker's batches. A global batch is that times the
            number of workers.
        shuffle: whether each epoch has a new, random order.
        seed: chooses the orders, and what a transform draws. Give all workers the same.
        num_epochs: how often one pass reads the rows. None repeats without end. No batch holds rows
            of two epochs.
        shard: this worker's index, and the number of workers.
        drop_remainder: leave out each epoch's last, short global batch.
        framework: "tf", "numpy", "torch", "jax" or "arrow".
        pad: a `Pad` for each ragged tensor that is to be dense, or just their names.
        bucket_by: put rows of similar length in this ragged tensor into the same batch.
        shuffle_buffer_size: the fewest rows that are mixed at once. Usually far more are.
        num_threads: how many threads read ahead. 0 reads in the caller's. It changes no batch.
        split_workers: whether the processes of a PyTorch DataLoader take turns at the batches.
            By default they do if it is given this loader, or a `ChainDataset` of loaders. Inside
            a dataset of your own, pass True, or False if that divides the work itself.
        transform: `transform(batch, rng)` takes a dict of NumPy values, whatever the framework,
            and returns the dict that replaces it, row for row. It runs once for each batch, on the
            loader's threads but one call at a time, before padding. `rng` is a NumPy `Generator`
            that follows from the seed, the epoch and the batch's place in it.
        shuffle_version: 1 mixes about 16 row groups over all workers, and 2 as many for each of
            up to eight. By default, eight or more workers with batches of eight or more use 2, and
            a loaded state keeps its own. Name it for `seek`, since a count of steps cannot tell.

    Raises:
        ArgumentError: a setting is not valid, or does not suit the source.
        UnknownNameError: `pad` or `bucket_by` names no tensor.
        DataError: later, where a row cannot be read exactly. It names the file and the row.

    >>> import pyarrow as pa, tfxio_lite as tl
    >>> source = tl.open_dataset(pa.table({"x": range(5)}))
    >>> [batch["x"].tolist() for batch in tl.Loader(source, 2, framework="numpy")]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        source: HasSource | Source,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        num_epochs: int | None = 1,
        shard: tuple[int, int] = (0, 1),
        drop_remainder: bool = False,
        framework: str = "tf",
        *,
        pad: Mapping[str, Pad] | Iterable[str] | None = None,
        bucket_by: str | None = None,
        shuffle_buffer_size: int = 10_000,
        num_threads: int | None = None,
        split_workers: bool | None = None,
        transform: TransformFunction | None = None,
        shuffle_version: int | None = None,
    ) -> None:
        self._order = Order(
            whole_number("batch_size", batch_size),
            bool(shuffle),
            checked_seed("seed", seed),
            whole_number("shuffle_buffer_size", shuffle_buffer_size),
            *_checked_shard(shard),
            bool(drop_remainder),
        )
        self._num_epochs = None if num_epochs is None else whole_number("num_epochs", num_epochs, 0)
        self._threads = None if num_threads is None else whole_number("num_threads", num_threads, 0)
        self._framework = framework
        self._whole = self._source = source_of(source)
        self._function = None if transform is None else Function(transform)  # type: ignore[arg-type]
        self._pads = {} if pad is None else _checked_pads(pad, self._whole, transform is not None)
        self._bucket_by = bucket_by
        if bucket_by is not None:
            if bucket_by not in self._whole.layouts:
                raise unknown_name("tensor in `bucket_by`", bucket_by, self._whole.layouts)
            as_ragged(self._whole.layouts[bucket_by], "bucket_by")
        if framework != "arrow":
            backend(framework)
        elif self._pads:
            raise ArgumentError(
                'Padding makes tensors, so it needs a framework other than "arrow".'
            )
        if self._function is not None:
            self._transform(self._function)
        elif framework != "arrow":
            self._decoder()
        if limits := self._limits("drop"):
            without = WithoutLongRows(self._whole, limits)
            self._source = dataclasses.replace(self._whole, format=without)
        self._split_workers = None if split_workers is None else bool(split_workers)
        self._cursor, self._position = Cursor(), Position()
        self._latest_iterator = 0
        version = shuffle_version_for(self._source.fragments, self._order, shuffle_version)
        self._named_version = None if shuffle_version is None else version
        self._is_version_guessed = shuffle_version is None and version != 1
        self._move_to(Position(shuffle_version=version))
        if framework == "torch":
            # Counting may take a pass, which each process of a DataLoader would repeat every loop.
            _ = self._source.num_rows

    def __len__(self) -> int:
        """Return how many batches this worker gets in a whole pass of all its epochs."""
        batches = self._pass(Position()).plan.batches
        if batches is None:
            raise _EndlessError("An endless loader has no length. Use batches_per_epoch.")
        return batches

    def __copy__(self) -> "Loader":
        """Return a loader that moves on its own."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _cursor=copy.copy(self._cursor))
        return other

    def __bool__(self) -> bool:
        return True

    @property
    def batches_per_epoch(self) -> int:
        """How many batches this worker gets in one epoch."""
        return self._pass(Position()).plan.epoch_batches

    @property
    def dropped_rows(self) -> int:
        """How many rows of the source are left out for their length."""
        return self._whole.num_rows - self._source.num_rows

    @functools.cached_property
    def truncated_rows(self) -> int:
        """How many rows of the source are cut short in each epoch. This reads those tensors."""
        limits = self._limits("truncate")
        if limits and self._function is not None:
            raise UnsupportedError(
                "A transform may change the rows' lengths, so truncated_rows cannot be known. "
                "Count them in the transform, or make its change with source.map."
            )
        return count_long_rows(self._source, limits) if limits else 0

    @property
    def element_spec(self) -> Any:
        """A batch's `tf.TypeSpec`s for "tf", its schema for "arrow", and otherwise our specs."""
        if self._framework == "arrow" and self._function is None:
            return Unzipper(self._whole.schema).schema
        decoder, order = self._fixed_decoder(self._pass(self._cursor.next_start)), self._order
        if self._framework == "arrow" and isinstance(decoder, TransformedBlocks):
            return decoder.schema
        specs = batch_specs(decoder, order.batch_size if order.drop_remainder else None)
        if self._framework == "tf":
            specs = [*map(backend("tf").type_spec, specs)]
        return nest(zip(decoder.paths, specs, strict=True))

    def __iter__(self) -> Iterator[Any]:
        turn = torch_workers.turn_of(
            self,
            self._split_workers,
            is_copy=self._cursor.is_copy,
            is_sharded=self._order.workers > 1,
        )
        start = self._position = self._cursor.begin()
        self._latest_iterator += 1
        return self._batches(start, self._latest_iterator, turn)

    def _batches(
        self, start: Position, iterator: int, turn: torch_workers.Turn
    ) -> Generator[object, None, None]:
        """A DataLoader's process counts whole rounds, so that it keeps its turn on resuming."""
        reading = in_turn(self._pass(start), turn)
        batches: Generator[object, None, None]
        finished: Iterator[object]
        if self._function is not None:
            transform = self._transform(self._function)
            finished = batches = transform.batches(reading, self._threads)
        elif self._framework == "arrow":
            batches = reading.record_batches(self._threads)
            finished = map(Unzipper(self._whole.schema), batches)
        else:
            finished = batches = reading.tensors(self._decoder(), self._framework, self._threads)
        try:
            for rounds, batch in enumerate(finished, 1):
                if iterator == self._latest_iterator:
                    consumed = reading.plan.skipped + rounds * turn.processes
                    self._position = self._after(consumed, start, reading.plan)
                yield batch
        finally:
            batches.close()

    def state_dict(self) -> JsonObject:
        """Return, as JSON values, the place after the last batch that the caller received.

        Raises:
            UnsupportedError: if a DataLoader's processes have been reading the batches.
        """
        if self._cursor.is_read_elsewhere:
            raise UnsupportedError(
                "A DataLoader's processes read ahead in copies of this loader, so it cannot know "
                "which batches you have received. Use torchdata's StatefulDataLoader and save its "
                "state_dict(), or save your count of steps and resume with loader.seek(steps)."
            )
        return saved.to_state(self._position, self._source, self._settings())

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        """Make the next pass go on from a saved place.

        Args:
            state: what `state_dict` returned, in this process or another.

        Raises:
            ArgumentError: the state is of other data or settings. The error says what differs.
        """
        steps = self._order.global_steps(self._source.num_rows)
        position = saved.from_state(state, self._source, self._settings(), steps)
        version = position.shuffle_version
        if version != shuffle_version_for(self._source.fragments, self._order, version):
            raise ArgumentError(f"This is not a loader state: its data has no shuffle {version}.")
        if self._named_version not in (None, version):
            raise ArgumentError(
                f"The state is of other settings: shuffle_version was {version} and is now "
                f"{self._named_version}. Leave it out, and the state's own is used."
            )
        self._is_version_guessed = False
        self._move_to(position)

    def seek(self, batches: int) -> None:
        """Make the next pass go on after this many batches, such as a count of training steps.

        Args:
            batches: how many this worker has received since the pass began.

        Raises:
            ArgumentError: if a whole pass has fewer.
        """
        batches = whole_number("batches", batches, 0)
        steps = self._order.global_steps(self._source.num_rows)
        if self._num_epochs is not None and batches > steps * self._num_epochs:
            raise ArgumentError(
                f"seek({batches}) is past the end of a pass, which has {steps * self._num_epochs} "
                f"batches with num_epochs={self._num_epochs}. Raise num_epochs, or call "
                "set_epoch(steps // batches_per_epoch) and seek(steps % batches_per_epoch)."
            )
        if self._is_version_guessed:
            warnings.warn(
                "A count of steps does not say in which order they were taken, and with this many "
                "workers the default is shuffle_version=2. Name the run's own in the Loader: 1 if "
                "it began with tfxio_lite 0.1.0 or fewer than eight workers, and otherwise 2.",
                stacklevel=2,
            )
        start = self._cursor.next_start
        self._move_to(self._after(batches, start, self._pass(start).plan))

    def set_epoch(self, epoch: int) -> None:
        """Make passes begin at this epoch. A loaded place in such a pass is kept.

        Args:
            epoch: its number, from 0. Each has its own shuffled order.
        """
        epoch = whole_number("epoch", epoch, 0)
        if epoch != self._cursor.next_start.first_epoch or self._cursor.is_read_elsewhere:
            self._move_to(Position(epoch, epoch, 0, self._cursor.next_start.shuffle_version))

    def as_tf_dataset(
        self,
        *,
        reshuffle_each_iteration: bool = False,
        label_key: str | None = None,
        weight_key: str | None = None,
    ) -> "tf.data.Dataset":
        """Return the next pass as a `tf.data.Dataset`, whose iterators can be checkpointed.

        Args:
            reshuffle_each_iteration: each new iterator reads the epochs after the last one's, as
                `model.fit(dataset, epochs=n)` wants. If tf.distribute splits such a dataset
                between workers, each of them must begin the same number of iterators.
            label_key: take this tensor, or nested dict, out of each batch, and give
                `(features, label)`. The dataset then reshuffles each iteration, unless its pass
                is a resumed one, which is meant to be read once and warns if it is read again.
            weight_key: take this one out too, and give `(features, label, weight)`.

        Raises:
            ArgumentError: if a key names no tensor, there is a weight but no label, or a resumed
                pass is asked to reshuffle.
        """
        if label_key is None and weight_key is not None:
            raise ArgumentError("weight_key needs a label_key: Keras takes the weight third.")
        plan = self._pass(self._cursor.next_start).plan
        is_resumed = plan.skipped > 0
        reshuffles = reshuffle_each_iteration or (label_key is not None and not is_resumed)
        dataset = self._tf_dataset(reshuffles, False, label_key, weight_key)
        if label_key is not None and is_resumed and plan.batches:
            return warning_of_repeats(dataset, plan.batches)
        return dataset

    def _tf_dataset(
        self,
        reshuffle_each_iteration: bool,
        asks_for_share: bool,
        label_key: str | None = None,
        weight_key: str | None = None,
    ) -> "tf.data.Dataset":
        require_threads("tf.data")
        reading = self._pass(self._cursor.next_start)
        if reshuffle_each_iteration and reading.plan.skipped:
            raise ArgumentError(
                "A resumed pass is shorter than later ones, so it cannot reshuffle each iteration. "
                "Give the loader all the epochs, with num_epochs."
            )
        plan, order = reading.plan, self._order
        place = {"worker": order.worker, "workers": order.workers, "skipped": plan.skipped}
        identity = saved.data_identity(self._source) | self._settings() | place
        decoder = self._fixed_decoder(reading)
        return make_tf_dataset(
            reading,
            decoder,
            json.dumps(identity),
            advances_epochs=reshuffle_each_iteration,
            asks_for_share=asks_for_share,
            structure=None if label_key is None else labelled(decoder.paths, label_key, weight_key),
            threads=self._threads,
        )

    def __repr__(self) -> str:
        order = self._order
        return (
            f"Loader({self._whole.format.description}, batch_size={order.batch_size}, "
            f"shuffle={order.shuffle}, seed={order.seed}, num_epochs={self._num_epochs}, "
            f"shard=({order.worker}, {order.workers}), framework={self._framework!r})"
        )

    def _repr_html_(self) -> str:
        from tfxio_lite.sources.display.preview import source_html

        order = self._order
        settings = [
            f"{self._framework} batches of {order.batch_size:,}",
            f"shuffled with seed {order.seed}" if order.shuffle else "in order",
            f"epochs: {'endless' if self._num_epochs is None else self._num_epochs}",
            *([f"shard {order.worker} of {order.workers}"] if order.workers > 1 else []),
            *([f"padded: {', '.join(self._pads)}"] if self._pads else []),
        ]
        return source_html("Loader", self._whole, settings)

    def _move_to(self, position: Position) -> None:
        self._cursor.move_to(position)
        self._position = position
        self._latest_iterator += 1

    def _after(self, consumed: int, start: Position, plan: Plan) -> Position:
        """A worker with no share in an epoch's last step stays before it, as the others do."""
        if not consumed or not plan.epoch_batches:
            return start.rewound()
        epoch, last = divmod(consumed - 1, plan.epoch_batches)
        finished, step = divmod(last + 1, self._order.global_steps(self._source.num_rows))
        return start._replace(epoch=start.first_epoch + epoch + finished, step=step)

    def _pass(self, start: Position) -> Pass:
        order = dataclasses.replace(self._order, version=start.shuffle_version)
        rows = order.worker_rows(self._source.num_rows)
        plan = Plan(rows, order.batch_size, self._block_rows, self._num_epochs, start.first_epoch)
        skipped = (start.epoch - start.first_epoch) * plan.epoch_batches + start.step
        sort_keys = None if self._bucket_by is None else self._bucket_of_each_row
        return Pass(self._source, order, dataclasses.replace(plan, skipped=skipped), sort_keys)

    @functools.cached_property
    def _block_rows(self) -> int:
        lengths = [pad.max_length or _USUAL_PADDED_LENGTH for pad in self._pads.values()]
        return block_rows_for(self._source, self._order.batch_size, 8 * sum(lengths))

    def _bucket_of_each_row(self, batch: pa.RecordBatch) -> np.ndarray:
        name = str(self._bucket_by)
        lengths = row_lengths(self._source.layouts[name], batch)
        multiple = self._pads.get(name, Pad()).multiple or 1
        return -(-lengths // multiple)

    def _decoder(self) -> BlockDecoder:
        return BlockDecoder(self._whole, self._order.batch_size, self._pads)

    def _transform(self, function: Function) -> Transform:
        return Transform(function, self._whole, self._order.batch_size, self._pads, self._framework)

    def _fixed_decoder(self, reading: Pass) -> Decoder:
        """Return one whose specs are known beforehand. A transform is called to learn them."""
        if self._function is None:
            return self._decoder()
        return TransformedBlocks(self._transform(self._function), reading)

    def _limits(self, overflow: str) -> dict[str, int]:
        return {
            name: pad.max_length
            for name, pad in self._pads.items()
            if pad.overflow == overflow and pad.max_length is not None
        }

    def _settings(self) -> JsonObject:
        pads = {
            name: [pad.length, pad.multiple, pad.max_length, pad.overflow]
            for name, pad in self._pads.items()
        }
        return saved.order_settings(self._order) | {"bucket_by": self._bucket_by, "pad": pads}


class _EndlessError(UnsupportedError, TypeError):
    """`list` and progress bars take a TypeError from `len` to mean that there is no length."""


def _checked_shard(shard: object) -> tuple[int, int]:
    if not isinstance(shard, (tuple, list)) or len(shard) != 2:
        raise ArgumentError(f"shard must be (index, count), not {shard!r}.")
    index, count = (
        whole_number("A shard index", shard[0], 0),
        whole_number("A shard count", shard[1]),
    )
    if index >= count:
        raise ArgumentError(f"shard={shard!r}: the index must be below the count, from 0.")
    return index, count


def _checked_pads(
    pad: Mapping[str, Pad] | Iterable[str], source: Source, is_transformed: bool
) -> dict[str, Pad]:
    if not isinstance(pad, Iterable):
        raise ArgumentError(f"pad must name its tensors, as in {{'tokens': tl.Pad()}}: {pad!r}.")
    if not isinstance(pad, Mapping):
        pad = dict.fromkeys([pad] if isinstance(pad, str) else pad, Pad())
    for name, rule in pad.items():
        if not isinstance(rule, Pad):
            raise ArgumentError(f"pad[{name!r}] must be a tl.Pad, such as tl.Pad(128): {rule!r}.")
        # A transform may make the tensor, but rows are dropped before it runs.
        if name not in source.layouts and (not is_transformed or rule.overflow == "drop"):
            raise unknown_name("tensor in `pad`", name, source.layouts)
    return dict(pad)
