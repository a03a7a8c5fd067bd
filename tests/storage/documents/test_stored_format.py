"""Format version 1: written files against the JSON Schemas, and manifests that lie."""

import hashlib
import json
import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.faults.test_crashes import ROOT
from tests.writing.datasets import (
    FORMATS,
    manifest_of,
    read_ids,
    read_table,
    rewrite_manifest,
    shards_of,
    write_ids,
)
from tfxio_lite.errors import CorruptionError, UnsupportedError
from tfxio_lite.storage.documents.manifest import find_manifest
from tfxio_lite.storage.filesystems import resolve


def validate(document, name):
    jsonschema = pytest.importorskip("jsonschema", reason="needs jsonschema")
    from referencing import Registry, Resource

    schemas = {p.name: json.loads(p.read_text()) for p in ROOT.glob("schemas/*.schema.json")}
    resources = ((key, Resource.from_contents(schema)) for key, schema in schemas.items())
    registry = Registry().with_resources(resources)
    jsonschema.validate(document, schemas[f"{name}.schema.json"], registry=registry)


def split_shard(content):
    """Return the data, the seal and the native footer, going by the documented layout alone."""
    magic = 4 if content.endswith(b"PAR1") else 6
    footer_size = struct.unpack("<I", content[-magic - 4 : -magic])[0] + 4 + magic
    footer, rest = content[-footer_size:], content[:-footer_size]
    size, crc, mark = struct.unpack("<II8s", rest[-16:])
    seal = rest[-16 - size : -16]
    assert (mark, crc) == (b"TFXIOSL1", zlib.crc32(seal + footer))
    return rest[: -16 - size], json.loads(seal), footer


def reseal(shard, edit):
    data, seal, footer = split_shard(shard.read_bytes())
    text = json.dumps(edit(seal)).encode()
    trailer = struct.pack("<II8s", len(text), zlib.crc32(text + footer), b"TFXIOSL1")
    shard.write_bytes(data + text + trailer + footer)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("origin", ["tensors", "table"])
def test_written_files_follow_the_documented_format(tmp_path, format, origin):
    sparse = tl.SparseArray(np.array([[0, 1]]), np.array([1.5]), np.array([2, 3]))
    tensors = [
        {"n\u00e9e": {"x": np.ones((2, size))}, "r": [[1], None], "s": sparse, "v": [1, None]}
        for size in (1, 2)
    ]
    table = tl.open_dataset(pa.table({"x": [1, None], "s": [{"a": [1]}, None]}), defaults={"x": 0})
    tl.write_batches(tmp_path, tensors if origin == "tensors" else table, format=format)
    manifest = manifest_of(tmp_path)
    validate(manifest, "manifest")
    checksum = manifest.pop("checksum")
    canonical = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
    assert checksum == hashlib.sha256(canonical.encode()).hexdigest()

    fields = find_manifest(resolve(tmp_path)).schema
    stamps = [json.loads(field.metadata[b"tfxio_lite"]) for field in fields if field.metadata]
    for stamp in stamps:
        validate(stamp, "field_metadata")
    assert [tensor for stamp in stamps for tensor in stamp["tensors"]] == manifest["specs"]

    (entry,), content = manifest["shards"], shards_of(tmp_path)[0].read_bytes()
    data, seal, _ = split_shard(content)
    validate(seal, "seal")
    assert (entry["size"], entry["crc32"]) == (len(content), zlib.crc32(content))
    assert entry["footer_sha256"] == hashlib.sha256(content[len(data) :]).hexdigest()
    spans = zip([0, *seal["span_ends"]], seal["span_ends"], strict=False)
    assert [zlib.crc32(data[start:end]) for start, end in spans] == seal["span_crcs"]
    assert len(seal["span_ends"]) == 1 + (len(fields) if format == "parquet" else 1)


def test_a_newer_version_is_refused_with_advice(tmp_path):
    write_ids(tmp_path, [1])
    (shard,) = shards_of(tmp_path)
    rewrite_manifest(tmp_path, {"format_version": 3, "all": "different"})
    reseal(shard, lambda seal: {"format_version": 2})
    for use in (read_ids, tl.verify, lambda path: write_ids(path, [2], "overwrite")):
        with pytest.raises(UnsupportedError, match="_manifest.json has format version 3.*upgrade"):
            use(tmp_path)
    with pytest.raises(UnsupportedError, match=f"{shard.name} has format version 2.*upgrade"):
        read_ids(shard)


