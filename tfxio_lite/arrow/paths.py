"""The address of a column, or of a struct field below one."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tfxio_lite.errors import ArgumentError

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import path_pb2


@functools.total_ordering
class ColumnPath:
    """A column's name, then the names of any struct fields. Paths sort and hash by their steps.

    Args:
        steps: the names, from the outermost, or just a column's.

    Raises:
        ArgumentError: a step is no string.

    >>> path = ColumnPath("user").child("age")
    >>> str(path), path.parent().steps()
    ('user.age', ('user',))
    """

    def __init__(self, steps: Iterable[str] | str) -> None:
        self._steps = (steps,) if isinstance(steps, str) else tuple(steps)
        if not all(isinstance(step, str) for step in self._steps):
            raise ArgumentError(f"The steps of a ColumnPath must be strings, not {steps!r}.")

    @staticmethod
    def from_proto(path_proto: "path_pb2.Path") -> "ColumnPath":
        """Return the path that a TFMD `Path` holds.

        Args:
            path_proto: the message.
        """
        return ColumnPath(path_proto.step)

    def to_proto(self) -> "path_pb2.Path":
        """Return a TFMD `Path`."""
        from tensorflow_metadata.proto.v0 import path_pb2

        return path_pb2.Path(step=self._steps)

    def steps(self) -> tuple[str, ...]:
        """Return the names, from the outermost."""
        return self._steps

    def initial_step(self) -> str:
        """Return the name of the top-level column."""
        self._require_steps("first step")
        return self._steps[0]

    def parent(self) -> "ColumnPath":
        """Return the path without its last step. An empty path has none, and raises an error."""
        self._require_steps("parent")
        return self.prefix(-1)

    def child(self, child_step: str) -> "ColumnPath":
        """Return the path of a field below this one.

        Args:
            child_step: the field's name.
        """
        return ColumnPath((*self._steps, child_step))

    def prefix(self, ending_index: int) -> "ColumnPath":
        """Return the steps before `ending_index`.

        Args:
            ending_index: the first step to leave out, counted as in a slice.
        """
        return ColumnPath(self._steps[:ending_index])

    def suffix(self, starting_index: int) -> "ColumnPath":
        """Return the steps from `starting_index` on.

        Args:
            starting_index: the first step to keep, counted as in a slice.
        """
        return ColumnPath(self._steps[starting_index:])

    def _require_steps(self, wanted: str) -> None:
        if not self._steps:
            raise ArgumentError(f"An empty ColumnPath has no {wanted}.")

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        return ".".join(self._steps)

    def __hash__(self) -> int:
        return hash(self._steps)

    def __eq__(self, other: object) -> bool:
        return self._steps == other._steps if isinstance(other, ColumnPath) else NotImplemented

    def __lt__(self, other: object) -> bool:
        return self._steps < other._steps if isinstance(other, ColumnPath) else NotImplemented
