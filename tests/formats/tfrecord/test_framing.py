"""Sound, damaged and hostile TFRecord files: the right records, or an error that names the file."""

import gzip
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.coders.tf_example.records import example, ints, write_records
from tfxio_lite import errors
from tfxio_lite.formats.tfrecord import framing
from tfxio_lite.kernels.declaring import kernel_mode
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.writing.tfrecord import framed

RECORDS = [example(x=ints(*range(row % 7))) for row in range(20)]


def frames(records):
    return framed(pa.array(records, pa.large_binary())).to_pybytes()


def header(length):
    encoded = struct.pack("<Q", length)
    return encoded + frames([encoded])[-4:]


def read(path):
    source = tl.RawTfRecordTFXIO(path, "record")
    return [cell[0] for cell in source.take(range(len(source)))["record"].to_pylist()]


def assert_is_reported(path, error=errors.CorruptionError):
    with pytest.raises(error, match=re.escape(str(path))):
        read(path)
    with pytest.raises(errors.CorruptionError, match=re.escape(str(path))):
        tl.verify(path)


@pytest.fixture(params=[150, framing.EXTENT_BYTES])
def any_extent_size(request, monkeypatch):
    monkeypatch.setattr(framing, "EXTENT_BYTES", request.param)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.usefixtures("any_extent_size")
def test_tensorflows_files_are_read_whatever_their_name(tmp_path, compression):
    inner = frames(RECORDS)
    records = [b"", bytes(500), inner, inner[:-5], *(b"x" * size for size in range(300)), b""]
    path = write_records(tmp_path / ("data" if compression else "data.gz"), records, compression)
    assert framing.is_tfrecord(resolve(path))
    assert read(path) == records
    assert tl.verify(path) == (len(records), 1, path.stat().st_size)


@pytest.mark.parametrize("mode", ["always", "never"])
def test_our_frames_are_tensorflows(tmp_path, mode):
    records = [b"", *RECORDS, bytes(70_000)]
    with kernel_mode(mode):
        assert frames(records) == write_records(tmp_path / "data", records).read_bytes()


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78])
def test_a_first_length_that_looks_like_compression_is_a_length(tmp_path, length):
    assert read(write_records(tmp_path / "data", [bytes(length)])) == [bytes(length)]


@pytest.mark.slow
def test_the_length_whose_checksum_is_zero(tmp_path):
    length = 233_286_277
    assert header(length)[8:] == bytes(4)
    path = write_records(tmp_path / "data", [b"a", bytes(length), b"b"])
    assert list(map(len, read(path))) == [1, length, 1]


def test_other_files_are_not_taken_for_records(tmp_path):
    path = tmp_path / "other"
    for content in (b"a,b\n1,2\n" * 9, gzip.compress(b"a,b\n" * 9), b"x^2 + y^2\n" * 9, bytes(64)):
        path.write_bytes(content)
        assert not framing.is_tfrecord(resolve(path))
        with pytest.raises(errors.CorruptionError, match="other"):
            read(path)


def test_empty_files_hold_no_records(tmp_path):
    write_records(tmp_path / "a", [])
    write_records(tmp_path / "b", [], "GZIP")
    write_records(tmp_path / "c", RECORDS)
    assert read(tmp_path) == RECORDS


@pytest.mark.usefixtures("any_extent_size")
def test_every_cut_inside_a_record_or_a_gzip_stream_is_found(tmp_path):
    path, whole = tmp_path / "data.tfrecord", frames(RECORDS[:5])
    between_records = framing.frame_bounds(whole).tolist()
    assert len(between_records) == 6
    compressed = gzip.compress(whole)
    cuts = [whole[:size] for size in range(len(whole)) if size not in between_records]
    cuts += [gzip.compress(cut) for cut in cuts[::10]]
    cuts += [compressed[:size] for size in range(1, len(compressed))]
    for cut in cuts:
        path.write_bytes(cut)
        assert_is_reported(path)


