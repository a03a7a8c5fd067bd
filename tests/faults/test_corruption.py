"""A read gives the right data or an error that names the file, and `verify` finds all damage."""

import numpy as np
import pytest

import tfxio_lite as tl
from tests.writing.datasets import FORMATS, manifest_of, read_table, shards_of, write_ids
from tfxio_lite.errors import CorruptionError, NotFoundError


@pytest.fixture(params=FORMATS)
def data(request, tmp_path):
    write_ids(tmp_path, range(1000, 1200), rows_per_shard=100, format=request.param)
    return tmp_path


def flips(path, start, stop, count):
    """Flip one bit of the file at a time. `count=None` takes every bit."""
    original = path.read_bytes()
    bits = np.random.default_rng(start).permutation(range(8 * start, 8 * stop))[:count]
    with path.open("r+b", buffering=0) as file:
        for bit in bits.tolist():
            file.seek(bit // 8)
            file.write(bytes([original[bit // 8] ^ 1 << bit % 8]))
            yield bit
            file.seek(bit // 8)
            file.write(original[bit // 8 : bit // 8 + 1])


def assert_caught(path, damaged, expected, bit=None):
    with pytest.raises(tl.Error) as caught:
        tl.verify(path)
    assert str(damaged) in str(caught.value), bit
    try:
        rows = read_table(path).to_pydict()
    except tl.Error as error:
        assert str(damaged) in str(error), bit
    else:
        assert rows == expected, bit


@pytest.mark.parametrize("count", [280, pytest.param(3000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("part", ["pages", "footer", "manifest", "lone shard"])
@pytest.mark.timeout(900)
def test_flipped_bits(data, part, count):
    shard, entry = shards_of(data)[1], manifest_of(data)["shards"][1]
    manifest, seal = data / "_manifest.json", entry["size"] - entry["footer_size"]
    path, file, start, stop = {
        "pages": (data, shard, 0, seal),
        "footer": (data, shard, seal, entry["size"]),
        "manifest": (data, manifest, 0, manifest.stat().st_size),
        "lone shard": (shard, shard, 0, entry["size"]),
    }[part]
    expected = read_table(path).to_pydict()
    for bit in flips(file, start, stop, count):
        assert_caught(path, file, expected, bit)
    assert tl.verify(path).rows == len(expected["id"])


def test_every_bit_that_leads_to_a_lone_shards_seal(data):
    shard = shards_of(data)[0]
    content, expected = shard.read_bytes(), read_table(shard).to_pydict()
    magic = content.rindex(b"TFXIOSL1")
    for start, stop in [(magic - 8, magic + 2), (len(content) - 10, len(content))]:
        for bit in flips(shard, start, stop, None):
            assert_caught(shard, shard, expected, bit)


@pytest.mark.parametrize("kept", [0, 1, 500, -500, -8, -1])
def test_truncated_files(data, kept):
    for file, paths in [(shards_of(data)[1], [shards_of(data)[1]]), (data / "_manifest.json", [])]:
        content = file.read_bytes()
        file.write_bytes(content.rstrip()[:kept])
        for path in [data, *paths]:
            assert_caught(path, file, None)
        file.write_bytes(content)


def test_a_shard_that_has_grown(data):
    shard = shards_of(data)[0]
    shard.write_bytes(shard.read_bytes() * 2)
    assert_caught(data, shard, None)
    assert_caught(shard, shard, None)


def test_a_missing_shard(data):
    shards_of(data)[1].unlink()
    assert_caught(data, shards_of(data)[1], None)


@pytest.mark.parametrize("format", FORMATS)
def test_swapped_shards_of_one_size(tmp_path, format):
    candidates = (np.arange(6).reshape(3, 2) + shift for shift in range(100))
    for values in candidates:  # A seal's length varies with the digits of its checksums.
        tl.write_batches(tmp_path, {"x": values}, mode="overwrite", rows_per_shard=1, format=format)
        first, second, third = shards_of(tmp_path)
        if first.stat().st_size == third.stat().st_size:
            break
    contents = first.read_bytes(), third.read_bytes()
    assert len(contents[0]) == len(contents[1])
    third.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert_caught(tmp_path, first, None)
    with pytest.raises(
        CorruptionError, match=f"(?s)2 of the 3.*{first.name}.*{third.name}"
    ) as caught:
        tl.verify(tmp_path)
    assert second.name not in str(caught.value)


def test_damage_after_the_footer_was_cached(data):
    source, shard = tl.open_dataset(data)._source, shards_of(data)[0]
    list(source.scan())
    shard.write_bytes(shards_of(data)[1].read_bytes())
    with pytest.raises(CorruptionError, match=shard.name):
        list(source.scan())


def test_verify_goes_by_each_manifest_in_a_list_or_glob(tmp_path):
    folders = [tmp_path / name for name in ("a", "b", "c")]
    for folder in folders:
        write_ids(folder, range(4), rows_per_shard=2)
    assert tl.verify(folders)[:2] == tl.verify(tmp_path / "*")[:2] == (12, 6)
    assert tl.verify(tmp_path / "a" / "part-*") == tl.verify(folders[0])
    missing = shards_of(folders[0])[0]
    missing.unlink()
    (folders[2] / "_manifest.json").unlink()
    message = rf"(?s)2 of 3 paths.*{missing.name} is missing.*c/_manifest.json is missing"
    for pattern in (folders, tmp_path / "*"):
        with pytest.raises(CorruptionError, match=message):
            tl.verify(pattern)


def test_verify_needs_a_dataset(data):
    (data / "_manifest.json").unlink()
    with pytest.raises(NotFoundError, match="_manifest.json is missing"):
        tl.verify(data)
    with pytest.raises(NotFoundError, match="gone does not exist"):
        tl.verify(data / "gone")
