import codecs
import gzip
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.formats.text_samples import saved, table_of
from tfxio_lite import errors, limits
from tfxio_lite.coders.csv.syntax import CsvSyntax
from tfxio_lite.formats import text_files

TEXT = "n,name\n" + "".join(f"{n},Zoë 日本\n" for n in range(9))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (TEXT.encode(), "utf-8-sig"),
        (TEXT.encode("utf-8-sig"), "cp1252"),
        (TEXT.encode("utf-16-le"), "utf-16"),
        (TEXT.encode("utf-16-be"), "utf-16-be"),
        (codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), "utf-16"),
        (codecs.BOM_UTF32_BE + TEXT.encode("utf-32-be"), None),
        (TEXT.encode("gb18030"), "gb18030"),
    ],
    ids=range(7),
)
def test_any_extent_decodes_alone(tmp_path, monkeypatch, content, encoding):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 7)
    table = table_of(saved(tmp_path, content), encoding=encoding)
    assert table.to_pydict() == {"n": list(range(9)), "name": ["Zoë 日本"] * 9}


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode() + b"9,\xe9\n",
        TEXT.encode() + b"9,\xc3",
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be") + b"\xd8\0\0x",
    ],
    ids=["byte", "cut", "surrogate"],
)
def test_what_cannot_be_decoded_is_reported_with_its_line(tmp_path, content):
    with pytest.raises(errors.DataError, match="line 11: this is not UTF-(8|16) text.*encoding="):
        tl.open_dataset(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("name", "start", "piece"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": "', "some text "),
        ("a.csv", "a,b\n", "some text "),
        ("a.csv.gz", "a,b\n", "some text "),
        ("a.csv", 'a,b\n1,"', 'one ""x""\n'),
    ],
)
def test_a_record_past_the_limit_is_refused_before_it_is_held(
    tmp_path, monkeypatch, name, start, piece
):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 8 << 20)
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 32 << 10)
    content = (start + piece * (1 << 20)).encode()
    path = saved(tmp_path, gzip.compress(content, 1) if ".gz" in name else content, name)
    table_of(saved(tmp_path, "a\n1\n", "imports.csv"))
    tracemalloc.start()
    try:
        with pytest.raises(errors.LimitError, match="line 2: .*8,388,608 bytes"):
            tl.open_dataset(path)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@settings(max_examples=200)
@given(st.text('a",\n ', max_size=12), st.text('a",\n ', max_size=8), st.booleans())
def test_a_short_context_stands_for_an_unfinished_record(start, rest, padded):
    ends_of, start, rest = CsvSyntax(padded=padded).record_ends, start.encode(), rest.encode()
    start = start[ends_of(start).max(initial=0) :]
    context = text_files._context(start, ends_of)
    expected = ends_of(start + rest) - len(start)
    assert (ends_of(context + rest) - len(context)).tolist() == expected.tolist()
