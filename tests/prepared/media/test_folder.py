import json
import pickle
import shutil
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.media_samples import lay_out, noise, saved, wav
from tfxio_lite import errors
from tfxio_lite.cli.main import main
from tfxio_lite.prepared.contract import Folder, Request
from tfxio_lite.prepared.media.folder import MediaFolder
from tfxio_lite.storage.filesystems import resolve

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def labelled(source, column="image"):
    """Return each file's path, which is its content, and the name of its class."""
    names = source.class_names.get("label")
    return {row[column].decode(): names and names[row["label"]] for row in source}


def test_labels_follow_the_sorted_class_names(tmp_path):
    source = tl.open_dataset(lay_out(tmp_path, ["dog/1.JPG", "cat/2.png", "cat/deep/1.jpeg"]))
    assert list(source.class_names["label"]) == ["cat", "dog"]
    assert [row["label"] for row in source] == [0, 0, 1]
    assert list(labelled(source)) == ["cat/2.png", "cat/deep/1.jpeg", "dog/1.JPG"]
    assert source.specs == {
        "image": tl.DenseSpec([None], "string"),
        "label": tl.DenseSpec([None], "int64"),
    }


@pytest.mark.parametrize("wrapper", ["", "pets-v2/"])
def test_a_split_that_lacks_a_class_keeps_the_numbers(tmp_path, wrapper):
    paths = ["train/cat/1.png", "train/dog/1.png", "val/dog/2.png", "test/ant/3.png"]
    lay_out(tmp_path / wrapper, paths)
    for source, label in [
        (tl.open_dataset(tmp_path, split="validation"), 2),
        (tl.open_dataset(tmp_path / wrapper / "val"), 2),
        (tl.open_dataset(tmp_path / wrapper / "test"), 0),
        (tl.open_dataset(tmp_path / wrapper / "train"), 1),
        (tl.open_dataset(tmp_path, split="train[1:]+test"), 2),
    ]:
        assert list(source.class_names["label"]) == ["ant", "cat", "dog"]
        assert source[0]["label"] == label
    assert list(labelled(tl.open_dataset(tmp_path, split="all"))) == paths
    with pytest.raises(errors.ArgumentError, match="'train', 'validation', 'test'.*split="):
        tl.open_dataset(tmp_path)


@pytest.mark.parametrize(
    "classes",
    [["car", "train"], ["bullet_train", "freight_train"], ["a", "b", "c", "test_tube", "train"]],
)
def test_classes_that_sound_like_splits(tmp_path, classes):
    source = tl.open_dataset(lay_out(tmp_path, [f"{name}/1.png" for name in classes]))
    assert list(labelled(source).values()) == classes


@pytest.mark.parametrize("test_file", ["test/1.png", "test/images/1.png", "test/test/1.png"])
def test_a_split_without_classes_has_no_label(tmp_path, test_file):
    lay_out(tmp_path, ["train/train/zebra/1.png", "train/train/yak/images/1.png", test_file])
    assert list(tl.open_dataset(tmp_path, split="test").specs) == ["image"]
    assert list(tl.open_dataset(tmp_path, split="train").class_names["label"]) == ["yak", "zebra"]


def test_splits_with_other_names(tmp_path):
    lay_out(tmp_path, ["seg_train/b/1.png", "seg_test/c/1.png", "extra/a/1.png"])
    assert labelled(tl.open_dataset(tmp_path, split="extra")) == {"extra/a/1.png": "a"}
    for source in tl.open_dataset(tmp_path, split="test"), tl.open_dataset(tmp_path / "seg_test"):
        assert source[0]["label"] == 1


@pytest.mark.parametrize("folder", ["{}/images", "seg_{0}/seg_{0}"])
def test_the_folder_that_wraps_a_splits_classes_keeps_the_numbers(tmp_path, folder):
    train, test, pred = map(folder.format, ["train", "test", "pred"])
    lay_out(tmp_path, [f"{train}/{x}/1.png" for x in "abc"] + [f"{test}/{x}/1.png" for x in "bc"])
    lay_out(tmp_path, [f"{pred}/1.png"])
    for source in tl.open_dataset(tmp_path / test), tl.open_dataset(tmp_path, split="test"):
        assert list(source.class_names["label"]) == ["a", "b", "c"]
        assert [row["label"] for row in source] == [1, 2]


