import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.formats.text_samples import saved, table_of
from tests.tfxio.contract import SourceContract
from tfxio_lite import errors

VALUES = {"n": [1, 2, 3], "word": ["a", None, "c"]}
TABLE = pa.table(VALUES)


@pytest.fixture(scope="module")
def pd():
    return pytest.importorskip("pandas", reason="pandas is not installed")


@pytest.fixture(scope="module")
def pl():
    return pytest.importorskip("polars", reason="Polars is not installed")


def test_whatever_pyarrow_holds():
    import pyarrow.dataset

    views = TABLE.cast(pa.schema({"n": pa.int64(), "word": pa.string_view()}))
    kinds = (TABLE.to_batches()[0], TABLE.to_reader(1), pyarrow.dataset.dataset(TABLE), views)
    for data in (*kinds, VALUES):
        source = tl.open_dataset(data)
        assert [source.take([0, 1, 2]).to_pydict() for _ in range(2)] == [VALUES] * 2


def test_a_dict_of_arrays_is_copied_exactly():
    images, names = np.arange(12, dtype=np.uint8).reshape(2, 3, 2), np.array([b"a\0b", b"c"])
    source, expected = tl.open_dataset({"image": images, "name": names}), images.copy()
    images[:] = 0
    tensors = tl.from_arrow(source.take([0, 1]), "numpy")
    np.testing.assert_array_equal(tensors["image"], expected, strict=True)
    assert tensors["name"].tolist() == [b"a\0b", b"c"]


def test_pandas_missing_values_categories_and_names(pd):
    frame = pd.DataFrame(
        {
            "x": [0.5, np.nan],
            "n": pd.array([2**53 + 1, None], "Int64"),
            "kind": pd.Categorical(["u", None]),
            7: [np.arange(2), None],
        }
    )
    source = tl.open_dataset(frame)
    frame.iloc[0, 0] = 9
    assert source.take([0, 1]).to_pylist() == [
        {"x": 0.5, "n": 2**53 + 1, "kind": "u", "7": [0, 1]},
        {"x": None, "n": None, "kind": None, "7": None},
    ]
    assert table_of(frame["n"]).column_names == ["n"]


def test_a_pandas_index_is_kept_unless_it_is_row_numbers(pd):
    frame = pd.DataFrame(VALUES)
    assert table_of(frame.iloc[[2, 0, 1]]).column_names == ["n", "word"]
    assert table_of(frame.set_index("n")).to_pydict() == VALUES
    assert table_of(frame.set_index("n", drop=False)).to_pydict() == VALUES
    assert table_of(frame.set_index(["n", "word"])).to_pydict() == VALUES
    assert table_of(frame.set_axis(list("xyz"))).to_pydict() == {"index": list("xyz"), **VALUES}


def test_a_column_without_one_type_is_named(pd):
    with pytest.raises(errors.DataError, match="column 'mixed'"):
        tl.open_dataset(pd.DataFrame({"fine": [1, 2], "mixed": [1, "x"]}))
    with pytest.raises(errors.DataError, match="two columns are named 'a'"):
        tl.open_dataset(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_polars_keeps_nan_apart_from_null(pl):
    frame = pl.DataFrame({"x": [float("nan"), None], "n": [1, 2]})
    assert repr(table_of(frame["x"]).to_pydict()) == "{'x': [nan, None]}"
    assert table_of(frame.lazy().filter(pl.col("n") > 1)).to_pylist() == [{"x": None, "n": 2}]


def test_a_table_takes_no_file_options():
    with pytest.raises(errors.ArgumentError, match="'format'"):
        tl.open_dataset(TABLE, format="csv")


def test_polars_and_duckdb_read_a_source(pl, tmp_path):
    duckdb = pytest.importorskip("duckdb", reason="DuckDB is not installed")
    source = tl.open_dataset(saved(tmp_path, "n,word\n1,a\n2,\n3,c\n"))
    assert pl.DataFrame(source).to_dict(as_series=False) == VALUES
    with duckdb.connect() as database:
        assert database.sql("select sum(n), count(word) from source").fetchall() == [(6, 2)]
        assert table_of(database.sql("select * from source")).to_pydict() == VALUES


class TestFrames(SourceContract):
    @pytest.fixture(scope="class", params=["pandas", "polars"])
    @staticmethod
    def source(request):
        columns = {
            "word": ["a", None, "a longer text than a view holds", ""],
            "xs": [["p"], []] * 2,
        }
        if request.param == "pandas":
            pd = request.getfixturevalue("pd")
            return tl.open_dataset(pd.DataFrame({**columns, "kind": pd.Categorical(list("uvvu"))}))
        pl = request.getfixturevalue("pl")
        kind = pl.Series(list("uvvu"), dtype=pl.Categorical)
        return tl.open_dataset(pl.DataFrame({**columns, "kind": kind}))
