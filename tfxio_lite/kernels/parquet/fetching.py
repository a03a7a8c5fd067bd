"""Which bytes to fetch for some rows: first the pages, and then the checked blocks around them.

file      |    |    |    |    |    |    |    |      marks, up to which the CRC is known
ranges      ==   =             ===     =            what is needed
runs      ----------          -----   -----         each has one checksum
requests  ----------          -------------         each is one read
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, InTable, Out, Record, Records, kernel, step
from tfxio_lite.kernels.machine import load_i64
from tfxio_lite.kernels.parquet.tables import NUMBERS, Column, Stretch


class Part(Record):
    """A page that the seal lists, or a span whose pages it does not."""

    first_row: int
    end_row: int
    start: int
    values_start: int  # Equal to `end` unless they are plain.
    end: int


class Run(Record):
    start: int
    end: int
    place: int  # Among the fetched bytes.
    crc_before: int
    crc_after: int


class Request(Record):
    start: int
    place: int
    place_end: int


@step
def _count_below(rising: In[np.int64], limit: int) -> int:
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) >> 1
        if load_i64(rising, 8 * middle) < limit:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def choose_parts(
    parts: Records[Part],
    first_parts: InTable[np.int64],
    first_group: int,
    end_group: int,
    rows: In[np.int64],
    positions: In[np.int64],
    columns: Records[Column],
    request_bytes: int,
    stretches: Records[Stretch],
    starts: Out[np.int64],
    ends: Out[np.int64],
) -> int:
    """Lists what rising rows need, and returns how many stretches that is.

    `first_parts` is indexed by a column's position in the file, and by a row group. Each stretch
    is described as if it were fetched to 0, and has its range of the file in `starts` and `ends`.
    Numbers are left out if they take more than `request_bytes` for each row that is wanted.
    """
    found = 0
    for column in range(len(columns)):
        position = positions[column]
        for number in range(first_parts[position, first_group], first_parts[position, end_group]):
            part = parts[number]
            wanted = _count_below(rows, part.end_row) - _count_below(rows, part.first_row)
            if wanted:
                end = part.end
                is_sparse = wanted * request_bytes < end - part.values_start
                if is_sparse and columns[column].kind == NUMBERS:
                    end = part.values_start
                stretch = stretches[found]
                stretch.column, stretch.start, stretch.end = column, 0, end - part.start
                stretch.first_row, stretch.end_row = part.first_row, part.end_row
                stretch.left_out_start, stretch.left_out_end = end, part.end
                starts[found], ends[found] = part.start, end
                found += 1
    return found


@kernel
def plan_requests(
    starts: In[np.int64],
    ends: In[np.int64],
    order: In[np.int64],
    marks: In[np.int64],
    crcs: In[np.int64],
    gap: int,
    runs: Records[Run],
    requests: Records[Request],
    places: Out[np.int64],
) -> tuple[int, int]:
    """Returns the numbers of runs and requests, or zeros if a range lies outside the marks.

    `order` sorts the ranges. Runs that are at most `gap` apart share a request.
    """
    run_count, request_count, reached, fetched = 0, 0, -1 - gap, 0
    for index in order:
        first, last = _count_below(marks, starts[index] + 1) - 1, _count_below(marks, ends[index])
        if first < 0 or last == len(marks) or last < first:
            return 0, 0
        start, end = marks[first], marks[last]
        if start > reached + gap:
            requests[request_count].start, requests[request_count].place = start, fetched
            request_count += 1
        request = requests[request_count - 1]
        shift = request.place - request.start
        if start > reached:
            run = runs[run_count]
            run.start, run.place, run.crc_before = start, start + shift, crcs[first]
            run_count += 1
        if end > reached:
            runs[run_count - 1].end, runs[run_count - 1].crc_after = end, crcs[last]
            reached, fetched, request.place_end = end, end + shift, end + shift
        places[index] = starts[index] + shift
    return run_count, request_count
