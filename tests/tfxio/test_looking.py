"""Looking at a source: its attributes, its examples and its data frame."""

import collections
import datetime

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.conversion.values.examples import python_examples
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.sources.source import Source
from tfxio_lite.tfxio.base import OpenSource

ROWS = [
    {
        "id": row,
        "name": f"né{row}",
        "blob": b"\xff",
        "age": None if row == 1 else 2**60 + row,
        "words": ["a", "b"][: row % 3],
        "grid": np.full((2, 3), row, np.float32),
        "box": {"size": row / 2},
    }
    for row in range(6)
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows") / "data"
    tl.write_examples(folder, ROWS, rows_per_shard=4)
    return tl.open_dataset(folder)


class Counting(MemoryFormat):
    def __init__(self, rows):
        super().__init__(pa.table({"x": range(rows)}), fragment_rows=10)
        self.reads = collections.Counter()

    def read(self, fragment, columns):
        self.reads[fragment.first_row] += 1
        return super().read(fragment, columns)


def counted(rows):
    format = Counting(rows)
    source = OpenSource(Source.of(format))
    format.reads.clear()
    return source, format.reads


def test_schema_and_specs(source):
    assert source.schema.equals(source.ArrowSchema(), check_metadata=True)
    assert source.specs["box"] == {"size": tl.DenseSpec([None], "float64")}
    assert source.Project(["id"]).specs == {"id": tl.DenseSpec([None], "int64")}
    assert source.class_names == {}


def test_an_example_holds_numpy_values_and_text(source):
    example = source[-1]
    assert (example["id"], example["name"], example["blob"]) == (5, "né5", b"\xff")
    assert type(example["id"]) is np.int64
    assert example["words"].tolist() == ["a", "b"]
    assert example["grid"].shape == (2, 3) and example["grid"].flags.writeable
    assert (example["age"], source[1]["age"], example["box"]) == (2**60 + 5, None, {"size": 2.5})
    assert [repr(each) for each in source] == [repr(source[row]) for row in range(6)]


@pytest.mark.parametrize("index", [6, -7, 10**30])
def test_a_row_outside_is_an_index_error(source, index):
    with pytest.raises(IndexError, match="6 rows"):
        source[index]


@pytest.mark.parametrize("index", ["id", 1.0, True, [0, 1], np.array([0, 1])])
def test_other_indices_name_the_remedy(source, index):
    with pytest.raises(tl.errors.ArgumentError, match="take"):
        source[index]


def test_python_examples_are_what_was_written(source):
    inner = source._source
    got = python_examples(source.take(range(6)), inner.schema, inner.layouts)
    assert got == [row | {"grid": row["grid"].tolist()} for row in ROWS]


def test_structs_times_and_defaults_as_python_values():
    day, chat = datetime.date(2020, 1, 2), [{"role": "user", "content": "hi"}]
    table = pa.table({"chat": [chat, []], "day": [day, None], "n": [None, 2]})
    source = tl.open_dataset(table, defaults={"n": -1, "day": 0})
    got = python_examples(source.take([0, 1]), source.schema, source._source.layouts)
    assert got == [
        {"chat": chat, "day": day, "n": -1},
        {"chat": [], "day": datetime.date(1970, 1, 1), "n": 2},
    ]
    assert source[0]["chat.role"].tolist() == ["user"]


def test_open_shapes_sparse_and_complex_tensors(tmp_path):
    pytest.importorskip("pandas", reason="needs pandas")
    sparse = tl.SparseArray(np.array([[3]]), np.array([1.5]), np.array([9]))
    rows = [
        {"m": np.ones((n, 2), "int8"), "r": np.ones((n, 2), "int8"), "s": sparse, "z": 1j}
        for n in (1, 2)
    ]
    specs = {
        "m": tl.DenseSpec([None, None, 2], "int8"),
        "r": tl.RaggedSpec([None, None, 2], "int8", 1),
        "s": tl.SparseSpec([None, 9], "float64"),
        "z": tl.DenseSpec([None], "complex128"),
    }
    tl.write_examples(tmp_path / "d", rows, specs, generic_sparse_tensor_names=["s"])
    source = tl.open_dataset(tmp_path / "d")
    assert [each["m"].shape for each in source] == [(1, 2), (2, 2)]
    last = python_examples(source.take([0, 1]), source.schema, source._source.layouts)[1]
    assert (last["m"], last["r"], last["z"]) == ([[1, 1]] * 2, [[1, 1]] * 2, 1j)
    frame = source.to_pandas()
    assert list(frame) == ["m", "r", "s", "z"]
    assert frame["s"][1].indices.tolist() == [[3]] and frame["z"].dtype == np.complex128


def test_a_data_frame_holds_values(source):
    pytest.importorskip("pandas", reason="needs pandas")
    frame = source.to_pandas()
    assert frame["id"].dtype == np.int64 and frame["name"].tolist()[:2] == ["né0", "né1"]
    assert frame["age"].isna().tolist()[:2] == [False, True] and frame["age"][5] == 2**60 + 5
    assert frame["grid"][2].shape == (2, 3) and list(frame["words"][2]) == ["a", "b"]
    assert frame["blob"][0] == b"\xff" and frame["box/size"][1] == 0.5
    frame.loc[0, "id"] = 7
    assert list(source.head(0).to_pandas()) == list(frame)


def test_head(source):
    assert [row["name"] for row in source.head(2)] == ["né0", "né1"]
    assert (len(source.head()), len(source.head(99))) == (5, 6)
    assert source.head().specs == source.specs


@pytest.mark.parametrize("specs", [None, {"t": tl.DenseSpec([None], "string")}])
@pytest.mark.parametrize("value", ["é", b"e"])
def test_text_is_remembered_and_batches_keep_bytes(tmp_path, specs, value):
    tl.write_examples(tmp_path / "a", [{"t": value}], specs)
    tl.write_batches(tmp_path / "b", {"t": np.array([value])}, specs)
    tl.write_batches(tmp_path / "c", tl.open_dataset(tmp_path / "a"))
    for name in "abc":
        tl.write_examples(tmp_path / name, [{"t": b"more"}], mode="append")
        source = tl.open_dataset(tmp_path / name)
        assert source[0]["t"] == value and type(source[1]["t"]) is type(value)
        assert source.schema.types == [pa.large_list(pa.large_binary())]
        assert next(iter(tl.Loader(source, 2, framework="numpy")))["t"][1] == b"more"


def test_text_that_is_not_utf8_is_loud_and_text_beside_bytes_is_bytes(tmp_path):
    pytest.importorskip("pandas", reason="needs pandas")
    tl.write_examples(tmp_path / "a", [{"t": "a"}])
    tl.write_examples(tmp_path / "b", [{"t": "a"}, {"t": b"\xff"}])
    text, raw = tl.open_dataset(tmp_path / "a"), tl.open_dataset(tmp_path / "b")
    assert [row["t"] for row in tl.concat_sources(text, raw)] == [b"a", b"a", b"\xff"]
    assert tl.zip_sources(text, raw)[0] == ({"t": "a"}, {"t": b"a"})
    tl.write_examples(tmp_path / "a", [{"t": b"\xff"}], mode="append")
    for look in (list, tl.TFXIO.to_pandas):
        with pytest.raises(tl.errors.DataError, match=r"part-000001.*'t', row 0.*not UTF-8"):
            look(tl.open_dataset(tmp_path / "a"))


def test_a_built_dataset_knows_its_classes_and_text(tmp_path):
    from tfxio_lite import datasets

    class LookedAtPets(datasets.core.GeneratorBasedBuilder):
        VERSION = "1.0.0"

        def _info(self):
            features = {
                "kind": datasets.features.ClassLabel(names=["cat", "dog"]),
                "name": datasets.features.Text(),
            }
            return datasets.core.DatasetInfo(
                builder=self, features=datasets.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {"kind": "dog", "name": "Rex"}

    builder = LookedAtPets(data_dir=tmp_path)
    builder.download_and_prepare()
    source = builder.as_source("train")
    assert (source.class_names, source[0]["name"]) == ({"kind": ["cat", "dog"]}, "Rex")
    tl.write_batches(tmp_path / "copy", source)
    assert tl.open_dataset(tmp_path / "copy").class_names == source.class_names


def test_iterating_decodes_each_fragment_once():
    source, reads = counted(35)
    assert [row["x"] for row in source] == list(range(35))
    assert reads == {0: 1, 10: 1, 20: 1, 30: 1}


def test_a_data_loader_fetches_a_batch_at_a_time():
    torch = pytest.importorskip("torch")
    source, reads = counted(20)
    batches = list(torch.utils.data.DataLoader(source, batch_size=10))
    assert batches[1]["x"].tolist() == list(range(10, 20))
    assert reads == {0: 1, 10: 1}


def test_a_subclass_keeps_its_own_attributes_and_items():
    class Mine(tl.TFXIO):
        def __init__(self):
            self.schema, self.specs, self.class_names, self.split = "a", "b", "c", "train"

        def __len__(self):
            return 2

        def __getitem__(self, row):
            return [{"x": 1}, {"x": 2}][row]

    mine = Mine()
    assert (mine.schema, mine.specs, mine.class_names, mine.split) == ("a", "b", "c", "train")
    assert list(mine) == mine.__getitems__([0, 1]) == [{"x": 1}, {"x": 2}]


def test_what_takes_a_source_does_not_iterate_it(source, tmp_path, monkeypatch):
    for name in ("each_example", "examples_at"):
        monkeypatch.setattr(f"tfxio_lite.tfxio.display.looking.{name}", None)
    for combine in (tl.zip_sources, tl.concat_sources, tl.mix_sources):
        assert len(combine(source)) == len(combine([source])) == 6
    assert tl.write_batches(tmp_path / "a", [source, source]).rows == 12
    assert pa.table(source).num_rows == tl.statistics(source).datasets[0].num_examples == 6
    assert np.asarray(source).shape == () and np.asarray(source).item() is source
    assert [each is source for each in np.array([source, source])] == [True, True]
    assert np.random.default_rng(0).choice([source, source]) is source
    with pytest.raises(tl.errors.ArgumentError, match="write_batches"):
        tl.write_examples(tmp_path / "b", source)


def test_a_subclass_with_items_and_no_length_iterates():
    class Shards(tl.TFXIO):
        def __getitem__(self, index):
            return ["first", "second"][index]

    assert list(iter(Shards())) == ["first", "second"]
