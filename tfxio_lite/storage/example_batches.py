"""A stream of examples to a stream of RecordBatches, in bounded memory."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from tfxio_lite.conversion.example_buffer import ExampleBuffer, weight_of
from tfxio_lite.conversion.examples import Example, snapshot_example
from tfxio_lite.conversion.notebook import inferred_converter
from tfxio_lite.conversion.spec_inference import ExampleSpecInference
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.tensors.nesting import name_of
from tfxio_lite.tensors.specs import SparseSpec

INFERENCE_ROWS, INFERENCE_BYTES = 10_000, 64 << 20
# Examples are held until every feature has shown its dtype, but not beyond this.
_UNTYPED_BYTES = 512 << 20


def example_batches(
    examples: Iterable[Any], schema: pa.Schema | None = None, *, first_index: int = 0
) -> Iterator[pa.RecordBatch]:
    """Yield batches of a converter's `schema`, or of one inferred from the first examples.

    Errors number the examples from `first_index`.

    >>> [batch.to_pydict() for batch in example_batches([{"x": []}, {}, {"x": [1]}])]
    [{'x': [[], None, [1]]}]
    """
    remaining = iter(require_examples(examples))
    inference, seen = None, 0
    if schema is None:
        inference, held = _infer(remaining, first_index)
        if not (seen := len(held)):
            return
        specs, varlen = inference.result()
        if not specs:
            raise DataError("the examples have no features. Yield dicts that are not empty.")
        schema = inferred_converter(specs, varlen).arrow_schema()
        remaining = itertools.chain(_drained(held), remaining)
    buffer, done = ExampleBuffer(schema), 0

    def blaming(error: DataError) -> DataError:
        number = done + (error.row or 0)
        if inference is not None and number >= seen:
            advice = _advice(inference, seen, buffer.refused, error.tensor)
            error = error.located(problem=f"{error.problem} {advice}")
        return error.located(origin=f"example {first_index + number}", row=None)

    def taken() -> pa.RecordBatch:
        try:
            return buffer.take()
        except DataError as error:
            raise blaming(error) from None

    for example in remaining:
        try:
            is_full = buffer.add(example)
        except DataError as error:
            raise blaming(error) from None
        if is_full:
            yield (batch := taken())
            done += batch.num_rows
    if buffer.rows:
        yield taken()


def require_examples(examples: Any) -> Iterable[Any]:
    """Refuse what is most likely a slip, with the remedy."""
    if callable(examples) and not isinstance(examples, Iterable):
        raise ArgumentError(
            "examples is a function. Call it, and pass the generator that it gives."
        )
    if isinstance(examples, Mapping):
        raise ArgumentError(
            "examples is one dict. Put one example in a list, or give columns to write_batches."
        )
    if isinstance(examples, (pa.Table, pa.RecordBatch)) or hasattr(examples, "iterrows"):
        raise ArgumentError(f"Give a {type(examples).__name__} to write_batches.")
    is_iterable = isinstance(examples, Iterable) or hasattr(examples, "__getitem__")
    if isinstance(examples, (str, bytes)) or not is_iterable:
        raise ArgumentError(f"examples must yield dicts, but is a {type(examples).__name__}.")
    return examples


def _infer(examples: Iterator[Any], first_index: int) -> tuple[ExampleSpecInference, list[Example]]:
    inference, held, size = ExampleSpecInference(), [], 0
    for index, example in enumerate(examples, first_index):
        held.append(snapshot_example(example, index))
        inference.see(held[-1])
        size += weight_of(held[-1])
        is_enough = len(held) >= INFERENCE_ROWS or size >= INFERENCE_BYTES
        if (is_enough and inference.is_typed) or size >= _UNTYPED_BYTES:
            break
    return inference, held


def _drained(held: list[Example]) -> Iterator[Example]:
    held.reverse()
    while held:
        yield held.pop()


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
