"""A user's function, run on each batch of a pass before it is padded."""

import dataclasses
import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import numpy as np

from tfxio_lite.backends.frameworks import backend
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError, unknown_name
from tfxio_lite.loader.batches import results
from tfxio_lite.loader.batches.blocks import BlockDecoder
from tfxio_lite.loader.batches.padding import Pad, Padder
from tfxio_lite.loader.batches.results import Leaves
from tfxio_lite.loader.order import Order
from tfxio_lite.loader.passes import Pass, nester
from tfxio_lite.loader.stream import RowStream
from tfxio_lite.metadata.layout import Layout, as_ragged
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.nesting import KeyPath, name_of, nest
from tfxio_lite.tensors.pieces import Piece
from tfxio_lite.tensors.specs import Spec
from tfxio_lite.tensors.values import RaggedArray, Value, spec_of
from tfxio_lite.views.mapping.function import Function

# Takes a batch of NumPy values, a dict or for zipped sources a tuple, and returns another.
TransformFunction = Callable[[Any, np.random.Generator], object]


class Transform:
    """Calls the function on the batches of a block, and pads what it returns.

    Attributes:
        inputs: decodes what the function is given. A tensor that is to be padded comes ragged.
    """

    def __init__(
        self,
        function: Function,
        source: Source,
        batch_size: int,
        pads: Mapping[str, Pad],
        framework: str,
    ) -> None:
        used = {column for layout in source.layouts.values() for column in layout.columns}
        if framework == "arrow" and (lost := [each for each in source.columns if each not in used]):
            raise ArgumentError(
                f"A transform is given tensors, and these columns have no tensor form: {lost}. "
                "Leave them out, with Project."
            )
        layouts = {
            name: as_ragged(layout, "Padding")
            if name in pads and layout.kind == "varlen"
            else layout
            for name, layout in source.layouts.items()
        }
        ragged = dataclasses.replace(source, layouts=layouts)
        self.inputs = BlockDecoder(ragged, batch_size, {})
        self._nest = nester(self.inputs.paths)
        self._function, self._pads, self._framework = function, pads, framework
        self._padders: dict[tuple[KeyPath, Spec], Padder] = {}

    def batches(self, reading: Pass, threads: int | None) -> Generator[object, None, None]:
        """Yield the batches of a pass. A framework's tensors are made in the caller's thread."""
        if self._framework == "numpy":
            return reading.made_by(self._numpy_batches, threads)
        if self._framework == "arrow":
            return reading.made_by(self._record_batches, threads)
        finish = functools.partial(results.wrapped, wrap=backend(self._framework).wrap)
        return reading.made_by(self.values, threads, finish)

    def values(
        self, stream: RowStream, rows: range, specs: Mapping[KeyPath, Spec] | None = None
    ) -> list[Leaves]:
        """Return each batch's neutral values, which must fit `specs` if those are given."""

        def finish(leaves: Leaves, at: range) -> Leaves:
            padded = self._padded(leaves, at, stream)
            return padded if specs is None else results.fitted(padded, specs)

        return self._each(stream, rows, finish)

    def _numpy_batches(self, stream: RowStream, rows: range) -> list[object]:
        def finish(leaves: Leaves, at: range) -> object:
            return results.numpy_batch(self._padded(leaves, at, stream))

        return self._each(stream, rows, finish, as_numpy=True)

    def _record_batches(self, stream: RowStream, rows: range) -> list[object]:
        return [results.record_batch(nest(leaves.items())) for leaves in self.values(stream, rows)]

    def _each(
        self,
        stream: RowStream,
        rows: range,
        finish: Callable[[Leaves, range], object],
        *,
        as_numpy: bool = False,
    ) -> list[Any]:
        inputs = [*self.inputs.batches(self.inputs.read(stream, rows, as_numpy=True))]
        size, start = stream.order.batch_size, rows.start
        batches: list[Any] = []
        unfinished: list[int] = []
        try:
            # Only calling and copying take turns. The copy is made before a buffer is refilled.
            with self._function.turn():
                for start, given in zip(rows[::size], inputs, strict=True):
                    result = self._call(given, stream, start)
                    if as_numpy and not self._pads and results.has_only(result, given):
                        batches.append(dict(result))
                        continue
                    count = min(size, rows.stop - start)
                    unfinished.append(len(batches))
                    batches.append(
                        results.leaves_of(result, given, count, self._pads, as_numpy=as_numpy)
                    )
            for index in unfinished:
                start = rows[index * size]
                batches[index] = finish(batches[index], rows[index * size :][:size])
        except SpecMismatchError as error:
            problem = f"{self._described(stream, start)}: {error.problem}"
            raise SpecMismatchError(problem, error.tensor) from None
        return batches

    def _call(self, given: Sequence[Value], stream: RowStream, start: int) -> object:
        order = stream.order
        epoch, position = stream.epoch_and_position(start)
        # The batch's first row, counted through the global batches of the epoch.
        place = position * order.workers + order.worker * order.batch_size
        call: TransformFunction = self._function.call  # type: ignore[assignment]
        try:
            return call(self._nest(given), _generator(order.seed, epoch, place))
        except Exception as error:
            problem = f"{self._described(stream, start)} raised {type(error).__name__}: {error}"
            raise DataError(problem) from error

    def _described(self, stream: RowStream, start: int) -> str:
        epoch, position = stream.epoch_and_position(start)
        step = position // stream.order.batch_size
        return f"the transform {self._function.name} (batch {step} of epoch {epoch})"

    def _padded(self, leaves: Leaves, rows: range, stream: RowStream) -> Leaves:
        if not self._pads:
            return leaves
        paths = {name_of(path): path for path in leaves}
        for name, pad in self._pads.items():
            if name not in paths:
                what = f"tensor in `pad`, among the results of {self._function.name}"
                raise unknown_name(what, name, paths)
            path = paths[name]
            value = leaves[path]
            if not isinstance(value, RaggedArray):
                raise SpecMismatchError("padding needs a tl.RaggedArray, or a list of rows.", name)
            padder = self._padder(path, spec_of(value), pad)
            try:
                leaves[path], lengths = padder(value)
            except DataError as error:
                raise stream.located(error, rows.start + (error.row or 0)) from None
            if pad.length_key is not None:
                length_path = (*path[:-1], pad.length_key)
                if length_path in leaves:
                    raise ArgumentError(
                        f"length_key {pad.length_key!r} is taken. Choose another name."
                    )
                leaves[length_path] = lengths
        return leaves

    def _padder(self, path: KeyPath, spec: Spec, pad: Pad) -> Padder:
        if (path, spec) not in self._padders:
            layout = Layout(path=path, kind="ragged", spec=spec, values=(name_of(path),))
            self._padders[path, spec] = Padder(layout, pad)
        return self._padders[path, spec]

    def specs_of(self, leaves: Leaves) -> dict[KeyPath, Spec]:
        """Return the specs that all batches must fit, going by one."""
        given = dict(zip(self.inputs.paths, self.inputs.specs, strict=True))
        specs = {path: results.spec_for(value, given.get(path)) for path, value in leaves.items()}
        return specs | {path: padder.spec for (path, _), padder in self._padders.items()}


