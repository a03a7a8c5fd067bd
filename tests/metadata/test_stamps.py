"""The field metadata in which a batch describes its tensors."""

import contextlib
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.strategies import DTYPES, KINDS, random_value
from tfxio_lite.arrow.types import STAMP_KEY
from tfxio_lite.errors import DataError
from tfxio_lite.metadata.inference import apply_defaults, infer_layouts
from tfxio_lite.metadata.representations import to_representations
from tfxio_lite.metadata.stamps import stamp, stamped_layouts

SPECS = {
    "dense": tl.DenseSpec([None, 2], "float32"),
    "open": tl.DenseSpec([None, None], "string"),
    "ragged": tl.RaggedSpec([None, None, None, 2], "int64"),
    "sparse": tl.SparseSpec([None, 3, None], "complex64"),
    "varlen": tl.SparseSpec([None, None], "int64"),
}
RNG = np.random.default_rng(0)
BATCH = tl.to_arrow(
    {k: random_value(RNG, s, 4, varlen=k == "varlen") for k, s in SPECS.items()}, SPECS
)
STAMPED = [field.name for field in BATCH.schema if field.metadata]
KEYS = [
    *("path", "kind", "dtype", "shape", "values", "ragged_rank", "row_splits_dtype", "indices"),
    *("shape_column", "default", "partitions", "inner_lists", "null_free"),
]

sizes = st.none() | st.integers(-1, 3) | st.sampled_from([2**31, 2**40, 2**63 - 1, 2**63, 10**30])
names = st.sampled_from([*BATCH.schema.names, "", "\ud800", "\0"])
words = st.sampled_from([*KINDS, *DTYPES, "AAAAAA==", "(2,)i4", "i4,i4", "a1", "M8"])
any_json = st.recursive(
    sizes | names | words | st.booleans() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=5,
)
PLAUSIBLE = {
    "shape": st.lists(sizes, max_size=4).map(lambda inner: [None, *inner]),
    **dict.fromkeys(["path", "partitions"], st.lists(names | sizes, max_size=2)),
    **dict.fromkeys(["values", "indices"], st.lists(names, max_size=2)),
    **dict.fromkeys(["kind", "dtype", "default", "row_splits_dtype"], words),
    "shape_column": names,
}


def with_stamp(column, text):
    position = BATCH.schema.get_field_index(column)
    field = BATCH.schema.field(position).with_metadata({STAMP_KEY: text})
    return BATCH.set_column(position, field, BATCH[column])


def read_or_refuse(batch):
    """Any exception but our own fails the test."""
    for part in (batch, batch[:0]):
        with contextlib.suppress(tl.Error):
            assert isinstance(tl.from_arrow(part, "numpy"), dict)
    with contextlib.suppress(tl.Error):
        layouts = infer_layouts(batch.schema, lambda _: False)
        assert to_representations(layouts).keys() == layouts.keys()


@settings(max_examples=400)
@given(st.sampled_from(STAMPED), st.lists(st.sampled_from(KEYS), min_size=1, max_size=3), st.data())
def test_edited_metadata_gives_only_our_errors(column, keys, data):
    document = json.loads(BATCH.schema.field(column).metadata[STAMP_KEY])
    for key in keys:
        is_plausible = data.draw(st.integers(0, 3))
        replacement = PLAUSIBLE.get(key, sizes) if is_plausible else any_json
        document["tensors"][0][key] = data.draw(replacement)
    read_or_refuse(with_stamp(column, json.dumps(document)))


@settings(max_examples=150)
@given(st.sampled_from(STAMPED), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=3))
def test_damaged_bytes_give_only_our_errors(column, start, removed, inserted):
    text = BATCH.schema.field(column).metadata[STAMP_KEY]
    read_or_refuse(with_stamp(column, text[:start] + inserted + text[start + removed :]))


@pytest.mark.parametrize(
    "text", [b"", b"\xff", b"null", b"[]", b"{}", b"[" * 100_000, b"9" * 5000, b'{"version":1}']
)
def test_malformed_metadata_names_its_column_and_the_remedy(text):
    with pytest.raises(DataError, match="column 'dense' is malformed.*Remove that key"):
        tl.from_arrow(with_stamp("dense", text), "numpy")


@pytest.mark.parametrize(
    ("column", "edit"),
    [
        ("open", {"shape_column": ""}),
        ("open", {"shape_column": "\ud800"}),
        ("dense", {"indices": ["open"]}),
        ("dense", {"default": "AA=="}),
        ("dense", {"shape": [None, 2**62, 2**62]}),
        ("ragged", {"partitions": [2**63]}),
    ],
)
def test_metadata_that_contradicts_itself(column, edit):
    document = json.loads(BATCH.schema.field(column).metadata[STAMP_KEY])
    document["tensors"][0].update(edit)
    with pytest.raises(DataError, match=f"column '{column}' is malformed"):
        tl.from_arrow(with_stamp(column, json.dumps(document)), "numpy")


def test_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(DataError, match="has version 2. Upgrade"):
        tl.from_arrow(with_stamp("dense", b'{"version":2}'), "numpy")


def test_stamping_keeps_layouts_and_other_metadata():
    layouts = apply_defaults(infer_layouts(BATCH.schema, lambda _: False), {"dense": np.nan})
    plain = pa.schema([field.with_metadata({"unit": "m"}) for field in BATCH.schema], {"a": "b"})
    schema = stamp(plain, layouts.values())
    assert stamped_layouts(schema) == list(layouts.values())
    assert stamp(schema, []).equals(plain, check_metadata=True)
