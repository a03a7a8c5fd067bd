"""What we gain from Numba's private names. A later Numba may drop any: `compiling` does without."""

import pickle
from types import FunctionType

from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher


def lean_dispatcher(function: FunctionType, is_step: bool, **options: object) -> CPUDispatcher:
    """As `numba.jit`, whose code counts references, and which NUMBA_DISABLE_JIT turns off."""
    options.update(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=is_step)
    return CPUDispatcher(function, targetoptions=options)


def processor(dispatcher: CPUDispatcher) -> object:
    """What the machine code is made for."""
    return dispatcher.targetctx.codegen().magic_tuple()


def machine_code(dispatcher: CPUDispatcher) -> bytes | None:
    """The compiled code, or None if it holds addresses in this process."""
    (result,) = dispatcher.overloads.values()
    with global_compiler_lock:
        return None if result.library.has_dynamic_globals else serialize.dumps(result._reduce())


def restore(dispatcher: CPUDispatcher, code: bytes) -> None:
    """Gives a new dispatcher what `machine_code` once returned."""
    context = dispatcher.targetctx
    with global_compiler_lock:
        context.refresh()
        dispatcher.add_overload(CompileResult._rebuild(context, *pickle.loads(code)))  # noqa: S301
