"""Folders whose files were written over time, and what lies beside them."""

import datetime
import json
import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError, CorruptionError, DataError, SpecMismatchError

each_format = pytest.mark.parametrize("extension", ["parquet", "arrow"])
MOMENT = datetime.datetime(2024, 5, 6)


def save(folder, *tables, extension="parquet"):
    folder.mkdir(exist_ok=True)
    write = pq.write_table if extension == "parquet" else feather.write_feather
    for name, table in zip("abcdef", tables, strict=False):
        write(pa.table(table), folder / f"{name}.{extension}")
    return folder


def columns(source):
    table = pa.table(source)
    table.validate(full=True)
    return table.to_pydict()


def batch(source):
    return next(iter(tl.Loader(source, 100, framework="numpy")))


@each_format
def test_a_column_that_some_files_lack_is_null_there(tmp_path, extension):
    tables = {"id": [1]}, {"score": [5], "id": [2]}, {"id": [3], "tags": [["a"]]}
    source = tl.open_dataset(save(tmp_path, *tables, extension=extension))
    expected = {"id": [1, 2, 3], "score": [None, 5, None], "tags": [None, None, ["a"]]}
    assert columns(source) == columns(pickle.loads(pickle.dumps(source))) == expected
    assert source.take([2, 1])["score"].to_pylist() == [None, 5]
    assert batch(source)["id"].tolist() == [1, 2, 3]
    assert batch(source)["score"].indices.tolist() == [[1, 0]]
    assert batch(tl.open_dataset(tmp_path, ["score"], {"score": 0}))["score"].tolist() == [0, 5, 0]


def test_datasets_of_ours_with_an_added_tensor(tmp_path):
    tl.write_batches(tmp_path / "in/a", {"id": np.arange(2)})
    tl.write_batches(tmp_path / "in/b", {"id": np.arange(2, 3), "v": np.ones((1, 2), np.float32)})
    tl.write_batches(tmp_path / "copy", tl.open_dataset(tmp_path / "in"))
    for name in ("in", "copy"):
        filled = batch(tl.open_dataset(tmp_path / name, defaults={"v": 0}))
        assert filled["v"].tolist() == [[0, 0], [0, 0], [1, 1]]
        with pytest.raises(DataError, match="defaults="):
            batch(tl.open_dataset(tmp_path / name))


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        (pa.array([1], "int32"), pa.array([2**40]), pa.int64()),
        (pa.array([255], "uint8"), pa.array([-1], "int8"), pa.int16()),
        (pa.array([2**31 - 1], "int32"), pa.array([0.5], "float32"), pa.float64()),
        (pa.array([0.1]), pa.array([0.1], "float32"), pa.float64()),
        (pa.array([Decimal("1.25")]), pa.array([Decimal("100.5")]), pa.decimal128(5, 2)),
        (pa.array([MOMENT], "timestamp[ms]"), pa.array([MOMENT]), pa.timestamp("us")),
        (pa.array([None]), pa.array(["a"]), pa.string()),
        (pa.array([None], "float64"), pa.array(["a"]), pa.string()),
        (pa.array([7], "int32"), pa.array([None], "float64"), pa.int32()),
        (pa.array([2**62 + 1]), pa.array([3.0, None]), pa.int64()),  # As pandas has a null.
        (pa.array([[]]), pa.array([[1]]), pa.large_list(pa.int64())),
        (
            pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
            pa.array([[3, 400]], pa.list_(pa.int16(), 2)),
            pa.list_(pa.int16(), 2),
        ),
    ],
    ids=lambda each: str(getattr(each, "type", each)),
)
def test_a_column_is_widened_without_loss(tmp_path, first, second, common):
    source = tl.open_dataset(save(tmp_path, {"x": first}, {"x": second}))
    assert source.schema.field("x").type == common
    assert columns(source) == {"x": first.to_pylist() + second.to_pylist()}


def test_datasets_of_ours_with_a_widened_tensor(tmp_path):
    tl.write_batches(tmp_path / "a", {"v": np.ones((1, 2), np.int32)})
    tl.write_batches(tmp_path / "b", {"v": np.full((1, 2), 2**40)})
    expected = np.array([[1, 1], [2**40, 2**40]])
    np.testing.assert_array_equal(batch(tl.open_dataset(tmp_path))["v"], expected, strict=True)
    tl.write_batches(tmp_path / "c", {"v": np.ones((1, 3), np.int8)})
    with pytest.raises(DataError, match=r"c/part.*column 'v' holds dense .*3\]"):
        tl.open_dataset(tmp_path)


