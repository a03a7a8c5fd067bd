"""The interface of every source, written once on top of a format."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, overload

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import UnsupportedError, whole_number
from tfxio_lite.loader.order import checked_seed
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.take import take
from tfxio_lite.tensors.nesting import nest
from tfxio_lite.tfxio.display import looking
from tfxio_lite.tfxio.local_reading import pass_for, tensorflow_dataset
from tfxio_lite.tfxio.options import RecordBatchesOptions, TensorFlowDatasetOptions
from tfxio_lite.typing import DTypeLike, PathLike, Scalar, Specs
from tfxio_lite.views.cast import cast
from tfxio_lite.views.filter import filtered
from tfxio_lite.views.rename import renamed
from tfxio_lite.views.slice import sliced
from tfxio_lite.views.split import split

if TYPE_CHECKING:
    import apache_beam as beam
    import pandas as pd
    import pyarrow.compute as pc
    import tensorflow as tf

    from tfxio_lite.conversion import adapter
    from tfxio_lite.metadata import representations

_Value = TypeVar("_Value")


class _Assignable(Generic[_Value]):
    """A property that gives way to an attribute of its name, which a user's subclass may set."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type) -> _Value: ...

    def __get__(self, instance: object, owner: type) -> Self | _Value:
        return self if instance is None else self._compute(instance)


