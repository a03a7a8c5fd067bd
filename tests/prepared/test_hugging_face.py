"""Hugging Face's layouts, as `datasets` writes them and reads them back."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError, NotFoundError

datasets = pytest.importorskip("datasets", reason="needs Hugging Face's datasets")
Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.filterwarnings("error::UserWarning:tfxio_lite")

ROWS = 7
CLASSES = {"label": ["cat", "dog"], "tags": ["O", "B", "I"], "boxes.kind": ["car", "bus"]}


@pytest.fixture(scope="module")
def dataset():
    d, rng = datasets, np.random.default_rng(0)
    label = {name: d.ClassLabel(names=names) for name, names in CLASSES.items()}
    columns = {
        "id": (d.Value("int32"), lambda n: n),
        "text": (d.Value("string"), lambda n: f"row {n}"),
        "label": (label["label"], lambda n: n % 2),
        "tags": (d.List(label["tags"]), lambda n: [n % 3] * n),
        "vector": (d.List(d.Value("float32"), length=3), lambda n: rng.random(3)),
        "grid": (d.Array2D((2, 3), "int16"), lambda n: rng.integers(9, size=(2, 3))),
        "frames": (d.Array3D((None, 2, 2), "float32"), lambda n: rng.random((n + 1, 2, 2))),
        "cube": (
            d.Array5D((1, 2, 1, 2, 3), "uint8"),
            lambda n: rng.integers(9, size=(1, 2, 1, 2, 3)),
        ),
        "masks": (d.List(d.Array2D((2, 2), "int8")), lambda n: [np.full((2, 2), n)] * (n % 2 + 1)),
        "boxes": (d.List({"kind": label["boxes.kind"]}), lambda n: [{"kind": n % 2}] * 2),
        "image": (
            d.Image(),
            lambda n: Image.fromarray(rng.integers(255, size=(2 + n, 3, 3), dtype="u1")),
        ),
    }
    return d.Dataset.from_dict(
        {name: [make(n) for n in range(ROWS)] for name, (_, make) in columns.items()},
        d.Features({name: feature for name, (feature, _) in columns.items()}),
    )


def assert_same(path, theirs, **options):
    """Every value, dtype and shape is what `datasets` gives."""
    source = pickle.loads(pickle.dumps(tl.open_dataset(path, decode=True, **options)))
    assert len(source) == len(theirs) and source.class_names == CLASSES
    assert source.specs["grid"] == tl.DenseSpec([None, 2, 3], "int16")
    assert source.specs["frames"] == tl.RaggedSpec([None, None, 2, 2], "float32", 1)
    dtypes = {"id": "int32", "label": "int64", "tags": "int64", "boxes.kind": "int64"}
    dtypes |= {"vector": "float32", "frames": "float32", "grid": "int16", "masks": "int8"}
    dtypes |= {"cube": "uint8", "image": "uint8"}
    for number, (ours, row) in enumerate(zip(source, theirs, strict=True)):
        row["boxes.kind"] = [box["kind"] for box in row["boxes"]]
        assert ours["text"] == row["text"] == source[number]["text"]
        for name, dtype in dtypes.items():
            np.testing.assert_array_equal(ours[name], np.array(row[name], dtype), strict=True)


def repository(folder, splits, card=None):
    """Lay the files out as `push_to_hub` does."""
    for name, split in splits.items():
        for shard in range(2):
            part = split.shard(2, shard, contiguous=True)
            part.to_parquet(folder / f"data/{name}-{shard:05}-of-00002.parquet")
    if card is not None:
        from huggingface_hub import DatasetCardData

        data = DatasetCardData(configs=card)
        info = datasets.DatasetInfo(features=split.features, config_name="default")
        datasets.info.DatasetInfosDict(default=info).to_dataset_card_data(data)
        (folder / "README.md").write_text(f"---\n{data.to_yaml()}\n---\n# Pets\n")
    return folder


def loaded(folder, *config):
    return datasets.load_dataset(str(folder), *config, cache_dir=str(folder.parent / "cache"))


def test_an_object_gives_its_selected_rows(dataset):
    assert_same(dataset, dataset)
    chosen = dataset.shuffle(seed=1).select([5, 0, 0, 3]).filter(lambda row: row["id"] != 6)
    assert_same(chosen.with_format("numpy"), chosen)
    assert_same(dataset, dataset.select([5, 6]), split="train[-2:]")
    assert len(tl.open_dataset(dataset.select([]))) == 0
    state = tl.Loader(tl.open_dataset(dataset.shuffle(seed=1)), 2, framework="numpy").state_dict()
    tl.Loader(tl.open_dataset(dataset.shuffle(seed=1)), 2, framework="numpy").load_state_dict(state)
    other = tl.Loader(tl.open_dataset(dataset.shuffle(seed=2)), 2, framework="numpy")
    with pytest.raises(tl.Error, match="data"):
        other.load_state_dict(state)


def test_only_the_selected_rows_decide_whether_a_scalar_is_dense():
    holes = datasets.Dataset.from_dict({"x": [1, None, 3]})
    assert isinstance(tl.open_dataset(holes).specs["x"], tl.SparseSpec)
    assert isinstance(tl.open_dataset(holes.select([2, 0])).specs["x"], tl.DenseSpec)


def test_objects_that_cannot_be_opened_say_what_to_do(dataset):
    with pytest.raises(ArgumentError, match=r"with_format\(None\)"):
        tl.open_dataset(dataset.with_transform(lambda rows: rows))
    with pytest.raises(ArgumentError, match="no option .format."):
        tl.open_dataset(dataset, format="csv")
    with pytest.raises(ArgumentError, match="write_examples"):
        tl.open_dataset(dataset.to_iterable_dataset())


def test_a_saved_dataset_without_its_caches(dataset, tmp_path):
    dataset.shuffle(seed=0).save_to_disk(tmp_path, num_shards=3)
    saved = datasets.load_from_disk(tmp_path)
    saved.map(lambda row: {"id": -1}), saved.shuffle(seed=1)
    assert list(tmp_path.glob("cache-*.arrow"))
    assert_same(tmp_path, saved)
    (tmp_path / "data-00001-of-00003.arrow").unlink()
    with pytest.raises(NotFoundError, match="lacks 'data-00001-of-00003.arrow'"):
        tl.open_dataset(tmp_path)


def test_a_dict_of_splits_as_an_object_and_saved(dataset, tmp_path):
    splits = dataset.train_test_split(3, seed=0)
    splits.save_to_disk(tmp_path)
    for path in (splits, tmp_path):
        assert_same(path, splits["test"], split="test")
        both = datasets.concatenate_datasets([splits["test"], splits["train"].select([0, 1])])
        assert_same(path, both, split="test+train[:50%]")
        with pytest.raises(ArgumentError, match="'train', 'test'.*split="):
            tl.open_dataset(path)


def test_a_saved_split_without_rows(dataset, tmp_path):
    datasets.DatasetDict(train=dataset, test=dataset.select([])).save_to_disk(tmp_path)
    assert_same(tmp_path, [], split="test")
    assert_same(tmp_path, dataset, split="all")


def test_loose_images_under_a_card(tmp_path):
    card = "configs: [{config_name: default, data_files: [{split: train, path: '%s'}]}]"
    folder = fill(tmp_path / "repo", card % "train/**")
    for name in ("cat", "dog"):
        (folder / "train" / name).mkdir(parents=True)
        Image.new("RGB", (1, 1)).save(folder / "train" / name / "a.png")
    theirs = loaded(folder)["train"]
    assert tl.open_dataset(folder).class_names == {"label": theirs.features["label"].names}
    (folder / "README.md").write_text(f"---\n{card % 'train/cat/*'}\n---\n")
    with pytest.raises(tl.Error, match="loose images.*Open the folder"):
        tl.open_dataset(folder)


@pytest.mark.parametrize("has_card", [True, False])
def test_a_repository(dataset, tmp_path, has_card):
    splits = {"train_sft": dataset.select(range(4)), "test": dataset.select(range(4, ROWS))}
    files = [{"split": name, "path": f"data/{name}-*"} for name in splits]
    card = [{"config_name": "default", "data_files": files}] if has_card else None
    folder = repository(tmp_path / "pets", splits, card)
    for name, split in loaded(folder).items():
        assert_same(folder, split, split=name)


def test_a_card_describes_files_that_do_not_describe_themselves(dataset, tmp_path):
    import pyarrow.parquet as pq

    folder = repository(tmp_path / "pets", {"train": dataset}, [{"config_name": "default"}])
    for file in folder.glob("data/*"):
        pq.write_table(pa.Table.from_pylist(pq.read_table(file).to_pylist()), file)
    assert_same(folder, dataset)


def test_plain_files_keep_their_tensors_and_gain_their_meanings(dataset, tmp_path):
    dataset.to_parquet(tmp_path / "x.parquet")
    source = tl.open_dataset(tmp_path / "x.parquet", decode=True)
    assert source.class_names == CLASSES
    assert source.specs["grid"] == tl.RaggedSpec([None, None, None], "int16", 2)
    np.testing.assert_array_equal(source[1]["image"], np.array(dataset[1]["image"]), strict=True)


def test_a_copy_keeps_shapes_classes_and_images(dataset, tmp_path):
    tl.write_batches(tmp_path, tl.open_dataset(dataset))
    assert_same(tmp_path, dataset)


def test_an_array_that_is_missing_takes_a_default():
    features = datasets.Features({"x": datasets.Array2D((1, 2), "int32")})
    holes = datasets.Dataset.from_dict({"x": [None, [[1, 2]], None]}, features)
    (batch,) = tl.Loader(tl.open_dataset(holes, defaults={"x": 0}), 3, framework="numpy")
    assert batch["x"].tolist() == [[[0, 0]], [[1, 2]], [[0, 0]]]


def test_audio(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(tmp_path / "a.wav", np.linspace(-0.5, 0.5, 20), 8000)
    cells = [{"bytes": (tmp_path / "a.wav").read_bytes(), "path": "a.wav"}]
    sounds = datasets.Dataset.from_dict({"sound": cells}).cast_column("sound", datasets.Audio())
    sounds.save_to_disk(tmp_path / "saved")
    expected = soundfile.read(tmp_path / "a.wav", dtype="float32")[0]
    for path in (sounds, tmp_path / "saved"):
        np.testing.assert_array_equal(
            tl.open_dataset(path, decode=True)[0]["sound"].ravel(), expected
        )


def test_the_declared_rate_and_mode_are_followed(dataset, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(tmp_path / "a.wav", np.zeros(80), 8000)
    cells = [{"bytes": (tmp_path / "a.wav").read_bytes(), "path": None}]
    both = dataset.select_columns("image").select([0]).add_column("sound", cells)
    both = both.cast_column("sound", datasets.Audio(16000)).cast_column(
        "image", datasets.Image("L")
    )
    folder = repository(tmp_path / "pets", {"train": both.repeat(2)}, [{"config_name": "default"}])
    for path in (both, folder):
        row = tl.open_dataset(path, decode=True)[0]
        assert row["sound"].shape == (160,)
        np.testing.assert_array_equal(row["image"][..., 0], np.array(both["image"][0]), strict=True)


@pytest.mark.parametrize("name", ["s3-pyarrow", "gcs-fsspec"])
def test_on_a_store(dataset, tmp_path, make_store, name):
    store = make_store(name)
    dataset.save_to_disk(tmp_path / "saved")
    repository(tmp_path / "pets", {"train": dataset}, [{"config_name": "default"}])
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        store.put(str(file.relative_to(tmp_path)), file.read_bytes())
    for name in ("saved", "pets"):
        assert_same(store.path(name), dataset, **store.options)


def test_without_the_library(dataset, tmp_path):
    dataset.save_to_disk(tmp_path / "saved")
    repository(tmp_path / "pets", {"train": dataset}, [{"config_name": "default"}])
    paths = [str(tmp_path / name) for name in ("saved", "pets")]
    program = """
