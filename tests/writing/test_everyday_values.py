"""A value gives the same tensor from examples, from batches and from a table."""

import dataclasses
import datetime as dt
import decimal
import enum
import pathlib
import uuid

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.metadata.meanings import meaning_of
from tfxio_lite.writing.inputs import examples as example_inputs

D = decimal.Decimal
NOON = dt.datetime(1970, 1, 2, 12)
NOON_US = 36 * 3600 * 10**6
OSLO = dt.timezone(dt.timedelta(hours=1))


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Size(enum.Enum):
    SMALL = 1


@dataclasses.dataclass
class Turn:
    role: Colour
    weight: float


def tensors_of(data, **options):
    source = tl.open_dataset(data, **options)
    batch = next(iter(tl.Loader(source, 100, framework="numpy")))
    return {name: listed(tensor) for name, tensor in batch.items()}


def listed(tensor):
    if isinstance(tensor, dict):
        return {name: listed(inner) for name, inner in tensor.items()}
    if hasattr(tensor, "dense_shape"):
        return tensor.indices.tolist(), tensor.values.tolist(), tensor.dense_shape.tolist()
    return tensor.to_list() if hasattr(tensor, "row_splits") else tensor.tolist()


def objects(cells):
    return np.fromiter(cells, object)


def write(way, path, cells, **options):
    ids = np.arange(len(cells))
    if way == "examples":
        rows = ({"id": n, "x": cell} for n, cell in enumerate(cells))
        return tl.write_examples(path, rows, **options)
    if way == "lists":
        return tl.write_batches(path, {"id": ids, "x": cells}, **options)
    if way == "objects":
        return tl.write_batches(path, {"id": ids, "x": objects(cells)}, **options)
    frame = pytest.importorskip("pandas").DataFrame({"id": ids})
    frame["x"] = frame["id"].astype(object)
    frame.loc[:, "x"] = objects(cells)
    return tl.write_batches(path, frame, **options)


