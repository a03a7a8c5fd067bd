"""The codec of each tensor kind, and reading a set of tensors from a batch."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import pyarrow as pa

from tfxio_lite.arrow.batches import as_batch
from tfxio_lite.conversion.codecs.dense import DenseCodec
from tfxio_lite.conversion.codecs.ragged import RaggedCodec
from tfxio_lite.conversion.codecs.sparse import SparseCodec
from tfxio_lite.conversion.codecs.varlen import VarlenCodec
from tfxio_lite.conversion.examples.cells import Cell
from tfxio_lite.errors import DataError, unknown_name
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.values import Value


class Codec(Protocol):
    """Both directions for one tensor. Its columns come in the order of `layout.columns`."""

    layout: Layout

    @property
    def value_types(self) -> tuple[type, ...]: ...

    def column_types(self) -> list[pa.DataType]: ...

    def encode(self, value: Any) -> list[pa.Array]: ...

    def encode_cells(self, cells: Sequence[Cell]) -> list[pa.Array]: ...

    def decode(self, columns: Sequence[pa.Array]) -> Value: ...


_CODECS: dict[str, Callable[[Layout], Codec]] = {
    "dense": DenseCodec,
    "varlen": VarlenCodec,
    "sparse": SparseCodec,
    "ragged": RaggedCodec,
}


def codec_for(layout: Layout) -> Codec:
    return _CODECS[layout.kind](layout)


def decode_tensor(codec: Codec, batch: pa.RecordBatch) -> Value:
    """Read one tensor, finding its columns by name."""
    layout = codec.layout
    try:
        columns = [batch.column(name) for name in layout.columns]
    except KeyError:
        names = batch.schema.names
        wrong = next(name for name in layout.columns if names.count(name) != 1)
        if wrong in names:
            raise DataError(f"two columns are named {wrong!r}. Drop one.", layout.name) from None
        raise unknown_name(f"column (for tensor {layout.name!r})", wrong, names) from None
    try:
        return codec.decode(columns)
    except DataError as error:
        raise error.located(tensor=layout.name) from None


def decode_tensors(codecs: Iterable[Codec], data: pa.RecordBatch | pa.Table) -> list[Value]:
    batch = as_batch(data)
    return [decode_tensor(codec, batch) for codec in codecs]
