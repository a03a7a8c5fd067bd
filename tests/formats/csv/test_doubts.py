"""Files that can be read in two ways warn, and either option settles it. Clean ones do not."""

import warnings

import pytest

import tfxio_lite as tl
from tests.formats.text_samples import saved, table_of
from tfxio_lite import errors
from tfxio_lite.cli.main import main
from tfxio_lite.formats import text_files

pytestmark = pytest.mark.filterwarnings("error")

TAGS = 'word\ttag\nHe\tO\n"\tO\nRome\tLOC\n\nfell\tO\n"\tO\n!\tO\n'


@pytest.mark.parametrize("extent_bytes", [5, 1 << 20])
@pytest.mark.parametrize(
    ("content", "lines", "rows"),
    [
        (TAGS, (3, 7), 6),
        (TAGS.replace("\n", "\r\n"), (3, 7), 6),
        (TAGS.replace("\t", ","), (3, 7), 6),
        ('n\ttext\n1\t"Well, no\n2\tfine\n3\ta nail of 5"', (2, 4), 3),
        ('n,town\n1,Bern\n2,"\n3,"', (3, 4), 3),
        ('n, town\n1, Bern\n2, "\n3, "\n', (3, 4), 3),
        ('word\nHe\n"\nfell\n"\n', (3, 5), 4),
    ],
)
def test_quotes_that_swallow_rows(tmp_path, monkeypatch, extent_bytes, content, lines, rows):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", extent_bytes)
    path = saved(tmp_path, content)
    with pytest.warns(UserWarning, match="line {}: .*line {}.*quoting=False".format(*lines)):
        swallowed = table_of(path)
    assert table_of(path, quoting=True) == swallowed
    assert len(table_of(path, quoting=False)) == rows > len(swallowed)


def test_quotes_in_different_columns_name_the_option_too(tmp_path):
    with pytest.raises(errors.DataError, match="line 2: expected 2 .*quoting=False"):
        tl.open_dataset(saved(tmp_path, 'a\tb\n"x\t1\ny\t2"\nz\t3\n'), format="tsv")


@pytest.mark.parametrize(
    "content",
    [
        'n,text\n1,"one\ntwo"\n2,x\n',
        'n,address\n1,"5 High St\nLeeds,UK"\n',
        'name,address\nAl,"5 High St\nLeeds, UK"\n',
        'text,mood\n"Dear Al,\nthanks",glad\n',
        'name\tcode\nf\t"def f():\n\tpass"\n',
        'n,note\n1,"see\nbelow"\n2,5\n3,7\n',
        'text\n"one\ntwo"\n',
        'n,text\n1,"one\n\n"\n',
    ],
)
def test_real_cells_of_several_lines_are_quiet(tmp_path, content):
    cells = table_of(saved(tmp_path, content)).to_pylist()[0].values()
    assert content.split('"')[1] in cells


@pytest.mark.parametrize(
    ("content", "evidence"),
    [
        ("good film,pos\ndull,neg\nfine,pos\n", "'pos' recurs"),
        ("good film, pos\ndull, neg\nfine, pos\n", "'pos' recurs"),
        ("".join(f"{chr(0x4E00 + n)},{'ab'[n < 200]}\n" for n in range(400)), "'b' recurs"),
        ("".join(f"{chr(0x4E00 + n)},{chr(0x4E00 + n // 3)}x\n" for n in range(2100)), "x' recurs"),
        ("blog,pos\n" + "web,pos\napp,neg\n" * 20, "'pos' recurs"),
        ("cat,true\ndog,false\ncat,true\n", "all of its cells recur"),
        ("2024-01-31,rain\n2024-02-01,sun\n", "'2024-01-31' looks like"),
        ("img_9.png,cat\nimg_10.png,dog\n", "'img_9.png' looks like"),
        ("NA,cat\n1.5,dog\n", "'NA' looks like"),
    ],
    ids=lambda text: text[:20],
)
def test_a_first_row_that_may_be_data(tmp_path, monkeypatch, content, evidence):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", 500)
    path, rows = saved(tmp_path, content), content.count("\n")
    with pytest.warns(UserWarning, match=f"line 1: .*{evidence}.*column_names.*header_line=1"):
        tl.open_dataset(path)
    assert len(table_of(path, column_names=["a", "b"])) == rows
    assert len(table_of(path, header_line=1)) == rows - 1


