"""A user's function: its name in messages, its turn among threads, and how it is pickled."""

import contextlib
import os
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError
from tfxio_lite.views.mapping.identity import innermost

# By process, because a forked child would wait for ever on a lock that a thread here had taken.
_Locks = dict[int, contextlib.AbstractContextManager[bool]]
_shared_locks: _Locks = {}


class Function:
    def __init__(self, call: Callable[[Any], object]) -> None:
        if not callable(call):
            raise ArgumentError(f"Expected a function that returns a dict, not {call!r:.60}.")
        self.call, self.name = call, _name_of(innermost(call))
        self._locks: _Locks = {}

    def turn(self) -> contextlib.AbstractContextManager[bool]:
        """Return the lock to hold while calling. Few users' functions are safe for threads.

        A Hugging Face tokenizer keeps each call's truncation in the object, so two functions that
        share one would cut each other's rows. Where it may be in use, all functions take turns.
        """
        locks = _shared_locks if "tokenizers" in sys.modules else self._locks
        return locks.setdefault(os.getpid(), threading.RLock())

    def failure(self, error: Exception, row: int, where: str = "") -> DataError:
        problem = f"the function {self.name} raised {type(error).__name__}{where}: {error}"
        return DataError(problem, row=row)

    @contextlib.contextmanager
    def about_result(self) -> Iterator[None]:
        """Name the function in the errors of a block that converts what it returned."""
        start = f"in the result of the function {self.name},"
        try:
            yield
        except DataError as error:
            remedy = "" if "type_specs" in error.problem else " Specs can be set with type_specs."
            raise error.located(problem=f"{start} {error.problem}{remedy}") from None
        except ArgumentError as error:
            raise SpecMismatchError(f"{start} {error}", row=0) from None

    def __getstate__(self) -> tuple[str, bytes]:
        """`pickle` sends a function's name, which no other process can find for a lambda."""
        import cloudpickle

        try:
            return self.name, cloudpickle.dumps(self.call)
        except Exception as error:  # Each kind of object refuses in its own way.
            try:  # A worker that imports the main script makes the function's globals anew.
                return self.name, pickle.dumps(self.call)
            except Exception:
                raise ArgumentError(
                    f"The function {self.name} cannot be sent to another process: {error}. Define "
                    "it at the top level of a module, and have it open files, locks and "
                    "connections at its first call."
                ) from error

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        self.name, self.call = state[0], pickle.loads(state[1])  # noqa: S301 - Part of a pickle.
        self._locks = {}


def _name_of(function: object) -> str:
    if isinstance(function, types.FunctionType) and function.__name__ == "<lambda>":
        code = function.__code__
        return f"<lambda> ({os.path.basename(code.co_filename)}, line {code.co_firstlineno})"
    return repr(getattr(function, "__name__", type(function).__name__))
