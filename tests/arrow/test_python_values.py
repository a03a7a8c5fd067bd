"""Python's and pandas' objects keep their values on every way in, or are refused."""

import datetime
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import DataError

pd = pytest.importorskip("pandas", reason="pandas is not installed")
pytestmark = pytest.mark.filterwarnings("error")

NAN = float("nan")
DAY = datetime.date(2024, 5, 6)
NAIVE = datetime.datetime(2024, 5, 6, 7, 8)
IN_UTC = NAIVE.replace(tzinfo=datetime.UTC)
FINE = pd.Timestamp("2024-05-06 07:08:09.000000123")


def frame_of(cells):
    return pd.DataFrame({"x": pd.Series(cells, dtype=object)})


@pytest.fixture(params=["dict", "iterator", "frame", "written frame"])
def read(request, tmp_path):
    """Return a function from a column's cells to the values that a source gives."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def written(cells):
        tl.write_batches(folder := next(folders), frame_of(cells))
        return folder

    given = {
        "dict": lambda cells: {"x": cells},
        "iterator": lambda cells: {"x": iter(cells)},
        "frame": frame_of,
        "written frame": written,
    }[request.param]
    return lambda cells: pa.table(tl.open_dataset(given(cells)))["x"].to_pylist()


def test_times_keep_their_values(read):
    elsewhere = NAIVE.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=2)))
    for cells in (
        [NAIVE, None, FINE],
        [IN_UTC, FINE.tz_localize("Europe/Oslo")],
        [IN_UTC, elsewhere],
        [datetime.timedelta(1), pd.Timedelta(123), pd.Timedelta(-1)],
        [[NAIVE], None, [], [None, FINE]],
        [{"at": [FINE], "n": 1}, None, {"at": None, "n": 2}],
        [[{"at": NAIVE}, None], [{"at": FINE}]],
    ):
        assert read(cells) == cells
    assert read([DAY, pd.NaT]) == [DAY, None]


def test_times_of_no_one_type_are_refused(read):
    for cells, message in (
        ([DAY, NAIVE], "mixes dates and datetimes"),
        ([[DAY], [NAIVE]], "mixes dates and datetimes"),
        ([{"at": DAY}, {"at": NAIVE}], "mixes dates and datetimes"),
        ([NAIVE, DAY], ""),
        ([NAIVE, 5], "mixes datetimes and numbers"),
        ([datetime.timedelta(1), 5], "mixes durations and numbers"),
        ([NAIVE, IN_UTC], "with and without a time zone"),
        ([IN_UTC, None, NAIVE], "with and without a time zone"),
        ([IN_UTC.timetz()], "times of day with a time zone"),
        ([datetime.datetime.max, FINE], "no type that holds all"),
        ([np.ma.array([1, 2], mask=[False, True])], "masked"),
    ):
        with pytest.raises(DataError, match=f"column '?x.*{message}"):
            read(cells)


def test_nan_inside_a_vector_is_a_value(read):
    for cells in ([[1.0, NAN], None, [None]], [[NAN]], [[[NAN], []]], [{"v": [NAN, 2.0]}, None]):
        assert repr(read(cells)) == repr(cells)
    assert repr(read([[1, NAN]])) == repr(read([np.float32([1, NAN])])) == "[[1.0, nan]]"


def test_what_pandas_calls_missing_stays_null():
    def read(cells):
        return repr(pa.table(tl.open_dataset(frame_of(cells)))["x"].to_pylist())

    assert read([[NAN], NAN, pd.NA]) == "[[nan], None, None]"
    assert read([[[NAN, pd.NA, None]], NAN]) == "[[[nan, None, None]], None]"
    assert read([["a", NAN]]) == "[['a', None]]"
    assert read([{"score": NAN}, {"score": 1.0}]) == "[{'score': None}, {'score': 1.0}]"


def test_types_are_widened_only_where_values_need_it():
    vectors = [np.float32([1, NAN])]
    frame = frame_of([pd.Timestamp(NAIVE).as_unit("ns")]).assign(v=vectors)
    types = pa.table(tl.open_dataset(frame)).schema.types
    assert types == [pa.timestamp("us"), pa.list_(pa.float32())]


def test_an_index_and_categories_are_checked_too(tmp_path):
    mixed = pd.Index([DAY, NAIVE], dtype=object, name="x")
    for frame in (pd.DataFrame({"n": [1, 2]}, mixed), pd.DataFrame({"x": pd.Categorical(mixed)})):
        for take in (tl.open_dataset, lambda frame: tl.write_batches(tmp_path / "data", frame)):
            with pytest.raises(DataError, match="column 'x' mixes dates and datetimes"):
                take(frame)


def test_arrays_of_times_in_a_dict():
    steps = tl.open_dataset({"x": np.array([3], "m8[10s]")})
    assert pa.table(steps)["x"].to_pylist() == [datetime.timedelta(seconds=30)]
    pl = pytest.importorskip("polars", reason="Polars is not installed")
    series = pl.Series(np.array([FINE.to_datetime64()]))
    assert pa.table(tl.open_dataset({"x": series}))["x"].to_pylist() == [FINE]


def test_nanoseconds_in_int96_are_not_cut_silently(tmp_path):
    def saved(name, cells, data_type):
        table = pa.table({"x": pa.array(cells, data_type)})
        pq.write_table(table, tmp_path / name, use_deprecated_int96_timestamps=True)
        return tmp_path / name

    nanos = pa.timestamp("ns")
    for path in (saved("flat", [None, FINE], nanos), saved("lists", [[FINE]], pa.list_(nanos))):
        with pytest.warns(UserWarning, match="column 'x'.*nanoseconds"):
            tl.open_dataset(path).take([0])
    cells = [datetime.datetime.max, None, NAIVE, datetime.datetime(1500, 1, 1)]
    coarse = tl.open_dataset(saved("coarse", cells, pa.timestamp("us")))
    assert pa.table(coarse)["x"].to_pylist() == cells