@pytest.mark.parametrize(
    "content",
    [
        "word,count\nword,5\nof,7\n",
        "word,tag\nword,NOUN\n" + "of,ADP\nmouth,NOUN\n" * 20,
        "word\nword\n" + "".join(f"{chr(0x4E00 + n)}\n" for n in range(2000)),
        "text1,text2\nroom 1,room 2\n",
    ],
    ids=lambda text: text[:12],
)
def test_real_headers_are_quiet(tmp_path, content):
    assert len(table_of(saved(tmp_path, content))) == content.count("\n") - 1


def test_files_without_headers_name_the_option(tmp_path):
    saved(tmp_path, "good,pos\n", "a.csv")
    saved(tmp_path, "dull,neg\n", "b.csv")
    with pytest.raises(errors.DataError, match="column_names"):
        tl.open_dataset(tmp_path)


def column_of(tmp_path, cells, **options):
    content = "n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells.split("|")))
    return table_of(saved(tmp_path, content), **options)["x"].to_pylist()


@pytest.mark.parametrize("extent_bytes", [2, 1 << 20])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("(5)|(7)", [-5, -7]),
        ("2.5|(1,234.50)|( 3 )|-1", [2.5, -1234.5, -3, -1]),
        ("(1.234,50)|2,5", [-1234.5, 2.5]),
        ("12-|3", [-12, 3]),
    ],
)
def test_negative_numbers_of_accounts(tmp_path, monkeypatch, extent_bytes, cells, values):
    monkeypatch.setattr(text_files, "EXTENT_BYTES", extent_bytes)
    with pytest.warns(UserWarning, match="line [23]: column 'x'.*accounting=True"):
        assert column_of(tmp_path, cells) == cells.split("|")
    assert column_of(tmp_path, f"{cells}|NA|", accounting=True) == [*values, None, None]
    assert column_of(tmp_path, cells, text_columns=["x"], accounting=True) == cells.split("|")


@pytest.mark.parametrize("options", [{}, {"accounting": True}], ids=str)
@pytest.mark.parametrize(
    "cells", ["(a)|(b)|c-", "(1, 2)|(3, 4)", "-|?", "2024-01-02|2024-01-02T03:04+01:00|03:04Z"]
)
def test_other_text_is_quiet_and_stays_as_written(tmp_path, cells, options):
    assert column_of(tmp_path, cells, **options) == cells.split("|")


@pytest.mark.parametrize("cells", ["?|?|1", "-|-|1", "#REF!|#DIV/0!|1", "($5)|($7)"])
def test_numbers_among_placeholders_or_signs_are_pointed_out(tmp_path, cells):
    with pytest.warns(UserWarning, match="line 2: column 'x' is read as text"):
        column_of(tmp_path, cells)


def test_spaced_thousands_and_years_in_brackets_are_quiet(tmp_path):
    assert column_of(tmp_path, "331 900 000|125 700 000") == [331900000, 125700000]
    assert column_of(tmp_path, "(2009)|(1984)") == ["(2009)", "(1984)"]


def test_stray_quotes_in_a_file_of_one_column(tmp_path):
    path = saved(tmp_path, 'text\n"he said\nfine\nsize 5"\nx\n', "a.csv")
    with pytest.warns(UserWarning, match="line 2: .*line 4.*quoting=False"):
        table_of(path)
    assert len(table_of(path, quoting=False)) == 4
    assert len(table_of(saved(tmp_path, 'text\n"one\ntwo"\n"a ""b"""\n', "b.csv"))) == 2


def test_files_that_share_a_first_row_of_data(tmp_path):
    for name in ("a.csv", "b.csv"):
        saved(tmp_path, "good,pos\ndull,neg\nfine,pos\n", name)
    with pytest.warns(UserWarning, match="a.csv, line 1: .*'pos' recurs"):
        tl.open_dataset(tmp_path)


def test_the_command_names_and_takes_the_flags(tmp_path, capsys):
    path = str(saved(tmp_path, 'word\tn\n"\t(1)\nof\t2\n"\t(3)\n'))
    with warnings.catch_warnings(action="always"):
        assert main(["head", path]) == 0
    warned = capsys.readouterr().err
    assert "--no-quoting" in warned and "--accounting" in warned
    assert main(["head", path, "--json", "--no-quoting", "--accounting"]) == 0
    printed = capsys.readouterr()
    assert (printed.err, printed.out.count("\n")) == ("", 3) and "-3" in printed.out