def test_a_wrapper_gives_no_files_from_beside_it(tmp_path):
    own = ["test/images/a/1.png", "test/images/b/1.png"]
    lay_out(tmp_path, [*own, "test/masks/a/1.png", "train/images/a/1.png"])
    assert list(labelled(tl.open_dataset(tmp_path / "test/images"))) == own


@pytest.mark.parametrize("path", ["{}/{}/1.png", "{}/{}_1.png", "my_test/{}/{}/val_1.png"])
def test_splits_inside_the_classes(tmp_path, path):
    train = {path.format(name, "train"): name for name in ("cat", "dog", "test_tube")}
    test = {path.format("dog", "test"): "dog"}
    lay_out(tmp_path, [*train, *test])
    assert labelled(tl.open_dataset(tmp_path, split="train")) == train
    assert labelled(tl.open_dataset(tmp_path, split="test")) == test
    assert tl.open_dataset(tmp_path, split="test")[0]["label"] == 1
    with pytest.raises(errors.ArgumentError, match="'train', 'test'.*split="):
        tl.open_dataset(tmp_path)


def test_splits_in_the_names_that_metadata_lists(tmp_path):
    names = ["train_1.png", "val_1.png", "train_2.png", "other.png"]
    lay_out(tmp_path, names)
    write_metadata(tmp_path / "metadata.csv", [{"file_name": x, "t": x} for x in names])
    with pytest.warns(UserWarning, match="other.png is not read"):
        source = tl.open_dataset(tmp_path, split="validation+train")
    assert [row["t"] for row in source] == ["val_1.png", "train_1.png", "train_2.png"]


def test_a_few_names_that_sound_like_splits_divide_nothing(tmp_path):
    names = ["a/1.png", "a/train.png", "b/1.png", "b/test.png"]
    assert list(labelled(tl.open_dataset(lay_out(tmp_path, names)))) == names


def test_a_column_of_splits_is_not_passed_over_in_silence(tmp_path):
    lay_out(tmp_path, ["1.png"])
    write_metadata(tmp_path / "metadata.csv", [{"file_name": "1.png", "split": "test"}])
    assert len(tl.open_dataset(tmp_path)) == 1
    with pytest.warns(UserWarning, match="'train' is all its rows"):
        tl.open_dataset(tmp_path, split="train")


def test_a_folder_beside_train_that_is_not_named_as_a_split(tmp_path):
    lay_out(tmp_path, [f"train/{x}/1.png" for x in "abc"] + [f"holdout/{x}/1.png" for x in "bc"])
    with pytest.warns(UserWarning, match="split='holdout'"):
        tl.open_dataset(tmp_path / "holdout")
    assert [row["label"] for row in tl.open_dataset(tmp_path, split="holdout")] == [1, 2]


@pytest.mark.parametrize("folder", ["", "photos of 2024/"])
def test_files_without_classes(tmp_path, folder):
    source = tl.open_dataset(lay_out(tmp_path, [f"{folder}1.png", f"{folder}2.png"]))
    assert (list(source.specs), len(source)) == (["image"], 2)


def test_hidden_files_and_sidecars_are_passed_over(tmp_path):
    real = ["_noise_/1.png", "cat/1.jpg", "cat/_DSC0001.JPG"]
    litter = [
        *(".DS_Store", "README.md", "LICENSE", "classes.txt", "info.json", "cat/._1.jpg"),
        *("cat/Thumbs.db", "cat/1.xml", "cat/1.jpg:Zone.Identifier", "cat/@eaDir/1.jpg/S.jpg"),
        *("__MACOSX/cat/._1.jpg", ".ipynb_checkpoints/1.png", "annotations/1.xml"),
    ]
    source = tl.open_dataset(lay_out(tmp_path, real + litter))
    assert labelled(source) == {path: path.split("/")[0] for path in real}


@pytest.mark.parametrize("stray", ["cover.png", "cat/no extension", "cat/3.wav", "labels.csv"])
def test_what_may_have_been_meant_is_named(tmp_path, stray):
    lay_out(tmp_path, ["cat/1.png", "cat/2.png", "dog/1.png", stray])
    with pytest.warns(UserWarning, match=f"{stray} is not read"):
        assert len(tl.open_dataset(tmp_path)) == 3


def test_a_plot_beside_tables_is_no_dataset(tmp_path):
    lay_out(tmp_path, {"a.csv": "x,y\n1,2\n", "plots/1.png": None, "plots/2.png": None})
    request = Request(open_files=None)
    assert MediaFolder.recognise(Folder(resolve(tmp_path)), request) is None


