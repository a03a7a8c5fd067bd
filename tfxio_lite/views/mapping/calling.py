"""The two ways to call a function on some rows: with a batch, and with each example."""

import abc
import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfxio_lite.backends.frameworks import unwrap
from tfxio_lite.backends.numpy_backend import wrap
from tfxio_lite.conversion.codecs.protocol import Codec, codec_for, decode_tensor
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter
from tfxio_lite.conversion.examples.cells import IMMUTABLE_TYPES, snapshot
from tfxio_lite.conversion.examples.encoder import ExampleEncoder, encode_column, snapshot_example
from tfxio_lite.conversion.examples.spec_inference import (
    ExampleSpecInference,
    Inferred,
    batch_specs,
)
from tfxio_lite.conversion.values.columns import ValueColumn, value_columns
from tfxio_lite.conversion.values.examples import python_cells
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.sources.source import Source
from tfxio_lite.tensors.nesting import nest
from tfxio_lite.views.mapping.function import Function
from tfxio_lite.views.mapping.lazy_batch import UNREAD, Key, LazyBatch

_FOR_ONE_ROW = "The function gets a whole batch. If it is for one row, pass per_example=True."


class Result(NamedTuple):
    """What a function returned for some rows.

    Attributes:
        values: by key, a batched tensor or a list of cells.
        untouched: the keys of its input that it handed back as they came.
        ignored: the keys that it returned, but that are not wanted.
    """

    values: dict[Key, Any]
    untouched: set[Key]
    ignored: set[Key]


class Caller(abc.ABC):
    """An error gives its row in the batch.

    Attributes:
        columns: for each key of the function's input, the source's columns that hold it.
    """

    columns: Mapping[Key, Collection[str]]

    def __init__(self, source: Source, function: Function, ignored: Collection[str]) -> None:
        self._source, self._function, self._ignored = source, function, frozenset(ignored)

    @abc.abstractmethod
    def __call__(self, batch: pa.RecordBatch, expected: Iterable[Key] = ()) -> Result:
        """Call the function. An `expected` key that it leaves out keeps the input's value."""

    @abc.abstractmethod
    def infer(self, values: Mapping[Any, Any]) -> Inferred: ...

    @abc.abstractmethod
    def as_dicts(self, values: Mapping[Any, Any]) -> Iterable[Mapping[str, Any]]:
        """Return a result's `values` as the function gave them: one batch, or each example."""

    @abc.abstractmethod
    def encoder(
        self, converter: TensorsToRecordBatchConverter
    ) -> Callable[[Mapping[Any, Any]], pa.RecordBatch]:
        """Return what makes columns of some of a result's `values`."""

    def _checked(self, result: object, row: int) -> Mapping[Key, Any]:
        if not isinstance(result, Mapping):
            raise SpecMismatchError(
                f"the function {self._function.name} returned {result!r:.60}. Return a dict of "
                "the new columns. To leave rows out, use filter.",
                row=row,
            )
        return result


