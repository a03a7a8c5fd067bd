"""A block's strings as Python objects, with one object for the repeats of a word.

Making an object needs the GIL. A kernel finds the repeats without it.
"""

import numpy as np

from tfxio_lite.arrow import access
from tfxio_lite.arrow.addresses import array_at
from tfxio_lite.kernels.declaring import worth_compiling
from tfxio_lite.kernels.strings import SLOT_BITS, SLOT_FIELDS, code_strings
from tfxio_lite.tensors.pieces import Piece
from tfxio_lite.tensors.strings import ByteStrings

# Making objects of fewer strings takes about as long as clearing the table that finds repeats.
_FEW_STRINGS = 4096


def with_objects(piece: Piece) -> Piece:
    if not isinstance(piece.array, ByteStrings):
        return piece
    return piece._replace(array=_objects(piece.array))


def _objects(strings: ByteStrings) -> np.ndarray:
    array = strings.array
    if len(array) < _FEW_STRINGS or not worth_compiling(array.nbytes):
        return strings.to_objects()
    slots = np.full((1 << SLOT_BITS, SLOT_FIELDS), -1, np.int64)
    codes, firsts = access.aligned_empty((2, len(array)))
    data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
    count = code_strings(access.string_offsets(array), data, slots, codes, firsts)
    if not 0 <= count <= len(array) // 2:
        return strings.to_objects()
    distinct = ByteStrings(array)[firsts[:count]].to_objects()
    return _repeated(distinct, codes).reshape(strings.shape)


def _repeated(objects: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `objects.take(codes)`, which NumPy does one object at a time and far more slowly.

    The addresses are taken as numbers, without the GIL. The copy then counts the references.
    """
    addresses = np.frombuffer(objects, np.uintp).take(codes)
    return array_at(addresses.ctypes.data, len(codes), objects.dtype, owner=addresses).copy()
