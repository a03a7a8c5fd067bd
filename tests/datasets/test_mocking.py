"""`testing.mock_data`."""

import numpy as np
import pytest
import tensorflow as tf

from tests.datasets.samples import Given, Numbers, prepared, stored, xs
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets import registry
from tfxio_lite.text import TextDataset

F = tfds.features


class Reviews(Numbers):
    def _info(self):
        features = {"sentence": F.Text(), "label": F.ClassLabel(names=["bad", "good"])}
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _generate_examples(self, numbers):
        for number in numbers:
            yield number, {"sentence": "very " * (number % 3) + "good", "label": "good"}


def test_examples_fit_the_features_and_nothing_is_built(tmp_path):
    pytest.importorskip("PIL", reason="needs Pillow")
    features = {
        "image": F.Image(shape=(None, 5, 1)),
        "label": F.ClassLabel(num_classes=3),
        "flag": np.bool_,
        "nested": F.Sequence({"pairs": F.Sequence(F.Tensor(shape=(2,), dtype=np.int8))}),
        "words": F.Sequence(F.Text(), length=2),
        "maybe": F.Optional(np.float64),
        "sparse": F.Sparse(shape=(4, 4), dtype=np.float32),
        "box": F.BBoxFeature(),
    }
    builder = Given(None, features)
    with tfds.testing.mock_data(num_examples=7):
        dataset = prepared(builder).as_dataset("train")
        assert dataset.element_spec == builder.info.features.get_tensor_spec()
        examples = list(tfds.as_numpy(dataset))
    assert len(examples) == 7 and {each["label"] for each in examples} <= {0, 1, 2}
    assert {each["image"].shape[1:] for each in examples} == {(5, 1)}
    assert list(tmp_path.iterdir()) == [] and not builder.info.splits


def test_load_under_a_mock_and_after_it(tmp_path):
    with tfds.testing.mock_data(num_examples=5, max_value=3):
        splits, info = tfds.load("numbers", with_info=True)
        assert len(xs(splits["train"])) == info.splits["train"].num_examples == 5
        assert xs(splits["test"]) == xs(tfds.load("numbers", split="any[:10%]", download=False))
        inputs, _ = tfds.load("numbers", split="train", batch_size=-1, as_supervised=True)
        assert inputs.shape == (5,) and inputs.numpy().max() <= 3
    assert list(tmp_path.iterdir()) == []
    assert len(tfds.load("numbers", split="train")) == 20


def test_stored_info_can_stand_in_for_the_code(tmp_path):
    prepared(Numbers(data_dir=tmp_path / "known"))
    registry._classes.remove(Numbers)
    with tfds.testing.mock_data(num_examples=2, data_dir=tmp_path / "known"):
        assert len(stored(prepared(tfds.builder("numbers")))) == 2


def test_a_dataset_of_ones_own():
    def own(builder, *args, **kwargs):
        return tf.data.Dataset.from_tensor_slices({"x": [len(builder.name), 1, 2]})

    with tfds.testing.mock_data(as_dataset_fn=own):
        batches = tfds.load("numbers", split="train", batch_size=2)
    assert [batch["x"].tolist() for batch in tfds.as_numpy(batches)] == [[7, 1], [2]]


def test_a_text_dataset_by_name(tmp_path):
    with tfds.testing.mock_data(num_examples=6):
        batches = list(TextDataset("reviews", split="train").get_batches(4))
    assert [len(batch["label"]) for batch in batches] == [4, 2]
    assert batches[0]["length"].numpy().min() > 2
    assert list(tmp_path.iterdir()) == []
    real = TextDataset("reviews", split="train[:50%]", data_dir=tmp_path)
    assert next(iter(real.get_batches(20)))["label"].numpy().tolist() == [1] * 10
