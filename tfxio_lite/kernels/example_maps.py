"""Finds the entries of the maps in serialized tf.Examples and SequenceExamples.

Every field here is a tag, a length as a varint, and that many bytes:

    record        0A n | map of Features   12 n | map of FeatureLists    any number of each
    map           0A n | entry   0A n | entry ...
    entry         0A n | name    12 n | Feature or FeatureList
    FeatureList   0A n | Feature   0A n | Feature ...                    its steps
    Feature       nothing, or a list whose tag is its kind: see `example_lists`

Anything else is declined: damage, other fields, another order, or a name twice in one record.
A parser then judges the batch.

The records have these `sizes`, and lie in `data` from `first` on, `gap` bytes apart. PADDING bytes
must follow the last, so that whole words can be read and then masked.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, InTable, Out, OutTable, kernel, step
from tfxio_lite.kernels.machine import load_i64, load_u8

PADDING = 80
DECLINED, FULL = -1, -2
FIRST_TAG, SECOND_TAG = 0x0A, 0x12
# A cell is two numbers, where a value starts and ends. Both are this if there is no value.
ABSENT = -1

# The columns of a table of names. HEAD is a name's first eight bytes.
START, END, HEAD, KIND, LAST_ROW = range(5)
NAME_COLUMNS = 5


@step
def field_at(data: In[np.uint8], at: int, end: int, tag: int) -> tuple[int, int]:
    """Returns where the body of the field at `at` starts and ends, or DECLINED twice."""
    length, start = load_u8(data, at + 1), at + 2
    if length >= 0x80:
        length, shift, byte = length & 0x7F, 7, 0x80
        while byte >= 0x80 and shift < 35:
            byte = load_u8(data, start)
            length |= (byte & 0x7F) << shift
            start, shift = start + 1, shift + 7
        if byte >= 0x80:
            return DECLINED, DECLINED
    if load_u8(data, at) != tag or start + length > end:
        return DECLINED, DECLINED
    return start, start + length


@step
def _fits(data: In[np.uint8], start: int, size: int) -> bool:
    return start >= 0 and 0 <= size <= len(data) - PADDING - start


@step
def _map_at(data: In[np.uint8], at: int, end: int, wanted_tag: int) -> tuple[int, int]:
    """As `field_at`, for a field of a record. The map that is not wanted seems empty."""
    tag = SECOND_TAG if load_u8(data, at) == SECOND_TAG else FIRST_TAG
    start, stop = field_at(data, at, end, tag)
    return (start if tag == wanted_tag else stop), stop


@step
def _entry_at(data: In[np.uint8], at: int, end: int) -> tuple[int, int, int, int]:
    """Returns where the entry's name and value start and end. The last may be DECLINED."""
    start, stop = field_at(data, at, end, FIRST_TAG)
    if stop != DECLINED:
        name_start, name_end = field_at(data, start, stop, FIRST_TAG)
        if name_end != DECLINED:
            value_start, value_end = field_at(data, name_end, stop, SECOND_TAG)
            if value_end == stop:
                return name_start, name_end, value_start, stop
    return 0, 0, 0, DECLINED


@step
def _word_at(data: In[np.uint8], at: int, end: int) -> int:
    """Returns the next eight bytes, with zeros for those past `end`."""
    half = 4 * min(end - at, 8)  # One shift by 64 would be undefined.
    return load_i64(data, at) & ~(-1 << half << half)


@step
def _slot_of(
    data: In[np.uint8],
    start: int,
    end: int,
    spelling: In[np.uint8],
    names: InTable[np.int64],
    slots: In[np.int32],
    seed: int,
) -> int:
    """Returns the slot of a hash table that holds this name's row in `names`, or else is free."""
    head = _word_at(data, start, end)
    mixed, at = head * seed, start + 8
    while at < end:
        mixed, at = (mixed ^ mixed >> 29 ^ _word_at(data, at, end)) * seed, at + 8
    slot = (mixed ^ mixed >> 32) * seed >> 32 & len(slots) - 1
    while slots[slot] != ABSENT:
        name = names[slots[slot]]
        shift, at = name[START] - start, start + 8
        if name[HEAD] == head and name[END] == end + shift:
            while at < end and _word_at(data, at, end) == _word_at(spelling, at + shift, name[END]):
                at += 8
            if at >= end:
                break
        slot = slot + 1 & len(slots) - 1
    return slot


