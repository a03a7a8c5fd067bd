import codecs
import csv
import gzip
import io
import math
import warnings

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfxio_lite as tl
from tests.formats.text_samples import saved, table_of
from tfxio_lite import errors, limits
from tfxio_lite.coders.csv.syntax import CsvSyntax
from tfxio_lite.formats import text_files

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = 'id,name,price,zip\n1,Zoë,1234.5,01234\n2,"Smith, J",,99501\n3,café,-0.25,10001\n'
HEADER, _, BODY = CLEAN.partition("\n")
VALUES = {
    "id": [1, 2, 3],
    "name": ["Zoë", "Smith, J", "café"],
    "price": [1234.5, None, -0.25],
    "zip": ["01234", "99501", "10001"],
}


def separated(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"Smith{delimiter}", "Smith,")


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "excel hint": "sep=:\n" + separated(":"),
    "spaces after separators": separated(", "),
    "aligned": separated("," + " " * 9),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big, gzip": gzip.compress(codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be")),
    "utf-32": CLEAN.encode("utf-32"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "mixed lines": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "blank rows": f"\n{HEADER}\n\n  \n{BODY},,,\n\n",
    "title": "Prices, 2024\n" + CLEAN,
    "spreadsheet title": "Prices,,,\n,,,\n" + CLEAN,
    "export details": "By,me,today\nSource,shop\n\n" + CLEAN,
    "padded names": CLEAN.replace("id,name", ' id ,"name "'),
    "closing separator": CLEAN.replace("\n", ",\n"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "padded number": CLEAN.replace("1234.5", " 1234.5 "),
    "decimal comma": separated(";").replace(".", ","),
    "quoted decimal comma": CLEAN.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"'),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": separated(";").replace(".", ",").replace("1234,", "1.234,"),
    "thousands spaces": separated(";").replace(".", ",").replace("1234,", "1\u00a0234,"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("extent_bytes", [7, 1 << 20])
@pytest.mark.parametrize("how", SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, monkeypatch, how, extent_bytes):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", extent_bytes)
    table = table_of(saved(tmp_path, SAVED[how]))
    assert table.to_pydict() == VALUES
    assert table.schema.types == [pa.int64(), pa.large_string(), pa.float64(), pa.large_string()]


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        (CLEAN.encode("cp1252"), "line 2: .*encoding='cp1252'", {"encoding": "cp1252"}, VALUES),
        (CLEAN.encode("utf-16-le"), "encoding='utf-16-le'", {"encoding": "utf-16-le"}, VALUES),
        (
            "Al,2001\nBo,1999\n",
            "column_names",
            {"column_names": ["a", "b"]},
            {"a": ["Al", "Bo"], "b": [2001, 1999]},
        ),
        (BODY, "line 1: .*column_names", {"column_names": list(VALUES)}, VALUES),
        (CLEAN + "# end\n", "line 5: .*found 1.*comment=", {"comment": "#"}, VALUES),
        (
            "a;b\n1.234;x\n",
            "line 2: .*'1.234'.*decimal=",
            {"decimal": ","},
            {"a": [1234], "b": ["x"]},
        ),
        ('a\n7\n"1,234"\n', "line 3: .*'1,234'.*decimal=", {"decimal": "."}, {"a": [7, 1234]}),
        (
            "a,b;c\nx,y;z\n",
            "';' or by ','.*delimiter=",
            {"delimiter": ";"},
            {"a,b": ["x,y"], "c": ["z"]},
        ),
        (
            "T\na,b\nx,y\n",
            "line 1 or line 2.*header_line=",
            {"header_line": 2},
            {"a": ["x"], "b": ["y"]},
        ),
        ("10,20\n1,2\n", "header_line=1", {"header_line": 1}, {"10": [1], "20": [2]}),
        ('a\n"x" y\n', "line 2: .*quoting=False", {"quoting": False}, {"a": ['"x" y']}),
        ('a\nw\n"x\ny\n', "line 3: .*never closed", {"quoting": False}, {"a": ["w", '"x', "y"]}),
        (
            "a,a\n1,2\n",
            "named 'a'",
            {"column_names": ["a", "b"], "header_line": 1},
            {"a": [1], "b": [2]},
        ),
    ],
)
def test_an_unclear_file_names_the_option_that_settles_it(
    tmp_path, content, message, options, values
):
    path = saved(tmp_path, content)
    with pytest.raises(errors.DataError, match=rf"data\.csv.*{message}"):
        tl.open_dataset(path)
    assert table_of(path, **options).to_pydict() == values


@pytest.mark.parametrize(
    ("cells", "data_type", "values"),
    [
        ("0.1 1e-300 3", "double", [0.1, 1e-300, 3.0]),
        ("inf -Infinity 1.5", "double", [math.inf, -math.inf, 1.5]),
        ("1 9007199254740993 -9223372036854775808", "int64", [1, 2**53 + 1, -(2**63)]),
        ("1 18446744073709551615", "uint64", [1, 2**64 - 1]),
        ("+1 -2", "int64", [1, -2]),
        ("TRUE false NA", "bool", [True, False, None]),
        ("NA null", "null", [None, None]),
        *(
            (cells, "large_string", cells.split())
            for cells in (
                "1 18446744073709551616",
                "-1 9223372036854775808",
                "1 2 3 007",
                "+14155550123 +442079460000",
                "0x1F 1_000",
                "2024-01-02 2024-01-02T03:04:05",
                "192.168.100.200 110.100.100.100",
                "1 true",
            )
        ),
    ],
)
def test_types_come_from_all_cells_and_lose_nothing(
    tmp_path, monkeypatch, cells, data_type, values
):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*decimal mark")
        column = table_of(saved(tmp_path, "\n".join(["x", *cells.split()])))["x"]
    assert (str(column.type), column.to_pylist()) == (data_type, values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1 2 #DIV/0! 4", "line 4: .*'#DIV/0!' is not a number"),
        ("$1.50 $2", "line 2: .*'\\$1.50' is not a number"),
        ("0.5 9007199254740993", "float64 would change"),
        ("1.5 12e45678", "float64 would change"),
        ("1.5 1e-999", "float64 would change"),
        ("DE NA", "keeps 'NA' as text.*null_values"),
    ],
)
def test_numbers_that_stay_text_are_pointed_out(tmp_path, cells, message):
    path = saved(tmp_path, "\n".join(["x", *cells.split()]))
    with pytest.warns(UserWarning, match=message):
        assert table_of(path)["x"].to_pylist() == cells.split()
    assert table_of(path, text_columns=["x"])["x"].to_pylist() == cells.split()


