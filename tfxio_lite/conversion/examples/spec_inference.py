"""Specs from data, whatever the order of its rows."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfxio_lite.arrow.objects import TYPED_SCALARS
from tfxio_lite.backends.frameworks import unwrap
from tfxio_lite.conversion.examples.cells import IMMUTABLE_TYPES, Cell, RaggedCell, snapshot
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.tensors.dtypes import STRING, as_dtype, is_float
from tfxio_lite.tensors.nesting import KeyPath, flatten, name_of
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec
from tfxio_lite.tensors.values import Dense, SparseArray, spec_of
from tfxio_lite.typing import TensorLike, Tensors


class Inferred(NamedTuple):
    """Specs by path. Sparse ones are generic, except for scalars that may be missing."""

    specs: dict[KeyPath, Spec]
    varlen: set[KeyPath]


@dataclasses.dataclass
class _Evidence:
    """What one feature's cells have shown so far."""

    has_null: bool = False
    is_sparse: bool = False
    is_not_sparse: bool = False
    rank: int | None = None
    # Dimensions that were Python lists or ragged partitions, and the sizes seen along each axis.
    ragged_rank: int = 0
    sizes: dict[int, set[int | None]] = dataclasses.field(default_factory=dict)
    dtypes: set[np.dtype] = dataclasses.field(default_factory=set)
    python_types: set[type] = dataclasses.field(default_factory=set)
    empty_dtypes: set[np.dtype] = dataclasses.field(default_factory=set)
    splits_dtypes: set[np.dtype] = dataclasses.field(default_factory=set)
    exceeds_int64: bool = False
    # What tells all about a cell, for those that have been seen.
    forms: set[object] = dataclasses.field(default_factory=set)

    def see(self, cell: Any) -> None:
        form: object = type(cell)
        if form is np.ndarray and not cell.dtype.hasobject:
            form = (cell.dtype, cell.shape)
        elif form not in IMMUTABLE_TYPES or (form is int and cell >= 2**63):
            form = None
        if form is None or form not in self.forms:
            self._see_new(cell)
            self.forms.add(form)

    def _see_new(self, cell: Cell) -> None:
        if cell is None:
            self.has_null = True
        elif isinstance(cell, SparseArray):
            self.is_sparse = True
            self.see_elements(cell.values)
            self._see_shape(cell.shape, 0)
        else:
            self.is_not_sparse = True
            self._see_nested(cell, 0)

    def _see_nested(self, item: Cell, axis: int) -> None:
        if isinstance(item, RaggedCell):
            value = item.value
            self.ragged_rank = max(self.ragged_rank, axis + 1 + value.ragged_rank)
            self.splits_dtypes.add(value.row_splits.dtype)
            self.see_elements(value.flat_values)
            self._see_shape((None, *value.shape[1:]), axis)
        elif isinstance(item, np.ndarray) and (item.dtype != STRING or not item.size):
            self.see_elements(item)
            self._see_shape(item.shape, axis)
        elif isinstance(item, np.ndarray):
            self._see_sizes(item.shape, axis)
            self._see_items(item.reshape(-1), axis + item.ndim)
        elif isinstance(item, (list, tuple)) and not isinstance(item, SparseArray):
            self.ragged_rank = max(self.ragged_rank, axis + 1)
            self._see_sizes((None,), axis)
            self._see_items(item, axis + 1)
        elif isinstance(item, (dict, SparseArray)) or item is None:
            raise SpecMismatchError(f"a list holds {item!r:.60}, which no tensor can. Remove it.")
        elif isinstance(item, TYPED_SCALARS):
            raise SpecMismatchError(
                f"a {type(item).__name__} does not tell a tensor's dtype. Convert it to a number "
                "or a string."
            )
        else:
            self._see_shape((), axis)
            if isinstance(item, np.generic):
                self.dtypes.add(as_dtype(item.dtype))
            else:
                self.python_types.add(type(item))
                self.exceeds_int64 |= isinstance(item, int) and item >= 2**63

    def _see_items(self, items: Any, axis: int) -> None:
        types = set(map(type, items))
        if types == {int}:
            items = [max(items)]
        elif not any(issubclass(item_type, (list, tuple, np.ndarray)) for item_type in types):
            if int in types:
                self.exceeds_int64 |= any(type(item) is int and item >= 2**63 for item in items)
            items = dict(zip(map(type, items), items, strict=True)).values()
        for item in items:
            self._see_nested(item, axis)

    def see_elements(self, array: Dense) -> None:
        if isinstance(array, np.ndarray) and array.dtype == STRING and array.size:
            self.python_types.update(map(type, array.reshape(-1)))
        else:
            # np.array([]) is float64 by accident, so an empty array is the weakest evidence.
            (self.dtypes if array.size else self.empty_dtypes).add(as_dtype(array.dtype))

    def _see_sizes(self, shape: Sequence[int | None], axis: int) -> None:
        for offset, size in enumerate(shape):
            self.sizes.setdefault(axis + offset, set()).add(size)

    def _see_shape(self, shape: Sequence[int | None], axis: int) -> None:
        self._see_sizes(shape, axis)
        if self.rank not in (None, axis + len(shape)):
            raise SpecMismatchError(
                f"it has {axis + len(shape)} dimensions, but earlier values have {self.rank}. "
                "Give every value the same rank."
            )
        self.rank = axis + len(shape)

    @property
    def is_typed(self) -> bool:
        return bool(self.dtypes or self.python_types or self.empty_dtypes)

    def spec(self) -> Spec:
        if not self.is_typed:
            raise SpecMismatchError(
                "it has only None or empty lists, so its dtype is unknown. Pass type_specs."
            )
        if self.is_sparse and self.is_not_sparse:
            raise SpecMismatchError("only some of its values are sparse. Pass type_specs.")
        seen = [self.sizes[axis] for axis in range(len(self.sizes))]
        shape = [next(iter(sizes)) if len(sizes) == 1 else None for sizes in seen]
        dtype = self.dtype()
        if self.is_sparse:
            return SparseSpec([None, *shape], dtype)
        if not shape:
            return SparseSpec([None, None], dtype) if self.has_null else DenseSpec([None], dtype)
        if self.has_null:
            shape[0] = None
        if None not in shape:
            return DenseSpec([None, *shape], dtype)
        last_open = max(axis + 1 for axis, size in enumerate(shape) if size is None)
        splits = "int32" if self.splits_dtypes == {np.dtype(np.int32)} else "int64"
        return RaggedSpec([None, *shape], dtype, max(last_open, self.ragged_rank), splits)

    def dtype(self) -> np.dtype:
        python = {_python_dtype(kind, self.exceeds_int64) for kind in self.python_types}
        dtypes = self.dtypes | python or self.empty_dtypes - {np.dtype(float)} or self.empty_dtypes
        return common_dtype(dtypes)