def test_a_manifest_may_be_laid_out_anew(tmp_path):
    write_ids(tmp_path, [1])
    text = json.dumps(manifest_of(tmp_path), indent=4, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "_manifest.json").write_text(text)
    assert read_ids(tmp_path) == [1]


@pytest.mark.parametrize(
    "name", ["../victim/{}", "{root}/victim/{}", "..\\{}", "notes.txt", "{}\n"]
)
def test_a_manifest_cannot_point_outside_its_folder(tmp_path, name):
    write_ids(tmp_path / "victim", [1])
    (shard,) = shards_of(tmp_path / "victim")
    (tmp_path / "data").mkdir()
    document = manifest_of(tmp_path / "victim")
    document["shards"][0]["name"] = name.format(shard.name, root=tmp_path)
    rewrite_manifest(tmp_path / "data", document)
    for use in (read_ids, tl.verify, lambda path: write_ids(path, [2], "overwrite")):
        with pytest.raises(CorruptionError, match="not the name of a shard"):
            use(tmp_path / "data")
    assert read_ids(tmp_path / "victim") == [1]


def test_a_journal_cannot_delete_others_files(tmp_path):
    write_ids(tmp_path / "data", [1])
    staging = tmp_path / "data/_staging-0123456789abcdef"
    staging.mkdir()
    kept = [tmp_path / "outside", tmp_path / "data/_notes", *shards_of(tmp_path / "data")]
    for file in kept:
        file.touch()
    (staging / "replaced.json").write_text(json.dumps(["../outside", "_notes", kept[2].name]))
    write_ids(tmp_path / "data", [2], "append")
    assert all(file.exists() for file in kept) and not staging.exists()


def test_a_seal_cannot_lead_the_decoder_outside_its_buffer(tmp_path):
    write_ids(tmp_path, range(9))
    (shard,) = shards_of(tmp_path)

    def empty_the_last_span(seal):
        seal["span_ends"][-2], seal["span_crcs"][-1] = seal["span_ends"][-1], 0
        return seal

    reseal(shard, empty_the_last_span)
    with pytest.raises(CorruptionError, match="disagree on 'words'"):
        read_table(shard, columns=["words"])


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.integers()
    | st.floats()
    | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def mutated(node, data):
    """Replace or remove one value, at any depth."""
    if not isinstance(node, (dict, list)) or not node or data.draw(st.integers(0, 7)) == 7:
        return data.draw(json_values)
    node = node.copy()
    key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    if data.draw(st.integers(0, 7)) == 7:
        del node[key]
    else:
        node[key] = mutated(node[key], data)
    return node


@pytest.fixture(scope="module", params=FORMATS)
def original(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    write_ids(folder, range(4), format=request.param)
    return folder, manifest_of(folder), shards_of(folder)[0], shards_of(folder)[0].read_bytes()


def right_or_ours(path):
    for use, expected in [(read_ids, [0, 1, 2, 3]), (lambda path: tl.verify(path).shards, 1)]:
        try:
            assert use(path) == expected
        except tl.Error as error:
            assert str(path) in str(error)


@settings(max_examples=150)
@given(st.data())
def test_fuzzed_manifests_and_seals_give_only_our_errors(original, data):
    folder, manifest, shard, content = original
    shard.write_bytes(content)
    document = mutated(manifest, data)
    rewrite_manifest(folder, document if isinstance(document, dict) else {"": document})
    right_or_ours(folder)
    reseal(shard, lambda seal: mutated(seal, data))
    right_or_ours(shard)


@pytest.mark.parametrize(
    "text", [b"", b"[]", b"null", b"{}", b"\xff\xfe{", b"[" * 100_000, b"9" * 5000], ids=len
)
def test_what_is_no_manifest(tmp_path, text):
    (tmp_path / "_manifest.json").write_bytes(text)
    with pytest.raises(CorruptionError, match="_manifest.json is damaged"):
        tl.open_dataset(tmp_path)


def test_loader_states_and_vocabularies_follow_their_schemas(tmp_path):
    source = tl.open_dataset(pa.table({"x": [[1], [2, 3]]}))
    for options in ({}, {"shuffle": True, "pad": {"x": tl.Pad(2)}, "bucket_by": "x"}):
        validate(tl.Loader(source, 1, framework="numpy", **options).state_dict(), "loader_state")
    tl.text.Vocabulary([["a", b"\xff"]]).save(tmp_path / "vocabulary.json")
    validate(json.loads((tmp_path / "vocabulary.json").read_text()), "vocabulary")
