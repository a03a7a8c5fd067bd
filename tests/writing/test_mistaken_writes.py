"""Writes that would silently give other rows or other tensors than were meant."""

import warnings

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError, DataError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TOKENS = [[1, 2, 3], [4], [5, 6], [7]]


def test_the_first_null_in_a_dense_column_is_announced_before_the_commit(tmp_path):
    def append(**columns):
        clean = {"p": [1.0], "q": pa.nulls(1, pa.int64()), "xs": [[1]]}
        tl.write_batches(tmp_path, pa.table(clean | columns), mode="append")

    append()
    append(xs=[None])  # Neither a sparse nor a ragged tensor changes with a null.
    with pytest.raises(UserWarning, match=r"first nulls to 'p'.*defaults=\{'p'"):
        append(p=[None])
    assert len(tl.open_dataset(tmp_path)) == 2
    with pytest.warns(UserWarning, match="'p'"):
        append(p=[None])
    append(p=[None])
    filled = tl.open_dataset(tmp_path, defaults={"p": 0.0})
    assert tl.from_arrow(filled.take([0, 3]), "numpy")["p"].tolist() == [1, 0]


def test_the_first_null_vector_is_announced(tmp_path):
    vectors = pa.table({"v": pa.array([[1, 2], None], pa.list_(pa.int64(), 2))})
    tl.write_batches(tmp_path, vectors[:1])
    with pytest.warns(UserWarning, match="first nulls to 'v'"):
        tl.write_batches(tmp_path, vectors, mode="append")


def test_examples_given_as_batches(tmp_path):
    with pytest.raises(DataError, match="'label'.*write_examples"):
        tl.write_batches(tmp_path / "labels", [{"ids": [1, 2], "label": 0}])


def test_real_batches_give_no_warning(tmp_path):
    specs = {"ids": tl.DenseSpec([None], "int64")}
    assert tl.write_batches(tmp_path / "a", [{"ids": ids} for ids in TOKENS], specs).rows == 7
    assert tl.write_batches(tmp_path / "b", [{"ids": np.array(ids)} for ids in TOKENS]).rows == 7
    assert tl.write_batches(tmp_path / "d", [{"ids": ids} for ids in TOKENS]).rows == 7
    assert tl.write_batches(tmp_path / "c", [{"ids": [1, 2]}] * 3 + [{"ids": [3]}]).rows == 7


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_hugging_face_dataset_given_as_batches(tmp_path, is_streamed):
    with warnings.catch_warnings(action="ignore"):
        datasets = pytest.importorskip("datasets", reason="needs Hugging Face's datasets")

    def dataset(**columns):
        whole = datasets.Dataset.from_dict(columns)
        return whole.to_iterable_dataset() if is_streamed else whole

    tokens = dataset(ids=TOKENS)
    for given in (tokens, tokens.with_format("numpy"), dataset(text=["a", "b"])):
        with pytest.raises(ArgumentError, match="write_examples"):
            tl.write_batches(tmp_path / "refused", given)
    assert not list(tmp_path.iterdir())
    # Lists of one length are also what the `batch` method gives.
    with pytest.warns(UserWarning, match="write_examples"):
        tl.write_batches(tmp_path / "padded", dataset(ids=[[1, 2], [3, 0]]))
    assert tl.write_examples(tmp_path / "examples", tokens).rows == 4
    assert tl.write_batches(tmp_path / "batches", tokens.iter(batch_size=3)).rows == 4
