"""The errors that tfxio_lite raises. Those special to builders are in `datasets.errors`.

Each derives from `Error` and from the built-in that a caller would expect.
"""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Self

__all__ = [
    "AlreadyExistsError",
    "ArgumentError",
    "CorruptionError",
    "DataError",
    "Error",
    "LimitError",
    "MissingDependencyError",
    "NotFoundError",
    "OutOfRangeError",
    "SpecMismatchError",
    "StorageError",
    "UnknownNameError",
    "UnknownOutcomeError",
    "UnsupportedError",
]


class Error(Exception):
    """The root of all our errors."""


class ArgumentError(Error, ValueError, TypeError):
    """An argument, spec or setting cannot be used."""


class UnknownNameError(Error, ValueError, KeyError):
    """A tensor, column or other name does not exist."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would quote the whole message.


class DataError(Error, ValueError):
    """Data cannot be converted exactly.

    `tensor` and `row` are filled in as the error travels up to the code that knows them.
    """

    def __init__(
        self,
        problem: str,
        tensor: str | None = None,
        row: int | None = None,
        origin: str | None = None,
    ) -> None:
        super().__init__(problem, tensor, row, origin)
        self.problem = problem
        self.tensor = tensor
        self.row = None if row is None else int(row)
        self.origin = origin

    def located(self, **place: Any) -> Self:
        """Return this error with another `tensor`, `row`, `origin` or `problem`."""
        known = {"problem": self.problem, "tensor": self.tensor, "row": self.row}
        return type(self)(**{**known, "origin": self.origin, **place})

    def __str__(self) -> str:
        place = [self.origin] if self.origin else []
        if self.tensor is not None:
            place.append(f"tensor {self.tensor!r}")
        if self.row is not None:
            place.append(f"row {self.row}")
        return f"{', '.join(place)}: {self.problem}" if place else self.problem


class SpecMismatchError(DataError, TypeError):
    """A value's kind, dtype or shape does not fit its spec."""


class LimitError(DataError):
    """Input is past one of the documented limits."""


class OutOfRangeError(Error, IndexError):
    """A row index lies outside the source."""


class UnsupportedError(Error, NotImplementedError):
    """The operation is not possible for this object or in this mode."""


class StorageError(Error, OSError):
    """A file could not be read or written."""


class NotFoundError(StorageError, FileNotFoundError):
    """A file or dataset does not exist."""


class AlreadyExistsError(StorageError, FileExistsError):
    """A write would replace or mix with files that it must not touch."""


class UnknownOutcomeError(StorageError):
    """The store failed during a commit, and could not then be asked whether it took effect.

    The data is whole, either old or new. Look which, before repeating an append.
    """


class CorruptionError(StorageError, ValueError):
    """A stored file is damaged."""


class MissingDependencyError(Error, ImportError):
    """An optional package is not installed."""


def unknown_name(what: str, name: object, valid: Iterable[str]) -> UnknownNameError:
    """Build the error for a wrong name, with a suggestion and the valid names."""
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    suggestion = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(map(repr, names[:50])) + (", ..." if len(names) > 50 else "")
    return UnknownNameError(f"Unknown {what} {name!r}.{suggestion} Choose from: {listed or '-'}.")


def import_optional(module: str, requirement: str) -> ModuleType:
    """Import `module`, or say that `pip install <requirement>` provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            f"This needs the package {error.name or module!r}. Run: pip install '{requirement}'"
        ) from error


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    """Return an integer argument, or refuse it."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < minimum:
        raise ArgumentError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)