@step
def _joined_kind(data: In[np.uint8], start: int, end: int, kind: int) -> int:
    """Returns the kind of the Feature's list, or `kind` if it has none. The two must agree."""
    if start == end:
        return kind
    tag = load_u8(data, start)
    is_list = tag == 0x0A or tag == 0x12 or tag == 0x1A
    return tag >> 3 if is_list and (kind == 0 or kind == tag >> 3) else DECLINED


@step
def _kind_of_steps(data: In[np.uint8], at: int, end: int, kind: int) -> int:
    while at < end and kind != DECLINED:
        start, at = field_at(data, at, end, FIRST_TAG)
        kind = DECLINED if at == DECLINED else _joined_kind(data, start, at, kind)
    return kind


@kernel
def find_names(
    data: In[np.uint8],
    sizes: In[np.int64],
    first: int,
    gap: int,
    map_tag: int,
    names: OutTable[np.int64],
    slots: Out[np.int32],
    seed: int,
) -> int:
    """Lists each name and its kind once, in `names`. Returns how many, DECLINED or FULL.

    `slots` starts as all ABSENT. Its size is a power of two, and more than that of `names`.
    """
    count, end = 0, first - gap
    for row in range(len(sizes)):
        if not _fits(data, end + gap, sizes[row]):
            return DECLINED
        map_end, end = end + gap, end + gap + sizes[row]
        while map_end < end:
            at, map_end = _map_at(data, map_end, end, map_tag)
            if map_end == DECLINED:
                return DECLINED
            while at < map_end:
                name_start, name_end, value, at = _entry_at(data, at, map_end)
                if at == DECLINED:
                    return DECLINED
                slot = _slot_of(data, name_start, name_end, data, names, slots, seed)
                if slots[slot] == ABSENT:
                    if count == len(names):
                        return FULL
                    name, slots[slot], count = names[count], count, count + 1
                    name[START], name[END], name[KIND], name[LAST_ROW] = name_start, name_end, 0, -1
                    name[HEAD] = _word_at(data, name_start, name_end)
                name = names[slots[slot]]
                if map_tag == FIRST_TAG:
                    name[KIND] = _joined_kind(data, value, at, name[KIND])
                else:
                    name[KIND] = _kind_of_steps(data, value, at, name[KIND])
                if name[KIND] == DECLINED or name[LAST_ROW] == row:
                    return DECLINED
                name[LAST_ROW] = row
    return count


@kernel
def find_values(
    data: In[np.uint8],
    sizes: In[np.int64],
    first: int,
    gap: int,
    map_tag: int,
    spelling: In[np.uint8],
    names: InTable[np.int64],
    slots: In[np.int32],
    seed: int,
    cells: OutTable[np.int64],
) -> int:
    """Gives each record a row of cells, one for each name that `find_names` found in `spelling`.

    Returns how many entries have other names, or DECLINED.
    """
    others, end = 0, first - gap
    for row in range(len(sizes)):
        if not _fits(data, end + gap, sizes[row]):
            return DECLINED
        map_end, end, own = end + gap, end + gap + sizes[row], cells[row]
        for place in range(len(own)):
            own[place] = ABSENT
        while map_end < end:
            at, map_end = _map_at(data, map_end, end, map_tag)
            if map_end == DECLINED:
                return DECLINED
            while at < map_end:
                name_start, name_end, value, at = _entry_at(data, at, map_end)
                if at == DECLINED:
                    return DECLINED
                name = slots[_slot_of(data, name_start, name_end, spelling, names, slots, seed)]
                if name == ABSENT:
                    others += 1
                elif own[2 * name] == ABSENT:
                    own[2 * name], own[2 * name + 1] = value, at
                else:
                    return DECLINED
    return others


@kernel
def find_steps(
    data: In[np.uint8],
    cells: InTable[np.int64],
    name: int,
    offsets: Out[np.int64],
    steps: OutTable[np.int64],
) -> int:
    """Gives each step of one name's FeatureLists a cell, as far as `steps` has room.

    Returns how many steps there are, or DECLINED. `offsets` tells which are each record's.
    """
    count = offsets[0] = 0
    for row in range(len(cells)):
        at, end = cells[row, 2 * name], cells[row, 2 * name + 1]
        while at < end:
            start, at = field_at(data, at, end, FIRST_TAG)
            if at == DECLINED:
                return DECLINED
            if count < len(steps):
                steps[count, 0], steps[count, 1] = start, at
            count += 1
        offsets[row + 1] = count
    return count