def test_a_struct_gains_a_field(tmp_path):
    save(tmp_path, {"m": [[{"a": 1, "b": None}], None]}, {"m": [[{"c": 2.5, "b": "x", "a": 3}]]})
    rows = [[{"a": 1, "b": None, "c": None}], None, [{"a": 3, "b": "x", "c": 2.5}]]
    assert columns(tl.open_dataset(tmp_path)) == {"m": rows}


@each_format
@pytest.mark.parametrize(
    "other", [[0.5], ["1"], [True], [[1]], [None, "1"], pa.array([1], "uint64"), [MOMENT]], ids=str
)
def test_a_true_conflict_names_both_files_and_spares_the_other_columns(tmp_path, other, extension):
    last = {"id": [3] * len(other), "x": other}
    save(tmp_path, {"id": [1]}, {"id": [2], "x": [2**62]}, last, extension=extension)
    message = rf"c.{extension}: column 'x' is .*, not int64, unlike in .*b.{extension}.*columns="
    with pytest.raises(DataError, match=message):
        tl.open_dataset(tmp_path)
    assert columns(tl.open_dataset(tmp_path, ["id"])) == {"id": [1, 2, *last["id"]]}


def test_a_time_past_the_range_of_the_finer_unit_is_named(tmp_path):
    far = pa.array([datetime.datetime(9999, 1, 1)], "timestamp[ms]")
    save(tmp_path, {"at": far}, {"at": pa.array([MOMENT], "timestamp[ns]")})
    with pytest.raises(DataError, match="a.parquet: column 'at' does not fit timestamp"):
        batch(tl.open_dataset(tmp_path))


def test_the_index_that_pandas_leaves_in_some_files(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"v": [1, 2, 3, 4]})
    frame.iloc[[3, 0, 1]].to_parquet(tmp_path / "a.parquet")
    assert tl.open_dataset(tmp_path).schema.names == ["v", "__index_level_0__"]
    frame.to_parquet(tmp_path / "b.parquet")
    assert columns(tl.open_dataset(tmp_path)) == {"v": [4, 1, 2, 1, 2, 3, 4]}
    assert list(tl.open_dataset(tmp_path).to_pandas()) == ["v"]


def test_a_csv_file_gains_a_column(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "b.csv").write_text("score,id\n5,2\n")
    assert columns(tl.open_dataset(tmp_path)) == {"id": [1, 2], "score": [None, 5]}
    assert batch(tl.open_dataset(tmp_path))["score"].indices.tolist() == [[1, 0]]
    (tmp_path / "c.csv").write_text("id,Score\n3,6\n")
    with pytest.raises(DataError, match="c.csv: it has the column 'Score', which .*b.csv lacks"):
        tl.open_dataset(tmp_path)


@pytest.mark.parametrize("format", ["parquet", "arrow", "csv", "jsonl", "tfrecord"])
def test_format_picks_its_files_among_sidecars(tmp_path, format):
    for number, extension in enumerate(["parquet", "arrow"]):
        save(tmp_path, {"id": [number]}, extension=extension)
    (tmp_path / "a.csv").write_text("id\n2\n")
    (tmp_path / "a.jsonl").write_text('{"id": 3}\n')
    tl.write_tfrecord(tmp_path / "a.tfrecord-00000-of-00001", pa.table({"id": [4]}))
    for name in ("README.md", "LICENSE", "dataset_info.json", "plot.png", "a.parquet.sha256"):
        (tmp_path / name).write_text('{"id": 9}')
    expected = ["parquet", "arrow", "csv", "jsonl", "tfrecord"].index(format)
    for path in (tmp_path, tmp_path / "*"):
        assert batch(tl.open_dataset(path, None, {"id": -1}, format=format))["id"] == [expected]
    with pytest.raises(ArgumentError, match="several formats.*format="):
        tl.open_dataset(tmp_path)


