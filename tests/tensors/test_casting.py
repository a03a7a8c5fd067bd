"""A cast succeeds exactly when Python, whose comparisons are exact, finds the value unchanged."""

import warnings

import numpy as np
import pytest

from tests.strategies import DTYPES, assert_same_value
from tfxio_lite.errors import SpecMismatchError
from tfxio_lite.tensors.casting import array_of_scalars, cast_exactly
from tfxio_lite.tensors.dtypes import as_dtype

NUMERIC = [as_dtype(name) for name in DTYPES if name != "string"]
POWERS = (0, 1, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)
INTEGERS = sorted({sign * 2**n + step for n in POWERS for step in (-1, 0, 1) for sign in (1, -1)})
OTHERS = [0.5, -0.5, 0.1, 1e-60, 1e39, np.inf, -np.inf, np.nan, 1j, 2 + 0j]


def unchecked(array, dtype):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return array.astype(dtype)


def is_same(left, right):
    return left == right or (left != left and right != right)


@pytest.mark.parametrize("source", NUMERIC, ids=str)
def test_arrays_at_the_edges_of_every_dtype(source):
    seeds = [
        np.array([n % 2**64 for n in INTEGERS], np.uint64),
        np.array([*INTEGERS, *OTHERS], "D"),
    ]
    edges = np.concatenate([unchecked(seed, source) for seed in seeds])
    for edge in {value.tobytes(): value for value in edges[:, None]}.values():
        for target in NUMERIC:
            expected = unchecked(edge, target)
            if is_same(expected.item(), edge.item()):
                assert_same_value(cast_exactly(edge, target), expected, f"{edge} as {target}")
            else:
                with pytest.raises(SpecMismatchError):
                    cast_exactly(edge, target)


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_python_integers_are_never_rounded_or_wrapped(dtype):
    for number in [*INTEGERS, 10**400]:
        try:
            result = array_of_scalars([0, number], dtype).tolist()
        except SpecMismatchError as error:
            assert error.row == 1
            assert (
                dtype.kind not in "iu" or not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
            )
        else:
            assert result == [0, number]


def test_python_floats_may_round_but_not_overflow_or_become_integers():
    assert_same_value(array_of_scalars([0.1], np.dtype("f4")), np.array([0.1], "f4"))
    for items, dtype in [([1e39], "f4"), ([1.5], "i8"), ([np.nan], "i8"), ([1j], "f8")]:
        with pytest.raises(SpecMismatchError):
            array_of_scalars(items, np.dtype(dtype))


def test_mixed_scalars_do_not_pass_through_float64():
    items = [2**53 + 1, 2.0, True, np.uint64(2**63 - 1), np.int8(-1)]
    assert array_of_scalars(items, np.dtype("i8")).tolist() == [2**53 + 1, 2, 1, 2**63 - 1, -1]
    with pytest.raises(SpecMismatchError) as caught:
        array_of_scalars([2**63, -1], np.dtype("u8"))
    assert caught.value.row == 1