def test_a_glob_of_images_leads_to_the_folder(tmp_path):
    lay_out(tmp_path, ["cat/1.png"])
    with pytest.raises(errors.ArgumentError, match="Open the folder"):
        tl.open_dataset(tmp_path / "*/*.png")


def test_inspect_counts_the_files_of_each_split(tmp_path, capsys):
    lay_out(tmp_path, ["train/a/1.png", "train/b/1.png", "test/a/1.png"])
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    splits = json.loads(capsys.readouterr().out)["splits"]
    assert {name: each["files"] for name, each in splits.items()} == {"train": 2, "test": 1}


def test_a_broken_link_is_not_left_out(tmp_path):
    lay_out(tmp_path, ["cat/1.png", "dog/1.png"])
    (tmp_path / "cat/2.png").symlink_to(tmp_path / "gone.png")
    with pytest.raises(errors.NotFoundError, match="2.png is a broken link"):
        tl.open_dataset(tmp_path)


def test_a_file_that_changes_is_named(tmp_path):
    source = tl.open_dataset(lay_out(tmp_path, ["cat/1.png", "dog/1.png"]))
    (tmp_path / "dog/1.png").write_bytes(b"x")
    with pytest.raises(errors.DataError, match="dog/1.png.*Open the dataset again"):
        source[1]


def write_metadata(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        lines = [rows[0], *(row.values() for row in rows)]
        path.write_text("".join(",".join(map(str, x)) + "\r\n" for x in lines), "utf-8-sig")


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "metadata.parquet"])
def test_a_metadata_file_gives_the_rows(tmp_path, name):
    accented = unicodedata.normalize("NFD", "x/é.png")
    lay_out(tmp_path, ["x/1.png", accented, "masks/1.png"])
    rows = [
        {"file_name": "x\\é.png", "mask_file_name": "masks/1.png", "text": "b", "size": 2},
        {"file_name": "./x/1.png", "mask_file_name": "masks/1.png", "text": "a", "size": 1},
    ]
    write_metadata(tmp_path / name, rows)
    assert list(tl.open_dataset(tmp_path)) == [
        {"image": accented.encode(), "mask": b"masks/1.png", "text": "b", "size": 2},
        {"image": b"x/1.png", "mask": b"masks/1.png", "text": "a", "size": 1},
    ]


@pytest.mark.parametrize("is_shared", [False, True])
def test_labels_in_metadata_are_numbered_over_all_splits(tmp_path, is_shared):
    labels = {"train/1.png": "dog", "train/2.png": "cat", "test/1.png": "dog"}
    lay_out(tmp_path, list(labels))
    for folder in [""] if is_shared else ["train/", "test/"]:
        own = [path for path in labels if path.startswith(folder)]
        rows = [{"file_name": path.removeprefix(folder), "label": labels[path]} for path in own]
        write_metadata(tmp_path / folder / "metadata.csv", rows)
    assert labelled(tl.open_dataset(tmp_path, split="all")) == labels
    assert tl.open_dataset(tmp_path / "test")[0] == {"image": b"test/1.png", "label": 1}


def test_metadata_that_does_not_fit_the_files(tmp_path):
    root = lay_out(tmp_path, ["data/1.png", "data/2.png", "secret.png"]) / "data"
    for name in "3.png", "../secret.png", str(tmp_path / "secret.png"):
        write_metadata(root / "metadata.jsonl", [{"file_name": "1.png"}, {"file_name": name}])
        with pytest.raises(errors.NotFoundError, match=name):
            tl.open_dataset(root)
    write_metadata(root / "metadata.jsonl", [{"file_name": "1.png"}, {"file_name": None}])
    with pytest.raises(errors.DataError, match="metadata.jsonl, row 1"):
        tl.open_dataset(root)
    write_metadata(root / "metadata.jsonl", [{"file_name": "1.png"}])
    with pytest.warns(UserWarning, match="2.png is not read"):
        assert len(tl.open_dataset(root)) == 1


def test_a_row_of_shared_metadata_outside_the_splits_is_refused(tmp_path):
    lay_out(tmp_path, ["train/1.png", "test/1.png"])
    rows = [{"file_name": name} for name in ("train/1.png", "test/1.png", "trian/2.png")]
    write_metadata(tmp_path / "metadata.csv", rows)
    with pytest.raises(errors.DataError, match="row 2.*trian/2.png"):
        tl.open_dataset(tmp_path, split="train")


