"""A `Dataset` or `DatasetDict` in this process. Its rows are not copied until they are read."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from tfxio_lite.arrow.batches import as_batch, make_batch
from tfxio_lite.arrow.tables import is_a
from tfxio_lite.errors import ArgumentError
from tfxio_lite.metadata.hugging_face import features_of
from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.prepared.huggingface.saved import split_name
from tfxio_lite.prepared.huggingface.typed import typed_source
from tfxio_lite.sources.contract import Format, Fragment
from tfxio_lite.sources.source import Source

if TYPE_CHECKING:
    import datasets

# A fragment has a power of two of rows, so that usual batch sizes never straddle two.
_MOST_FRAGMENT_ROWS, _FRAGMENT_BYTES = 8192, 16 << 20


class LoadedDataset(Prepared):
    kind = "a Hugging Face dataset"

    def __init__(self, loaded: "datasets.Dataset | datasets.DatasetDict") -> None:
        given = loaded if isinstance(loaded, Mapping) else {split_name(loaded.split): loaded}
        self._datasets = {str(name): dataset for name, dataset in given.items()}
        if not all(
            is_a(each, "datasets.arrow_dataset", "Dataset") for each in self._datasets.values()
        ):
            raise ArgumentError(
                "A streaming Hugging Face dataset has no fixed rows to shuffle or resume. Open its "
                "repository's folder, load it without streaming=True, or give it to write_examples."
            )

    @classmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        return None

    @property
    def splits(self) -> Sequence[str]:
        return list(self._datasets)

    def open_split(self, name: str) -> Source:
        dataset = self._datasets[name]
        if dataset.format["type"] == "custom":
            raise ArgumentError(
                "This Hugging Face dataset has a transform, which would not be applied. Open "
                "dataset.with_format(None), and give the function to source.map or to the loader."
            )
        source = typed_source(_SelectedRows(dataset), features_of(dataset))
        # `with_format(columns=...)` hides the others.
        shown = dataset.format["columns"]
        if dataset.format["output_all_columns"] or set(shown) >= set(source.columns):
            return source
        return source.choose(shown)


class _SelectedRows(Format):
    """The rows after `select`, `shuffle` and `filter`, which the dataset's own table ignores.

    The dataset is held, and not its table, because it is pickled as the paths of its files.
    """

    description = "a Hugging Face dataset"
    is_cheap_to_count = True

    def __init__(self, dataset: "datasets.Dataset") -> None:
        self._dataset = dataset.with_format("arrow")
        self._fingerprint: str = dataset._fingerprint

    @property
    def schema(self) -> pa.Schema:
        return self._dataset.data.schema

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    @functools.cached_property
    def fragments(self) -> Sequence[Fragment]:
        stored, rows = self._dataset.data, len(self._dataset)
        row_bytes = max(1, stored.nbytes // max(1, stored.num_rows))
        fitting = max(1, min(_MOST_FRAGMENT_ROWS, _FRAGMENT_BYTES // row_bytes))
        size = 1 << (fitting.bit_length() - 1)
        counts = ((start, min(size, rows - start)) for start in range(0, rows, size))
        return [Fragment(self.description, start, n, n * row_bytes) for start, n in counts]

    def has_nulls(self, column: str) -> bool:
        return self._dataset.data.column(column).null_count > 0 and super().has_nulls(column)

    def read(self, fragment: Fragment, columns: Sequence[str]) -> pa.RecordBatch:
        rows = slice(fragment.first_row, fragment.first_row + fragment.num_rows)
        return self._batch(self._dataset[rows], columns)

    def take(self, fragment: Fragment, rows: np.ndarray, columns: Sequence[str]) -> pa.RecordBatch:
        return self._batch(self._dataset[(fragment.first_row + rows).tolist()], columns)

    def _batch(self, table: pa.Table, columns: Sequence[str]) -> pa.RecordBatch:
        if not columns:
            return make_batch([], pa.schema([]), table.num_rows)
        return as_batch(table.select(columns))
