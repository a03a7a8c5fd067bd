"""`decode=` on what other libraries and our builders wrote."""

import numpy as np
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.media_samples import noise, opened, pillow, saved


def turned_jpeg():
    exif = pillow().Exif()
    exif[0x0112] = 6
    return saved(noise(4, 6), "jpeg", exif=exif)


def test_hugging_face_objects_folders_and_files(tmp_path):
    datasets = pytest.importorskip("datasets")
    (path := tmp_path / "1.jpg").write_bytes(turned_jpeg())
    image = datasets.Image()
    features = datasets.Features({"image": image, "frames": [image], "item": {"photo": image}})
    cells = [str(path), {"bytes": saved(noise(6, 4)), "path": None}]
    columns = {"image": cells, "frames": [cells, []], "item": [{"photo": x} for x in cells]}
    theirs = datasets.Dataset.from_dict(columns, features)
    theirs.save_to_disk(tmp_path / "saved")
    theirs.to_parquet(tmp_path / "x.parquet")
    expected = [np.asarray(row["image"]).tolist() for row in theirs]
    for origin in theirs, tmp_path / "saved", tmp_path / "x.parquet":
        (batch,) = tl.Loader(tl.open_dataset(origin, decode=True), 2, framework="numpy")
        assert batch["image"].tolist() == batch["item.photo"].tolist() == expected
        assert batch["frames"].to_list() == [expected, []]


def test_a_builder_stays_as_tfds_and_decode_turns(tmp_path):
    features, jpeg = tl.datasets.features, turned_jpeg()
    depth, wide = np.float32([[[0.5], [-3]]]), noise(2, 2, 3, dtype=np.uint16)

    class Pictures(tl.datasets.core.GeneratorBasedBuilder):
        VERSION = "1.0.0"

        def _info(self):
            declared = {
                "photo": features.Image(),
                "depth": features.Image(shape=(1, 2, 1), dtype=np.float32),
                "steps": features.Sequence({"wide": features.Image(dtype=np.uint16)}),
            }
            return tl.datasets.core.DatasetInfo(
                builder=self, features=features.FeaturesDict(declared)
            )

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {"photo": jpeg, "depth": depth, "steps": [{"wide": wide}] * 2}

    builder = Pictures(data_dir=tmp_path)
    builder.download_and_prepare()
    assert next(iter(builder.as_dataset(split="train")))["photo"].shape == (4, 6, 3)
    (row,) = tl.open_dataset(builder.data_dir, decode=True)
    np.testing.assert_array_equal(row["photo"], np.rot90(opened(jpeg), -1))
    np.testing.assert_array_equal(row["depth"], depth, strict=True)
    assert row["steps"]["wide"].to_list() == [wide.tolist()] * 2


def test_a_tfrecord_feature(tmp_path):
    pixels = noise(3, 2)
    example = tf.train.Example()
    example.features.feature["image/encoded"].bytes_list.value.append(saved(pixels))
    with tf.io.TFRecordWriter(path := str(tmp_path / "x.tfrecord")) as writer:
        writer.write(example.SerializeToString())
    decode = {"image/encoded": "image"}
    (row,) = tl.open_dataset(path, defaults={"image/encoded": b""}, decode=decode)
    np.testing.assert_array_equal(row["image/encoded"], pixels)
