"""A JSON file that is one array."""

import json

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite import limits
from tfxio_lite.formats import text_files

TEXTS = ['"', "\\", '\\"', "],[", "}", '{"a": [', "é\n", "\\\\", ""]
ROWS = [{"id": n, "text": text, "at": {"xs": [[n], []]}} for n, text in enumerate(TEXTS)]


def rows_of(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "a.json").write_bytes(text.encode(encoding))
    return pa.table(tl.open_dataset(tmp_path / "a.json", **options)).to_pylist()


@pytest.mark.parametrize("extent_bytes", [1, 5, 64, 1 << 20])
@pytest.mark.parametrize(("indent", "encoding"), [(None, "utf-8"), (2, "utf-8-sig"), (1, "utf-16")])
def test_items_are_rows(tmp_path, monkeypatch, extent_bytes, indent, encoding):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", extent_bytes)
    text = f"\n {json.dumps(ROWS, indent=indent, ensure_ascii=False)}\n\n\n".replace("\n", "\r\n")
    assert rows_of(tmp_path, text, encoding) == ROWS


def test_an_array_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 200)
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 400)
    assert rows_of(tmp_path, json.dumps(ROWS * 20)) == ROWS * 20
    with pytest.raises(tl.Error, match="longer than the limit"):
        rows_of(tmp_path, json.dumps([{"text": '\\",' * 200}]))


def test_arrays_and_lines_in_one_folder(tmp_path):
    (tmp_path / "b.json").write_text('{"id": 2.5}\n')
    (tmp_path / "c.json").write_text("[]")
    (tmp_path / "a.json").write_text('[{"id": 1}]')
    assert pa.table(tl.open_dataset(tmp_path))["id"].to_pylist() == [1, 2.5]


def test_numbers_and_text_columns_are_as_in_lines(tmp_path):
    text = '[{"id": 9007199254740993, "x": 1},\n{"id": 2,\n"x": "a"}]'
    expected = [{"id": 2**53 + 1, "x": "1"}, {"id": 2, "x": "a"}]
    assert rows_of(tmp_path, text, text_columns=["x"]) == expected


def test_every_cut_is_loud(tmp_path):
    text = json.dumps(ROWS[:3])
    for size in range(1, len(text)):
        with pytest.raises(tl.Error, match="never closed"):
            rows_of(tmp_path, text[:size])


@pytest.mark.parametrize("extent_bytes", [3, 1 << 20])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n\n{"a":\n"x"}]', "line 4.*holds text"),
        ('[{"a": 1},\n2]', "line 2.*this is a number"),
        ('[{"a": 1}\n{"a": 2}]', "line 1.*not JSON"),
        ('[{"a": "one\ntwo"}]', "line 1.*not JSON"),
        ('[{"a": 1}]\n[{"a": 2}]', "line 2.*more text follows"),
        ('[{"a": 1}],\n{"a": 2}]', "line 1.*more text follows"),
        ('[{"a": 1}\n}', "line 2.*closes no object"),
        ("[]", "it is empty"),
    ],
)
def test_errors_name_the_line(tmp_path, monkeypatch, extent_bytes, text, message):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", extent_bytes)
    with pytest.raises(tl.Error, match=message):
        rows_of(tmp_path, text)
