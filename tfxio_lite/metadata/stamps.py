"""Layouts as JSON in field metadata, so that a batch or a shard describes itself."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from tfxio_lite.arrow.types import STAMP_KEY
from tfxio_lite.errors import DataError, Error
from tfxio_lite.metadata.layout import Layout
from tfxio_lite.tensors.dtypes import STRING, dtype_name
from tfxio_lite.tensors.specs import DenseSpec, RaggedSpec, SparseSpec, Spec

VERSION = 1


def stamp(schema: pa.Schema, layouts: Iterable[Layout]) -> pa.Schema:
    """Return `schema` describing exactly these tensors, each on the field of its values."""
    described = defaultdict(list)
    for layout in layouts:
        described[layout.values[0]].append(layout_to_json(layout))
    fields = []
    for field in schema:
        metadata = {key: value for key, value in (field.metadata or {}).items() if key != STAMP_KEY}
        if field.name in described:
            document = {"version": VERSION, "tensors": described[field.name]}
            metadata[STAMP_KEY] = json.dumps(document, separators=(",", ":")).encode()
        fields.append(field.with_metadata(metadata) if metadata else field.remove_metadata())
    return pa.schema(fields, schema.metadata)


def stamped_layouts(schema: pa.Schema) -> list[Layout]:
    """Return the tensors that a schema describes."""
    return [layout for field in schema for layout in _layouts_of(field)]


def layout_to_json(layout: Layout) -> dict[str, Any]:
    spec = layout.spec
    document: dict[str, Any] = {
        "path": list(layout.path),
        "kind": layout.kind,
        "dtype": dtype_name(spec.dtype),
        "shape": list(spec.shape),
        "values": list(layout.values),
    }
    if isinstance(spec, RaggedSpec):
        document.update(ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype.name)
    if layout.shape_column is not None:
        document["shape_column"] = layout.shape_column
    if layout.default is not None:
        document["default"] = base64.b64encode(layout.default).decode()
    optional = {
        "indices": list(layout.indices),
        "partitions": list(layout.partitions),
        "inner_lists": layout.inner_lists,
        "null_free": layout.null_free,
    }
    return document | {key: value for key, value in optional.items() if value}


def _layouts_of(field: pa.Field) -> list[Layout]:
    text = (field.metadata or {}).get(STAMP_KEY)
    if text is None:
        return []
    try:
        document = json.loads(text)
        if document["version"] == VERSION:
            return [_layout_from_json(tensor, field.name) for tensor in document["tensors"]]
        problem = f"has version {document['version']!r:.20}. Upgrade tfxio_lite to read it"
    except (Error, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        problem = f"is malformed ({error!r:.200}). Remove that key to read it as a plain column"
    raise DataError(f"the {STAMP_KEY.decode()!r} metadata of column {field.name!r} {problem}.")


def _layout_from_json(document: dict[str, Any], column: str) -> Layout:
    values = _items(document["values"], str)
    path = _items(document["path"], str, int)
    if values[0] != column:  # The column was renamed after it was stamped.
        values = (column, *values[1:])
        path = (".".join(values),)
    default, shape_column = document.get("default"), document.get("shape_column")
    layout = Layout(
        path,
        document["kind"],
        _spec_from_json(document),
        values,
        indices=_items(document.get("indices", []), str),
        shape_column=None if shape_column is None else _items([shape_column], str)[0],
        partitions=_items(document.get("partitions", []), str, int),
        inner_lists=bool(document.get("inner_lists")),
        default=None if default is None else base64.b64decode(default, validate=True),
        null_free=bool(document.get("null_free")),
    )
    if not _is_coherent(layout):
        raise ValueError("its parts contradict each other")
    return layout


def _spec_from_json(document: dict[str, Any]) -> Spec:
    shape, (dtype,) = document["shape"], _items([document["dtype"]], str)
    if document["kind"] == "ragged":
        return RaggedSpec(shape, dtype, document["ragged_rank"], document["row_splits_dtype"])
    kinds = {"dense": DenseSpec, "varlen": SparseSpec, "sparse": SparseSpec}
    return kinds[document["kind"]](shape, dtype)


def _is_coherent(layout: Layout) -> bool:
    spec, rank = layout.spec, len(layout.spec.shape)
    if not layout.path or not isinstance(layout.path[-1], str) or spec.shape[0] is not None:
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


def _items(items: Any, *types: type) -> tuple[Any, ...]:
    if not isinstance(items, list) or any(type(item) not in types for item in items):
        raise TypeError(f"{items!r:.60} is not a list of {types[0].__name__}")
    "".join(item for item in items if isinstance(item, str)).encode()  # Refuses lone surrogates.
    return tuple(items)
