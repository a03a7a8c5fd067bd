"""TFDS writes each dataset, and what it reads back is compared with what we read."""

import json
import pickle
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.datasets.twins import described
from tfxio_lite import datasets as ours
from tfxio_lite.errors import CorruptionError, DataError, NotFoundError, UnsupportedError
from tfxio_lite.storage.filesystems import resolve

FORMATS = ("tfrecord", "array_record", "parquet")
SIZES = {"train": 11, "test": 3}


def all_features(f):
    def tensor(shape, dtype, encoding="none"):
        return f.Tensor(shape=shape, dtype=dtype, encoding=encoding)

    step = {
        "camera": f.Image(shape=(None, None, 3)),
        "state": {"joints": tensor((2,), np.float64), "is_last": np.bool_},
        "depth": tensor((None, None), np.uint16, "zlib"),
        "words": f.Sequence(f.Text()),
    }
    return {
        "id": np.int64,
        "huge": np.uint64,
        "half": tensor((2,), np.float16),
        "text": f.Text(),
        "label": f.ClassLabel(names=["no", "yes"], doc="Whether it is."),
        "unnamed": f.ClassLabel(num_classes=3),
        "grid": tensor((2, 3), np.int8),
        "points": tensor((None, 2), np.float32),
        "wide": tensor((2, None), np.int32),
        "exact": tensor((3,), np.float64, "bytes"),
        "flags": tensor((None,), np.bool_, "zlib"),
        "matrix": tensor((None, None, 2), np.int16, "zlib"),
        "maybe": f.Scalar(np.int64, optional=True),
        "maybe_pair": f.Tensor(shape=(2,), dtype=np.float32, optional=True),
        "image": f.Image(shape=(None, 3, 1), dtype=np.uint16),
        "mask": f.LabeledImage(labels=["sky", "sea"]),
        "video": f.Video(shape=(None, 2, 2, 3)),
        "sound": f.Audio(sample_rate=8000),
        "objects": f.Sequence({"box": f.BBoxFeature(), "a/b": f.ClassLabel(names=["x", "y"])}),
        "three": f.Sequence(np.uint8, length=3),
        "packed": f.Sequence(tensor((None,), np.int32, "bytes")),
        "nested": f.Sequence(f.Sequence(tensor((2,), np.int32))),
        "deep": f.Sequence(f.Sequence(f.Sequence(f.Text()))),
        "pair": f.Translation(["en", "fr"]),
        "any_pair": f.TranslationVariableLanguages(),
        "steps": f.Dataset(step),
    }


def example(n):
    rng = np.random.default_rng(n)

    def numbers(dtype, *shape):
        return rng.integers(0, 100, shape).astype(dtype)

    def step(k):
        return {
            "camera": numbers(np.uint8, k + 1, 2, 3),
            "state": {"joints": rng.random(2), "is_last": k == n % 3 - 1},
            "depth": numbers(np.uint16, k + 1, n % 2 + 1),
            "words": ["a", "é"][:k],
        }

    return {
        "id": n,
        "huge": 2**64 - 1 - n,
        "half": rng.random(2).astype(np.float16),
        "text": "é" * n,
        "label": n % 2,
        "unnamed": n % 3 - 1,
        "grid": -numbers(np.int8, 2, 3),
        "points": numbers(np.float32, n % 3, 2),
        "wide": numbers(np.int32, 2, n % 3 + 1),
        "exact": rng.random(3),
        "flags": rng.random(n % 4) < 0.5,
        "matrix": numbers(np.int16, n % 3, n % 2 + 1, 2),
        "maybe": n if n % 2 else None,
        "maybe_pair": numbers(np.float32, 2) if n % 3 else None,
        "image": numbers(np.uint16, n + 1, 3, 1) * 600,
        "mask": numbers(np.uint8, 2, 2, 1) % 2,
        "video": numbers(np.uint8, n % 2 + 1, 2, 2, 3),
        "sound": numbers(np.int64, n),
        "objects": [{"box": (0.0, 0.25, 0.5, 1.0), "a/b": k % 2} for k in range(n % 3)],
        "three": [n, 2, 255],
        "packed": [numbers(np.int32, n % 2 + 1) for _ in range(n % 3)],
        "nested": [numbers(np.int32, k, 2) for k in range(n % 4)],
        "deep": [[["x"] * j for j in range(k)] for k in range(n % 4)],
        "pair": {"en": "yes", "fr": "oui"},
        "any_pair": {"de": ["ja"] * (n % 2 + 1), "it": "sì"},
        "steps": [step(k) for k in range(n % 3)],
    }


