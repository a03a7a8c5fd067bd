"""Turns a kernel's Python into machine code with Numba, or loads what an earlier process made.

Numba's own cache does not serve: it misses edits to steps and constants in other files, ignores
bounds checks, loads from folders that others can write, and fails where it cannot write.
"""

import functools
import inspect
import marshal
import pickle
import sys
import typing
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType

import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from tfxio_lite.kernels import cache, instructions
from tfxio_lite.kernels.declaring import Record

_SCALARS = {int: numba.int64, bool: numba.boolean, float: numba.float64}


def compile_kernel(function: Callable[..., object], checked: bool) -> Callable[..., object]:
    """The compiled form of `function`, with bounds checks if `checked`."""
    signature = _signature(function)
    if signature is None:
        raise TypeError(f"Each argument of the kernel {function.__name__} needs a kernel's type.")
    with global_compiler_lock:
        dispatcher = _dispatcher(function, checked, nogil=True)
        context = dispatcher.targetctx
        setting = (sys.version, numba.__version__, context.codegen().magic_tuple(), checked)
        name = f"{function.__module__}.{function.__name__}"
        entry = cache.Entry(name, repr(setting), [_own_source(), *_ingredients(function)])
        if (stored := entry.load()) is not None:
            context.refresh()
            dispatcher.add_overload(CompileResult._rebuild(context, *pickle.loads(stored)))  # noqa: S301
        else:
            _link(dispatcher, checked)
            dispatcher.compile(signature)
            result = dispatcher.overloads[signature]
            if not result.library.has_dynamic_globals:  # Those are addresses in this process.
                entry.save(serialize.dumps(result._reduce()))
        dispatcher.disable_compile()
    return dispatcher


def _dispatcher(function: Callable[..., object], checked: bool, **options: bool) -> CPUDispatcher:
    """Wraps a copy of `function` with globals of its own, for `_link` to change."""
    copy = FunctionType(function.__code__, dict(function.__globals__), function.__name__)
    options.update(boundscheck=checked, no_cfunc_wrapper=True, _nrt=False)
    # Not by `numba.njit`, which NUMBA_DISABLE_JIT turns off: operations have no Python form.
    return CPUDispatcher(copy, targetoptions={"nopython": True, "error_model": "numpy", **options})


def _link(dispatcher: CPUDispatcher, checked: bool) -> None:
    for name, value in _globals_of(dispatcher.py_func):
        if hasattr(value, "is_step") or hasattr(value, "is_operation"):
            dispatcher.py_func.__globals__[name] = _compiled_part(value, checked)


@functools.cache
def _compiled_part(function: FunctionType, checked: bool) -> object:
    if hasattr(function, "is_operation"):
        return instructions.instruction(function.__name__, checked)
    dispatcher = _dispatcher(function, checked, no_cpython_wrapper=True, forceinline=True)
    _link(dispatcher, checked)
    # Without a signature, Numba compiles a step again for each constant that it is given.
    if (signature := _signature(function)) is not None:
        dispatcher.compile(signature)
        dispatcher.disable_compile()
    return dispatcher


def _signature(function: Callable[..., object]) -> tuple[numba.types.Type, ...] | None:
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
    modules = sys.modules[__name__], instructions
    return b"".join(module.__loader__.get_data(module.__file__) for module in modules)  # type: ignore[union-attr]
