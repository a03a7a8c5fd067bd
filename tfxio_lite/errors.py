"""The errors that tfxio_lite raises. Those special to builders are in `datasets.errors`.

Each derives from `Error` and from the built-in that a caller would expect. Where we stand in for
another library, `also` adds the class that its callers catch.
"""

import contextlib
import copyreg
import difflib
import functools
import importlib
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Self, TypeVar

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

    Args:
        problem: what is wrong, and the remedy.
        tensor: the tensor's name.
        row: the row's number.
        origin: where the rows came from, such as a file.
    """

    def __init__(
        self,
        problem: str,
        tensor: str | None = None,
        row: int | None = None,
        origin: str | None = None,
    ) -> None:
        Exception.__init__(self, problem, tensor, row, origin)  # Not that of an added base.
        self.problem = problem
        self.tensor = tensor
        self.row = None if row is None else int(row)
        self.origin = origin

    def located(self, **place: Any) -> Self:
        """Return this error with another `tensor`, `row`, `origin` or `problem`.

        Args:
            **place: new values for any of those four.
        """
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


_E = TypeVar("_E", bound=Error)


def also(base: type[Exception], error: _E) -> _E:
    """Return `error` as an instance of `base` too, so that handlers of either class catch it.

    >>> error = also(RuntimeError, DataError("it is cut short.", row=3))
    >>> isinstance(error, RuntimeError), isinstance(error, DataError), str(error)
    (True, True, 'row 3: it is cut short.')
    """
    if isinstance(error, base):
        return error
    arguments = error.__reduce__()[1]
    joined = _joined_class(type(error), base)(*arguments)  # type: ignore[arg-type]
    vars(joined).update(vars(error))
    return joined.with_traceback(error.__traceback__)


@contextlib.contextmanager
def also_raised_as(base: type[Exception], when: type[Error] = Error) -> Iterator[None]:
    """Apply `also` to the errors of the class `when` that leave a block or a function."""
    try:
        yield
    except when as error:
        if isinstance(error, base):
            raise
        raise also(base, error) from error.__cause__


class _JoinedClass(type):
    """The type of the classes that `also` makes. No module holds them, so they pickle by recipe."""


@functools.cache
def _joined_class(own: type[Error], base: type[Exception]) -> _JoinedClass:
    """Return a class that is built, printed and pickled as `own` is, whatever `base` does."""
    kept = ("__module__", "__doc__", "__init__", "__str__", "__repr__", "__reduce__")
    members = {name: getattr(own, name) for name in kept}
    if hasattr(base, "error_code"):  # Handlers of TensorFlow's errors read these.
        model = base(None, None, "")
        members["message"] = property(str)
        for name in ("op", "node_def", "error_code", "experimental_payloads"):
            members[name] = getattr(model, name)
    return _JoinedClass(own.__name__, (own, base), members)


copyreg.pickle(_JoinedClass, lambda joined: (_joined_class, joined.__bases__))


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