def test_it_shuffles_and_resumes_after_a_move(tmp_path):
    paths = [f"{name}/{index}.png" for name in "abc" for index in range(30)]
    source = pickle.loads(pickle.dumps(tl.open_dataset(lay_out(tmp_path / "here", paths))))
    loader = tl.Loader(source, 8, shuffle=True, framework="numpy")
    batches = iter(loader)
    seen = next(batches)["image"].tolist()
    state = loader.state_dict()
    batches.close()
    moved = tl.open_dataset(shutil.move(tmp_path / "here", tmp_path / "there"))
    loader = tl.Loader(moved, 8, shuffle=True, framework="numpy")
    loader.load_state_dict(state)
    seen += [data for batch in loader for data in batch["image"]]
    assert seen != sorted(seen) == sorted(path.encode() for path in paths)


def test_on_another_filesystem(tmp_path):
    filesystem = pytest.importorskip("fsspec").filesystem("memory")
    paths = ["train/cat/1.png", "train/dog/1.png", "test/dog/1.png", "test/dog/2.png"]
    for path in paths:
        filesystem.pipe(f"/{tmp_path.name}/{path}", path.encode())
    source = tl.open_dataset(f"/{tmp_path.name}/test", filesystem=filesystem)
    assert source.take([1, 0]).to_pydict() == {
        "image": [b"test/dog/2.png", b"test/dog/1.png"],
        "label": [1, 1],
    }
    filesystem.rm(f"/{tmp_path.name}", recursive=True)


def test_a_corrupt_file_is_named_by_a_shuffled_loader(tmp_path):
    files = {f"{name}/{n}.png": saved(noise(4, 4)) for name in "ab" for n in range(20)}
    source = tl.open_dataset(lay_out(tmp_path, files | {"b/7.png": b"<html>"}), decode=True)
    for view in source, source[::-1], source.filter(pa.compute.field("label") == 1):
        with pytest.raises(errors.DataError, match="b/7.png, tensor 'image'.*<html>"):
            list(tl.Loader(view, 8, shuffle=True, framework="numpy"))


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return lambda kind, root: datasets.load_dataset(
        kind, data_dir=str(root), cache_dir=str(tmp_path / "cache")
    )


@pytest.mark.parametrize("has_metadata", [False, True])
def test_images_as_hugging_face_reads_them(tmp_path, load_dataset, has_metadata):
    paths = ["train/b/1.jpg", "train/a/2.png", "train/a/10.jpg", "train/C/_1.png", "val/b/1.png"]
    files = {
        path: saved(noise(5 + n, 9, seed=n), path[-3:].replace("jpg", "jpeg"))
        for n, path in enumerate(paths)
    }
    root = lay_out(tmp_path / "data", files)
    for folder in ["train/", "val/"] if has_metadata else []:
        names = [path.removeprefix(folder) for path in paths if path.startswith(folder)]
        write_metadata(root / folder / "metadata.jsonl", [{"file_name": x, "t": x} for x in names])
    splits = load_dataset("imagefolder", root)
    assert list(splits) == ["train", "validation"]
    for split, theirs in splits.items():
        ours = tl.open_dataset(root, split=split, decode=True)
        np.testing.assert_equal(list(ours), [x | {"image": np.asarray(x["image"])} for x in theirs])
        if not has_metadata:
            assert list(ours.class_names["label"]) == theirs.features["label"].names


def test_audio_as_hugging_face_lists_it(tmp_path, load_dataset, monkeypatch):
    files = {f"{name}/{n}.wav": wav(np.full(9, n / 4)) for name in ("yes", "no") for n in (1, 2)}
    root = lay_out(tmp_path / "data", files | {"no/cover.jpg": None})
    # Its own way to store a path imports a decoder, which listing does not need.
    audio = pytest.importorskip("datasets").Audio
    monkeypatch.setattr(audio, "encode_example", lambda _, path: {"bytes": None, "path": path})
    theirs = load_dataset("audiofolder", root)["train"].data.to_pylist()
    assert list(tl.open_dataset(root)) == [
        {"audio": (root / row["audio"]["path"]).read_bytes(), "label": row["label"]}
        for row in theirs
    ]
    assert tl.open_dataset(root, decode=True)[1]["audio"].tolist() == [0.5] * 9
