"""Whatever text comes in, only our own errors come out."""

import contextlib
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.datasets.samples import built
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets.info.stored import parse_info
from tfxio_lite.datasets.registry import parse_reference
from tfxio_lite.prepared.split_expressions import selected_rows
from tfxio_lite.storage.documents.parsing import checksum_of
from tfxio_lite.storage.filesystems import resolve

F = tfds.features
SHARDS = {"train": [7, 0, 6], "test": [0]}
WHERE = resolve("dataset_info.json")


def texts(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=9).map("".join)


BOUNDS = texts("-", ".", "_", "%", "shard", "0", "5", "9" * 30, "e")


@settings(max_examples=300)
@given(
    texts("train", "test", "all", "[", "]", ":", "+", " ", "%", "1", "shard")
    | st.builds("train[{}:{}]".format, BOUNDS, BOUNDS)
)
def test_split_expressions(text):
    with contextlib.suppress(tl.Error):
        for name, start, stop in selected_rows(text, SHARDS):
            assert 0 <= start <= stop <= sum(SHARDS[name])


@settings(max_examples=200)
@given(texts("1", "0", ".", "1.", "0.", "*", "9" * 5000, "\n", "٣"))
def test_versions(text):
    with contextlib.suppress(tl.Error):
        assert tfds.core.Version("1.0.1").match(text) in (True, False)
        assert str(tfds.core.Version(text)) == text


@settings(max_examples=200)
@given(texts("name", "/", ":", "..", "1.0.0", "=", ",", "k=v", "version"))
def test_names(text):
    with contextlib.suppress(tl.Error):
        name, _ = parse_reference(text)
        assert "/" not in name and "." not in name


@pytest.fixture(scope="module")
def stored_text(tmp_path_factory):
    features = {
        "a": F.Sequence({"b": F.Image(), "c": F.ClassLabel(names=["n"])}, length=2),
        "d": F.Text(optional=True, doc="Words."),
        "e": F.Sparse(shape=(3,), dtype="int8"),
    }
    info = {"metadata": {"k": 1}, "supervised_keys": ("d", {"e": "e"})}
    return built(tmp_path_factory.mktemp("fuzz"), features, [], **info).info.as_json


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=4)
    | st.sampled_from(["Sequence", "Optional", "Image", "Sparse", "AAAA", "/w==", "V8", "(2,)i4"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=400)
@given(place=st.integers(0, 999), value=JSON, removes=st.booleans())
def test_stored_info_with_a_valid_checksum(stored_text, place, value, removes):
    document = json.loads(stored_text)
    found = list(places(document))
    node, key = found[place % len(found)]
    node.pop(key) if removes else node.__setitem__(key, value)
    data = json.dumps(document | {"checksum": checksum_of(document)}).encode()
    try:
        info = parse_info(data, WHERE)
    except tl.Error as error:
        assert "dataset_info.json" in str(error) or "prepared by TFDS" in str(error)
    else:
        assert parse_info(info.to_text().encode(), WHERE).to_text() == info.to_text()


def test_flipped_bits_and_cuts_never_change_the_info(stored_text):
    whole, chooser = stored_text.encode(), random.Random(0)
    for attempt in range(600):
        data, position = bytearray(whole), chooser.randrange(len(whole))
        data[position] ^= 1 << chooser.randrange(8)
        with contextlib.suppress(tl.errors.CorruptionError):
            info = parse_info(whole[:position] if attempt % 6 == 0 else bytes(data), WHERE)
            assert info.to_text() == stored_text
