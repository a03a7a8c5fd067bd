"""Turns a kernel's Python into machine code with Numba, or loads what an earlier process made.

Numba's own cache does not serve: it misses edits to steps and constants in other files, ignores
bounds checks, loads from folders that others can write, and fails where it cannot write. Ours needs
Numba's private names, so where those have changed, a kernel is compiled by the public ones alone.
"""

import functools
import inspect
import logging
import marshal
import pickle
import pkgutil
import sys
import typing
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType

import numba
import numpy as np

# A kernel's first call would import it, past the lock that keeps a fork from hanging in an import.
import numpy.ma

from tfxio_lite.kernels import cache, instructions
from tfxio_lite.kernels.declaring import Record

if typing.TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher

_SCALARS = {int: numba.int64, bool: numba.boolean, float: numba.float64}
# What Numba raises once a private name, option or argument is gone. Its own errors are of none.
_INTERNALS_CHANGED = (AttributeError, ImportError, KeyError, TypeError, ValueError)
_Signature = tuple[numba.types.Type, ...]


class _Way(typing.NamedTuple):
    """Whether the code has bounds checks, and whether it is made by `numba_internals`."""

    checked: bool
    lean: bool


def compile_kernel(function: Callable[..., object], checked: bool) -> Callable[..., object]:
    """The compiled form of `function`, with bounds checks if `checked`."""
    signature = _signature(function)
    if signature is None:
        raise TypeError(f"Each argument of the kernel {function.__name__} needs a kernel's type.")
    ingredients = [_own_source(), *_ingredients(function)]
    try:
        return _load_or_compile(function, signature, checked, ingredients)
    except _INTERNALS_CHANGED as error:
        compiled = _compile(function, signature, _Way(checked, lean=False))
        _warn_once(repr(error))
        return compiled


def _load_or_compile(
    function: Callable[..., object], signature: _Signature, checked: bool, ingredients: list[bytes]
) -> "Dispatcher":
    from tfxio_lite.kernels import numba_internals

    way = _Way(checked, lean=True)
    dispatcher = _dispatcher(function, way)
    # Numba's environment variables can turn optimization off, and bounds checks on or off.
    options = checked, numba.config.OPT, numba.config.BOUNDSCHECK
    setting = sys.version, numba.__version__, numba_internals.processor(dispatcher), options
    entry = cache.Entry(f"{function.__module__}.{function.__name__}", repr(setting), ingredients)
    if (code := entry.load()) is not None:
        numba_internals.restore(dispatcher, code)
        dispatcher.disable_compile()
        return dispatcher
    dispatcher = _compile(function, signature, way)
    if (code := numba_internals.machine_code(dispatcher)) is not None:
        entry.save(code)
    return dispatcher


@functools.cache
def _warn_once(cause: str) -> None:
    logging.getLogger("tfxio_lite").warning(
        "Numba %s differs from those that tfxio_lite knows (%s). Results are the same, but each "
        "process compiles its own, slower loops. Upgrade tfxio-lite, or install an older Numba.",
        numba.__version__,
        cause,
    )


def _compile(
    function: Callable[..., object], signature: _Signature | None, way: _Way
) -> "Dispatcher":
    dispatcher = _dispatcher(function, way)
    _link(dispatcher, way)
    # Without a signature, Numba compiles a step again for each constant that it is given.
    if signature is not None:
        dispatcher.compile(signature)
        dispatcher.disable_compile()
    return dispatcher


def _dispatcher(function: Callable[..., object], way: _Way) -> "Dispatcher":
    """Wraps a copy of `function` with globals of its own, for `_link` to change."""
    copy = FunctionType(function.__code__, dict(function.__globals__), function.__name__)
    is_step = hasattr(function, "is_step")
    options = {"nopython": True, "error_model": "numpy", "boundscheck": way.checked}
    options["forceinline" if is_step else "nogil"] = True
    if not way.lean:
        return numba.jit(**options)(copy)
    from tfxio_lite.kernels import numba_internals

    return numba_internals.lean_dispatcher(copy, is_step, **options)


def _link(dispatcher: "Dispatcher", way: _Way) -> None:
    for name, value in _globals_of(dispatcher.py_func):
        if hasattr(value, "is_step") or hasattr(value, "is_operation"):
            dispatcher.py_func.__globals__[name] = _compiled_part(value, way)


@functools.cache
def _compiled_part(function: FunctionType, way: _Way) -> object:
    if hasattr(function, "is_operation"):
        return instructions.instruction(function.__name__, way.checked)
    return _compile(function, _signature(function), way)


def _signature(function: Callable[..., object]) -> _Signature | None:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    found = tuple(_numba_type(parameter.annotation) for parameter in parameters)
    return None if None in found else found


def _numba_type(annotation: object) -> numba.types.Type | None:
    if typing.get_origin(annotation) is typing.Annotated:
        element, dimensions, writable = typing.get_args(annotation)
        while typing.get_args(element):
            element = typing.get_args(element)[-1]
        scalar = _numba_type(element)
        return scalar and numba.types.Array(scalar, dimensions, "C", readonly=not writable)
    if not isinstance(annotation, type):
        return None
    if issubclass(annotation, np.generic) and annotation in np.sctypeDict.values():
        return numba.from_dtype(np.dtype(annotation))
    if issubclass(annotation, Record):
        return numba.from_dtype(annotation.dtype)
    return _SCALARS.get(annotation)


def _globals_of(function: Callable[..., object]) -> list[tuple[str, object]]:
    known = function.__globals__
    return [(name, known[name]) for name in function.__code__.co_names if name in known]


def _ingredients(function: Callable[..., object]) -> Iterator[bytes]:
    """All that the machine code depends on: the function, its steps, and their constants."""
    reached = [function]
    for part in reached:
        yield marshal.dumps(part.__code__, 2)  # Later versions depend on reference counts.
        yield repr(_signature(part)).encode()
        for name, value in _globals_of(part):
            if isinstance(value, ModuleType):
                if value.__name__ not in ("numpy", "math"):
                    raise TypeError(f"{part.__name__} must import what it uses of {name} by name.")
            elif isinstance(value, FunctionType):
                yield f"{name}={value.__module__}.{value.__name__}".encode()
                if hasattr(value, "is_step") and value not in reached:
                    reached.append(value)
            else:
                yield name.encode() + pickle.dumps(value)


@functools.cache
def _own_source() -> bytes:
    names = "compiling.py", "instructions.py", "numba_internals.py"
    return b"".join(pkgutil.get_data("tfxio_lite.kernels", name) or b"" for name in names)
