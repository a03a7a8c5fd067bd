"""Very many fragments, as arrays. A reader of a small share of them never makes the others."""

from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np
from numpy.typing import NDArray

from tfxio_lite.sources.contract import Fragment

# Below this, a list is quick enough to make, and quicker to use.
MANY_FRAGMENTS = 100_000


class FragmentTable(Sequence[Fragment]):
    """The row groups of some files, none of them empty. A locator is (file, row group).

    Args:
        sizes: the rows and the bytes of each.
        file_starts: each file's first fragment, and then the number of fragments.
        files: the `str` of each is its path.
    """

    def __init__(
        self,
        sizes: NDArray[np.int64],
        file_starts: NDArray[np.int64],
        files: Sequence[object],
    ) -> None:
        self.rows, self.num_bytes = sizes.T
        self._file_starts, self._files = file_starts, files
        self._made: dict[int, Fragment] = {}  # Readers may tell fragments apart by identity.

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Fragment: ...

    @overload
    def __getitem__(self, index: slice) -> list[Fragment]: ...

    def __getitem__(self, index: int | slice) -> Fragment | list[Fragment]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        return self._made.get(index) or self._made.setdefault(index, self._make(index))

    def __iter__(self) -> Iterator[Fragment]:
        return map(self._make, range(len(self)))

    def _make(self, index: int) -> Fragment:
        file = int(self._file_starts.searchsorted(index, "right")) - 1
        first = self._file_starts.item(file)
        return Fragment(
            str(self._files[file]),
            int(self.rows[first:index].sum()),
            self.rows.item(index),
            self.num_bytes.item(index),
            (file, index - first),
        )


def rows_of(fragments: Sequence[Fragment]) -> NDArray[np.int64]:
    if isinstance(fragments, FragmentTable):
        return fragments.rows
    return np.array([fragment.num_rows for fragment in fragments], np.int64)


def bytes_of(fragments: Sequence[Fragment]) -> NDArray[np.int64]:
    if isinstance(fragments, FragmentTable):
        return fragments.num_bytes
    return np.array([fragment.num_bytes for fragment in fragments], np.int64)