import json, sys
sys.modules["datasets"] = sys.modules["huggingface_hub"] = None
import tfxio_lite as tl
loaders = [tl.Loader(tl.open_dataset(at, ["grid"]), 9, framework="numpy") for at in sys.argv[1:]]
print(json.dumps([[next(iter(x))["grid"].tolist(), x.state_dict()] for x in loaders]))
"""
    output = subprocess.run([sys.executable, "-c", program, *paths], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    for path, (grids, state) in zip(paths, json.loads(output.stdout), strict=True):
        assert grids == list(dataset["grid"])
        tl.Loader(tl.open_dataset(path, ["grid"]), 9, framework="numpy").load_state_dict(state)


def fill(folder, card, *names):
    folder.mkdir()
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"id\n{number}\n" if "csv" in name else f'{{"id": {number}}}\n')
    (folder / "README.md").write_text(f"---\n{card}\n---\n")
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ["b.csv", "a/c.csv", "_d.csv", "__pycache__/e.csv", ".f.csv", "logo.png", "notes.txt"],
        ["train.jsonl", "my_dev-1.jsonl", "contest.jsonl", "x/eval2.jsonl", "x/train_b.jsonl"],
        ["en/training/test.csv", "en/val_1/a.csv", "en/val_1/b/c.csv", "other/train.csv"],
        ["data/extra-00000-of-00001.csv", "data/test-00000-of-00001-ab.csv", "train.csv"],
    ],
    ids=["unsplit", "files", "folders", "shards"],
)
def test_splits_by_the_names_of_files(tmp_path, names):
    folder = fill(tmp_path / "repo", "license: mit", *names)
    theirs = loaded(folder)
    for name, split in theirs.items():
        assert pa.table(tl.open_dataset(folder, split=name)).to_pydict() == split.to_dict()
    everything = [n for split in theirs.values() for n in split["id"]]
    assert pa.table(tl.open_dataset(folder, split="all"))["id"].to_pylist() == everything


def test_configs(tmp_path):
    card = """
