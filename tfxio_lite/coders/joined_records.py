"""Many serialized records in one buffer, so that no Python object is made for each."""

import functools
from collections.abc import Sequence

import numpy as np


class JoinedRecords:
    """The records are the spans of `data` from `starts` to `ends`, in rising order."""

    def __init__(self, data: bytes, starts: np.ndarray, ends: np.ndarray) -> None:
        self.data, self.starts, self.ends = data, starts, ends

    @classmethod
    def of(cls, records: Sequence[bytes], padding: bytes = b"") -> "JoinedRecords":
        sizes = np.fromiter(map(len, records), np.int64, len(records))
        ends = np.add.accumulate(sizes)
        return cls(b"".join([*records, padding]), ends - sizes, ends)

    def __len__(self) -> int:
        return len(self.starts)

    @functools.cached_property
    def apart(self) -> list[bytes]:
        spans = map(slice, self.starts.tolist(), self.ends.tolist())
        return list(map(self.data.__getitem__, spans))
