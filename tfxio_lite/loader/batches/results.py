"""What a transform returns: checked, copied, and turned into a batch of some framework."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np

from tfxio_lite.backends.frameworks import unwrap
from tfxio_lite.conversion.notebook import to_arrow
from tfxio_lite.errors import DataError, SpecMismatchError
from tfxio_lite.tensors.casting import cast_exactly
from tfxio_lite.tensors.dtypes import STRING
from tfxio_lite.tensors.nesting import KeyPath, flatten, name_of, nest
from tfxio_lite.tensors.pieces import Piece, join, piece_specs
from tfxio_lite.tensors.specs import SparseSpec, Spec
from tfxio_lite.tensors.strings import ByteStrings
from tfxio_lite.tensors.values import (
    Dense,
    RaggedArray,
    SparseArray,
    Value,
    map_arrays,
    spec_of,
    splits_of,
)

Leaves = dict[KeyPath, Value]

_ROW_TYPES = (list, tuple, range, np.ndarray)


def has_only(result: object, given: Sequence[Value]) -> TypeGuard[dict[str, Value]]:
    """Return whether this is a dict of values that the function was given, which need no copy."""
    if type(result) is not dict or not result:
        return False
    return set(map(id, given)).issuperset(map(id, result.values()))


def leaves_of(
    result: object,
    given: Sequence[Value],
    rows: int,
    padded: Collection[str],
    *,
    as_numpy: bool = False,
) -> Leaves:
    """Return neutral values. With `as_numpy`, given ones that are not padded stay as they are."""
    own, leaves = set(map(id, given)), {}
    for path, value in _flattened(result, ()):
        is_padded = bool(padded) and name_of(path) in padded
        if as_numpy and id(value) in own and not is_padded:
            leaves[path] = value
            continue
        try:
            copy = value if id(value) in own else _copied(value, is_padded)
            leaves[path] = map_arrays(copy, _neutral, np.asarray)
        except DataError as error:
            raise SpecMismatchError(error.problem, name_of(path)) from None
        if (shape := leaves[path].shape)[:1] != (rows,):
            raise SpecMismatchError(
                f"it has the shape {shape}, but the batch has {rows} rows. Return a value for "
                "each row. To leave rows out, use filter.",
                name_of(path),
            )
    return leaves


def _flattened(result: object, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if type(result) is tuple and result:  # As zipped sources give.
        for place, part in enumerate(result):
            yield from _flattened(part, (*path, place))
    elif isinstance(result, Mapping) and result:
        yield from flatten(result, path).items()
    else:
        raise SpecMismatchError(f"it returned {result!r:.60}. Return the batch, as a dict.")


def _copied(value: object, is_ragged: bool) -> Value:
    """A list's rows are ragged if they are to be padded, or else must have one shape."""
    if type(value) not in (list, tuple):
        return unwrap(value)
    items: Sequence[Any] = value  # type: ignore[assignment]
    if is_ragged and all(isinstance(row, _ROW_TYPES) for row in items):
        splits = splits_of([*map(len, items)])
        if all(isinstance(row, np.ndarray) for row in items):
            return RaggedArray(np.concatenate([row for row in items if len(row)] or items), splits)
        return RaggedArray(_copied([*itertools.chain.from_iterable(items)], False), splits)
    try:
        array = np.array(items, None if items else np.int64)
    except ValueError:
        raise SpecMismatchError(
            "its rows differ in length. Name it in `pad`, or return a tl.RaggedArray."
        ) from None
    # NumPy's own strings lose trailing zeros, and its floats round integers that stand among them.
    if array.dtype.kind == "f":
        return cast_exactly(np.array(items, object), array.dtype)
    return np.array(items, object) if array.dtype.kind in "SU" else array


def _neutral(array: Dense) -> Dense:
    return cast_exactly(array, STRING) if array.dtype.kind in "OSUT" else array


def numpy_batch(leaves: Leaves) -> object:
    return nest((path, map_arrays(value, _objects, np.asarray)) for path, value in leaves.items())


def _objects(array: Dense) -> np.ndarray:
    return array.to_objects() if isinstance(array, ByteStrings) else array


def wrapped(leaves: Leaves, wrap: Callable[[Value], object]) -> object:
    tensors = []
    for path, value in leaves.items():
        try:
            tensors.append((path, wrap(value)))
        except DataError as error:
            raise error.located(tensor=name_of(path)) from None
    return nest(tensors)


def record_batch(batch: Mapping[str, Any] | tuple[Any, ...]) -> object:
    return tuple(map(record_batch, batch)) if isinstance(batch, tuple) else to_arrow(batch)


def schema_of(batch: Any) -> object:
    return tuple(map(schema_of, batch)) if isinstance(batch, tuple) else batch.schema


def spec_for(value: Value, given: Spec | None) -> Spec:
    """Return a result's spec. A size stays open if it was so in the input of the same name."""
    spec = spec_of(value)
    if given is not None and type(given) is type(spec) and len(given.shape) == len(spec.shape):
        sizes = zip(spec.shape, given.shape, strict=True)
        return spec.with_shape(tuple(None if known is None else size for size, known in sizes))
    return spec.with_shape((None,) * len(spec.shape)) if isinstance(spec, SparseSpec) else spec


def fitted(leaves: Leaves, specs: Mapping[KeyPath, Spec]) -> Leaves:
    """Return the values, if they have the names, kinds and shapes of the first batch's."""
    if leaves.keys() != specs.keys():
        now, first = (sorted(map(name_of, paths)) for paths in (leaves, specs))
        raise SpecMismatchError(f"it returned {now}, but {first} for the first batch.")
    return {path: _fitted(leaves[path], spec, name_of(path)) for path, spec in specs.items()}


def _fitted(value: Value, spec: Spec, name: str) -> Value:
    found = spec_of(value)
    fits = (
        type(found) is type(spec)
        and piece_specs(found)[1:] == piece_specs(spec)[1:]
        and len(found.shape) == len(spec.shape)
        and all(size in (None, own) for size, own in zip(spec.shape, found.shape, strict=True))
    )
    if not fits:
        raise SpecMismatchError(
            f"it is {found}, but the first batch made it {spec}. For rows of varying length, "
            "return a tl.RaggedArray, which `pad` can make dense.",
            name,
        )
    try:
        return map_arrays(value, lambda array: cast_exactly(array, spec.dtype), np.asarray)
    except DataError as error:
        raise SpecMismatchError(f"the first batch made it {spec}: {error.problem}", name) from None


def pieces_of(batches: Sequence[Leaves], specs: Mapping[KeyPath, Spec]) -> list[Piece]:
    pieces = []
    for path, spec in specs.items():
        arrays = zip(*(_arrays(batch[path]) for batch in batches), strict=True)
        for array_spec, parts in zip(piece_specs(spec), arrays, strict=True):
            pieces += join(array_spec, parts)
    return pieces


def _arrays(value: Value) -> Sequence[Dense]:
    if isinstance(value, RaggedArray):
        return [value.flat_values, *value.nested_row_splits]
    return value if isinstance(value, SparseArray) else [value]