class BatchCaller(Caller):
    def __init__(self, source: Source, function: Function, ignored: Collection[str]) -> None:
        super().__init__(source, function, ignored)
        self._codecs: dict[Key, list[Codec]] = {}
        for layout in source.layouts.values():
            self._codecs.setdefault(layout.path[0], []).append(codec_for(layout))
        self.columns = {
            key: {column for codec in codecs for column in codec.layout.columns}
            for key, codecs in self._codecs.items()
        }

    def __call__(self, batch: pa.RecordBatch, expected: Iterable[Key] = ()) -> Result:
        given = self._input(batch)
        with self._function.turn():
            try:
                returned = self._function.call(given)
            except Exception as error:
                raise self._failure(error, batch) from error
            returned = self._checked(returned, 0)
            values, untouched = {}, set()
            for key in [key for key in returned if key not in self._ignored]:
                value = dict.get(given, key) if returned is given else returned[key]
                if value is UNREAD or self._is_untouched(value, key, given, batch):
                    untouched.add(key)
                else:  # The copy is made before the function can refill its buffers.
                    with self._function.about_result():
                        values[key] = _copied(value, key)
        for key in expected:
            if key not in values and key in self.columns:
                values[key] = self._value(batch, key)
        return Result(values, untouched, set(self._ignored.intersection(returned)))

    def _input(self, batch: pa.RecordBatch) -> LazyBatch:
        return LazyBatch(self._codecs, functools.partial(self._value, batch))

    def _value(self, batch: pa.RecordBatch, key: Key) -> object:
        tensors = {x.layout.path[1:]: wrap(decode_tensor(x, batch)) for x in self._codecs[key]}
        return tensors[()] if () in tensors else nest(tensors.items())

    def _is_untouched(
        self, value: object, key: Key, given: LazyBatch, batch: pa.RecordBatch
    ) -> bool:
        return value is given.given.get(key, UNREAD) and _same(value, self._value(batch, key))

    def _failure(self, error: Exception, batch: pa.RecordBatch) -> DataError:
        """Find the first row that fails on its own, by calling the function on halves."""
        start, size = 0, batch.num_rows
        while size > 1:
            half = size // 2
            if self._fails(batch.slice(start, half), type(error)):
                size = half
            elif self._fails(batch.slice(start + half, size - half), type(error)):
                start, size = start + half, size - half
            else:
                where = f" on the {size} rows from here"
                return _advising_rows(self._function.failure(error, start, where), error)
        if isinstance(error, DataError) and error.tensor in self._source.layouts:
            return error.located(row=start)  # The row could not be decoded for it.
        return _advising_rows(self._function.failure(error, start), error)

    def _fails(self, batch: pa.RecordBatch, kind: type[Exception]) -> bool:
        try:
            self._function.call(self._input(batch))
        except Exception as error:
            return isinstance(error, kind)
        return False

    def infer(self, values: Mapping[Any, Any]) -> Inferred:
        for key, value in values.items():
            if getattr(value, "shape", None) == ():
                raise SpecMismatchError(f"it is a scalar, with no rows. {_FOR_ONE_ROW}", str(key))
        return batch_specs([values])

    def as_dicts(self, values: Mapping[Any, Any]) -> Iterable[Mapping[str, Any]]:
        return [values]

    def encoder(
        self, converter: TensorsToRecordBatchConverter
    ) -> Callable[[Mapping[Any, Any]], pa.RecordBatch]:
        return converter.convert