def builder_class(tfds, features, row, **info):
    class Written(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        name = "written"
        VERSION = tfds.core.Version("1.2.0")
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=n, description=n) for n in ("one", "a")]

        def _info(self):
            declared = tfds.features.FeaturesDict(features(tfds.features))
            return tfds.core.DatasetInfo(builder=self, features=declared, **info)

        def _split_generators(self, dl_manager):
            return {name: self._generate_examples(size) for name, size in SIZES.items()}

        def _generate_examples(self, size):
            return ((n, row(n)) for n in range(size))

    return Written


def prepare(theirs, folder, file_format, features, row, config=None, **info):
    written = builder_class(theirs, features, row, **info)
    builder = written(data_dir=str(folder), file_format=file_format, config=config)
    builder.download_and_prepare(download_config=theirs.download.DownloadConfig(num_shards=3))
    return builder


@pytest.fixture(scope="module")
def rich(theirs, tmp_path_factory):
    def row(n):
        made = example(n)
        for each in made["objects"]:
            each["box"] = theirs.features.BBox(*each["box"])
        return made

    info = {
        "supervised_keys": ("id", {"y": "label"}),
        "metadata": theirs.core.MetadataDict(mean=0.5),
        "homepage": "https://example.com",
        "description": "All kinds.",
        "license": "MIT",
    }
    return prepare(theirs, tmp_path_factory.mktemp("rich"), "tfrecord", all_features, row, **info)


def small_features(f):
    return {"id": np.int64, "label": f.ClassLabel(names=["no", "yes"]), "image": f.Image()}


def small_row(n):
    return {"id": n, "label": n % 2, "image": np.full((2, n + 1, 3), n, np.uint8)}


@pytest.fixture(scope="module", params=FORMATS)
def small(request, theirs, tmp_path_factory):
    if request.param == "array_record":
        pytest.importorskip("array_record")
    folder = tmp_path_factory.mktemp("small")
    return prepare(theirs, folder, request.param, small_features, small_row)


def in_order(theirs, builder, split):
    """TFDS interleaves shards unless it is told not to."""
    config = theirs.ReadConfig(interleave_cycle_length=1, add_tfds_id=True)
    return builder.as_dataset(split=split, read_config=config)


def their_ids(theirs, builder, split):
    if builder.info.file_format.value == "array_record":
        return [row["id"] for row in builder.as_data_source(split=split)]
    return [int(row["id"]) for row in in_order(theirs, builder, split)]


def ids(batches):
    return [n for batch in batches for n in batch["id"].tolist()]


def copy_of(builder, tmp_path):
    return shutil.copytree(builder.data_dir, tmp_path / "copy")


def test_every_value_dtype_and_shape_is_tfdss(theirs, rich):
    expected = in_order(theirs, theirs.builder_from_directory(rich.data_dir), "train")
    config = ours.ReadConfig(add_tfds_id=True)
    got = ours.builder_from_directory(rich.data_dir).as_dataset("train", read_config=config)
    assert got.element_spec == expected.element_spec
    assert described(list(got)) == described(list(expected))


def test_the_info_is_tfdss(rich):
    got, expected = ours.builder_from_directory(rich.data_dir).info, rich.info
    for name in ("full_name", "description", "config_description", "homepage", "supervised_keys"):
        assert getattr(got, name) == getattr(expected, name)
    assert (got.license, got.metadata, got.dataset_size) == (
        "MIT",
        {"mean": 0.5},
        expected.dataset_size,
    )
    assert got.features.shape == expected.features.shape
    assert got.features.dtype == expected.features.tf_dtype
    assert got.features["label"].names == ["no", "yes"]
    assert got.features["label"].doc.desc == "Whether it is."
    assert got.features["objects"]["a/b"].names == ["x", "y"]
    assert got.features["mask"].names == ["sky", "sea"]
    assert got.features["sound"].sample_rate == 8000
    for split in ("train", "train[3:9]", "train[50%:]+test"):
        assert got.splits[split].num_examples == expected.splits[split].num_examples
        assert sorted(got.splits[split].filenames) == sorted(expected.splits[split].filenames)


