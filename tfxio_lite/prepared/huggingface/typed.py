"""A source whose columns have the types, shapes and meanings that Hugging Face's features give."""

import json
from collections.abc import Sequence

import pyarrow as pa

from tfxio_lite.arrow import access
from tfxio_lite.arrow.batches import make_batch
from tfxio_lite.arrow.types import STAMP_KEY, in_large_lists, is_text, list_levels, with_element
from tfxio_lite.conversion.codecs.elements import rows_from
from tfxio_lite.errors import DataError
from tfxio_lite.metadata import hugging_face
from tfxio_lite.metadata.class_names import class_names_in
from tfxio_lite.metadata.hugging_face import (
    Features,
    element_of,
    features_in,
    item_of,
    kind_of,
    marked,
)
from tfxio_lite.metadata.inference import infer_layouts
from tfxio_lite.sources.contract import Format
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.columns import conformed
from tfxio_lite.typing import Json
from tfxio_lite.views.base import View

_ARRAYS = ("Array2D", "Array3D", "Array4D", "Array5D")
_TIMESTAMPS = [f"timestamp[{unit}]" for unit in ("s", "ms", "us", "ns")]
_PLAIN_TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: name for name in ("bool", "float16", "float32", "float64", "string")},
    **{"float": "float32", "double": "float64", "large_string": "string"},
    **{name: name for name in ("date32", "date64", *_TIMESTAMPS)},
}


def typed_source(format: Format, declared: Features) -> Source:
    """Return a format's rows. What is `declared` comes before the features noted in its files."""
    stored = format.schema
    features = {**features_in(stored), **declared}
    # A stamped column is one of ours, which describes itself.
    fields = [
        field if STAMP_KEY in (field.metadata or {}) else _typed(field, features.get(field.name))
        for field in stored
    ]
    # The fields now say all that the note did, and it would not follow later changes.
    notes = {k: v for k, v in (stored.metadata or {}).items() if k != hugging_face.SCHEMA_KEY}
    schema = pa.schema(fields, notes or None)
    view = _Typed([Source(format, tuple(stored.names), layouts={})], schema)
    return Source.of(view, infer_layouts(schema, format.has_nulls))


def empty_table(features: Features) -> pa.Table:
    """Return no rows, with the columns that would hold these features."""
    return pa.schema((name, _stored_type(each)) for name, each in features.items()).empty_table()


def _stored_type(feature: Json) -> pa.DataType:
    if (item := item_of(feature)) is not None:
        length = feature.get("length") if isinstance(feature, dict) else None
        return pa.list_(_stored_type(item), length if isinstance(length, int) else -1)
    if not isinstance(feature, dict):
        return pa.null()
    kind, shape = kind_of(feature), feature.get("shape")
    if kind is None:
        return pa.struct((name, _stored_type(child)) for name, child in feature.items())
    if kind in ("Image", "Audio"):
        return pa.struct({"bytes": pa.binary(), "path": pa.string()})
    element = pa.int64() if kind == "ClassLabel" else _plain_type(feature) or pa.null()
    return in_large_lists(element, len(shape) if isinstance(shape, list) else 0)


def text_columns(features: Features) -> list[str]:
    """Return the columns that are declared as text, though their cells may look like numbers."""
    return [name for name, feature in features.items() if _plain_type(feature) == pa.string()]


def _typed(field: pa.Field, feature: Json) -> pa.Field:
    return marked(_retyped(field, feature), feature)


def _retyped(field: pa.Field, feature: Json) -> pa.Field:
    if not isinstance(feature := element_of(feature), dict):
        return field
    kind, element = kind_of(feature), list_levels(field.type)[1]
    if kind in _ARRAYS:
        # This also drops the name of their extension type, which only their library knows.
        return pa.field(field.name, _with_shape(field, feature))
    if kind is None and isinstance(element, pa.StructType):
        wanted = pa.struct(_retyped(child, feature.get(child.name)) for child in element)
    elif element.num_fields:
        return field
    elif kind == "ClassLabel":
        wanted = element if pa.types.is_integer(element) else pa.int64()
    else:
        wanted = _plain_type(feature) or element
    is_same = wanted == element or (is_text(wanted) and is_text(element))
    return field if is_same else field.with_type(with_element(field.type, wanted))


def _plain_type(feature: Json) -> pa.DataType | None:
    dtype = feature.get("dtype") if isinstance(feature, dict) else None
    name = _PLAIN_TYPES.get(dtype) if isinstance(dtype, str) else None
    return None if name is None else pa.type_for_alias(name)


def _with_shape(field: pa.Field, array: Features) -> pa.DataType:
    """An array is stored as lists of any length. Its shape gives the innermost ones their sizes."""
    sizes, element = list_levels(field.type)
    shape = array.get("shape")
    is_shape = isinstance(shape, list) and all(
        size is None or (type(size) is int and 0 <= size < 2**31) for size in shape
    )
    if not isinstance(shape, list) or not is_shape or len(shape) > len(sizes):
        raise DataError(
            f"column {field.name!r} holds {field.type}, which is no array of the declared shape "
            f"{json.dumps(shape):.60}. Correct its feature."
        )
    data_type = _plain_type(array) or element
    for size in reversed([*sizes[: len(sizes) - len(shape)], *shape]):
        data_type = pa.large_list(data_type) if size is None else pa.list_(data_type, size)
    return data_type


class _Typed(View):
    keeps_fingerprint = True

    def require_columns(self, columns: Sequence[str]) -> None:
        self.parents[0].format.require_columns(columns)

    def convert(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        schema = self.schema_of(columns)
        return make_batch([*map(_converted, batch.columns, schema)], schema, batch.num_rows)


def _converted(array: pa.Array, field: pa.Field) -> pa.Array:
    if array.type == field.type:
        return array
    try:
        names = class_names_in(field).get((field.name,))
        return conformed(array if names is None else _numbered(array, names), field)
    except DataError as error:
        raise error.located(tensor=field.name) from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        problem = f"it is not of the declared type ({error}). Correct its feature, or the value."
        raise DataError(problem, field.name) from None


def _numbered(labels: pa.Array, names: Sequence[str]) -> pa.Array:
    """CSV and JSON files may spell out the classes."""
    import pyarrow.compute as pc

    sizes, element = list_levels(labels.type)
    if not is_text(element):
        return labels
    labels = access.plain_array(labels)
    if sizes:
        offsets, items = access.list_parts(labels)
        with rows_from([offsets]):
            items = _numbered(items, names)
        return access.large_list(
            pa.large_list(items.type), offsets, items, access.null_mask(labels)
        )
    numbers = pc.index_in(labels, pa.array(names, labels.type))
    if (unknown := access.null_mask(numbers) & ~access.null_mask(labels)).any():
        row = int(unknown.argmax())
        raise DataError(
            f"{labels[row].as_py()!r:.60} is not among its class names. Add it to them.", row=row
        )
    return numbers
