"""Small kernels, for the tests of what all kernels share."""

import numpy as np

from tfxio_lite.kernels.declaring import In, Out, kernel, step
from tfxio_lite.kernels.machine import (
    copy_bytes,
    count_ones,
    load_i64,
    load_u8,
    load_u32,
    store_i64,
    store_u32,
    trailing_zeros,
)


@step
def element(values: In[np.int64], index: int) -> int:
    return values[index]


@kernel
def pick(values: In[np.int64], index: int) -> int:
    return element(values, index)


@kernel
def operate(data: In[np.uint8], place: int, out: Out[np.uint8]):
    word = load_i64(data, place)
    store_i64(out, 1, word)
    store_u32(out, 9, load_u32(data, place))
    copy_bytes(out, 13, data, place, 3)
    return load_u8(data, place), trailing_zeros(word), count_ones(word)
