"""`format="text"`."""

import gzip

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.formats import text_files

LINES = ['say "hi', "", "  a,b\t", "", "", "NA", "grüß\u2028dich", ""]


def lines_of(path, **options):
    return pa.table(tl.open_dataset(path, format="text", **options))["text"].to_pylist()


@pytest.mark.parametrize("extent_bytes", [1, 7, 1 << 20])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_line_is_a_row(tmp_path, monkeypatch, extent_bytes, ending, encoding):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", extent_bytes)
    (tmp_path / "a.txt").write_bytes("".join(line + ending for line in LINES).encode(encoding))
    assert lines_of(tmp_path / "a.txt") == LINES


def test_files_that_are_empty_compressed_or_unfinished(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(b"one\n\ntwo"))
    (tmp_path / "c.txt").write_bytes(b"three\n")
    assert lines_of(tmp_path) == ["one", "", "two", "three"]
    assert lines_of(tmp_path / "a.txt") == []
    batch = next(iter(tl.Loader(tl.open_dataset(tmp_path, format="text"), 2, framework="numpy")))
    assert batch["text"].tolist() == [b"one", b""]


def test_the_remedies_work(tmp_path):
    (tmp_path / "a.txt").write_bytes("one\ncafé\n".encode("cp1252"))
    with pytest.raises(tl.Error, match="or text for a row a line"):
        tl.open_dataset(tmp_path / "a.txt")
    with pytest.raises(tl.Error, match=r"line 2.*encoding='cp1252'"):
        lines_of(tmp_path / "a.txt")
    assert lines_of(tmp_path / "a.txt", encoding="cp1252") == ["one", "café"]
