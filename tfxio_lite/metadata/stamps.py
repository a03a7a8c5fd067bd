"""Layouts as JSON in field metadata, so that a batch or a shard describes itself."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
import pyarrow as pa
from msgspec import Meta

from tfxio_lite.arrow.types import STAMP_KEY
from tfxio_lite.errors import DataError, Error
from tfxio_lite.metadata.layout import Kind, Layout
from tfxio_lite.tensors.dtypes import STRING, dtype_name
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec
from tfxio_lite.versioned import MALFORMED, NewerVersionError, Readers, to_document


class StoredTensor(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which columns hold a tensor, and how."""

    path: Annotated[
        tuple[str | int, ...], Meta(min_length=1, description="The tensor's keys in a nested dict.")
    ]
    kind: Kind
    dtype: Annotated[str, Meta(description="A NumPy dtype's name, `bfloat16` or `string`.")]
    shape: Annotated[
        tuple[int | None, ...],
        Meta(min_length=1, description="Batched. An open size is null, as the first always is."),
    ]
    values: Annotated[
        tuple[str, ...],
        Meta(min_length=1, description="The column of its elements, then any struct fields below."),
    ]
    ragged_rank: Annotated[int | None, Meta(description="A ragged tensor has one.")] = None
    row_splits_dtype: Annotated[
        Literal["int32", "int64"] | None, Meta(description="A ragged tensor has one.")
    ] = None
    shape_column: Annotated[str | None, Meta(description="It holds each row's shape.")] = None
    default: Annotated[
        bytes | None, Meta(description="The bytes of the element that fills null rows.")
    ] = None
    indices: Annotated[
        tuple[str, ...], Meta(description="A generic sparse tensor's index columns.")
    ] = ()
    partitions: Annotated[
        tuple[str | int, ...],
        Meta(
            description="Row partitions that the lists do not give: a uniform length, or a column "
            "of lengths."
        ),
    ] = ()
    inner_lists: Annotated[
        bool, Meta(description="A ragged tensor's dense dimensions are lists of their own.")
    ] = False
    null_free: Annotated[
        bool, Meta(description="Only a whole sparse or ragged row can be null.")
    ] = False

    @classmethod
    def of(cls, layout: Layout) -> Self:
        spec = layout.spec
        ragged = spec if isinstance(spec, RaggedSpec) else None
        return cls(
            layout.path,
            layout.kind,
            dtype_name(spec.dtype),
            spec.shape,
            layout.values,
            ragged_rank=ragged.ragged_rank if ragged else None,
            row_splits_dtype=ragged.row_splits_dtype.name if ragged else None,  # type: ignore[arg-type]
            shape_column=layout.shape_column,
            default=layout.default,
            indices=layout.indices,
            partitions=layout.partitions,
            inner_lists=bool(layout.inner_lists),
            null_free=bool(layout.null_free),
        )

    def spec(self) -> Spec:
        if self.kind != "ragged":
            return (DenseSpec if self.kind == "dense" else SparseSpec)(self.shape, self.dtype)
        if self.ragged_rank is None or self.row_splits_dtype is None:
            raise ValueError("a ragged tensor needs ragged_rank and row_splits_dtype")
        return RaggedSpec(self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype)


class StampV1(msgspec.Struct, tag_field="version", tag=1):
    """The value of the key `tfxio_lite` in an Arrow field's metadata."""

    tensors: list[StoredTensor]


READERS = Readers("version", {1: lambda document: msgspec.convert(document, StampV1).tensors})


class Stamped(NamedTuple):
    """A schema with the tensors that it describes, so that they are parsed only once."""

    schema: pa.Schema
    layouts: list[Layout]

    @classmethod
    def read(cls, schema: pa.Schema) -> Self:
        return cls(schema, stamped_layouts(schema))


def stamp(schema: pa.Schema, layouts: Iterable[Layout]) -> pa.Schema:
    """Return `schema` describing exactly these tensors, each on the field of its values."""
    described = defaultdict(list)
    for layout in layouts:
        described[layout.values[0]].append(StoredTensor.of(layout))
    fields = []
    for field in schema:
        metadata = {key: value for key, value in (field.metadata or {}).items() if key != STAMP_KEY}
        if field.name in described:
            document = to_document(StampV1(described[field.name]))
            metadata[STAMP_KEY] = json.dumps(document, separators=(",", ":")).encode()
        fields.append(field.with_metadata(metadata) if metadata else field.remove_metadata())
    return pa.schema(fields, schema.metadata)


def stamped_layouts(schema: pa.Schema) -> list[Layout]:
    """Return the tensors that a schema describes."""
    return [layout for field in schema for layout in _layouts_of(field)]


def _layouts_of(field: pa.Field) -> list[Layout]:
    text = (field.metadata or {}).get(STAMP_KEY)
    if text is None:
        return []
    try:
        return [_layout_of(tensor, field.name) for tensor in READERS.read(json.loads(text))]
    except NewerVersionError as error:
        problem = f"has version {error.version!r:.20}. Upgrade tfxio_lite to read it"
    except (Error, *MALFORMED) as error:
        problem = f"is malformed ({error!r:.200}). Remove that key to read it as a plain column"
    raise DataError(f"the {STAMP_KEY.decode()!r} metadata of column {field.name!r} {problem}.")


def _layout_of(tensor: StoredTensor, column: str) -> Layout:
    path, values = tensor.path, tensor.values
    names = (*path, *values, *tensor.indices, *tensor.partitions, tensor.shape_column)
    "".join(map(str, names)).encode()  # Refuses lone surrogates.
    if values[0] != column:  # The column was renamed after it was stamped.
        values = (column, *values[1:])
        path = (".".join(values),)
    layout = Layout(
        path,
        tensor.kind,
        tensor.spec(),
        values,
        tensor.indices,
        tensor.shape_column,
        tensor.partitions,
        tensor.inner_lists,
        tensor.default,
        tensor.null_free,
    )
    if not _is_coherent(layout):
        raise ValueError("its parts contradict each other")
    return layout


def _is_coherent(layout: Layout) -> bool:
    spec, rank = layout.spec, len(layout.spec.shape)
    if not isinstance(layout.path[-1], str) or spec.shape[0] is not None:
        return False
    if layout.shape_column == "" or not _has_only_its_own_parts(layout):
        return False
    has_number_default = layout.default is not None and spec.dtype != STRING
    if has_number_default and len(layout.default or b"") != spec.dtype.itemsize:
        return False
    if isinstance(spec, RaggedSpec):
        lengths = [part for part in layout.partitions if isinstance(part, int)]
        has_a_list = len(layout.partitions) < spec.ragged_rank
        return all(0 < n < 2**63 for n in lengths) and has_a_list and None not in spec.inner_shape
    if layout.kind == "dense":
        return None not in spec.shape[1:] or layout.shape_column is not None
    return rank == 2 if layout.kind == "varlen" else len(layout.indices) == rank - 1


def _has_only_its_own_parts(layout: Layout) -> bool:
    parts = (
        (len(layout.values) > 1 or layout.partitions or layout.inner_lists, ["ragged"]),
        (layout.indices, ["sparse"]),
        (layout.shape_column is not None, ["dense", "sparse"]),
        (layout.default is not None, ["dense"]),
    )
    return all(layout.kind in kinds for is_present, kinds in parts if is_present)