def _generator(seed: int, epoch: int, place: int) -> np.random.Generator:
    """Each number has a fixed width, or (2**32, 0, ...) would seed as (0, 1, ...) does."""
    words = np.array([seed % 2**64, epoch, place], "<u8").view("<u4")
    return np.random.Generator(np.random.PCG64(words.astype(np.uint32)))


class TransformedBlocks:
    """A transform's batches as pieces of fixed specs, which tf.data needs beforehand.

    The specs come from one batch, which is kept until it is read, so that it is not made twice.

    Attributes:
        paths, specs: those of each tensor of a batch, in the order of the pieces.
    """

    def __init__(self, transform: Transform, reading: Pass) -> None:
        self._transform = transform
        if reading.plan.batches == 0:
            if not reading.source.num_rows:
                raise ArgumentError("The source has no rows, so a transform's specs are unknown.")
            rows = range(min(reading.order.batch_size, reading.source.num_rows))
            reading = dataclasses.replace(reading, order=Order(reading.order.batch_size))
        else:
            rows = reading.plan.block(0)[: reading.order.batch_size]
        (first,) = transform.values(reading.open(), rows)
        self._specs = transform.specs_of(first)
        self._made = {(reading.order, rows.start): first}
        self.paths, self.specs = list(self._specs), list(self._specs.values())

    @property
    def schema(self) -> object:
        """That of the batches as Arrow's, to be asked before any is read."""
        (first,) = self._made.values()
        return results.schema_of(results.record_batch(nest(first.items())))

    def read(self, stream: RowStream, rows: range) -> list[Piece]:
        first = self._made.pop((stream.order, rows.start), None)
        batches = [] if first is None else [first]
        if rest := rows[len(batches) * stream.order.batch_size :]:
            batches += self._transform.values(stream, rest, self._specs)
        return results.pieces_of(batches, self._specs)