def test_na_is_missing_in_text_where_it_is_so_among_numbers(tmp_path):
    path = saved(tmp_path, "n,land\nNA,NA\n1,DE\n-,-\n")
    assert table_of(path, comment="-").to_pydict() == {"n": [None, 1], "land": [None, "DE"]}
    assert table_of(path, comment="-", text_columns=["land"])["land"].to_pylist() == ["NA", "DE"]
    assert table_of(path, null_values=["NA", "-"])["land"].to_pylist() == [None, "DE", None]


def test_other_columns_settle_the_decimal_mark(tmp_path):
    assert table_of(saved(tmp_path, "a;b\n1.234;0,5\n")).to_pylist() == [{"a": 1234, "b": 0.5}]
    assert table_of(saved(tmp_path, 'a,b\n"1,234",0.5\n')).to_pylist() == [{"a": 1234, "b": 0.5}]
    assert table_of(saved(tmp_path, "a,b\n1.234,5\n")).to_pylist() == [{"a": 1.234, "b": 5}]
    with pytest.warns(UserWarning, match="'3,4'.*decimal="):
        assert table_of(saved(tmp_path, 'a,b\n0.5,"3,4"\n')).to_pylist() == [{"a": 0.5, "b": "3,4"}]


@pytest.mark.parametrize("delimiter", ";\t|")
@pytest.mark.parametrize("addresses", ["192.168.100.200 10.255.101.249", "192.168.001.010"])
def test_ip_addresses_are_not_thousands(tmp_path, delimiter, addresses):
    rows = [f"{address}{delimiter}0,5" for address in addresses.split()]
    path = saved(tmp_path, "\n".join([f"ip{delimiter}load", *rows, f"NA{delimiter}NA"]))
    expected = {"ip": [*addresses.split(), None], "load": [0.5] * len(rows) + [None]}
    with pytest.warns(UserWarning, match="'ip' is read as text.*IP addresses.*decimal=','"):
        assert table_of(path).to_pydict() == expected
    assert table_of(path, text_columns=["ip"], null_values=["NA"]).to_pydict() == expected
    with pytest.warns(UserWarning, match="'ip' is read as numbers.*IP addresses.*text_columns"):
        assert table_of(path, decimal=",")["ip"][0].as_py() == int(addresses[:15].replace(".", ""))


