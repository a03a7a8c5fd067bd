"""A named RangeIndex, which pandas describes in metadata and does not store."""

import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

pd = pytest.importorskip("pandas", reason="pandas is not installed")
pytestmark = pytest.mark.filterwarnings("error")

FRAME = pd.DataFrame({"v": range(5)}, pd.RangeIndex(100, 90, -2, name="user"))
COLUMNS = {"v": [0, 1, 2, 3, 4], "user": [100, 98, 96, 94, 92]}


def columns_of(*arguments):
    return pa.table(tl.open_dataset(*arguments)).to_pydict()


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_a_file_gives_its_index_as_a_column(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    if suffix == "parquet":
        FRAME.to_parquet(path, row_group_size=2)
    else:
        with pa.ipc.new_file(path, (table := pa.table(FRAME)).schema) as writer:
            writer.write(table)
    source = pickle.loads(pickle.dumps(tl.open_dataset(path)))
    with pytest.warns(UserWarning, match="'user' is made from the range") as caught:
        assert pa.table(source).to_pydict() == COLUMNS
        assert source.take([4, 1]).to_pandas().index.tolist() == [92, 98]
        assert columns_of(path, ["user"]) == {"user": COLUMNS["user"]}
    assert len(caught) == 2
    tl.write_batches(tmp_path / "copy", tl.open_dataset(path, ["v"]))
    assert columns_of(tmp_path / "copy") == {"v": COLUMNS["v"]}


def test_files_agree_whether_they_store_the_index_or_describe_it(tmp_path):
    FRAME[:2].to_parquet(tmp_path / "a.parquet")
    FRAME[2:3].to_parquet(tmp_path / "b.parquet", index=True)
    FRAME[3:].to_parquet(tmp_path / "c.parquet")
    with pytest.warns(UserWarning, match="'user' is made from the range"):
        assert columns_of(tmp_path) == COLUMNS


def test_an_index_that_some_files_lack_is_left_out(tmp_path):
    FRAME[:2].to_parquet(tmp_path / "a.parquet")
    FRAME[2:].reset_index(drop=True).to_parquet(tmp_path / "b.parquet")
    with pytest.warns(UserWarning, match="'user' is left out"):
        assert columns_of(tmp_path) == {"v": COLUMNS["v"]}


def test_frames_are_written_with_their_index(tmp_path):
    tl.write_batches(tmp_path, [FRAME[:2], FRAME[2:4]])
    tl.write_batches(tmp_path, FRAME[4:], mode="append")
    assert columns_of(tmp_path) == COLUMNS


def test_an_index_that_is_no_data_adds_no_column(tmp_path):
    repeated = FRAME.assign(user=COLUMNS["user"])
    for name, frame in {"unnamed": FRAME.rename_axis(None), "repeated": repeated}.items():
        frame.to_parquet(tmp_path / f"{name}.parquet")
        tl.write_batches(tmp_path / name, frame)
        for given in (tmp_path / f"{name}.parquet", tmp_path / name, pa.table(frame)):
            assert list(columns_of(given)) == list(frame.columns)


def test_a_range_that_may_not_fit_the_rows_is_named(tmp_path):
    table = pa.table(FRAME).sort_by([("v", "descending")])
    pq.write_table(table[:2], tmp_path / "cut.parquet")
    pq.write_table(table, tmp_path / "sorted.parquet")
    for take in (
        lambda: columns_of(tmp_path / "sorted.parquet"),
        lambda: tl.open_dataset(table),
        lambda: tl.open_dataset(tmp_path / "cut.parquet"),
        lambda: tl.write_batches(tmp_path / "data", table),
        lambda: tl.write_tfrecord(tmp_path / "data.tfrecord", table),
    ):
        with pytest.warns(UserWarning, match="'user'.*preserve_index=True"):
            take()
    assert list(columns_of(table.replace_schema_metadata())) == ["v"]


@pytest.mark.parametrize("text", ["{", "[]", '{"index_columns": [{"start": "a"}]}'])
def test_other_metadata_under_the_key_is_left_alone(text):
    assert columns_of(pa.table({"v": [1]}, metadata={"pandas": text})) == {"v": [1]}