def _python_dtype(python_type: type, exceeds_int64: bool) -> np.dtype:
    integer = "uint64" if exceeds_int64 else "int64"
    for base, name in ((bool, "bool"), (int, integer), (float, "float64"), (complex, "complex128")):
        if issubclass(python_type, base):
            return np.dtype(name)
    return as_dtype(python_type) if issubclass(python_type, np.generic) else STRING


def common_dtype(dtypes: set[np.dtype]) -> np.dtype:
    """Return a dtype for values of all these. Each value is still checked as it is cast."""
    if len(dtypes) == 1:
        return next(iter(dtypes))
    if STRING in dtypes:
        raise SpecMismatchError("it mixes strings and numbers. Convert them to one type.")
    if all(dtype.kind in "biu" for dtype in dtypes) and np.dtype(np.uint64) in dtypes:
        return np.dtype(np.uint64)
    widened = [np.float32 if is_float(dtype) and dtype.kind != "f" else dtype for dtype in dtypes]
    return np.result_type(*widened)


class ExampleSpecInference:
    """Infers batched specs from snapshots of examples."""

    def __init__(self) -> None:
        self._evidence: dict[KeyPath, _Evidence] = {}
        self._present: dict[KeyPath, int] = {}
        self._count = 0

    def see(self, example: Mapping[str, Cell]) -> None:
        for path, cell in leaves_of(example):
            if path not in self._evidence:
                self._evidence[path], self._present[path] = _Evidence(), 0
            self._present[path] += 1
            try:
                self._evidence[path].see(cell)
            except ArgumentError as error:
                raise SpecMismatchError(str(error), name_of(path)) from None
            except DataError as error:
                raise error.located(tensor=name_of(path)) from None
        self._count += 1

    def _features(self) -> dict[KeyPath, _Evidence]:
        """A None that stands for a whole nested dict is no feature of its own."""
        parents = {path[:depth] for path in self._evidence for depth in range(1, len(path))}
        return {path: seen for path, seen in self._evidence.items() if path not in parents}

    @property
    def is_typed(self) -> bool:
        return all(evidence.is_typed for evidence in self._features().values())

    def result(self) -> Inferred:
        specs = {}
        for path, evidence in self._features().items():
            evidence.has_null |= self._present[path] < self._count
            try:
                specs[path] = evidence.spec()
            except DataError as error:
                raise error.located(tensor=name_of(path)) from None
        return Inferred(specs, {path for path in specs if not self._evidence[path].is_sparse})


