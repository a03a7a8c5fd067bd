"""Tell a marker that a tokenizer added from one that a sentence spells out, as HTML does `<s>`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.text.vocabulary import Vocabulary

_SPELLINGS = {Vocabulary.pad_id: "<pad>", Vocabulary.bos_id: "<s>", Vocabulary.eos_id: "</s>"}


def spelled_markers(texts: pa.Array, splits: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the positions of the control ids that came from the texts themselves."""
    found = [np.empty(0, np.int64)]
    for marker, spelling in _SPELLINGS.items():
        positions = np.flatnonzero(ids == marker)
        if not len(positions):
            continue
        rows = np.searchsorted(splits, positions, side="right") - 1
        counts = pc.count_substring(texts, spelling, ignore_case=True).cast(pa.int64())
        spelled = access.to_numpy(counts, np.dtype(np.int64))[rows]
        # A row with more markers than its text got them from the tokenizer, which puts the
        # begin marker before the text, and the others after it.
        order = np.arange(len(rows))
        if marker == Vocabulary.bos_id:
            nearer_the_text = np.searchsorted(rows, rows, side="right") - 1 - order
        else:
            nearer_the_text = order - np.searchsorted(rows, rows)
        found.append(positions[nearer_the_text < spelled])
    return np.concatenate(found)
