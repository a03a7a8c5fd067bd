import warnings

import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.loader.sources import loader, source_with


@pytest.fixture(scope="module")
def source():
    return source_with([20], label=range(100, 120), weight=[row / 2 for row in range(20)])


def test_label_and_weight_leave_the_features_and_each_epoch_is_new(source):
    shuffled = loader(source, 20, shuffle=True)
    dataset = shuffled.as_tf_dataset(label_key="label", weight_key="weight")
    epochs = [next(dataset.as_numpy_iterator()) for _ in range(2)]
    for features, label, weight in epochs:
        assert list(features) == ["id"]
        assert (label == features["id"] + 100).all() and (weight == features["id"] / 2).all()
    assert epochs[0][1].tolist() != epochs[1][1].tolist()


def test_a_resumed_pass_has_labels_too(source):
    resumed = loader(source, 10, num_epochs=2)
    resumed.seek(3)
    ((features, label),) = resumed.as_tf_dataset(label_key="label").as_numpy_iterator()
    assert sorted(features) == ["id", "weight"] and label.tolist() == [*range(110, 120)]


@pytest.mark.parametrize("batches", [1, 3])
def test_a_resumed_pass_warns_when_it_is_read_again(source, batches):
    resumed = loader(source, 5)
    resumed.seek(4 - batches)
    dataset = resumed.as_tf_dataset(label_key="label")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*num_epochs")
        next(iter(dataset))
        assert len(list(dataset)) == len(dataset) == batches
    with pytest.warns(UserWarning, match="num_epochs"):
        next(iter(dataset))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label_key": "lable"}, "label_key"),
        ({"label_key": "label", "weight_key": "w"}, "weight_key"),
        ({"label_key": "label", "weight_key": "label"}, "the same tensor"),
        ({"weight_key": "weight"}, "needs a label_key"),
    ],
)
def test_bad_keys_are_refused(source, keys, message):
    with pytest.raises(tl.Error, match=message):
        loader(source, 2).as_tf_dataset(**keys)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1, 2, 3], [], [4], [5, 6, 7, 8]], [[2, 3], [0, 0], [4, 0], [7, 8]]),
        ([["a", "b", "c"], ["d"]], [[b"b", b"c"], [b"d", b""]]),
        ([[[1], [2, 3], [4]], [[5]]], [[[2, 3], [4, 0]], [[5, 0], [0, 0]]]),
    ],
)
def test_padding_can_keep_the_end_of_a_history(rows, expected):
    pad = {"history": tl.Pad(2, overflow="truncate", keep="last")}
    (batch,) = loader(source_with([len(rows)], history=pa.array(rows)), 4, pad=pad)
    assert batch["history"].tolist() == expected


@pytest.mark.parametrize("options", [{"keep": "end", "overflow": "truncate"}, {"keep": "last"}])
def test_a_bad_keep_is_refused(options):
    with pytest.raises(tl.Error, match="keep"):
        tl.Pad(2, **options)
