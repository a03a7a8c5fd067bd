"""Tell a marker that a tokenizer added from one that a sentence spells out, as HTML does `<s>`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.text.vocabulary import Vocabulary

# The names within the brackets, which a tokenizer may also unescape or put in lower case.
_NAMES = {Vocabulary.pad_id: "pad", Vocabulary.bos_id: "s", Vocabulary.eos_id: "/s"}


def spelled_markers(
    texts: pa.Array, splits: np.ndarray, ids: np.ndarray, ends_are_markers: bool
) -> np.ndarray:
    """Return the positions of the control ids that came from the texts themselves.

    With `ends_are_markers`, those that stand where a marker belongs are not among them.
    """
    found = [np.empty(0, np.int64)]
    for marker, name in _NAMES.items():
        positions = np.flatnonzero(ids == marker)
        if ends_are_markers and len(positions):
            positions = positions[~_is_in_place(marker, positions, splits, ids)]
        if len(positions):
            spells = pc.match_substring_regex(texts, f"(?i)(<|&lt;){name}(>|&gt;)")
            rows = np.searchsorted(splits, positions, side="right") - 1
            found.append(positions[access.to_numpy(spells, np.dtype(bool))[rows]])
    return np.concatenate(found)


def _is_in_place(
    marker: int, positions: np.ndarray, splits: np.ndarray, ids: np.ndarray
) -> np.ndarray:
    """The begin marker comes first and the end marker last, with only padding around them."""
    rows = np.searchsorted(splits, positions, side="right") - 1
    tokens_before = np.append(0, np.cumsum(ids != Vocabulary.pad_id))
    is_first = tokens_before[positions] == tokens_before[splits[rows]]
    is_last = tokens_before[positions + 1] == tokens_before[splits[rows + 1]]
    if marker == Vocabulary.pad_id:
        return is_first | is_last
    return is_first if marker == Vocabulary.bos_id else is_last
