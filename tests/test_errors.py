import copy
import pickle

import pyarrow as pa
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tfxio_lite import errors

BASES = [
    RuntimeError,
    AssertionError,
    AttributeError,
    KeyError,
    NotImplementedError,
    OverflowError,
    UnicodeDecodeError,
    pa.ArrowInvalid,
    tf.errors.DataLossError,
]


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(
    "error",
    [
        errors.ArgumentError("It is wrong."),
        errors.UnknownNameError("It is unknown."),
        errors.SpecMismatchError("it is odd.", "x", 3, "file"),
    ],
    ids=repr,
)
def test_an_added_base_changes_nothing_else(error, base):
    joined = errors.also(base, error)
    for each in [joined, copy.copy(joined), pickle.loads(pickle.dumps(joined))]:
        assert isinstance(each, base) and isinstance(each, type(error))
        assert (str(each), repr(each), vars(each)) == (str(error), repr(error), vars(error))
    # PyTorch's workers send an error's class, not the error.
    assert pickle.loads(pickle.dumps(type(joined))) is type(joined)


def test_added_bases_add_up_and_stay_when_the_error_is_located():
    error = errors.also(KeyError, errors.also(RuntimeError, errors.DataError("it is odd.")))
    located = pickle.loads(pickle.dumps(error.located(row=2)))
    assert isinstance(located, KeyError) and isinstance(located, RuntimeError)
    assert str(located) == "row 2: it is odd."


def test_a_handler_of_tensorflows_errors_finds_their_attributes():
    error = errors.also(tf.errors.DataLossError, errors.CorruptionError("It is cut."))
    assert (error.message, error.error_code, error.op) == ("It is cut.", tf.errors.DATA_LOSS, None)


def test_only_the_chosen_errors_change_and_they_keep_their_cause():
    cause = OSError()
    adding = errors.also_raised_as(RuntimeError, when=errors.DataError)
    with pytest.raises(RuntimeError) as caught, adding:
        raise errors.DataError("it is odd.") from cause
    assert caught.value.__cause__ is cause
    adding = errors.also_raised_as(RuntimeError, when=errors.DataError)
    with pytest.raises(errors.ArgumentError) as caught, adding:
        raise errors.ArgumentError("It is wrong.")
    assert not isinstance(caught.value, RuntimeError)


def test_a_bad_record_is_a_runtime_error_that_names_its_row():
    with pytest.raises(RuntimeError) as caught:
        tl.coders.ExamplesToRecordBatchDecoder().DecodeBatch([b"", b"\xff"])
    assert isinstance(caught.value, errors.DataError) and caught.value.row == 1