def leaves_of(example: Mapping[str, Cell], prefix: KeyPath = ()) -> Iterable[tuple[KeyPath, Cell]]:
    for key, cell in example.items():
        if not isinstance(key, str):
            raise SpecMismatchError(f"feature names must be strings, not {key!r}.")
        if isinstance(cell, dict):
            yield from leaves_of(cell, (*prefix, key))
        else:
            yield (*prefix, key), cell


def batch_specs(batches: Sequence[Tensors]) -> Inferred:
    """Return specs that fit each of these dicts of batched tensors."""
    found: dict[KeyPath, list[Spec]] = {}
    from_lists: dict[KeyPath, _Evidence] = {}
    path: KeyPath = ()
    leaves = [leaf for tensors in batches for leaf in flatten(tensors).items()]
    try:
        for path, tensor in leaves:
            if type(tensor) in (list, tuple):
                evidence = from_lists.setdefault(path, _Evidence())
                for cell in snapshot(tensor):
                    evidence.see(cell)
            else:
                found.setdefault(path, []).append(_tensor_spec(tensor))
        for path, evidence in from_lists.items():
            found.setdefault(path, []).append(evidence.spec())
    except ArgumentError as error:
        raise SpecMismatchError(str(error), name_of(path)) from None
    except DataError as error:
        raise error.located(tensor=name_of(path)) from None
    specs = {path: functools.reduce(_merged, options) for path, options in found.items()}
    return Inferred(specs, {path for path, seen in from_lists.items() if not seen.is_sparse})


def _tensor_spec(tensor: TensorLike) -> Spec:
    value = unwrap(tensor)
    if not value.shape:
        raise SpecMismatchError(
            "it is a scalar, so it has no rows. Add a batch dimension, or give single examples to "
            "write_examples."
        )
    evidence = _Evidence()
    evidence.see_elements(getattr(value, "flat_values", getattr(value, "values", value)))
    return dataclasses.replace(spec_of(value), dtype=evidence.dtype())


def _merged(first: Spec, other: Spec) -> Spec:
    """Leave open the sizes that differ. The converter reports every other difference."""
    if type(first) is not type(other) or len(first.shape) != len(other.shape):
        return first
    shape = tuple(a if a == b else None for a, b in zip(first.shape, other.shape, strict=True))
    return first.with_shape(shape)