@pytest.mark.parametrize("is_gzip", [False, True])
@pytest.mark.usefixtures("any_extent_size")
def test_a_flipped_bit_is_found_or_changes_nothing(tmp_path, is_gzip):
    path, whole = tmp_path / "data.tfrecord", frames(RECORDS)
    stored = gzip.compress(whole, mtime=0) if is_gzip else whole
    for bit in np.random.default_rng(framing.EXTENT_BYTES).choice(len(stored) * 8, 250, False):
        data = bytearray(stored)
        data[bit // 8] ^= 1 << bit % 8
        path.write_bytes(data)
        try:  # Gzip has bits that say nothing, such as its time stamp.
            is_harmless = is_gzip and zlib.decompress(data, wbits=31) == whole
        except zlib.error:
            is_harmless = False
        if is_harmless:
            assert read(path) == RECORDS
        else:
            assert_is_reported(path)


def test_damage_is_placed_and_stops_every_reader(tmp_path):
    path, data = tmp_path / "data.tfrecord", bytearray(frames(RECORDS))
    start = len(frames(RECORDS[:3]))
    data[start + 14] ^= 1
    path.write_bytes(data)
    message = rf"data.tfrecord is damaged: record 3 \(at byte {start}\)"
    with pytest.raises(errors.CorruptionError, match=message):
        tl.TFExampleRecord(path).ArrowSchema()
    with pytest.raises(errors.CorruptionError, match=message):
        list(tl.Loader(tl.RawTfRecordTFXIO(path, "record"), 4, framework="numpy"))


def test_a_file_that_changes_after_opening_is_refused(tmp_path):
    path = write_records(tmp_path / "data", [b"aa", b"bb"])
    source = tl.RawTfRecordTFXIO(path, "record")
    assert len(source) == 2
    for records in ([b"bb", b"aa"], [b"a" * 20], [b"aa"]):
        write_records(path, records)
        with pytest.raises(errors.StorageError, match="data has changed"):
            source.take([0])


def test_verify_names_each_bad_file_of_a_folder_glob_or_list(tmp_path):
    paths = [write_records(tmp_path / f"part-{number}", RECORDS) for number in range(3)]
    assert tl.verify(tmp_path) == tl.verify(paths) == (60, 3, 3 * len(frames(RECORDS)))
    paths[0].write_bytes(b"?" + frames(RECORDS))
    paths[2].write_bytes(frames(RECORDS)[:-1])
    for pattern in (tmp_path, tmp_path / "part-*", paths):
        with pytest.raises(errors.CorruptionError, match=r"(?s)2 of 3 .*part-0.*part-2"):
            tl.verify(pattern)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_length_past_the_limit_or_the_file_is_refused(tmp_path, compress):
    path = tmp_path / "data.tfrecord"
    for length, error in [(2**64 - 1, errors.LimitError), (2**30, errors.CorruptionError)]:
        path.write_bytes(compress(frames(RECORDS) + header(length) + bytes(99)))
        assert_is_reported(path, error)


CAPPED = """
import resource, sys
import tfxio_lite as tl
sources = [tl.RawTfRecordTFXIO(path, "record") for path in sys.argv[1:]]
with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + (256 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for source in sources:
    try:
        len(source)
    except tl.Error as error:
        print(type(error).__name__, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_claim_of_a_terabyte_is_refused_under_a_memory_cap(tmp_path):
    contents = {
        "plain": header(2**40) + bytes(99),
        "gzip": gzip.compress(header(2**40)) + gzip.compress(bytes(16 << 20)) * 64,
        "gigabyte": gzip.compress(header(2**30) + bytes(99)),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", CAPPED, *(tmp_path / name for name in contents)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["LimitError", "LimitError", "CorruptionError"]
    assert "plain: record 0 (at byte 0) claims 1,099,511,627,776 bytes" in lines[0]


def walked(data):
    """Return the records by following the headers one at a time, or None if any is unsound."""
    records = []
    while data:
        length = int.from_bytes(data[:8], "little")
        record = data[12 : 12 + length]
        if not data.startswith(frames([record])):
            return None
        records.append(record)
        data = data[16 + length :]
    return records


PIECES = st.recursive(
    st.binary(max_size=12) | st.integers(0, 9).map(bytes) | st.integers(0, 60).map(header),
    lambda inner: st.lists(inner, max_size=4).map(frames) | st.lists(inner).map(b"".join),
    max_leaves=10,
)


@settings(max_examples=80)
@given(st.lists(PIECES, max_size=5).map(frames), PIECES, st.sampled_from([13, 50, 4096]))
def test_any_bytes_are_framed_as_a_plain_walk_does(
    tmp_path, monkeypatch, sound, tail, extent_bytes
):
    monkeypatch.setattr(framing, "EXTENT_BYTES", extent_bytes)
    path = tmp_path / "data"
    path.write_bytes(sound + tail)
    for mode in ("always", "checked", "never"):
        try:
            with kernel_mode(mode):
                records = read(path)
        except tl.Error:
            records = None
        assert records == walked(sound + tail)