def test_a_source_holds_what_was_written(rich):
    source = tl.open_dataset(rich.data_dir, split="train")
    assert source.class_names["label"] == ["no", "yes"]
    for row in source:
        written = example(int(row["id"]))
        for name in ("huge", "half", "text", "grid", "points", "wide", "exact", "flags", "matrix"):
            np.testing.assert_array_equal(row[name], written[name])
            assert np.shape(row[name]) == np.shape(written[name])
        assert row["maybe"] == written["maybe"]
        assert row["nested"].to_list() == [each.tolist() for each in written["nested"]]
        assert row["steps"]["depth"].to_list() == [x["depth"].tolist() for x in written["steps"]]


def test_a_data_source_holds_what_was_written(rich):
    rows = ours.builder_from_directory(rich.data_dir).as_data_source("train")
    for row in rows:
        written = example(row["id"])
        for name in ("maybe", "maybe_pair", "image", "matrix"):
            np.testing.assert_array_equal(row[name], written[name])
        assert row["packed"].tolist() == [each.tolist() for each in written["packed"]]
        for step, expected in zip(row["steps"], written["steps"], strict=True):
            assert described(step["depth"]) == described(expected["depth"])
            assert described(step["camera"]) == described(expected["camera"])


def test_the_older_form_of_features_json(rich, tmp_path):
    def oldest(kind, **content):
        return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}

    folder = copy_of(rich, tmp_path)
    expected = pa.table(tl.open_dataset(folder, split="test"))
    (folder / "features.json").write_text(json.dumps(rich.info.features.to_json()))
    assert pa.table(tl.open_dataset(folder, split="test")).equals(expected, check_metadata=True)
    byte = oldest("feature.Tensor", shape=[], dtype="uint8")
    features = oldest(
        "features_dict.FeaturesDict",
        label=oldest("class_label_feature.ClassLabel", num_classes=2),
        three=oldest("sequence_feature.Sequence", feature=byte, length=3),
        points=oldest("feature.Tensor", shape=[None, 2], dtype="float32"),
    )
    (folder / "features.json").write_text(json.dumps(features))
    got = pa.table(tl.open_dataset(folder, split="test"))
    assert got.equals(expected.select(["label", "points", "three"]), check_metadata=True)


def test_features_that_do_not_fit_the_records_are_named(rich, tmp_path):
    folder = copy_of(rich, tmp_path)
    document = json.loads((folder / "features.json").read_text())
    features = document["featuresDict"]["features"]
    features["grid"]["tensor"]["shape"]["dimensions"] = ["2", "2"]
    features["exact"]["tensor"]["encoding"] = "zlib"
    features["huge"]["tensor"]["dtype"] = "uint8"
    (folder / "features.json").write_text(json.dumps(document))
    for name in ("grid", "exact", "huge"):
        with pytest.raises(DataError, match=rf"(?s)(?=.*tfrecord-00000)(?=.*'{name}')"):
            tl.open_dataset(folder, [name], split="train").take([0])


@pytest.mark.parametrize("split", ["all", "train[25%:75%]+test[-1:]", "train[1shard]"])
def test_splits_and_slices_are_tfdss(theirs, small, split):
    expected = their_ids(theirs, small, split)
    source = tl.open_dataset(small.data_dir, ["id"], split=split)
    assert ids(tl.Loader(source, 4, framework="numpy")) == expected
    data_dir = small.data_path.parent.parent.parent
    loaded = ours.data_source("written", split=split, data_dir=str(data_dir))
    assert [row["id"] for row in loaded] == expected


