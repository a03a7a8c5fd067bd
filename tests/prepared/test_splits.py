"""`split=` on plain folders and on our built datasets, and on the command line."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite import datasets as tfds
from tfxio_lite.cli.main import main
from tfxio_lite.errors import ArgumentError, CorruptionError, UnknownNameError
from tfxio_lite.storage.filesystems import Location

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def folder_of(root, files):
    for name, numbers in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": numbers}), root / name)
    return root


def ids(path, **options):
    return [int(row["id"]) for row in tl.open_dataset(path, **options)]


@pytest.mark.parametrize(
    ("train", "held_out", "name"),
    [
        ("train.parquet", "test.parquet", "test"),
        ("clicks_Train-0.parquet", "clicks_val-0.parquet", "validation"),
        ("train/a.parquet", "dev/a.parquet", "validation"),
        ("x/Split-train/test.parquet", "x/Split-eval/a.parquet", "test"),
        ("ab_test/train.parquet", "ab_test/test.parquet", "test"),
        ("trainset.parquet", "testData(1).parquet", "test"),
        ("train_labelled.parquet", "test_unlabelled.parquet", "test"),
        ("train.parquet", "public_test_rows.parquet", "test"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"format": "parquet"}])
def test_a_folder_with_held_out_rows_warns(tmp_path, train, held_out, name, options):
    folder_of(tmp_path, {train: [1, 2], held_out: [9]})
    with pytest.warns(UserWarning, match=f"'train', '{name}'.*split='train'") as caught:
        whole = ids(tmp_path, **options)
    assert caught[0].filename == __file__
    assert sorted(whole) == [1, 2, 9]
    assert ids(tmp_path, split="all", **options) == whole
    assert ids(tmp_path, split="train", **options) == [1, 2]
    assert ids(tmp_path, split=f"{name}+train[50%:]", **options) == [9, 2]


@pytest.mark.parametrize(
    "names",
    [
        ("train-0.parquet", "train-1.parquet"),
        ("trains.parquet", "contest.parquet"),
        ("night_train_delays.parquet", "ab_test_results.parquet"),
        ("env=train/a.parquet", "env=test/a.parquet"),
        ("split=train/a.parquet", "split=test/a.parquet"),
    ],
)
def test_other_names_give_no_warning(tmp_path, names):
    assert ids(folder_of(tmp_path, {name: [1] for name in names})) == [1, 1]


def test_a_split_keeps_its_partitions_and_its_manifest(tmp_path):
    files = {f"day={day}/{name}.parquet": [day] for day in (1, 2) for name in ("train", "test")}
    source = tl.open_dataset(folder_of(tmp_path / "days", files), split="test")
    assert pa.table(source).to_pydict() == {"id": [1, 2], "day": [1, 2]}
    for name, numbers in {"train": [1, 2, 3], "eval": [8], "test": [9]}.items():
        tl.write_batches(tmp_path / "own" / name, {"id": numbers}, rows_per_shard=2)
    assert ids(tmp_path / "own", split="train[1shard]+eval") == [3, 8]
    assert tl.verify(tmp_path / "own", split="train+test").rows == 4


@pytest.mark.parametrize("start", ["train-", "train/", "day=1/train-"])
def test_a_missing_shard_of_a_split_warns_once(tmp_path, start):
    names = [f"{start}00000-of-00003", f"{start}00002-of-00003", "test-00000-of-00001"]
    folder_of(tmp_path, {f"{name}.parquet": [1] for name in names})
    with pytest.warns(UserWarning, match="00001-of-00003") as caught:
        assert ids(tmp_path, split="train") == [1, 1]
    assert len({str(each.message) for each in caught}) == 1
    assert ids(tmp_path, split="test") == [1]
    if start != "train/":  # A folder of Parquet files has no manifest to be checked by.
        with pytest.raises(CorruptionError, match="00001-of-00003"):
            tl.verify(tmp_path, split="train")


def test_a_split_takes_the_formats_options(tmp_path):
    (tmp_path / "train.csv").write_text("id;x\n1;a\n")
    (tmp_path / "test.csv").write_text("id;x\n9;b\n")
    (tmp_path / "train.md").write_text("Notes.")
    assert ids(tmp_path, split="train", format="csv", delimiter=";") == [1]


def test_splits_that_are_not_there(tmp_path):
    folder_of(tmp_path, {"train.parquet": [1], "test.parquet": [9], "other/a.parquet": [5]})
    with pytest.raises(UnknownNameError, match="tset"):
        tl.open_dataset(tmp_path, split="tset")
    for path in (tmp_path / "test.parquet", tmp_path / "other"):
        with pytest.raises(ArgumentError, match="no splits"):
            tl.open_dataset(path, split="train")


def test_a_plain_folder_is_listed_once_and_a_dataset_never(tmp_path, monkeypatch):
    listed, children = [], Location.children
    folder_of(tmp_path / "plain", {"a/x.parquet": [1], "b/x.parquet": [2]})
    tl.write_batches(tmp_path / "own", {"id": [1]})
    monkeypatch.setattr(Location, "children", lambda at: listed.append(at.name) or children(at))
    for options in ({}, {"format": "parquet"}):
        listed.clear()
        tl.open_dataset(tmp_path / "plain", **options)
        tl.open_dataset(tmp_path / "own", **options)
        assert sorted(listed) == ["a", "b", "plain"]


@pytest.fixture
def built(tmp_path):
    class Steps(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        BUILDER_CONFIGS = [
            tfds.core.BuilderConfig(name=name, version="1.0.0") for name in ("small", "large")
        ]

        def _info(self):
            features = {"id": "int64", "label": tfds.features.ClassLabel(names=["no", "yes"])}
            return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

        def _split_generators(self, dl_manager):
            first = 0 if self.builder_config.name == "small" else 100
            sizes = {"train": range(first, first + 4), "test": [9]}
            return {name: self._generate_examples(each) for name, each in sizes.items()}

        def _generate_examples(self, numbers):
            return ((n, {"id": n, "label": n % 2}) for n in numbers)

    for config in ("small", "large"):
        Steps(data_dir=tmp_path, config=config).download_and_prepare()
    return tmp_path / "steps"


def test_a_built_dataset_opens_at_any_level(built):
    for path in (built, built / "small", built / "small" / "1.0.0"):
        assert ids(path, split="train[:50%]+test") == [0, 1, 9]
        assert ids(path, split="test", config="small", version="1.*.*") == [9]
        with pytest.raises(ArgumentError, match="'train', 'test'.*split="):
            tl.open_dataset(path)
        with pytest.raises(tl.Error, match="2.0.0"):
            tl.open_dataset(path, split="test", version="2.0.0")
    assert ids(built, split="train[:1]", config="large") == [100]
    assert tl.open_dataset(built, split="all").class_names == {"label": ["no", "yes"]}
    with pytest.raises(ArgumentError, match="does not hold the config 'large'"):
        tl.open_dataset(built / "small", split="test", config="large")


def test_the_commands_take_a_split(built, capsys):
    def output(*arguments):
        assert main([*map(str, arguments)]) == 0
        return capsys.readouterr().out

    facts = json.loads(output("inspect", built, "--json"))
    assert {name: each["rows"] for name, each in facts["splits"].items()} == {"train": 4, "test": 1}
    assert (facts["rows"], facts["configs"]) == (5, ["large", "small"])
    assert ["train", "4", "1"] in [
        line.split()[:3] for line in output("inspect", built).split("\n")
    ]
    assert json.loads(output("inspect", built, "--split", "train[1:]", "--json"))["rows"] == 3
    assert "103" in output("head", built, "--split", "train", "--config", "large")
    assert main(["head", str(built)]) != 0
    assert "--split 'train'" in capsys.readouterr().err
    assert json.loads(output("verify", built, "--json"))["rows"] == 5
    (shard,) = (built / "small" / "1.0.0" / "train").glob("*.parquet")
    shard.write_bytes(b"x" + shard.read_bytes()[1:])
    assert json.loads(output("verify", built, "--split", "test", "--json"))["rows"] == 1
    with pytest.raises(CorruptionError, match=shard.name):
        tl.verify(built)