WAYS = ["examples", "lists", "objects", "frame"]
CASES = {
    "datetime": ([NOON], {"x": [NOON_US]}),
    "zoned": ([NOON.replace(tzinfo=OSLO)], {"x": [NOON_US - 3600 * 10**6]}),
    "missing": ([None, NOON], {"x": ([[1, 0]], [NOON_US], [2, 1])}),
    "date": ([NOON.date()], {"x": [1]}),
    "time": ([dt.time(0, 0, 1)], {"x": [10**6]}),
    "duration": ([dt.timedelta(seconds=2)], {"x": [2 * 10**6]}),
    "hours": ([np.datetime64("1970-01-01T02")], {"x": [7200]}),
    "times": ([[], [NOON, NOON]], {"x": [[], [NOON_US] * 2]}),
    "decimal": ([D("1.10"), D("20.5")], {"x": [b"1.10", b"20.50"]}),
    "uuid": ([uuid.UUID(int=0), uuid.UUID(int=5)], {"x": [bytes(16), bytes(15) + b"\5"]}),
    "enum": ([Colour.RED, Colour.BLUE], {"x": [b"red", b"blue"]}),
    "int enum": ([Size.SMALL], {"x": [1]}),
    "path": ([pathlib.PurePosixPath("a/b.png")], {"x": [b"a/b.png"]}),
    "dicts": (
        [[], [{"role": "user", "n": 1}, {"role": "bot", "n": 2.5}], None],
        {"x.role": [[], [b"user", b"bot"], []], "x.n": [[], [1, 2.5], []]},
    ),
    "dataclasses": ([[Turn(Colour.RED, 0.5)]], {"x.role": [[b"red"]], "x.weight": [[0.5]]}),
    "dict of a time": ([{"at": NOON, "n": 1}], {"x.at": [[NOON_US]], "x.n": [[1]]}),
    "matrices": ([np.eye(2), np.ones((2, 2))], {"x": [[[1, 0], [0, 1]], [[1, 1], [1, 1]]]}),
    "ragged matrices": ([np.eye(2), np.ones((1, 2))], {"x": [[[1, 0], [0, 1]], [[1, 1]]]}),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", CASES)
def test_each_way_gives_the_tensor_of_a_table(tmp_path, way, case):
    cells, expected = CASES[case]
    assert tensors_of({"x": cells}) == expected
    write(way, tmp_path / "d", cells)
    assert tensors_of(tmp_path / "d") == {"id": list(range(len(cells))), **expected}
    for appending in ("examples", "lists"):
        write(appending, tmp_path / "d", cells, mode="append")
    rows = pa.table(tl.open_dataset(tmp_path / "d")).to_pylist()
    assert rows == rows[: len(cells)] * 3


def test_times_and_decimals_keep_their_types(tmp_path):
    row = {"at": NOON, "file": pathlib.Path("a"), "price": D("1.10")}
    tl.write_examples(tmp_path, [row])
    tl.write_examples(tmp_path, [row | {"price": D("1234.5")}], mode="append")
    table = pa.table(source := tl.open_dataset(tmp_path))
    assert table["at"].to_pylist() == [NOON] * 2
    assert table["price"].to_pylist() == [D("1.10"), D("1234.50")]
    assert meaning_of(source.schema.field("file")).text


def test_typed_arrays_in_a_dict_of_batches(tmp_path):
    pd = pytest.importorskip("pandas")
    days = np.array([[1, 2]], "M8[D]")
    zoned = pd.Series([pd.Timestamp(5, tz="UTC")])
    tl.write_batches(tmp_path, [{"days": days, "zoned": zoned, "meta": {"at": [NOON]}}] * 10)
    expected = {"days": [[1, 2]] * 10, "meta.at": [[NOON_US]] * 10, "zoned": [5] * 10}
    assert tensors_of(tmp_path) == expected
    assert tl.open_dataset(tmp_path).schema.field("zoned").type == pa.timestamp("ns", "UTC")


def test_a_dataclass_is_an_example_or_a_nested_dict(tmp_path):
    tl.write_examples(tmp_path / "a", [Turn(Colour.RED, 0.5)])
    assert tensors_of(tmp_path / "a") == {"role": [b"red"], "weight": [0.5]}
    tl.write_examples(tmp_path / "b", [{"x": Turn(Colour.RED, 0.5)}])
    assert tensors_of(tmp_path / "b") == {"x": {"role": [b"red"], "weight": [0.5]}}


def test_a_generator_may_refill_its_list_of_dicts(tmp_path):
    def generate():
        turns = [{"n": 0}]
        for turns[0]["n"] in range(3):
            yield {"x": turns}

    tl.write_examples(tmp_path, generate())
    assert tensors_of(tmp_path) == {"x.n": [[0], [1], [2]]}


def test_a_uuid_is_not_appended_to_text_as_its_bytes(tmp_path):
    tl.write_batches(tmp_path, pa.table({"x": ["a"]}))
    key = uuid.UUID(int=1)  # Its bytes happen to be valid UTF-8.
    with pytest.raises(tl.Error, match=r"example 0, tensor 'x'.*str\(value\)"):
        tl.write_examples(tmp_path, [{"x": key}], mode="append")
    tl.write_examples(tmp_path, [{"x": str(key)}], mode="append")
    assert pa.table(tl.open_dataset(tmp_path))["x"].to_pylist() == ["a", str(key)]


def test_declared_specs_take_them_too(tmp_path):
    row = {"at": NOON, "day": NOON.date(), "id": uuid.UUID(int=0), "price": D("1.10")}
    dtypes = {"at": "int64", "day": "int32", "id": "string", "price": "string"}
    specs = {name: tl.DenseSpec([None], dtype) for name, dtype in dtypes.items()}
    tl.write_examples(tmp_path / "a", [row], specs)
    assert tensors_of(tmp_path / "a") == tensors_of({name: [row[name]] for name in row})
    with pytest.raises(tl.Error, match=r"example 1, tensor 'at'.*int32 days"):
        tl.write_examples(tmp_path / "b", [row, row | {"at": NOON.date()}], specs)


@pytest.mark.parametrize("way", WAYS)
def test_images_are_upright_pixels(tmp_path, way):
    pillow = pytest.importorskip("PIL.Image")
    grey = pillow.fromarray(np.uint8([[1, 2]]))
    turned = pillow.fromarray(np.uint8([[3], [4]]))
    exif = turned.getexif()
    exif[0x0112] = 6  # A quarter turn clockwise.
    turned.save(tmp_path / "turned.png", exif=exif)
    with pillow.open(tmp_path / "turned.png") as opened:
        write(way, tmp_path / "d", [grey, opened])
    assert tensors_of(tmp_path / "d")["x"] == [[[[1], [2]]], [[[4], [3]]]]
    assert meaning_of(tl.open_dataset(tmp_path / "d").schema.field("x")).media == "pixels"
    with pytest.raises(tl.Error, match=r"'x'.*palette"):
        write(way, tmp_path / "e", [grey.convert("P")])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dok", "lil"])
def test_scipy_matrices(tmp_path, layout):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.coo_matrix(([1.0, 2.0, 3.0], ([1, 0, 1], [0, 2, 0])), (2, 3)).asformat(layout)
    tl.write_batches(tmp_path / "a", {"x": matrix})
    assert tensors_of(tmp_path / "a") == {"x": ([[0, 2], [1, 0]], [2, 4], [2, 3])}
    tl.write_examples(tmp_path / "b", [{"x": matrix}])
    assert tensors_of(tmp_path / "b") == {"x": ([[0, 0, 2], [0, 1, 0]], [2, 4], [1, 2, 3])}


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (NOON, NOON.date(), "date"),
        (NOON, NOON.replace(tzinfo=OSLO), "zone|tz="),
        (NOON, "1970-01-02", "one type|does not fit"),
        (NOON, 5, "numbers|does not fit"),
        ([{"n": 1}], [{"n": "a"}], "one type|exactly"),
        ([{"n": 1}], [5], "one form|exactly|does not fit"),
        ([{"n": 0.5}], [{"n": 2**53 + 1}], "one type|exactly"),
    ],
)
@pytest.mark.parametrize("inference_rows", [1, 100])
def test_a_misfit_names_its_example(tmp_path, monkeypatch, inference_rows, first, later, message):
    monkeypatch.setattr(example_inputs, "_INFERENCE_ROWS", inference_rows)
    with pytest.raises(tl.Error, match=f"example 2, tensor 'x'.*({message})"):
        write("examples", tmp_path / "d", [first, first, later, first])
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize(
    ("first", "later"), [(D("1.5"), D("1.25")), ([{"a": 1}], [{"a": 1, "b": 2}])]
)
def test_what_comes_after_the_inference_is_not_lost(tmp_path, monkeypatch, first, later):
    monkeypatch.setattr(example_inputs, "_INFERENCE_ROWS", 2)
    with pytest.raises(tl.Error, match=r"example 2.*first 2 examples. Put one like this"):
        write("examples", tmp_path / "d", [first, first, later])
    assert write("examples", tmp_path / "d", [later, first, first]).rows == 3