def test_ip_addresses_do_not_settle_the_decimal_mark(tmp_path):
    with pytest.raises(errors.DataError, match=r"'1\.234' could have decimals or thousands"):
        tl.open_dataset(saved(tmp_path, "ip;seconds\n192.168.100.200;1.234\n"))


@pytest.mark.parametrize(
    "cells",
    ["1.000.000.000", "192.168.100.256", "-192.168.100.200", "100.100.100", "192.168.100.200 7"],
)
def test_thousands_that_are_not_all_addresses_are_numbers(tmp_path, monkeypatch, cells):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 2)
    path = saved(tmp_path, "sum;unit\n" + "".join(f"{cell};EUR\n" for cell in cells.split()))
    assert table_of(path)["sum"].to_pylist() == list(map(int, cells.replace(".", "").split()))


def test_a_total_is_pointed_out(tmp_path):
    path = saved(tmp_path, "item,n\npen,1\nTotal,1\n")
    with pytest.warns(UserWarning, match="line 3: .*comment='Total'"):
        assert len(tl.open_dataset(path)) == 2
    assert len(tl.open_dataset(path, comment="Total")) == 1


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (",a\n0,x\n1,y\n", {"column_1": [0, 1], "a": ["x", "y"]}),
        ("0,1\n5,6\n", {"0": [5], "1": [6]}),
        ("land,2023\nDE,1\n", {"land": ["DE"], "2023": [1]}),
        ("a,b\n", {"a": [], "b": []}),
        ('a\n""\n x \n5" nail\n\ufeffy\n', {"a": [None, " x ", '5" nail', "\ufeffy"]}),
        ("a\n\ufeffy\n", {"a": ["\ufeffy"]}),
        ("a,tags\n1,x|y|z\n2,u|v|w\n", {"a": [1, 2], "tags": ["x|y|z", "u|v|w"]}),
    ],
)
def test_headers_and_cells_that_only_look_odd(tmp_path, content, values):
    assert table_of(saved(tmp_path, content)).to_pydict() == values


def test_blank_rows_can_be_kept(tmp_path):
    table = table_of(saved(tmp_path, "a,b\n,\n\n1,x\n"), skip_blank_lines=False)
    assert table.to_pydict() == {"a": [None, None, 1], "b": [None, None, "x"]}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_bad_row_is_reported_with_file_and_line(tmp_path, monkeypatch, ending, encoding):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 50)
    content = "Title\n\na,b\n" + '1,"x\ny"\n\n' * 40 + "1,2,3\n1,x\n"
    with pytest.raises(errors.DataError, match=r"data\.csv, line 124: expected 2 .* found 3"):
        tl.open_dataset(saved(tmp_path, content.replace("\n", ending).encode(encoding)))


