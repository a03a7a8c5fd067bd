"""Many serialized records in one buffer, so that no Python object is made for each."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class JoinedRecords:
    """Records of these `sizes`, from the byte `first` on, with `gap` bytes between each two."""

    data: bytes
    sizes: np.ndarray
    first: int = 0
    gap: int = 0

    def __len__(self) -> int:
        return len(self.sizes)

    def apart(self) -> list[bytes]:
        ends = np.cumsum(self.sizes + self.gap) + (self.first - self.gap)
        spans = map(slice, (ends - self.sizes).tolist(), ends.tolist())
        return list(map(self.data.__getitem__, spans))