def test_data_is_never_taken_for_a_sidecar(tmp_path):
    save(tmp_path, {"id": [1]})
    pq.write_table(pa.table({"id": [2]}), tmp_path / "b.csv")
    (tmp_path / "notes.txt").write_text("hello")
    pq.write_table(pa.table({"id": [3]}), tmp_path / "part-3")
    assert columns(tl.open_dataset(tmp_path, format="parquet")) == {"id": [1, 2, 3]}
    with pytest.raises(CorruptionError, match="notes.txt"):
        tl.open_dataset([tmp_path / "a.parquet", tmp_path / "notes.txt"], format="parquet")
    (tmp_path / "part-3").write_bytes(b"")
    with pytest.raises(CorruptionError, match="part-3"):
        tl.open_dataset(tmp_path, format="parquet")


def labelled(names, nested=False):
    """A row of the first class, as Hugging Face describes it."""
    feature, cell = {"_type": "ClassLabel", "names": names}, 0
    if nested:
        feature, cell = {"kind": {"_type": "List", "feature": feature}}, {"kind": [0]}
    note = json.dumps({"info": {"features": {"label": feature}}})
    return pa.table({"label": [cell]}, metadata={"huggingface": note})


@pytest.mark.parametrize(("nested", "name"), [(False, "label"), (True, "label.kind")])
def test_class_names_that_differ_are_not_joined(tmp_path, nested, name):
    one, other = labelled(["neg", "pos"], nested), labelled(["pos", "neg"], nested)
    bare = one.replace_schema_metadata()
    message = f"'{name}' has other class names: 0 is 'pos', not 'neg'"
    with pytest.raises(DataError, match=f"c.parquet: column {message}, unlike in .*b.parquet"):
        tl.open_dataset(save(tmp_path / "files", bare, one, other))
    sources = [tl.open_dataset(table) for table in (bare, one, other)]
    for join in (tl.concat_sources, tl.mix_sources):
        with pytest.raises(ArgumentError, match=f"Source 2 .* source 1: column {message}"):
            join(sources)
    for folder, rows in (("a", sources[1]), ("b", sources[2]), ("c", one)):
        tl.write_batches(tmp_path / "ours" / folder, rows)
    with pytest.raises(DataError, match=message):
        tl.open_dataset([tmp_path / "ours/a", tmp_path / "ours/b"])
    for folder in (tmp_path / "ours/a", tmp_path / "ours/c"):
        for rows in (other, sources[2]):
            with pytest.raises(SpecMismatchError, match=message):
                tl.write_batches(folder, rows, mode="append")
        tl.write_batches(folder, one, mode="append")
        kept = tl.open_dataset(folder)
        assert (len(kept), kept.class_names) == (2, {name: ["neg", "pos"]})
    with pytest.raises(SpecMismatchError, match=message):
        tl.write_batches(tmp_path / "both", [one, other])


@pytest.mark.parametrize(("nested", "name"), [(False, "label"), (True, "label.kind")])
def test_class_names_are_kept_only_if_all_rows_have_them(tmp_path, nested, name):
    one = labelled(["neg", "pos"], nested)
    for folder, other, names in (
        ("same", one, {name: ["neg", "pos"]}),
        ("bare", one.replace_schema_metadata(), {}),
    ):
        assert tl.open_dataset(save(tmp_path / folder, one, other)).class_names == names
        assert tl.concat_sources(tl.open_dataset(one), tl.open_dataset(other)).class_names == names


def test_labels_that_were_renumbered_are_joined():
    one, other = (tl.open_dataset(labelled(names)) for names in (["neg", "pos"], ["pos", "neg"]))
    renumbered = other.map(lambda rows: {"label": 1 - rows["label"]})
    assert batch(tl.concat_sources(one, renumbered))["label"].tolist() == [0, 1]
    assert tl.open_dataset(pa.table(renumbered)).class_names == {}


def test_whole_floats_join_integers_of_several_widths(tmp_path):
    tables = {"n": pa.array([1], "int32")}, {"n": [2**60 + 1]}, {"n": [3.0, None]}
    assert columns(tl.open_dataset(save(tmp_path, *tables))) == {"n": [1, 2**60 + 1, 3, None]}


def test_a_conflict_inside_a_struct_names_its_field(tmp_path):
    tables = ({"user": [[{"age": 1, "at": {"zip": code}}]]} for code in (1, "a"))
    with pytest.raises(DataError, match="b.parquet: the field 'at.zip' of column 'user' is string"):
        tl.open_dataset(save(tmp_path, *tables))