class ExampleCaller(Caller):
    def __init__(self, source: Source, function: Function, ignored: Collection[str]) -> None:
        super().__init__(source, function, ignored)
        self._values: dict[Key, list[ValueColumn]] = {}
        for value in value_columns(source.schema, source.layouts).values():
            self._values.setdefault(value.path[0], []).append(value)
        self.columns = {
            key: {column for value in values for column in value.columns}
            for key, values in self._values.items()
        }

    def _cells(self, batch: pa.RecordBatch, key: Key) -> list[Any]:
        values = self._values[key]
        cells = [python_cells(batch, value) for value in values]
        if len(values[0].path) == 1:
            return cells[0]
        paths = [value.path[1:] for value in values]
        return [nest(zip(paths, row, strict=True)) for row in zip(*cells, strict=True)]

    def __call__(self, batch: pa.RecordBatch, expected: Iterable[Key] = ()) -> Result:
        given = {key: self._cells(batch, key) for key in self._values}
        results = []
        with self._function.turn():
            for row, example in enumerate(self.as_dicts(given)):
                results.append(self._call(example, row))
        returned = dict.fromkeys(key for result in results for key in result)
        expected = [key for key in expected if key in given]
        values, untouched = {}, set()
        for key in {**returned, **dict.fromkeys(expected)}:
            if key in self._ignored:
                continue
            if key not in given:
                values[key] = [result.get(key) for result in results]
                continue
            cells = [result.get(key, own) for result, own in zip(results, given[key], strict=True)]
            if key not in expected and self._is_untouched(cells, key, given[key], batch):
                untouched.add(key)
            else:
                values[key] = [self._snapshot({key: x}, row)[key] for row, x in enumerate(cells)]
        return Result(values, untouched, set(self._ignored.intersection(returned)))

    def _call(self, example: dict[Any, Any], row: int) -> dict[Key, Any]:
        given = dict(example)
        try:
            returned = self._function.call(example)
        except Exception as error:
            raise self._function.failure(error, row) from error
        result = dict(self._checked(returned, row))
        new = {
            key: cell
            for key, cell in result.items()
            if cell is not given.get(key, UNREAD) and key not in self._ignored
        }
        return result | self._snapshot(new, row)

    def _snapshot(self, cells: Mapping[Any, object], row: int) -> dict[Any, Any]:
        try:
            return snapshot_example(cells)
        except DataError as error:
            with self._function.about_result():
                raise error.located(row=row) from None

    def _is_untouched(
        self, cells: list[Any], key: Key, given: list[Any], batch: pa.RecordBatch
    ) -> bool:
        if any(cell is not own for cell, own in zip(cells, given, strict=True)):
            return False
        cannot_change = IMMUTABLE_TYPES.issuperset(map(type, cells))
        return cannot_change or _same(cells, self._cells(batch, key))

    def infer(self, values: Mapping[Any, Any]) -> Inferred:
        inference = ExampleSpecInference()
        for row, example in enumerate(self.as_dicts(values)):
            try:
                inference.see(example)
            except DataError as error:
                raise error.located(row=row) from None
        return inference.result()

    def as_dicts(self, values: Mapping[Any, Any]) -> list[dict[str, Any]]:
        rows = zip(*values.values(), strict=True)
        return [dict(zip(values, cells, strict=True)) for cells in rows]

    def encoder(
        self, converter: TensorsToRecordBatchConverter
    ) -> Callable[[Mapping[Any, Any]], pa.RecordBatch]:
        encoder = ExampleEncoder(converter.arrow_schema())
        return lambda values: encoder.encode(self.as_dicts(values))


def encode_value(codec: Codec, value: Any) -> list[pa.Array]:
    """Return the columns of one of a result's `values`."""
    if isinstance(value, list):
        return encode_column(codec, value)
    if not isinstance(value, codec.value_types):
        raise SpecMismatchError(f"a {type(value).__name__} does not fit {codec.layout.spec}.")
    return codec.encode(value)


def _advising_rows(failure: DataError, cause: Exception) -> DataError:
    """Add a remedy if the function seems to have taken an array for one value."""
    is_misuse = isinstance(cause, AttributeError | TypeError) and "array" in str(cause).lower()
    if is_misuse or "truth value of an array" in str(cause):
        return failure.located(problem=f"{failure.problem.rstrip('.')}. {_FOR_ONE_ROW}")
    return failure


def _copied(value: Any, key: Key) -> object:
    if isinstance(value, Mapping):
        return {name: _copied(item, f"{key}/{name}") for name, item in value.items()}
    try:
        if type(value) in (list, tuple, range):
            return snapshot(value)
        tensor: Any = unwrap(value)
        is_objects = isinstance(tensor, np.ndarray) and tensor.dtype == object and tensor.ndim == 1
        if is_objects and not IMMUTABLE_TYPES.issuperset(map(type, tensor)):
            return snapshot(list(tensor))  # NumPy's way to hold rows of different lengths.
        return tensor
    except DataError as error:
        raise error.located(tensor=str(key), row=0) from None


def _same(value: Any, other: Any) -> bool:
    """Return whether a value is still as it was made. NaN equals itself here."""
    if type(value) is not type(other):
        return False
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return value.tolist() == other.tolist()
        return value.shape == other.shape and value.tobytes() == other.tobytes()
    if isinstance(value, dict):
        return value.keys() == other.keys() and all(_same(value[k], other[k]) for k in value)
    if isinstance(value, list | tuple):
        if len(value) != len(other):
            return False
        is_flat = IMMUTABLE_TYPES.issuperset(map(type, value))
        return (is_flat and value == other) or all(map(_same, value, other))
    return bool(value == other or (value != value and other != other))
