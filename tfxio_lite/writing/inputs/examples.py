"""A stream of examples to a stream of RecordBatches, in bounded memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import pyarrow as pa

from tfxio_lite.conversion.examples.buffer import ExampleBuffer
from tfxio_lite.conversion.examples.encoder import Example, snapshot_example
from tfxio_lite.conversion.examples.plain_columns import (
    MixedBuffer,
    inferred_field,
    is_settled,
    needs_plain_column,
)
from tfxio_lite.conversion.examples.spec_inference import ExampleSpecInference, leaves_of
from tfxio_lite.conversion.examples.weights import weight_of
from tfxio_lite.conversion.notebook import inferred_converter
from tfxio_lite.conversion.values.text import TextWitness
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.metadata.stamps import stamped_layouts
from tfxio_lite.tensors.nesting import name_of
from tfxio_lite.tensors.specs import SparseSpec
from tfxio_lite.writing.inputs.forms import other_columns

_INFERENCE_ROWS, _INFERENCE_BYTES = 10_000, 64 << 20
# Examples are held until every feature has shown its dtype, but not beyond this.
_UNTYPED_BYTES = 512 << 20
# Only an example itself shows that pixels came from an image, so the first few are looked at.
_WITNESSED_ROWS = 100


def example_batches(
    examples: Iterable[object], schema: pa.Schema | None = None
) -> Iterator[pa.RecordBatch]:
    """Yield batches of `schema`, or of one inferred from the first examples.

    >>> [batch.to_pydict() for batch in example_batches([{"x": []}, {}, {"x": [1]}])]
    [{'x': [[], None, [1]]}]
    """
    batcher = ExampleBatcher(schema, lambda number, _: str(number))
    for batches in filter(None, map(batcher.add, require_examples(examples))):
        yield from batches
    yield from batcher.flush()


class _Limits(TypedDict, total=False):
    full_rows: int | None
    full_bytes: float


class ExampleBatcher:
    """Holds copies of examples until they fill a batch.

    Args:
        schema: a converter's, and any plain columns. Without one, the first examples give it.
        describe: takes an example's number and content, and returns what errors call it.
        limits: those of `ExampleBuffer`.
    """

    def __init__(
        self,
        schema: pa.Schema | None,
        describe: Callable[[int, object], str],
        **limits: Unpack[_Limits],
    ) -> None:
        self._describe, self._limits = describe, limits
        self._buffer = None if schema is None else self._new_buffer(schema)
        self._text = TextWitness() if schema is None else TextWitness.of(schema)
        self._inference = ExampleSpecInference()
        self._plain_names: list[str] = []
        self._held: list[Example] = []
        self._held_bytes = self._rows_inferred = self._rows_given = self._next_look = 0

    def _new_buffer(self, schema: pa.Schema) -> ExampleBuffer | MixedBuffer:
        plain = other_columns(schema, stamped_layouts(schema))
        if not len(plain):
            return ExampleBuffer(schema, **self._limits)
        rest = pa.schema(field for field in schema if field.name not in plain.names)
        tensors = ExampleBuffer(rest, **self._limits) if len(rest) else None
        return MixedBuffer(tensors, plain, **self._limits)

    def add(self, example: Any) -> Sequence[pa.RecordBatch]:
        """Return the batches that this example completes."""
        if (buffer := self._buffer) is None:
            return self._end_inference() if self._hold(example) else ()
        if self._text.pending:
            self._text.see(example)
        try:
            if not buffer.add(example):
                return ()
        except DataError as error:
            raise self._refusal(error, buffer.refused, example) from None
        return self.flush()

    def flush(self) -> list[pa.RecordBatch]:
        """Return the batches of all remaining examples."""
        batches = self._end_inference() if self._held else []
        if self._buffer is not None and self._buffer.rows:
            try:
                batches.append(self._text.marked(self._buffer.take()))
            except DataError as error:
                raise self._refusal(error, self._buffer.refused) from None
            self._rows_given += batches[-1].num_rows
        return batches

    def _hold(self, example: Any) -> bool:
        """Keep an example as evidence, and return whether there is enough."""
        try:
            self._see(copied := snapshot_example(example))
        except DataError as error:
            raise self._blaming(error, len(self._held), example) from None
        if len(self._held) < _WITNESSED_ROWS:
            self._text.watch(path for path, _ in leaves_of(self._tensors_of(copied)))
            self._text.see(example)
        self._held.append(copied)
        self._held_bytes += weight_of(copied)
        is_enough = len(self._held) >= _INFERENCE_ROWS or self._held_bytes >= _INFERENCE_BYTES
        return (is_enough and self._is_typed()) or self._held_bytes >= _UNTYPED_BYTES

    def _see(self, example: Example) -> None:
        try:
            self._inference.see(self._tensors_of(example))
        except DataError:
            cells = self._tensors_of(example).items()
            if not (found := [name for name, cell in cells if needs_plain_column(cell)]):
                raise
            # What these features have shown so far is no evidence for a tensor.
            self._plain_names += found
            self._inference = ExampleSpecInference()
            for each in (*self._held, example):
                self._inference.see(self._tensors_of(each))

    def _tensors_of(self, example: Example) -> Example:
        if not self._plain_names:
            return example
        return {name: cell for name, cell in example.items() if name not in self._plain_names}

    def _is_typed(self) -> bool:
        if not self._inference.is_typed or len(self._held) < self._next_look:
            return False
        self._next_look = 2 * len(self._held)  # A look at the plain columns converts all cells.
        return all(map(is_settled, self._plain_schema()))

    def _plain_schema(self) -> pa.Schema:
        try:
            return pa.schema(
                inferred_field(name, [example.get(name) for example in self._held])
                for name in self._plain_names
            )
        except DataError as error:
            raise self._blaming(error, error.row or 0, self._held[error.row or 0]) from None

    def _end_inference(self) -> list[pa.RecordBatch]:
        specs, varlen = self._inference.result()
        if not specs and not self._plain_names:
            raise DataError("the examples have no features. Yield dicts that are not empty.")
        schema = inferred_converter(specs, varlen).arrow_schema()
        self._buffer = self._new_buffer(pa.schema([*schema, *self._plain_schema()]))
        self._text.scalars = varlen
        self._text.pending.clear()
        self._text.watch(TextWitness.of(schema).pending)
        for example in itertools.takewhile(lambda _: self._text.pending, self._held):
            self._text.see(example)
        held, self._held, self._rows_inferred = self._held[::-1], [], len(self._held)
        batches: list[pa.RecordBatch] = []
        while held:  # Each example is freed as soon as it is copied.
            batches += self.add(held.pop())
        return batches

    def _refusal(
        self, error: DataError, refused: Example | None, latest: object = None
    ) -> DataError:
        number = self._rows_given + (error.row or 0)
        if 0 < self._rows_inferred <= number:
            tensors = self._tensors_of(refused or {})
            if error.tensor in self._plain_names or any(map(needs_plain_column, tensors.values())):
                advice = (
                    f"The types were inferred from the first {self._rows_inferred:,} examples. "
                    "Put one like this among them."
                )
            else:
                advice = _advice(self._inference, self._rows_inferred, tensors, error.tensor)
            error = error.located(problem=f"{error.problem} {advice}")
        return self._blaming(error, number, latest if refused is None else refused)

    def _blaming(self, error: DataError, number: int, example: object) -> DataError:
        return error.located(origin=f"example {self._describe(number, example)}", row=None)


def require_examples(examples: Iterable[object]) -> Iterable[object]:
    """Refuse what is most likely a slip, with the remedy."""
    if callable(examples) and not isinstance(examples, Iterable):
        raise ArgumentError(
            "examples is a function. Call it, and pass the generator that it gives."
        )
    if isinstance(examples, Mapping):
        raise ArgumentError(
            "examples is one dict. Put one example in a list, or give columns to write_batches."
        )
    # A source iterates, but its examples would not tell its specs.
    if getattr(examples, "_yields_stored_rows", False) is True:
        raise ArgumentError("examples must yield dicts. Give a source to write_batches.")
    if isinstance(examples, (pa.Table, pa.RecordBatch)) or hasattr(examples, "iterrows"):
        raise ArgumentError(f"Give a {type(examples).__name__} to write_batches.")
    is_iterable = isinstance(examples, Iterable) or hasattr(examples, "__getitem__")
    if isinstance(examples, (str, bytes)) or not is_iterable:
        raise ArgumentError(f"examples must yield dicts, but is a {type(examples).__name__}.")
    return examples


def _advice(inference: ExampleSpecInference, seen: int, example: Example, name: str | None) -> str:
    """Say which spec would fit both the first examples and this one."""
    advice = f"The specs were inferred from the first {seen:,} examples. Pass type_specs"
    try:
        inference.see(example)
        specs, varlen = inference.result()
    except DataError:
        return f"{advice} to declare others."
    for path, spec in specs.items():
        if name_of(path) == name:
            is_generic = isinstance(spec, SparseSpec) and path not in varlen
            generic = ", and name it in generic_sparse_tensor_names" if is_generic else ""
            return f"{advice} with {name!r}: tl.{spec!r}{generic}."
    return f"{advice} to declare others."
