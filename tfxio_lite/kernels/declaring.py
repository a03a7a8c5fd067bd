"""How a kernel is declared, and when it is used. Nothing here imports Numba.

    @step
    def is_odd(value: int) -> bool: ...

    @kernel
    def keep_odd(values: In[np.int64], kept: Out[np.int64]) -> int: ...

    count = keep_odd(values, kept) if worth_compiling(values.nbytes) else by_a_library(values)

The annotations are a kernel's one signature: `int`, `bool`, `float`, NumPy's scalar types, and the
contiguous arrays below. A kernel allocates nothing, so it counts no references: its caller passes
every array. It reports bad input by its result. It may use steps, `machine`'s operations, constants
that are imported by name, and `np`. As in C, a signed sum that overflows is undefined: compare a
length with the room that is left before adding it.
"""

import contextlib
import functools
import logging  # noqa: F401 - Its lock must be taken after ours in a fork, so it registers first.
import os
import threading
from collections.abc import Callable, Iterator
from typing import (
    Annotated,
    ClassVar,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)

import numpy as np
from numpy.typing import NDArray

_Element = TypeVar("_Element", bound=np.generic)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Each names its dimensions, and whether a kernel may write to it.
In = Annotated[NDArray[_Element], 1, False]
Out = Annotated[NDArray[_Element], 1, True]
InTable = Annotated[NDArray[_Element], 2, False]
OutTable = Annotated[NDArray[_Element], 2, True]


class Record:
    """A subclass declares int64 fields. `np.zeros(n, Page.dtype)` is `Records[Page]`."""

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        cls.dtype = np.dtype([(name, np.int64) for name in cls.__annotations__], align=True)


_Record_co = TypeVar("_Record_co", bound=Record, covariant=True)


class _RecordArray(Protocol[_Record_co]):
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: int, /) -> _Record_co: ...
    @overload
    def __getitem__(self, index: slice, /) -> "_RecordArray[_Record_co]": ...


Records = Annotated[_RecordArray[_Record_co], 1, True]

Mode = Literal["auto", "always", "checked", "never"]

# Loading Numba takes about a second, which a look at a small file should not wait for.
SMALL_INPUT_BYTES = 4 << 20

_mode: Mode = "auto"
_bytes_seen = 0
_compiling = threading.RLock()
# A child that was forked in mid-compilation would wait for Numba's own locks for ever.
os.register_at_fork(
    before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
)


def worth_compiling(size: int) -> bool:
    """Whether to give `size` bytes to a kernel: yes, once the process has met a few MB."""
    global _bytes_seen
    if _mode != "auto":
        return _mode != "never"
    _bytes_seen += size
    return _bytes_seen > SMALL_INPUT_BYTES


@contextlib.contextmanager
def kernel_mode(mode: Mode) -> Iterator[None]:
    """For tests: all threads use kernels "always", "never", or always with bounds "checked"."""
    global _mode
    before, _mode = _mode, mode
    try:
        yield
    finally:
        _mode = before


class Kernel(Generic[_Arguments, _Result]):
    """A function that is compiled, or loaded from the cache, at its first call."""

    def __init__(self, function: Callable[_Arguments, _Result]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._compiled: dict[bool, Callable[_Arguments, _Result]] = {}

    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        checked = _mode == "checked"
        return (self._compiled.get(checked) or self._compile(checked))(*args, **kwargs)

    def _compile(self, checked: bool) -> Callable[_Arguments, _Result]:
        with _compiling:
            if checked not in self._compiled:
                from tfxio_lite.kernels.compiling import compile_kernel

                compiled = compile_kernel(self.function, checked)
                self._compiled[checked] = cast(Callable[_Arguments, _Result], compiled)
            return self._compiled[checked]

    def __reduce__(self) -> str:
        return self.function.__qualname__


def kernel(function: Callable[_Arguments, _Result]) -> Kernel[_Arguments, _Result]:
    """Marks a function that Python calls, to run compiled and without the GIL."""
    return Kernel(function)


def step(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Marks a function that kernels call. It is compiled into them.

    If an annotation is not one of a kernel's, the step is compiled for each type that it is given.
    """
    vars(function)["is_step"] = True
    return function
