"""The specs in which examples and dicts of tensors are taken, where a dataset's columns change."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar, cast

import pyarrow as pa

from tfxio_lite.arrow.batches import relabelled
from tfxio_lite.backends.frameworks import unwrap
from tfxio_lite.conversion.converter import TensorsToRecordBatchConverter as Converter
from tfxio_lite.conversion.examples.encoder import Example, snapshot_example
from tfxio_lite.conversion.examples.spec_inference import batch_specs
from tfxio_lite.conversion.examples.weights import weight_of
from tfxio_lite.conversion.notebook import inferred_converter
from tfxio_lite.errors import DataError, Error, SpecMismatchError, UnknownNameError
from tfxio_lite.metadata.layout import by_name
from tfxio_lite.metadata.meanings import Meaning, meanings_in, with_meanings
from tfxio_lite.metadata.stamps import Stamped, stamp, stamped_layouts
from tfxio_lite.storage.agreement import MERGE_ADVICE, SETTLED_ADVICE
from tfxio_lite.storage.evolution.widening import dense_spec_of, widened
from tfxio_lite.tensors.nesting import KeyPath, flatten, nest
from tfxio_lite.tensors.specs import DenseSpec, Spec
from tfxio_lite.tensors.values import RaggedArray, SparseArray
from tfxio_lite.writing.inputs.examples import ExampleBatcher, example_batches
from tfxio_lite.writing.inputs.forms import Forms, other_columns, tensor_layouts
from tfxio_lite.writing.inputs.plain_batches import (
    is_plain,
    plain_schema,
    with_simple_entries,
    without,
)
from tfxio_lite.writing.plan import WritePlan

# As many examples as a new dataset's specs are inferred from.
_HELD_ROWS, _HELD_BYTES = 10_000, 64 << 20
# An append refuses any dtype but the dataset's, so the usual remedy would lead nowhere.
_DECLARE_DTYPE = "Declare a dtype that holds it,"
_CAST_DATASET = (
    "The dataset has that dtype. Change it first, with "
    'write_batches(path, open_dataset(path).cast({...}), mode="overwrite"),'
)
# How the converter and the example encoder speak of a tensor that is extra or missing.
_WRONG_NAMES = ("Give it a spec", "it has a spec but no value", "it is missing or None")

T = TypeVar("T")


class _Known:
    """A dataset's tensors, in the specs that a converter takes.

    Attributes:
        dense: for each tensor that may have null rows, its spec where it is given as dense.
        plain: its other columns.
    """

    def __init__(self, stored: Stamped) -> None:
        layouts = tensor_layouts(stored)
        self.plain = other_columns(stored.schema, layouts)
        self.layouts = {layout.path: layout for layout in layouts}
        self.dense: dict[KeyPath, DenseSpec] = {}
        for layout in layouts:
            field = stored.schema.field(layout.values[0])
            if layout.kind == "varlen" and not field.type.num_fields:
                self.dense[layout.path] = DenseSpec([None], layout.spec.dtype)
            elif spec := dense_spec_of(field, layout):
                self.dense[layout.path] = spec

    def converter(
        self, specs: Mapping[KeyPath, Spec], varlen: Collection[KeyPath] = ()
    ) -> Converter:
        own = (path for path, layout in self.layouts.items() if layout.kind == "varlen")
        return inferred_converter(specs, {*own, *varlen})

    def spec_for(self, path: KeyPath, tensor: object) -> Spec:
        """Return the spec that takes this batched tensor."""
        may_be_dense = path in self.dense and not isinstance(tensor, (list, tuple))
        if may_be_dense and not isinstance(unwrap(tensor), (RaggedArray, SparseArray)):
            return self.dense[path]
        return self.layouts[path].spec

    def new_leaves(self, leaves: Mapping[KeyPath, object]) -> dict[KeyPath, object]:
        """Return the others. None may stand for a whole dict of known ones."""
        return {
            path: leaf
            for path, leaf in leaves.items()
            if path not in self.layouts
            and (leaf is not None or all(own[: len(path)] != path for own in self.layouts))
        }


def batch_forms(
    stored: Stamped, items: Iterator[object], merges: bool
) -> tuple[Iterator[object], Forms]:
    """Return the items and the dataset's forms, or their first dict's where those will not do."""
    known = _Known(stored)
    first = list(itertools.islice(items, 1))
    items = itertools.chain(first, items)
    if not (first and isinstance(first[0], Mapping) and (merges or known.dense)):
        return items, Forms.of(stored)
    batch, taken = with_simple_entries(first[0]), {path[0] for path in known.layouts}
    taken.update(known.plain.names)
    added = [name for name, entry in batch.items() if name not in taken and is_plain(entry)]
    kept = [field for field in known.plain if field.name in batch]
    plain = pa.schema([*kept, *plain_schema([batch], added)])
    leaves = flatten(without(batch, plain.names))
    new = known.new_leaves(leaves)
    specs, varlen = batch_specs([nest(new.items())]) if new else ({}, ())
    own = {path: known.spec_for(path, leaves[path]) for path in leaves if path in known.layouts}
    return items, Forms(known.converter({**own, **specs}, varlen) if leaves else None, plain)


class MergingBatcher:
    """An `ExampleBatcher` for examples that have other features than a dataset.

    The first examples tell which are new, and which dense ones are missing. The others keep the
    dataset's specs, so that a Python int still becomes its int32.
    """

    def __init__(self, plan: WritePlan, batcher_for: Callable[[pa.Schema], ExampleBatcher]) -> None:
        self._known, self._batcher_for = _Known(cast(Stamped, plan.stored)), batcher_for
        self._defaults = plan.options.defaults or {}
        self._batcher: ExampleBatcher | None = None
        self._held: list[Example] = []
        self._held_bytes = 0
        self._meanings: dict[str, Meaning] = {}

    def add(self, example: object) -> Sequence[pa.RecordBatch]:
        if self._batcher is not None:
            return self._marked(self._batcher.add(example))
        try:
            self._held.append(snapshot_example(cast(Example, example)))
        except DataError as error:
            raise error.located(origin=f"example {len(self._held)}") from None
        self._held_bytes += weight_of(self._held[-1])
        is_enough = len(self._held) >= _HELD_ROWS or self._held_bytes >= _HELD_BYTES
        return self._settle() if is_enough else ()

    def flush(self) -> list[pa.RecordBatch]:
        batches = self._settle() if self._held else []
        return batches + self._marked(self._batcher.flush() if self._batcher else ())

    def batches(self, examples: Iterable[Mapping[str, object]]) -> Iterator[pa.RecordBatch]:
        for batches in filter(None, map(self.add, examples)):
            yield from batches
        yield from self.flush()

    def _settle(self) -> list[pa.RecordBatch]:
        held, self._held = self._held, []
        leaves = [flatten(without(example, self._known.plain.names)) for example in held]
        fields = [*self._known_columns(leaves), *self._known.plain]
        new = [nest(self._known.new_leaves(each).items()) for each in leaves]
        if any(new):
            inferred = next(example_batches(new)).schema
            by_name([*self._known.layouts.values(), *stamped_layouts(inferred)])  # None may clash.
            fields, self._meanings = [*fields, *inferred], meanings_in(inferred)
        self._batcher = self._batcher_for(pa.schema(fields))
        return [batch for example in held for batch in self.add(example)]

    def _known_columns(self, leaves: Sequence[Mapping[KeyPath, object]]) -> pa.Schema:
        """Return the dataset's tensors. The dense ones that an example may lack are widened."""
        specs, with_gaps = {}, set()
        for path, layout in self._known.layouts.items():
            count = sum(each.get(path) is not None for each in leaves)
            has_fill = layout.default is not None or layout.name in self._defaults
            specs[path] = layout.spec
            if layout.kind == "dense" and (count < len(leaves) or has_fill):
                with_gaps.add(path)
        schema = self._known.converter(specs).arrow_schema()
        fields, layouts = {field.name: field for field in schema}, stamped_layouts(schema)
        for place, layout in enumerate(layouts):
            if layout.path in with_gaps:
                column = layout.values[0]
                fields[column], layouts[place] = widened(fields[column], layout)
        return stamp(pa.schema(fields.values()), layouts)

    def _marked(self, batches: Sequence[pa.RecordBatch]) -> list[pa.RecordBatch]:
        """Say again what inference found the new columns to mean."""
        return [relabelled(each, with_meanings(each.schema, self._meanings)) for each in batches]


def naming_merge_schema(batches: Iterator[T], plan: WritePlan) -> Iterator[T]:
    """Yield the batches, with `advising_merge` applied to an error."""
    try:
        yield from batches
    except Error as error:
        raise advising_merge(error, plan) from error.__cause__


def advising_merge(error: Error, plan: WritePlan) -> Error:
    """Return an append's error. If a tensor was extra or missing, it names the option."""
    advice = SETTLED_ADVICE if plan.options.merge_schema else MERGE_ADVICE
    if plan.first_number and isinstance(error, UnknownNameError):
        return UnknownNameError(f"{error} {advice}")
    if plan.first_number and isinstance(error, SpecMismatchError):
        if _DECLARE_DTYPE in error.problem:
            return error.located(problem=error.problem.replace(_DECLARE_DTYPE, _CAST_DATASET))
        is_about_names = any(words in error.problem for words in _WRONG_NAMES)
        return error.located(problem=f"{error.problem} {advice}") if is_about_names else error
    return error
