"""Repositories that are partly there, or whose cards we cannot follow."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError, DataError, NotFoundError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LABEL = "dataset_info: {features: [{name: id, dtype: {class_label: {names: %s}}}]}"


def repository(folder, card, *names, values=(1,)):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": list(values)}), folder / name)
    (folder / "README.md").write_bytes(f"\ufeff---\n{card}\n---\n".replace("\n", "\r\n").encode())
    return folder


def test_a_config_must_be_chosen_and_only_its_files_are_needed(tmp_path):
    card = "configs: [{config_name: en, data_files: en/*}, {config_name: 2020, data_files: b/*}]"
    repository(tmp_path, card, "en/a.parquet")
    assert len(tl.open_dataset(tmp_path, config="en")) == 1
    with pytest.raises(ArgumentError, match="'en', '2020'. Choose with config='en'"):
        tl.open_dataset(tmp_path)
    with pytest.raises(KeyError, match="config 'fr'"):
        tl.open_dataset(tmp_path, config="fr")
    with pytest.raises(NotFoundError, match=r"no data files in 'b/\*'"):
        tl.open_dataset(tmp_path, config="2020")


def test_a_partial_download_is_told(tmp_path):
    card = "dataset_info: {splits: [{name: train, num_examples: 3}]}"
    repository(tmp_path, card, "data/train-00000-of-00002.parquet")
    with pytest.warns(UserWarning, match="lacks train-00001-of-00002"):
        tl.open_dataset(tmp_path)
    (tmp_path / "data/train-00001-of-00002.parquet").symlink_to(tmp_path / ".blobs/b")
    with pytest.raises(NotFoundError, match="train-00001-of-00002"):
        tl.open_dataset(tmp_path)
    repository(tmp_path, card, ".blobs/b")
    with pytest.warns(UserWarning, match="has 2 rows, but README.md says 3"):
        tl.open_dataset(tmp_path)


def test_a_clone_without_its_large_files_is_told(tmp_path):
    repository(tmp_path, "license: mit")
    (tmp_path / "train.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(DataError, match="git lfs pull"):
        tl.open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("card", "error", "message"),
    [
        ("configs: [", DataError, "README.md: its YAML is no dataset card"),
        ("configs: [{data_files: 3}]", DataError, "README.md.*data_files"),
        ("a: !!python/object/apply:print [1]", DataError, "README.md"),
        (LABEL % "{0: a, 2: b}", DataError, "count up from 0"),
        ("dataset_info: {features: &a [{name: x, struct: *a}]}", DataError, "README.md"),
        ("configs: [{data_files: '*', filters: [x]}]", UnsupportedError, "setting 'filters'"),
        ("configs: [{data_files: '../outside.parquet'}]", NotFoundError, "no data files"),
        (
            "dataset_info: {features: [{name: id, dtype: {array2_d: {shape: [1, 1]}}}]}",
            DataError,
            "column 'id' holds int64, which is no array",
        ),
    ],
)
def test_a_card_that_cannot_be_followed_is_named(tmp_path, card, error, message):
    folder = repository(tmp_path / "repo", card, "a.parquet", "../outside.parquet")
    with pytest.raises(error, match=message):
        tl.open_dataset(folder)
    assert len(tl.open_dataset(folder, format="parquet")) == 1


@pytest.mark.parametrize(
    ("card", "values", "message"),
    [
        (LABEL % "[a, b]", ["b", "c"], "row 1.*'c' is not among its class names"),
        ("dataset_info: {features: [{name: id, dtype: int8}]}", [300], "not of the declared type"),
        (
            "dataset_info: {features: [{name: id, dtype: {array2_d: {shape: [1, 2]}}}]}",
            [[[1, 2]], [[3]]],
            "row 1.*a list has 1 values",
        ),
    ],
)
def test_a_value_that_belies_the_card_is_named(tmp_path, card, values, message):
    source = tl.open_dataset(repository(tmp_path, card, "a.parquet", values=values))
    with pytest.raises(DataError, match=f"a.parquet.*{message}"):
        source.take(range(len(values)))


@pytest.mark.parametrize(("setting", "sign"), [("sep: '#'", "#"), (r"delimiter: '\t'", "\t")])
def test_the_cards_delimiter_is_followed(tmp_path, setting, sign):
    repository(tmp_path, f"configs: [{{data_files: a.csv, {setting}}}]")
    (tmp_path / "a.csv").write_text(f"a,b{sign}c\nx,y{sign}z\n")
    assert pa.table(tl.open_dataset(tmp_path)).to_pydict() == {"a,b": ["x,y"], "c": ["z"]}
    assert tl.open_dataset(tmp_path, delimiter=",").schema.names == ["a", f"b{sign}c"]


def test_no_file_that_the_card_names_is_left_out(tmp_path):
    repository(tmp_path, "configs: [{data_files: [a.parquet, b.csv]}]", "a.parquet")
    (tmp_path / "b.csv").write_text("id\n2\n")
    with pytest.raises(UnsupportedError, match="parquet in 'a.parquet' and csv in 'b.csv'"):
        tl.open_dataset(tmp_path)


def test_text_becomes_the_times_that_the_card_declares(tmp_path):
    features = "[{name: at, dtype: 'timestamp[s]'}, {name: day, dtype: date32}]"
    repository(tmp_path, f"dataset_info: {{features: {features}}}")
    (tmp_path / "a.jsonl").write_text('{"at": "1970-01-01 00:01:00", "day": "1970-01-03"}\n')
    source = tl.open_dataset(tmp_path)
    assert source.schema.types == [pa.timestamp("s"), pa.date32()]
    assert source[0] == {"at": 60, "day": 2}