def test_it_is_a_full_source(small):
    source = tl.open_dataset(small.data_dir, ["id", "label"], split="train")
    stored = ids(tl.Loader(source, 4, framework="numpy"))
    assert source.take([9, 0, 9])["id"].to_pylist() == [[stored[n]] for n in (9, 0, 9)]
    loader = tl.Loader(source, 2, shuffle=True, seed=1, framework="numpy")
    batches = iter(loader)
    first, state, rest = ids([next(batches)]), loader.state_dict(), ids(batches)
    assert stored != first + rest and sorted(first + rest) == list(range(11))
    copy = pickle.loads(pickle.dumps(source))
    resumed = tl.Loader(copy, 2, shuffle=True, seed=1, framework="numpy")
    resumed.load_state_dict(state)
    assert ids(resumed) == rest


@pytest.mark.parametrize("small", ["tfrecord"], indirect=True)
def test_beam_reads_it(small):
    beam = pytest.importorskip("apache_beam")
    from apache_beam.testing.util import assert_that, equal_to

    source = tl.open_dataset(small.data_dir, ["id"], split="train")
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | source.BeamSource() | beam.FlatMap(lambda b: b["id"].flatten().tolist())
        assert_that(rows, equal_to(list(range(11))))


def test_images_decode(small):
    pytest.importorskip("PIL")
    for row in tl.open_dataset(small.data_dir, split="test", decode=True):
        np.testing.assert_array_equal(row["image"], small_row(int(row["id"]))["image"])


def test_decoded_images_have_their_declared_size_and_masks_their_classes(theirs, tmp_path):
    pytest.importorskip("PIL")
    frame, mask = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), np.uint8([[[0], [9]]])

    def features(f):
        image = f.Image(shape=frame.shape)
        classes = f.LabeledImage(labels=None, shape=(None, None, 1))
        return {"image": image, "steps": f.Dataset({"camera": image}), "mask": classes}

    row = {"image": frame, "steps": [{"camera": frame}] * 2, "mask": mask}
    folder = prepare(theirs, tmp_path, "tfrecord", features, lambda _: row).data_dir
    source = tl.open_dataset(folder, split="test", decode=True)
    assert source.specs["image"] == tl.DenseSpec([None, 2, 3, 3], "uint8")
    assert source.specs["steps"]["camera"] == tl.RaggedSpec([None, None, 2, 3, 3], "uint8", 1)
    np.testing.assert_equal(source[0], {**row, "steps": {"camera": np.stack([frame] * 2)}})
    wider = {"size": (1, 4)}
    resized = tl.open_dataset(folder, split="test", decode={"image": wider, "mask": wider})[0]
    assert (resized["image"].shape, resized["mask"].ravel().tolist()) == ((1, 4, 3), [0, 0, 9, 9])