configs:
- {config_name: one, data_files: "en/*.csv"}
- {config_name: listed, data_files: [fr/test.csv, "**/tr[a]in.csv"], default: true}
- {config_name: folder, data_dir: fr}
- config_name: both
  data_dir: en
  data_files: [{split: a, path: [train.csv, "deep/**"]}, {split: b, path: "t?st.csv"}]
"""
    names = [f"{top}/{name}.csv" for top in ("en", "fr") for name in ("train", "test", "deep/x")]
    folder = fill(tmp_path / "repo", card, *names)
    for config in ("one", "listed", "folder", "both", None):
        for name, split in loaded(folder, config).items():
            ours = tl.open_dataset(folder, split=name, config=config)
            assert pa.table(ours).to_pydict() == split.to_dict()


def test_text_files_take_the_types_of_the_card(tmp_path):
    card = """
dataset_info:
  features:
  - {name: code, dtype: string}
  - {name: size, dtype: float32}
  - {name: label, dtype: {class_label: {names: {'0': neg, '1': pos}}}}
"""
    folder = fill(tmp_path / "repo", card)
    (folder / "train.csv").write_text("code,size,label\n1.50,1,pos\n2,3,neg\n")
    ours, theirs = tl.open_dataset(folder), loaded(folder)["train"]
    assert pa.table(ours).to_pydict() == {**theirs.to_dict(), "code": ["1.50", "2"]}  # Theirs: 1.5.
    assert [ours.specs[name].dtype for name in ("size", "label")] == ["float32", "int64"]
    assert ours.class_names == {"label": ["neg", "pos"]}


def test_columns_that_a_format_hides_stay_hidden(dataset):
    assert set(tl.open_dataset(dataset.with_format("numpy", ["id", "grid"])).specs) == {
        "id",
        "grid",
    }
    assert "text" in tl.open_dataset(dataset.with_format("numpy", ["id"], True)).specs


def test_naming_the_format_reads_no_cache_file(dataset, tmp_path):
    dataset.select_columns("id").save_to_disk(tmp_path / "saved")
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"id": -1}).shuffle(seed=0)
    assert len(list(tmp_path.glob("saved/cache-*"))) == 2
    for path in (tmp_path, tmp_path / "saved"):
        found = pa.table(tl.open_dataset(path, format="arrow"))
        assert found.to_pydict() == {"id": list(range(ROWS))}


@pytest.mark.parametrize("merge_schema", [False, True])
def test_examples_are_written_with_their_class_names(dataset, tmp_path, merge_schema):
    rows = dataset.select_columns(["label", "tags", "boxes"])
    tl.write_examples(tmp_path, rows)
    tl.write_examples(
        tmp_path, rows.to_iterable_dataset(), mode="append", merge_schema=merge_schema
    )
    swapped = rows.cast_column("label", datasets.ClassLabel(names=["dog", "cat"]))
    with pytest.raises(tl.Error, match="'label' has other class names"):
        tl.write_examples(tmp_path, swapped, mode="append", merge_schema=merge_schema)
    source = tl.open_dataset(tmp_path)
    assert (len(source), source.class_names) == (2 * ROWS, CLASSES)