class TFXIO:
    """A source of RecordBatches and of the tensors in them.

    It is a snapshot, taken when its files are first needed. It can be pickled, and shared by
    threads. It has a length, and gives examples by `source[7]` or in a loop. A slice is a view.

    >>> import pyarrow as pa, tfxio_lite as tl
    >>> source = tl.open_dataset(pa.table({"x": [10, 11, 12], "y": [[1], [], [2, 3]]}))
    >>> len(source), source.Project(["y"]).take([2, 0]).to_pydict()
    (3, {'y': [[2, 3], [1]]})
    """

    _telemetry_descriptors: Sequence[str] | None = None
    _unprojected: "TFXIO | None" = None
    # Whether the snapshot is taken, so that `_source` costs nothing.
    _is_open = False

    def _open(self) -> Source:
        """Return the rows and tensors. This is all that a source of ours has to define."""
        raise UnsupportedError(
            f"{type(self).__name__} does not define this method, and has no files of its own to "
            "read. Define it, or store the rows with tl.write_batches and use tl.open_dataset."
        )

    def _file_patterns(self) -> Sequence[PathLike]:
        """Return what `_open` will read, as paths or Locations, without touching any storage."""
        return ()

    @functools.cached_property
    def _source(self) -> Source:
        self._use(self._open())
        return self._source

    def _use(self, source: Source) -> None:
        self._source = source
        self._is_open = True

    @property
    def telemetry_descriptors(self) -> Sequence[str] | None:
        """The namespace of this source's Beam metrics, or None if it has none."""
        return self._telemetry_descriptors

    @telemetry_descriptors.setter
    def telemetry_descriptors(self, descriptors: Sequence[str] | None) -> None:
        self._telemetry_descriptors = descriptors  # tfx-bsl leaves a subclass free to set it.

    def ArrowSchema(self) -> pa.Schema:
        """Return the schema of every RecordBatch."""
        return self._source.schema

    def TensorRepresentations(self) -> "representations.TensorRepresentations":
        """Return how each tensor is made from the columns."""
        return self._source.representations()

    def TensorAdapterConfig(self) -> "adapter.TensorAdapterConfig":
        """Return what a `TensorAdapter` is built from.

        After `import tensorflow_transform`, it also serves as the metadata of `BeamSource`'s
        batches in Transform.
        """
        from tfxio_lite.conversion.adapter import config_class

        whole = self._unprojected
        original_specs = None if whole is None else whole.TensorAdapter().TypeSpecs()
        return config_class()(self.ArrowSchema(), self.TensorRepresentations(), original_specs)

    def TensorAdapter(self) -> "adapter.TensorAdapter":
        """Return the adapter that turns this source's RecordBatches into tensors."""
        from tfxio_lite.conversion.adapter import TensorAdapter

        return TensorAdapter(self.TensorAdapterConfig())

    def Project(self, tensor_names: Iterable[str]) -> Self:
        """Return a source of just these tensors. Other columns are not read.

        Args:
            tensor_names: the tensors to keep.

        Raises:
            UnknownNameError: there is no such tensor.
        """
        # A subclass may return itself, or an object that it keeps.
        projected = copy.copy(self._ProjectImpl(tensor_names))
        projected._unprojected = self._unprojected or self
        return projected

    def _ProjectImpl(self, tensor_names: Iterable[str]) -> Self:
        return self._with_source(self._source.project(tensor_names))

    def _with_source(self, source: Source) -> Self:
        changed = copy.copy(self)
        changed._use(source)
        return changed

    def RecordBatches(self, options: RecordBatchesOptions) -> Iterator[pa.RecordBatch]:
        """Return an iterator of RecordBatches, all full but the last.

        Args:
            options: a `RecordBatchesOptions`. By default it shuffles, and repeats without end.
        """
        return pass_for(self._source, options).record_batches()

    def TensorFlowDataset(self, options: TensorFlowDatasetOptions) -> "tf.data.Dataset":
        """Return a `tf.data.Dataset` of batches. Each new iterator is shuffled anew.

        Args:
            options: a `TensorFlowDatasetOptions`. By default it shuffles, and repeats without end.
        """
        return tensorflow_dataset(self._source, options)

    def BeamSource(self, batch_size: int | None = None) -> "beam.PTransform":
        """Return a `beam.PTransform` that reads RecordBatches.

        Args:
            batch_size: the most rows in one batch.
        """
        from tfxio_lite.beam.source import ReadSource

        return ReadSource(self._source, batch_size, self._telemetry_descriptors)

    def take(self, indices: Iterable[int]) -> pa.RecordBatch:
        """Return these rows, in this order. Of our Parquet shards, little else is fetched.

        Args:
            indices: row numbers, which may repeat.

        Raises:
            OutOfRangeError: one of them lies outside the source.
        """
        return take(self._source, indices)

    # Looking.

    @_Assignable
    def schema(self) -> pa.Schema:
        """The Arrow schema of the stored columns, as `ArrowSchema` gives it."""
        return self.ArrowSchema()

    @_Assignable
    def specs(self) -> Any:
        """Each tensor's `DenseSpec`, `RaggedSpec` or `SparseSpec`, nested as in a batch."""
        return nest((layout.path, layout.spec) for layout in self._source.layouts.values())

    @_Assignable
    def class_names(self) -> dict[str, list[str]]:
        """For each tensor of labels whose names are known, those names, from label 0 on."""
        return looking.class_names(self._source)

    @_Assignable
    def version(self) -> int | None:
        """The version of the dataset that this reads. Plain files have none, nor has a mix."""
        versions = set(self._source.format.versions)
        return versions.pop().number if len(versions) == 1 else None

    def head(self, n: int = 5) -> "TFXIO":
        """Read the first `n` rows, or all if there are fewer, and return them as a source.

        A large text file or a filter is read only as far as it takes to find them.

        Args:
            n: how many rows.

        Returns:
            A source that holds those rows in memory.

        Raises:
            ArgumentError: `n` is negative, or is no integer.
        """
        return self._view(looking.head(self._source, whole_number("n", n, 0)))

    def to_pandas(self) -> "pd.DataFrame":
        """Return all rows as a DataFrame, with a column for each tensor.

        A scalar is a scalar, any other cell is an array, and text is `str`. Integers with missing
        values get one of pandas' nullable dtypes, so that none is rounded.

        Raises:
            MissingDependencyError: pandas is not installed.
            DataError: a value does not fit its tensor, or text is not UTF-8.
        """
        return looking.to_pandas(self._source)

    def __getitem__(self, index: int | slice) -> Any:
        """Return one example: each tensor's row as NumPy values, with `str` for text.

        A missing value is None. A negative index counts from the end. A slice, which may have a
        step and negative bounds, gives a view of those rows.

        Raises:
            OutOfRangeError: there is no such row. It is an `IndexError`.
        """
        if isinstance(index, slice):
            return self._view(sliced(self._source, index.start, index.stop, index.step))
        return looking.examples_at(self._source, [index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Return several examples with one read. PyTorch's DataLoader calls this for a batch."""
        if self._has_own_items():
            return [self[index] for index in indices]
        return looking.examples_at(self._source, indices)

    def __iter__(self) -> Iterator[Any]:
        """Yield each example in order, decoding each row group once."""
        if self._has_own_items():
            return self._own_items()
        return looking.each_example(self._source)

    def _own_items(self) -> Iterator[Any]:
        """Index until `IndexError`, as Python does: such a subclass need not have a length."""
        with contextlib.suppress(IndexError):
            yield from map(self.__getitem__, itertools.count())

    def _has_own_items(self) -> bool:
        return type(self).__getitem__ is not TFXIO.__getitem__

    @property
    def _yields_stored_rows(self) -> bool:
        """False for a user's subclass that iterates in its own way."""
        return type(self).__iter__ is TFXIO.__iter__ and not self._has_own_items()

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        """To NumPy a source is one object, so that `rng.choice(sources)` reads no rows."""
        if self._has_own_items():
            return np.array(list(self))
        held = np.empty((), object)
        held[()] = self
        return held

    # Views.

    def map(
        self,
        fn: Callable[[Any], Mapping[str, Any]],
        *,
        drop: Iterable[str] = (),
        per_example: bool = False,
        type_specs: Specs | None = None,
        fingerprint: str | None = None,
    ) -> "TFXIO":
        """Return these rows, with the dict that `fn` returns merged into each.

        `fn` runs whenever its columns are read, so it must give the same result each time.

        Args:
            fn: takes a dict of NumPy batches, of any number of rows, and returns batched tensors
                or lists with an item for each row.
            drop: tensors or columns to leave out, of this source or of the result.
            per_example: `fn` takes a dict of one row's Python values, and returns another.
            type_specs: the batched specs of all that `fn` adds or changes. Without them, it is
                called now on the first rows, to infer them.
            fingerprint: stands for `fn` in saved states, in place of a digest of its code and of
                the values that it refers to.

        Raises:
            DataError: now or on reading, if `fn` fails, changes the number of rows, or returns
                what does not fit the specs. It names the function and the row.
            UnknownNameError: if `drop` names nothing.

        >>> import pyarrow as pa, tfxio_lite as tl
        >>> source = tl.open_dataset(pa.table({"text": ["a b", "c"]}))
        >>> counted = source.map(lambda row: {"words": len(row["text"].split())}, per_example=True)
        >>> next(iter(tl.Loader(counted, 2, framework="numpy")))["words"]
        array([2, 1])
        """
        from tfxio_lite.views.mapping.view import mapped

        return self._view(
            mapped(
                self._source,
                fn,
                drop=drop,
                per_example=per_example,
                type_specs=type_specs,
                fingerprint=fingerprint,
            )
        )

    def pack(
        self,
        columns: str | Iterable[str],
        length: int,
        *,
        pad: Scalar | Mapping[str, Scalar] | None = None,
        eos: Scalar | Mapping[str, Scalar] | None = None,
        whole: bool = False,
        overflow: Literal["error", "truncate", "drop"] = "error",
        progress: bool | None = None,
    ) -> "TFXIO":
        """Return the documents of these tensors in dense rows. Other tensors are left out.

        Two int32 tensors are added. `segment_ids` numbers each row's documents from 1, and is 0
        for padding. `positions` counts from 0 in each segment. Counting the rows takes one pass.

        Args:
            columns: a tensor with a list of tokens in each row, or several with equal lengths.
            length: that of every packed row.
            pad: the first tensor's padding, or a dict with any tensor's. The default is zero.
            eos: a token that is added to each document of the first tensor, or a dict with any
                tensor's. The other tensors get their padding there.
            whole: keep each document in one row. By default they are joined, and cut anywhere.
            overflow: with `whole`, what becomes of a document that is longer than a row.
            progress: whether the pass shows a bar. None shows one if it can be seen.

        Raises:
            ArgumentError: if a tensor holds no flat lists, or `pad` or `eos` does not fit it.
            DataError: on counting, for unequal lengths or an overflow. It names the row.

        >>> import pyarrow as pa, tfxio_lite as tl
        >>> source = tl.open_dataset(pa.table({"ids": [[5, 6], [7, 8, 9]]}))
        >>> source.pack("ids", 4).Project(["ids", "segment_ids"]).take([0, 1]).to_pydict()
        {'ids': [[5, 6, 7, 8], [9, 0, 0, 0]], 'segment_ids': [[1, 1, 2, 2], [1, 0, 0, 0]]}
        """
        from tfxio_lite.views.packing.view import packed

        return self._view(
            packed(
                self._source,
                columns,
                length,
                pad=pad,
                eos=eos,
                whole=whole,
                overflow=overflow,
                progress=progress,
            )
        )

    def _view(self, source: Source) -> "TFXIO":
        view = OpenSource(source)
        view._telemetry_descriptors = self._telemetry_descriptors
        return view

    def filter(self, predicate: "pc.Expression | str", *, progress: bool | None = None) -> "TFXIO":
        """Return a view of the rows that meet a condition. Where it gives null, a row is dropped.

        The first use that needs a count reads the predicate's columns, once. Beam needs no count.

        >>> import pyarrow as pa, pyarrow.compute as pc, tfxio_lite as tl
        >>> source = tl.open_dataset(pa.table({"x": [1, None, 3]}))
        >>> len(source.filter(pc.field("x") > 1))
        1

        Args:
            predicate: a pyarrow expression, or SQL text such as "label = 1 AND age > 30", which
                needs `tfxio-lite[sql]`. A scalar is a scalar, and text matches stored bytes.
            progress: whether that pass shows a bar. By default, on a terminal or in a notebook.

        Raises:
            ArgumentError: it is not a condition on one row's values.
            UnknownNameError: it names a column that the source does not have.
            DataError: later, where it fails on a value. The error names the row.
        """
        return self._view(filtered(self._source, predicate, progress))

    def split(
        self,
        fractions: Mapping[str, float],
        by: str | Sequence[str] | None = None,
        seed: int = 0,
        *,
        progress: bool | None = None,
    ) -> dict[str, "TFXIO"]:
        """Return a view for each name. Every row is in exactly one, and rows keep their order.

        >>> import pyarrow as pa, tfxio_lite as tl
        >>> parts = tl.open_dataset(pa.table({"x": range(10)})).split({"train": 0.8, "valid": 0.2})
        >>> len(parts["train"]), len(parts["valid"])
        (8, 2)

        Args:
            fractions: each part's share. They sum to 1, and their order matters.
            by: one or more scalar tensors. A row's part then follows from their values and the
                seed alone, so it never changes, and the sizes are only near the fractions. Without
                it rows are drawn at random: the sizes are exact, but an append moves rows.
            seed: another gives another split.
            progress: whether the pass over the keys shows a bar, as in `filter`.

        Raises:
            ArgumentError: the fractions do not sum to 1, or a key is no scalar.
            DataError: later, where a key is null or NaN. The error names the row.
        """
        parts = split(self._source, fractions, by, checked_seed("seed", seed), progress)
        return {name: self._view(part) for name, part in parts.items()}

    def rename(self, names: Mapping[str, str]) -> "TFXIO":
        """Return a view with new names for some tensors, nested dicts or columns.

        Args:
            names: from old names to new ones. They apply at once, so two names can be swapped.

        Raises:
            UnknownNameError: an old name does not exist.
            ArgumentError: two tensors or columns would have one name.

        >>> import pyarrow as pa, tfxio_lite as tl
        >>> list(tl.open_dataset(pa.table({"x": [1, 2]})).rename({"x": "label"}).specs)
        ['label']
        """
        return self._view(renamed(self._source, names))

    def cast(self, dtypes: Mapping[str, DTypeLike]) -> "TFXIO":
        """Return a view with other dtypes for some tensors. Their kinds, shapes and nulls stay.

        Args:
            dtypes: for each tensor's name, a dtype such as "int32". "text" makes bytes `str` in
                examples and data frames, and "bytes" undoes that. Integers cast to and from their
                digits.

        Raises:
            UnknownNameError: there is no such tensor.
            ArgumentError: no exact cast leads to that dtype.
            DataError: later, where a value would be rounded, cut or changed. It names the row.

        >>> import pyarrow as pa, tfxio_lite as tl
        >>> tl.open_dataset(pa.table({"x": [1, 2]})).cast({"x": "int8"}).specs
        {'x': DenseSpec([None], 'int8')}
        """
        return self._view(cast(self._source, dtypes))

    # Python's and Arrow's protocols.

    def __len__(self) -> int:
        return self._source.num_rows

    def __repr__(self) -> str:
        from tfxio_lite.tfxio.display.showing import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from tfxio_lite.tfxio.display.showing import as_html

        return as_html(self)

    def __bool__(self) -> bool:
        return True  # Otherwise `if source:` would count the rows.

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(self._source.schema, self._source.scan())
        return reader.__arrow_c_stream__(requested_schema)


class OpenSource(TFXIO):
    """A source whose rows and tensors are already known."""

    def __init__(self, source: Source) -> None:
        self._use(source)