def test_lazy_audio_video_and_bfloat16(theirs, tmp_path):
    for needed in ("PIL", "pydub", "soundfile"):
        pytest.importorskip(needed)
    import tensorflow as tf

    stereo, sound = np.int16([[1 << 14, -(1 << 13)]] * 3), tmp_path / "a.wav"
    with wave.open(str(sound), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(stereo.tobytes())

    def features(f):
        return {
            "sound": f.Audio(file_format="wav", shape=(None, 2), lazy_decode=True),
            "video": f.Video(shape=(None, 2, 2, 3)),
            "brain": f.Tensor(shape=(1,), dtype=tf.bfloat16, encoding="bytes"),
        }

    video, brain = example(1)["video"], np.array([1.5], tf.bfloat16.as_numpy_dtype)
    row = {"sound": str(sound), "video": video, "brain": brain}
    written = prepare(theirs, tmp_path, "tfrecord", features, lambda _: row)
    got = tl.open_dataset(written.data_dir, split="test", decode=True)[0]
    assert got["sound"].tolist() == [[0.5, -0.25]] * 3
    assert got["video"].tolist() == video.tolist()
    assert (got["brain"].dtype, got["brain"].tolist()) == (brain.dtype, [1.5])
    lazy = ours.builder_from_directory(written.data_dir).as_data_source("test")[0]
    assert lazy["sound"].tolist() == stereo.tolist()


def test_counting_reads_no_record_and_damage_is_named(small, tmp_path):
    folder = copy_of(small, tmp_path)
    shard = sorted(folder.glob("*train*"))[1]
    shard.write_bytes(bytes(shard.stat().st_size))
    source = tl.open_dataset(folder, split="train[1:]")
    assert len(source) == 10
    with pytest.raises(CorruptionError, match=shard.name):
        list(source)
    shard.unlink()
    with pytest.raises(NotFoundError, match=shard.name):
        tl.open_dataset(folder, split="train")
    assert len(tl.open_dataset(folder, split="test")) == 3


def test_verify_checks_the_formats_that_have_checksums(small, tmp_path):
    folder = copy_of(small, tmp_path)
    if small.info.file_format.value == "parquet":
        with pytest.raises(CorruptionError, match="no checksums"):
            tl.verify(folder)
        return
    assert tl.verify(folder)[:2] == (14, 6)
    shard = sorted(folder.glob("*train*"))[1]
    data = shard.read_bytes()
    shard.write_bytes(data[:130] + bytes([data[130] ^ 1]) + data[131:])
    with pytest.raises(CorruptionError, match=shard.name):
        tl.verify(folder)
    assert tl.verify(folder, split="test").rows == 3


def test_on_a_store(small, s3, tmp_path):
    dataset = resolve(s3.uri("data/written"))
    local = small.data_path.parent.parent
    for path in Path(local).rglob("*"):
        if path.is_file():
            (dataset / str(path.relative_to(local))).write_bytes(path.read_bytes())
    expected = pa.table(tl.open_dataset(small.data_dir, split="train"))
    remote = tl.open_dataset(s3.uri("data/written"), split="train", cache_dir=tmp_path)
    assert pa.table(remote) == expected
    builder = ours.builder("written", data_dir=s3.uri("data"))
    assert builder.info.features["label"].names == ["no", "yes"]
    assert pa.table(builder.as_source("train")) == expected


@pytest.mark.parametrize("small", ["array_record"], indirect=True)
def test_neither_tfds_nor_tensorflow_is_loaded(small):
    program = (
        "import sys, tfxio_lite as tl; tl.open_dataset(sys.argv[1], split='test').take([0]); "
        "print({'tensorflow', 'tensorflow_datasets', 'array_record'} & sys.modules.keys())"
    )
    run = subprocess.run([sys.executable, "-c", program, small.data_dir], capture_output=True)
    assert run.stdout.strip() == b"set()", run.stderr


def test_nothing_is_written_into_it(theirs, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    for config in ("one", "a"):
        prepare(theirs, tmp_path, "tfrecord", small_features, small_row, config)
    before = files()
    dataset, info = ours.load("written", split="test", data_dir=tmp_path, with_info=True)
    assert (info.full_name, len(list(dataset))) == ("written/one/1.2.0", 3)
    assert (
        len(tl.open_dataset(tmp_path / "written", split="test", config="a", version="1.*.*")) == 3
    )
    builder = builder_class(ours, small_features, small_row)(data_dir=tmp_path)
    builder.download_and_prepare()
    assert len(builder.as_source("train")) == 11
    for mode in ("reuse_cache_if_exists", "update_dataset_info"):
        config = ours.download.DownloadConfig(download_mode=mode)
        with pytest.raises(UnsupportedError, match="prepared by TFDS"):
            builder.download_and_prepare(download_config=config)
    with pytest.raises(FileExistsError):
        tl.write_examples(builder.data_dir, [{"id": 1}], mode="overwrite")
    assert files() == before


def test_a_builder_supplies_what_features_json_lacks(theirs, tmp_path):
    def features(f):
        class Doubled(f.FeatureConnector):
            def get_tensor_info(self):
                return f.TensorInfo(shape=(), dtype=np.int64)

            def encode_example(self, number):
                return number

            def decode_example(self, stored):
                return 2 * stored

        return {"id": np.int64, "twice": Doubled(), "note": f.Text(optional=True)}

    def row(n):
        return {"id": n, "twice": n, "note": "odd" if n % 2 else None}

    written = prepare(theirs, tmp_path, "tfrecord", features, row)
    builder = builder_class(ours, features, row)(data_dir=tmp_path)
    got = builder.as_dataset("train", read_config=ours.ReadConfig(add_tfds_id=True))
    assert described(list(got)) == described(list(in_order(theirs, written, "train")))
    with pytest.warns(UserWarning, match=r"'twice' \(.*Doubled\) is left out"):
        source = tl.open_dataset(written.data_dir, split="train")
    with pytest.raises(DataError, match="'note'.*import the dataset's builder"):
        list(source)