def test_inference_waits_for_a_field_that_is_null_at_first(tmp_path, monkeypatch):
    monkeypatch.setattr(example_inputs, "_INFERENCE_ROWS", 2)
    cells = [[{"a": 1, "b": None}]] * 5 + [[{"a": 1, "b": "late"}]] * 9
    write("examples", tmp_path, cells)
    assert pa.table(tl.open_dataset(tmp_path))["x"].to_pylist() == cells


def test_a_dataset_from_a_frame_takes_the_frames_rows(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "small": np.int8([1, 2]),
            "score": np.float32([0.1, 2]),
            "name": ["a", None],
            "kind": pd.Categorical(["u", "v"]),
            "at": pd.to_datetime([5, None], utc=True),
            "vector": [np.float32([1, 2]), np.float32([3])],
            "flag": [True, False],
        }
    )
    tl.write_batches(tmp_path, frame)
    before = tl.open_dataset(tmp_path)
    tl.write_examples(tmp_path, frame.to_dict("records"), mode="append")
    tl.write_batches(tmp_path, dict(frame.items()), mode="append")
    after = tl.open_dataset(tmp_path)
    assert pa.table(after).to_pylist() == pa.table(before).to_pylist() * 3
    assert after.specs == before.specs


def test_a_dataset_from_a_table_takes_examples_that_fit(tmp_path):
    table = pa.table(
        {
            "n": pa.array([1], pa.int8()),
            "grid": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 3))),
            "pair": pa.array([[NOON, NOON]], pa.list_(pa.timestamp("s"), 2)),
            "tags": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
        }
    )
    tl.write_batches(tmp_path, table)
    row = {"n": 1, "grid": np.ones((2, 3)), "pair": [NOON, NOON], "tags": {"a": 1}}
    tl.write_examples(tmp_path, [row], mode="append")
    misfits = {"n": 300, "grid": np.ones((3, 2)), "pair": [NOON], "tags": 5, "other": 1}
    for name, cell in misfits.items():
        with pytest.raises(tl.Error, match=repr(name)):
            tl.write_examples(tmp_path, [row, row | {name: cell}], mode="append")
    first, second = pa.table(tl.open_dataset(tmp_path)).to_pylist()
    assert first == second


