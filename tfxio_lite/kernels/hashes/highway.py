"""HighwayHash of 64 bits, with which ArrayRecord files check their chunks.

The state is four rows of four words. It absorbs packets of 32 bytes.
"""

import numpy as np

from tfxio_lite.kernels.declaring import In, InTable, Out, OutTable, kernel, step
from tfxio_lite.kernels.machine import copy_bytes, load_i64, store_i64

PACKET_BYTES = 32

_V0, _V1, _MUL0, _MUL1 = range(4)
_FIRST_MUL0 = (0xDBE6D5D5FE4CCE2F, 0xA4093822299F31D0, 0x13198A2E03707344, 0x243F6A8885A308D3)
_FIRST_MUL1 = (0x3BD39E10CB0EF593, 0xC0ACF169B5F18A8C, 0xBE5466CF34E90C6C, 0x452821E638D01377)
# Which of the 16 bytes of two words goes to each place of the two words that are made of them.
_ZIPPER = np.array([3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7], np.int64)
# Numba turns a mix of signed and unsigned numbers into a float.
_HALF, _LOW_HALF, _BYTE = np.uint64(32), np.uint64(0xFFFFFFFF), np.uint64(0xFF)


def first_state(key: bytes) -> np.ndarray:
    """Return the state that a key of 32 bytes starts from."""
    words = np.frombuffer(key, "<u8")
    mul0, mul1 = np.array(_FIRST_MUL0, np.uint64), np.array(_FIRST_MUL1, np.uint64)
    return np.stack([mul0 ^ words, mul1 ^ (words >> _HALF | words << _HALF), mul0, mul1])


@step
def _add_zipped(state: OutTable[np.uint64], source: int, target: int) -> None:
    for pair in range(0, 4, 2):
        low, high = state[source, pair], state[source, pair + 1]
        for lane in range(2):
            zipped = np.uint64(0)
            for place in range(8):
                chosen = _ZIPPER[8 * lane + place]
                byte = (low if chosen < 8 else high) >> np.uint64(chosen % 8 * 8) & _BYTE
                zipped |= byte << np.uint64(8 * place)
            state[target, pair + lane] += zipped


@step
def _absorb(state: OutTable[np.uint64], packet: Out[np.uint8]) -> None:
    for lane in range(4):
        state[_V1, lane] += state[_MUL0, lane] + np.uint64(load_i64(packet, 8 * lane))
        state[_MUL0, lane] ^= (state[_V1, lane] & _LOW_HALF) * (state[_V0, lane] >> _HALF)
        state[_V0, lane] += state[_MUL1, lane]
        state[_MUL1, lane] ^= (state[_V0, lane] & _LOW_HALF) * (state[_V1, lane] >> _HALF)
    _add_zipped(state, _V1, _V0)
    _add_zipped(state, _V0, _V1)


@step
def _absorb_rest(
    state: OutTable[np.uint64], packet: Out[np.uint8], data: In[np.uint8], at: int, size: int
) -> None:
    """Absorbs the last 1 to 31 bytes, and their number."""
    turn = np.uint64(size)
    for lane in range(4):
        state[_V0, lane] += (turn << _HALF) + turn
        low, high = state[_V1, lane] & _LOW_HALF, state[_V1, lane] >> _HALF
        low = (low << turn | low >> (_HALF - turn)) & _LOW_HALF
        high = (high << turn | high >> (_HALF - turn)) & _LOW_HALF
        state[_V1, lane] = high << _HALF | low
        store_i64(packet, 8 * lane, 0)
    odd = size % 4
    copy_bytes(packet, 0, data, at, size - odd)
    if size >= 16:
        copy_bytes(packet, PACKET_BYTES - 4, data, at + size - 4, 4)
    elif odd:
        packet[16] = data[at + size - odd]
        packet[17] = data[at + size - odd + odd // 2]
        packet[18] = data[at + size - 1]
    _absorb(state, packet)


@step
def _finish(state: OutTable[np.uint64], packet: Out[np.uint8]) -> np.uint64:
    for _ in range(4):
        for lane in range(4):
            word = state[_V0, lane ^ 2]
            store_i64(packet, 8 * lane, np.int64(word >> _HALF | word << _HALF))  # type: ignore[arg-type]
        _absorb(state, packet)
    return state[_V0, 0] + state[_V1, 0] + state[_MUL0, 0] + state[_MUL1, 0]


@kernel
def hash_spans(
    data: In[np.uint8],
    starts: In[np.int64],
    stops: In[np.int64],
    first: InTable[np.uint64],
    state: OutTable[np.uint64],
    packet: Out[np.uint8],
    hashes: Out[np.uint64],
) -> bool:
    """`first` is a `first_state`, and `state` and `packet` are room to work in.

    False if a span lies outside `data`, or if room is short.
    """
    has_room = first.shape == state.shape == (4, 4) and len(packet) == PACKET_BYTES
    if not has_room or len(stops) != len(starts) or len(hashes) != len(starts):
        return False
    for span in range(len(starts)):
        at, stop = starts[span], stops[span]
        if at < 0 or stop < at or stop > len(data):
            return False
        for row in range(4):
            for lane in range(4):
                state[row, lane] = first[row, lane]
        while stop - at >= PACKET_BYTES:
            copy_bytes(packet, 0, data, at, PACKET_BYTES)
            _absorb(state, packet)
            at += PACKET_BYTES
        if at < stop:
            _absorb_rest(state, packet, data, at, stop - at)
        hashes[span] = _finish(state, packet)
    return True