def test_files_share_types_and_keep_their_own_layouts(tmp_path):
    saved(tmp_path, "a,b\n1,x\n", "day=1/part.csv")
    saved(tmp_path, "", "day=1/void.csv")
    saved(tmp_path, gzip.compress(b"b\ta\n7\t0.5\n"), "day=2/part.tsv.gz")
    assert table_of(tmp_path).to_pydict() == {"a": [1, 0.5], "b": ["x", "7"], "day": [1, 2]}
    saved(tmp_path, "a,c\n1,x\n", "day=3/part.csv")
    with pytest.raises(errors.DataError, match=r"day=3/part\.csv: it has the column 'c'"):
        tl.open_dataset(tmp_path)


def test_a_changed_file_is_noticed(tmp_path):
    before = tl.open_dataset(saved(tmp_path, "a\n1\n"))._source.format.fingerprint
    source = tl.open_dataset(saved(tmp_path, "a\n1\n", "copy.csv"))
    assert source._source.format.fingerprint == before
    changed = tl.open_dataset(saved(tmp_path, "a\n2\n", "copy.csv"))
    assert changed._source.format.fingerprint != before
    with pytest.raises(errors.StorageError, match=r"copy\.csv has changed"):
        source.take([0])


@pytest.mark.parametrize("row", ["x" * 3000, '"' + "x\n" * 3000], ids=["long", "unclosed"])
def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch, row):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 2000)
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 100)
    with pytest.raises(errors.LimitError, match="line 3: .*2,000 bytes"):
        tl.open_dataset(saved(tmp_path, f"a\nb\n{row}\nc\n"))


def test_the_search_for_a_header_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 2000)
    path = saved(tmp_path, '"a\n' + "b\n" * 100_000)
    with pytest.raises(errors.LimitError, match="line 1: .*2,000 bytes.*never closed"):
        tl.open_dataset(path)
    with pytest.raises(errors.LimitError, match="no header ends"):
        tl.open_dataset(path, header_line=1)


def test_a_sample_may_end_inside_a_quoted_cell(tmp_path):
    texts = [f"{n};x\n" * 9000 for n in range(9)]
    content = "n,text\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(texts))
    assert table_of(saved(tmp_path, content)).to_pydict() == {"n": list(range(9)), "text": texts}


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "ab"},
        {"encoding": "nope"},
        {"encoding": "base64"},
        {"encoding": "iso2022_jp"},
        {"decimal": ";"},
        {"header_line": 0},
        {"header_line": 9},
        {"null_values": "NA"},
        {"text_columns": ["nope"]},
        {"column_names": ["a", "a"]},
        {"sep": ";"},
    ],
    ids=str,
)
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises(tl.Error, match="|".join([*options, "nope", "iso2022"])):
        tl.open_dataset(saved(tmp_path, CLEAN), **options)


@settings(max_examples=300)
@given(st.text('a",\n\r ', max_size=14))
def test_records_end_where_pythons_reader_ends_them(text):
    text += '\n"\n"x\n'  # Whatever went before, no quote stays open.
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines)
    expected = [len("".join(lines[: reader.line_num])) for _ in reader]
    found = CsvSyntax().record_ends(text.encode()).tolist()
    assert found == expected or (found == expected[:-1] and expected[-1] == len(text))


PIECES = [*',;\t|"\n\r 01.-ea', "NA", "é", "\0", "\ufeff", "sep=", "true", "9" * 20, "\u2212"]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join).map(str.encode) | st.binary(),
    st.sampled_from([b"", b"a,b\n", b"a;b\n1;", b"x\n", codecs.BOM_UTF16_LE]),
    st.sampled_from([{}, {"header_line": 2}, {"skip_blank_lines": False}, {"strip_spaces": True}]),
)
def test_only_our_errors_come_out(tmp_path, content, start, options):
    warnings.simplefilter("ignore", UserWarning)  # A mark would lose to that of the module.
    try:
        source = tl.open_dataset(saved(tmp_path, start + content), **options)
    except tl.Error as error:
        assert "data.csv" in str(error)
    else:
        source.take(range(len(source))).validate(full=True)