def test_everyday_values_in_an_append_that_adds_columns(tmp_path):
    write("examples", tmp_path, [NOON])
    merging = {"mode": "append", "merge_schema": True}
    tl.write_examples(tmp_path, [{"id": 1, "x": NOON, "turns": [{"n": 1}]}], **merging)
    tl.write_batches(tmp_path, {"id": [2], "x": [NOON], "price": [D("1.5")]}, **merging)
    table = pa.table(tl.open_dataset(tmp_path))
    assert table.select(["x", "turns", "price"]).to_pydict() == {
        "x": [NOON] * 3,
        "turns": [None, [{"n": 1}], None],
        "price": [None, None, D("1.5")],
    }


@pytest.mark.parametrize("cell", [D, lambda digits: [D(digits)]])
def test_frames_of_decimals_need_not_have_as_many_digits(tmp_path, cell):
    pd = pytest.importorskip("pandas")

    def frame(digits):
        return pd.DataFrame({"price": [cell(digits)]})

    tl.write_batches(tmp_path, [frame("1.25"), frame("10.5")])
    tl.write_examples(tmp_path, [{"price": cell("-100")}], mode="append")
    tl.write_batches(tmp_path, frame("1000.750"), mode="append")
    with pytest.raises(tl.errors.DataError, match="'price'.*data loss"):
        tl.write_batches(tmp_path, frame("0.125"), mode="append")
    stored = pa.table(tl.open_dataset(tmp_path))["price"].to_pylist()
    assert stored == list(map(cell, ["1.25", "10.5", "-100", "1000.75"]))


def test_a_decimal_past_the_declared_digits_is_refused(tmp_path):
    pd = pytest.importorskip("pandas")
    tl.write_batches(tmp_path, pa.table({"price": pa.array([D("1.5")], pa.decimal128(2, 1))}))
    tl.write_batches(tmp_path, pd.DataFrame({"price": [D("9.5")]}), mode="append")
    with pytest.raises(tl.errors.DataError, match="'price'.*precision"):
        tl.write_batches(tmp_path, pd.DataFrame({"price": [D("10.5")]}), mode="append")
    assert [row["price"] for row in tl.open_dataset(tmp_path)] == ["1.5", "9.5"]
