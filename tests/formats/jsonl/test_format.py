import gzip
import json
import math
import warnings

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.formats.text_samples import saved, table_of
from tfxio_lite import errors, limits
from tfxio_lite.formats import text_files
from tfxio_lite.formats.jsonl import format

ROWS = [
    {"id": 1, "name": "Zoë", "day": "2024-01-02", "xs": [None, 1.5], "at": {"a": [True]}},
    {"id": 2**53 + 1, "name": None, "day": "2024-01-03", "xs": [], "at": None},
]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(folder, content, **options):
    return table_of(saved(folder, content, "data.jsonl"), **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode()),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n \r\n").rstrip(),
    ],
    ids=["clean", "gzip", "mark", "utf-16", "mac", "blank"],
)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, content):
    assert read(tmp_path, content).to_pylist() == ROWS


def test_a_windows_encoding_must_be_named(tmp_path):
    with pytest.raises(errors.DataError, match="line 1: .*encoding='cp1252'"):
        read(tmp_path, CLEAN.encode("cp1252"))
    assert read(tmp_path, CLEAN.encode("cp1252"), encoding="cp1252").to_pylist() == ROWS


@pytest.mark.parametrize(
    ("early", "late", "data_type", "values"),
    [
        ("1", "0.1", "double", [1.0, 0.1]),
        ("null", "true", "bool", [None, True]),
        ("1", str(2**64 - 1), "uint64", [1, 2**64 - 1]),
        ("1", str(2**64), "large_string", ["1", str(2**64)]),
        ("-1", str(2**63), "large_string", ["-1", str(2**63)]),
        ("0.50", str(2**53 + 1), "large_string", ["0.50", str(2**53 + 1)]),
        (str(2**53 + 1), "0.5", "large_string", [str(2**53 + 1), "0.5"]),
        ("0.5", "1e400", "large_string", ["0.5", "1e400"]),
        ("0.5", "9e308", "large_string", ["0.5", "9e308"]),
        ("0.5", "-1E-400", "large_string", ["0.5", "-1E-400"]),
        ("0.5", f"0.{1:0400}", "large_string", ["0.5", f"0.{1:0400}"]),
        ("[0.5]", "[1e-999]", "large_list<item: large_string>", [["0.5"], ["1e-999"]]),
        ("0.0", "1e-300", "double", [0.0, 1e-300]),
        ("0.5", "1e300", "double", [0.5, 1e300]),
        ("[]", "[null, null]", "large_list<item: null>", [[], [None, None]]),
        ("[null]", "[null, 1]", "large_list<item: int64>", [[None], [None, 1]]),
        ("{}", '{"b": 1}', "struct<b: int64>", [{"b": None}, {"b": 1}]),
        ("{}", "null", "large_string", ["{}", None]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*float64 would change")
def test_types_come_from_all_lines_and_lose_nothing(tmp_path, early, late, data_type, values):
    lines = [early] * 150 + [late] + [early] * 50
    column = read(tmp_path, "".join(f'{{"a": {line}}}\n' for line in lines))["a"]
    assert (str(column.type), column[149:151].to_pylist()) == (data_type, values)


def test_python_reads_only_the_lines_near_a_change(tmp_path, monkeypatch):
    seen, parse = [], format.parse
    monkeypatch.setattr(format, "parse", lambda line: seen.append(line) or parse(line))
    path = saved(tmp_path, '{"a": 1}\n' * 5000 + '{"a": 2, "b": 3}\n', "data.jsonl")
    tensors = tl.from_arrow(tl.open_dataset(path).take([0, 5000]), "numpy")
    assert (tensors["a"].tolist(), tensors["b"].values.tolist()) == ([1, 2], [3])
    assert len(seen) <= 64


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("null", "this is null"),
        ('[{"a": 1}]', "this is a list"),
        ('{"a": 1', "not JSON"),
        ('{"a": 1} {"a": 2}', "not JSON"),
        ('{"a": 1, "a": 2}', "'a' twice"),
        ('{"a": "x"}', r"'a' holds text here, but a number before.*text_columns=\['a'\]"),
        ('{"b": "\\ud800"}', "(surrogate|parsing a string)"),
        ('{"\\ud800": 1}', "(surrogate|parsing a string)"),
    ],
)
def test_a_bad_line_is_reported_with_file_and_line(tmp_path, monkeypatch, line, message):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 500)
    with pytest.raises(errors.DataError, match=rf"data\.jsonl, line 201: .*{message}"):
        read(tmp_path, '{"a": 1}\n\n' * 100 + line + '\n{"a": 1}\n')


def test_text_columns_keep_any_json(tmp_path):
    content = '{"a": 1.10, "n": 1}\n{"a": "x", "n": 2}\n{"a": {"b": ["é", null]}}\n{"a": null}\n'
    table = read(tmp_path, content, text_columns=["a"])
    assert table["a"].to_pylist() == ["1.10", "x", '{"b":["é",null]}', None]
    assert table["n"].type == pa.int64()


@pytest.mark.parametrize("options", [{}, {"text_columns": ["a"]}], ids=str)
@pytest.mark.parametrize("brackets", [("[", "]"), ('{"a":', "}")], ids=["lists", "objects"])
def test_nesting_has_a_limit(tmp_path, brackets, options):
    def nested(depth):
        return '{"a":' + brackets[0] * depth + "1" + brackets[1] * depth + "}"

    assert len(read(tmp_path, nested(limits.MAX_NESTING - 1), **options)) == 1
    for depth in (limits.MAX_NESTING + 1, 100_000):
        with pytest.raises(errors.LimitError, match="line 1: .*nested"):
            read(tmp_path, nested(depth), **options)


