import numpy as np
import pytest

from tfxio_lite.analysis.statistics.counting import NumberCounts


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint64", "float32"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 50), (3, 100), (0, 128), (-5, 5)])
def test_tallied_and_sorted_numbers_give_one_table(dtype, low, high):
    values = np.random.default_rng(0).integers(low, high, 100).astype(dtype)
    counts = NumberCounts()
    counts.add(values)
    for found, expected in zip(counts.table(), np.unique(values, return_counts=True), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
