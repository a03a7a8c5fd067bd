"""A stream of examples to a stream of RecordBatches, in bounded memory."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.conversion.examples import Example, ExampleEncoder, snapshot_example
from tfxio_lite.conversion.notebook import inferred_converter
from tfxio_lite.conversion.spec_inference import ExampleSpecInference
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.tensors.nesting import name_of
from tfxio_lite.tensors.specs import SparseSpec

_CHUNK_ROWS, _CHUNK_BYTES = 2048, 4 << 20
INFERENCE_ROWS, _INFERENCE_BYTES = 10_000, 64 << 20
# Examples are held until every feature has shown its dtype, but not beyond this.
_UNTYPED_BYTES = 512 << 20
# Weighing an example costs as much as encoding it, so small ones are sampled. The stride is a
# prime, which no regular pattern of sizes is likely to share.
_WEIGHING_STRIDE, _SMALL_BYTES = 31, 32 << 10
_OBJECT_BYTES = 32


def example_batches(
    examples: Iterable[Any], schema: pa.Schema | None = None, *, first_index: int = 0
) -> Iterator[pa.RecordBatch]:
    """Yield batches of a converter's `schema`, or of one inferred from the first examples.

    Errors number the examples from `first_index`.

    >>> [batch.to_pydict() for batch in example_batches([{"x": []}, {}, {"x": [1]}])]
    [{'x': [[], None, [1]]}]
    """
    chunks = _chunks(require_examples(examples), first_index)
    inference, seen = None, 0
    if schema is None:
        inference, held = _infer(chunks)
        if not held:
            return
        seen = sum(len(chunk) for chunk, _ in held)
        specs, varlen = inference.result()
        if not specs:
            raise DataError("the examples have no features. Yield dicts that are not empty.")
        schema = inferred_converter(specs, varlen).arrow_schema()
        chunks = itertools.chain(_drained(held), chunks)
    encoder, index = ExampleEncoder(schema), first_index
    for chunk, _ in chunks:
        try:
            batch = encoder.encode(chunk)
        except DataError as error:
            row = error.row or 0
            if inference is not None and index + row - first_index >= seen:
                advice = _advice(inference, seen, chunk[row], error.tensor)
                error = error.located(problem=f"{error.problem} {advice}")
            raise error.located(origin=f"example {index + row}", row=None) from None
        index += len(chunk)
        yield batch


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


_Chunk = tuple[list[Example], int]


def _chunks(examples: Iterable[Any], first_index: int) -> Iterator[_Chunk]:
    chunk: list[Example] = []
    size = weight = next_weighed = 0
    for index, example in enumerate(examples, first_index):
        chunk.append(snapshot_example(example, index))
        if index >= next_weighed:
            weight = weight_of(chunk[-1])
            next_weighed = index + (_WEIGHING_STRIDE if weight < _SMALL_BYTES else 1)
        size += weight
        if size >= _CHUNK_BYTES or len(chunk) == _CHUNK_ROWS:
            yield chunk, size
            chunk, size = [], 0
    if chunk:
        yield chunk, size


def weight_of(cell: Any) -> int:
    """Return about how many bytes an example, or one of its cells, takes in memory."""
    if isinstance(cell, np.ndarray):
        return weight_of(cell.ravel().tolist()) if cell.dtype == object else cell.nbytes + 100
    if isinstance(cell, (bytes, str)):
        return len(cell) + _OBJECT_BYTES
    if isinstance(cell, dict):
        return sum(map(weight_of, cell.values())) + _OBJECT_BYTES
    if isinstance(cell, list) and cell and isinstance(cell[0], (int, float)):
        return len(cell) * _OBJECT_BYTES
    if isinstance(cell, (list, tuple)):
        sample = cell[:: len(cell) // 8 + 1]
        return sum(map(weight_of, sample)) * len(cell) // max(1, len(sample)) + _OBJECT_BYTES
    return _OBJECT_BYTES


def _infer(chunks: Iterator[_Chunk]) -> tuple[ExampleSpecInference, list[_Chunk]]:
    inference, held, rows, size = ExampleSpecInference(), [], 0, 0
    for chunk, chunk_size in chunks:
        for example in chunk:
            inference.see(example)
        held.append((chunk, chunk_size))
        rows, size = rows + len(chunk), size + chunk_size
        is_enough = rows >= INFERENCE_ROWS or size >= _INFERENCE_BYTES
        if (is_enough and inference.is_typed) or size >= _UNTYPED_BYTES:
            break
    return inference, held


def _drained(held: list[_Chunk]) -> Iterator[_Chunk]:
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