def test_a_line_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 1000)
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 100)
    with pytest.raises(errors.LimitError, match="line 2: .*1,000 bytes"):
        read(tmp_path, '{"a": ""}\n' + json.dumps({"a": "x" * 2000}))


def test_fractions_that_stay_text_are_pointed_out(tmp_path):
    content = '{"a": {"b": 0.5}, "id": 1}\n{"a": {"b": 1e400}, "id": ' + "9" * 30 + "}"
    with pytest.warns(UserWarning, match=r"'a\.b'.*text_columns=\['a'\]") as caught:
        read(tmp_path, content)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        read(tmp_path, content, text_columns=["a"])


def with_new_keys(count, template='{"id": %d, "k%d": 1}'):
    return "".join(template % (n, n) + "\n" for n in range(count))


@pytest.mark.parametrize("template", ['{"id": %d, "k%d": 1}', '{"id": %d, "at": [{"k%d": 1}]}'])
def test_opening_does_not_visit_every_key_for_every_line(tmp_path, monkeypatch, template):
    visits, arrow_type = [], format.Shape.arrow_type
    monkeypatch.setattr(
        format.Shape, "arrow_type", lambda *a, **k: visits.append(1) or arrow_type(*a, **k)
    )
    source = tl.open_dataset(saved(tmp_path, with_new_keys(2000, template), "data.jsonl"), ["id"])
    assert len(visits) < 3 * 2000
    assert tl.from_arrow(source.take([0, 1999]), "numpy")["id"].tolist() == [0, 1999]


def test_lines_with_keys_of_their_own_are_checked_like_any(tmp_path):
    content = with_new_keys(300)
    assert read(tmp_path, content)["k299"].to_pylist() == [None] * 299 + [1]
    with pytest.raises(errors.DataError, match="line 301: .*(surrogate|parsing a string)"):
        read(tmp_path, content + '{"b": "\\ud800"}\n')


def test_keys_times_rows_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PADDED_ELEMENTS", 2000)
    with pytest.raises(errors.LimitError, match="50 rows with 51 different keys.*columns="):
        tl.open_dataset(saved(tmp_path, with_new_keys(50), "data.jsonl")).take([0])
    assert len(read(tmp_path, with_new_keys(50), columns=["id", "k7"])) == 50


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
KEYS = st.sampled_from(["a", "b", "", "a.b"])
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(KEYS, v), max_leaves=4)
JUNK = st.lists(st.sampled_from([*'{}[]",:\\ 1-e.\0', "null", '"a"', '{"a":'])).map("".join)


@settings(max_examples=300)
@given(st.lists(st.dictionaries(KEYS, VALUES).map(json.dumps) | JUNK, max_size=3))
def test_only_our_errors_come_out(tmp_path, lines):
    try:
        source = tl.open_dataset(saved(tmp_path, "\n".join(lines), "data.jsonl"))
    except tl.Error:
        return
    assert len(source) == sum(bool(line.strip()) for line in lines)
    source.take(range(len(source))).validate(full=True)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("repeats", [1, 100])
def test_numbers_that_are_not_finite_may_be_strings(tmp_path, order, repeats):
    def column(*values):
        rows = [{"x": [value]} for value in values[::order] for _ in range(repeats)]
        lists = read(tmp_path, "\n".join(map(json.dumps, rows)))["x"].to_pylist()
        return repr([value for (value,) in lists[::repeats][::order]])

    assert column("NaN", None, "-Infinity", 1, "Infinity") == "[nan, None, -inf, 1.0, inf]"
    assert column("NaN", "Infinity") == "['NaN', 'Infinity']"
    for values in ("NaN", "other", 1), ("other", "NaN", 1), ("NaN", True):
        with pytest.raises(errors.DataError, match="text_columns"):
            column(*values)


@pytest.mark.parametrize("lead", [0, 100])
def test_numbers_that_are_not_finite_may_be_bare(tmp_path, lead):
    values = [0.1] * lead + [math.nan, None, -math.inf, 1, math.inf, 5e-324] + [1 / 3] * lead
    text = "\n".join(json.dumps({"x": x, "s": {"v": [x]}, "n": n}) for n, x in enumerate(values))
    table = read(tmp_path, text)
    expected = repr([x if x is None else float(x) for x in values])
    assert repr(table["x"].to_pylist()) == expected
    assert repr([row["v"][0] for row in table["s"].to_pylist()]) == expected


@pytest.mark.parametrize("odd", ["NaN", "-Infinity", "1" + "0" * 30])
def test_an_odd_number_does_not_stop_other_columns(tmp_path, odd):
    table = read(tmp_path, f'{{"n": 1, "x": {odd}}}\n{{"n": 2, "x": 3}}', columns=["n"])
    assert table.to_pydict() == {"n": [1, 2]}


@pytest.mark.parametrize("later", ["1e999", "9007199254740993"])
def test_a_number_that_float64_would_change_is_kept_after_a_nan(tmp_path, later):
    text = '{"x": NaN}\n' + '{"x": 0.5}\n' * 100 + f'{{"x": {later}}}'
    with pytest.warns(UserWarning, match="read as text"):
        assert read(tmp_path, text)["x"].to_pylist() == ["NaN", *["0.5"] * 100, later]
