import numpy as np
import pytest

import tfxio_lite as tl
from tests.conversion.shortcuts import convert, sparse_array
from tfxio_lite.conversion.codecs import varlen


def outcome(value, width):
    try:
        return convert(tl.SparseSpec([None, width], "int64"), value).to_pydict()
    except tl.Error as error:
        return type(error), str(error)


@pytest.mark.parametrize("width", [None, 3])
def test_indices_in_order_give_what_sorting_them_gives(width, monkeypatch):
    rng, values = np.random.default_rng(0), []
    for _ in range(500):
        lengths = rng.integers(0, 4, rng.integers(0, 4))
        indices = np.array([(row, at) for row, n in enumerate(lengths) for at in range(n)], int)
        if len(indices) and rng.random() < 0.5:
            indices[rng.integers(len(indices)), rng.integers(2)] = rng.choice([-1, 0, 1, 3, 2**62])
        if rng.random() < 0.2:
            rng.shuffle(indices)
        shape = [len(lengths), rng.choice([-1, 2, 3, 3])]
        values.append(sparse_array(indices, np.arange(len(indices)), shape))
    direct = [outcome(value, width) for value in values]
    monkeypatch.setattr(varlen, "_offsets_if_left_aligned", lambda *_: None)
    assert direct == [outcome(value, width) for value in values]
    assert {type(each) for each in direct} == {dict, tuple}
