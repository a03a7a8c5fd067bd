"""Many small parts of a local file, read in one call and checked by one sum.

    file       ... |aaaa| ....... |bbbbbbbb| ...     each run has a CRC before it and one after
    fetched    |aaaa|bbbbbbbb|                       one CRC, which follows from those

A CRC is linear. So the difference between two starting values stays the same through any bytes as
through as many zeros, where it is multiplied by x to the power of their bits.
"""

import numpy as np

from tfxio_lite.kernels.declaring import Out, Records, kernel, step
from tfxio_lite.kernels.machine import read_at
from tfxio_lite.kernels.parquet.fetching import Request, Run

# CRC-32's polynomial, 1, and x to the 8th. The highest of the 32 bits is the lowest power.
_POLYNOMIAL, _ONE, _ONE_BYTE = 0xEDB88320, 1 << 31, 1 << 23


@kernel
def read_requests(descriptor: int, requests: Records[Request], target: Out[np.uint8]) -> bool:
    """Returns whether each request was read whole."""
    for index in range(len(requests)):
        request = requests[index]
        if not 0 <= request.place <= request.place_end <= len(target):
            return False
        size = request.place_end - request.place
        if read_at(descriptor, target, request.place, size, request.start) != size:
            return False
    return True


@step
def _times(left: int, right: int) -> int:
    product = 0
    for power in range(32):
        product ^= right if left & (_ONE >> power) else 0
        right = (right >> 1) ^ (_POLYNOMIAL if right & 1 else 0)
    return product


@step
def _factor_of_zeros(size: int) -> int:
    factor, square = _ONE, _ONE_BYTE
    while size > 0:
        if size & 1:
            factor = _times(factor, square)
        square, size = _times(square, square), size >> 1
    return factor


@kernel
def join_runs(runs: Records[Run], joined: Records[Run]) -> int:
    """Makes one run of those that were fetched side by side. Returns how many there are then.

    `joined` has room for all. A joined run's `start` and `end` give only its size.
    """
    count, size, factor = 0, 0, _ONE
    for index in range(min(len(runs), len(joined))):
        run, last = runs[index], joined[max(count - 1, 0)]
        if count and last.place + last.end - last.start == run.place:
            if run.end - run.start != size:  # Most runs are one block.
                size = run.end - run.start
                factor = _factor_of_zeros(size)
            last.crc_after = run.crc_after ^ _times(last.crc_after ^ run.crc_before, factor)
            last.end += size
        else:
            new = joined[count]
            new.start, new.end, new.place = run.start, run.end, run.place
            new.crc_before, new.crc_after = run.crc_before, run.crc_after
            count += 1
    return count
