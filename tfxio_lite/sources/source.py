"""A format, the columns chosen from it, and the tensors that they hold."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import relabelled
from tfxio_lite.arrow.types import with_wide_dictionaries
from tfxio_lite.errors import ArgumentError, DataError, unknown_name
from tfxio_lite.metadata.inference import apply_defaults, infer_layouts
from tfxio_lite.metadata.layout import Layouts, select
from tfxio_lite.metadata.stamps import stamp
from tfxio_lite.progress import counting
from tfxio_lite.sources.ahead import ReadAhead
from tfxio_lite.sources.contract import Format, Fragment, FragmentRows, Selection, Task, all_rows
from tfxio_lite.sources.fragments import FragmentTable, bytes_of, rows_of
from tfxio_lite.sources.prefetch import map_ahead
from tfxio_lite.storage.filesystems import Fetch
from tfxio_lite.tensors.values import splits_of

if TYPE_CHECKING:
    from tfxio_lite.metadata.representations import TensorRepresentations

Result = TypeVar("Result")

_SIZES_AT_ONCE = 1 << 16


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """What every reader works from. A TFXIO is a thin public face on one of these.

    Attributes:
        declared: the serialized TensorRepresentations that a TFMD Schema gave, to be handed back
            as they came.
    """

    format: Format
    columns: tuple[str, ...]
    layouts: Layouts
    declared: Mapping[str, bytes] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, format: Format, layouts: Layouts | None = None) -> "Source":
        """Return all of a format's columns. Without `layouts`, the schema gives the tensors."""
        if layouts is None:
            layouts = infer_layouts(format.schema, format.has_nulls)
        return cls(format, tuple(format.schema.names), layouts)

    @classmethod
    def represented(cls, format: Format, representations: "TensorRepresentations") -> "Source":
        """Return all of a format's columns, with the tensors of these TensorRepresentations."""
        from tfxio_lite.metadata.representations import from_representations

        layouts = from_representations(format.schema, representations)
        declared = {name: each.SerializeToString() for name, each in representations.items()}
        return cls(format, tuple(format.schema.names), layouts, declared)

    def __getstate__(self) -> dict[str, object]:
        """A table of fragments is far larger than what it is made from."""
        is_large = isinstance(vars(self).get("fragments"), FragmentTable)
        left_out = ("fragments", "row_starts") if is_large else ()
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def representations(self) -> "TensorRepresentations":
        from tfxio_lite.metadata.representations import Representation, to_representations

        return {
            name: Representation.FromString(self.declared[name]) if name in self.declared else own
            for name, own in to_representations(self.layouts).items()
        }

    @functools.cached_property
    def schema(self) -> pa.Schema:
        """The schema of every batch. It describes the tensors, so that `from_arrow` agrees."""
        whole = self.format.schema
        chosen = [whole.field(name) for name in self.columns]
        fields = [field.with_type(with_wide_dictionaries(field.type)) for field in chosen]
        return stamp(pa.schema(fields, whole.metadata), self.layouts.values())

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        """The fragments that hold rows."""
        if isinstance(fragments := self.format.fragments, FragmentTable):
            return fragments
        return [fragment for fragment in fragments if fragment.num_rows]

    @functools.cached_property
    def row_starts(self) -> np.ndarray:
        """The first row of each fragment, then the number of rows."""
        return splits_of(rows_of(self.fragments))

    @functools.cached_property
    def num_bytes(self) -> int:
        return int(bytes_of(self.fragments).sum())

    @functools.cached_property
    def fragments_digest(self) -> str:
        """Of the content, and of how it is cut. Saved states hold it, so its text is fixed."""
        digest = hashlib.sha256(f"{self.format.fingerprint} [".encode())
        sizes = np.stack([rows_of(self.fragments), bytes_of(self.fragments)], axis=1)
        for start in range(0, len(sizes), _SIZES_AT_ONCE):
            part = sizes[start : start + _SIZES_AT_ONCE]
            text = ", (%d, %d)" * len(part) % tuple(part.ravel().tolist())
            digest.update(text[0 if start else 2 :].encode())
        digest.update(b"]")
        return digest.hexdigest()

    @property
    def num_rows(self) -> int:
        return int(self.row_starts[-1])

    def read(self, fragment: Fragment, columns: Sequence[str] | None = None) -> pa.RecordBatch:
        """Return a fragment's rows, with all the chosen columns or with some of them."""
        batch = all_rows(self.format, fragment, self.columns if columns is None else columns)
        return self._described(batch, columns)

    def take_all(
        self, wanted: Sequence[FragmentRows], columns: Sequence[str] | None = None
    ) -> list[pa.RecordBatch]:
        """Return some rows of each of some fragments, in batches of any size."""
        format, chosen = self.format, self.columns if columns is None else columns
        if len(wanted) > 1 and format.is_remote and not format.takes_single_rows:
            ahead = ReadAhead(
                lambda want: format.fetches(
                    wanted[want.fragment][0], chosen, wanted[want.fragment][1]
                )
            )

            def take(index: int) -> pa.RecordBatch:
                with ahead.reading(index):
                    return format.take(*wanted[index], chosen)

            batches = list(map_ahead(take, ahead.in_order(len(wanted))))
        else:
            batches = format.take_all(wanted, chosen)
        return [self._described(batch, columns) for batch in batches]

    def fetches(self, fragment: int, rows: np.ndarray | None = None) -> Sequence[Fetch]:
        """Return the requests that reading a fragment, or some of its rows, will make."""
        return self.format.fetches(self.fragments[fragment], self.columns, rows)

    def read_whole(self, selection: Selection) -> pa.RecordBatch:
        """Return all the rows that a selection is made from, with this source's columns."""
        return self._described(all_rows(selection.format, selection.whole, self.columns), None)

    def take(
        self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str] | None = None
    ) -> pa.RecordBatch:
        """Return some of a fragment's rows, which are in rising order."""
        batch = self.format.take(fragment, rows, self.columns if columns is None else columns)
        return self._described(batch, columns)

    def read_task(
        self, task: Task, columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield the rows of one of the format's tasks, in batches that are not empty."""
        batches = self.format.read_task(task, self.columns if columns is None else columns)
        return (self._described(batch, columns) for batch in batches if batch.num_rows)

    def _described(self, batch: pa.RecordBatch, columns: Sequence[str] | None) -> pa.RecordBatch:
        """Give a batch this source's types and metadata. Arrow casts the narrow dictionaries."""
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        return relabelled(batch, schema) if len(schema) else batch

    def scan(
        self, progress: bool | None = False, title: str = "Reading"
    ) -> Generator[pa.RecordBatch, None, None]:
        """Yield all rows in order, a fragment at a time, reading ahead on threads.

        Args:
            progress: whether to show a bar with this title. None shows one if it can be seen.
        """
        return self.map_batches(lambda batch: batch, progress, title)

    def map_batches(
        self,
        work: Callable[[pa.RecordBatch], Result],
        progress: bool | None = False,
        title: str = "Reading",
    ) -> Generator[Result, None, None]:
        """Yield what `work` makes of each batch of a `scan`. It runs on the reading threads.

        A `DataError` of `work` gives its row in the batch, and leaves with the file and row.
        """
        fragments, row_starts = self.fragments, self.row_starts.tolist()
        ahead = ReadAhead(lambda want: self.fetches(want.fragment), self.format.is_remote)

        def result_of(index: int) -> Result:
            with ahead.reading(index):
                batch = self.read(fragments[index])
            try:
                return work(batch)
            except DataError as error:
                raise self.located(error, row_starts[index] + (error.row or 0)) from error.__cause__

        indices = ahead.in_order(len(fragments))
        results = map_ahead(result_of, indices, None if len(fragments) > 1 else 0)
        with contextlib.closing(results), counting(progress, title, self.num_rows) as advance:
            for result, fragment in zip(results, fragments, strict=True):
                yield result
                advance(fragment.num_rows)

    def project(self, tensor_names: Iterable[str]) -> "Source":
        """Keep these tensors, and only the columns that they need."""
        layouts = select(self.layouts, self._with_tensor_forms(tensor_names))
        needed = {column for layout in layouts.values() for column in layout.columns}
        columns = tuple(column for column in self.columns if column in needed)
        return dataclasses.replace(self, columns=columns, layouts=layouts)

    def choose(self, names: Iterable[str]) -> "Source":
        """Keep these tensors or columns, in this order."""
        columns: dict[str, None] = {}
        own = set(self.columns)
        for name in self._with_tensor_forms(names):
            if name in own and name not in self.layouts:
                columns[name] = None
                continue
            try:
                chosen = select(self.layouts, [name]).values()
            except KeyError:
                valid = dict.fromkeys([*self.layouts, *self.columns])
                raise unknown_name("column", name, valid) from None
            columns.update((column, None) for layout in chosen for column in layout.columns)
        layouts = {
            name: layout
            for name, layout in self.layouts.items()
            if all(column in columns for column in layout.columns)
        }
        return dataclasses.replace(self, columns=tuple(columns), layouts=layouts)

    def _with_tensor_forms(self, names: Iterable[str]) -> list[str]:
        if isinstance(names, str):
            raise ArgumentError(f"Expected a list of names. Write [{names!r}].")
        if not isinstance(names, Iterable):
            raise ArgumentError(f"Expected a list of names, not {names!r:.60}.")
        names = list(names)
        used = {column for layout in self.layouts.values() for column in layout.columns}
        formless = set(self.columns).difference(used, self.layouts)
        for name in names:
            if name in formless:
                raise DataError(
                    f"column {name!r} holds {self.schema.field(name).type}, and has no tensor "
                    "form. Leave it out, or cast it first.",
                    origin=self.format.description,
                )
        return names

    def with_defaults(self, defaults: Mapping[str, object]) -> "Source":
        declared = {name: data for name, data in self.declared.items() if name not in defaults}
        layouts = apply_defaults(self.layouts, defaults)
        return dataclasses.replace(self, layouts=layouts, declared=declared)

    def locate(self, row: int, column: str) -> tuple[str, int]:
        """Return the file that a cell came from, and its row there."""
        index = int(np.searchsorted(self.row_starts, row, side="right")) - 1
        return self.format.locate(self.fragments[index], row - int(self.row_starts[index]), column)

    def located(self, error: DataError, row: int) -> DataError:
        """Return an error about a tensor in this source's `row`, naming its file and row there."""
        return placed(error, *self.locate(row, self.column_of(error)))

    def column_of(self, error: DataError) -> str:
        """Return a column of the tensor that an error names, or else the first."""
        layout = self.layouts.get(error.tensor or "")
        return layout.values[0] if layout else self.columns[0]


class HasSource(Protocol):
    """A TFXIO, for the layers below that class."""

    @property
    def _source(self) -> Source: ...


def placed(error: DataError, path: str, row: int | None) -> DataError:
    """Return an error about a batch as one about a file. If it named no row, it still does not."""
    return error.located(origin=path, row=None if error.row is None else row)


def source_of(tfxio: object) -> Source:
    """Return the source behind a TFXIO."""
    if isinstance(tfxio, Source):
        return tfxio
    source = cast(HasSource, tfxio)._source if hasattr(type(tfxio), "_source") else None
    if not isinstance(source, Source):
        raise ArgumentError(
            f"Expected a source, not {type(tfxio).__name__}. Open it with tl.open_dataset."
        )
    return source
