"""A digest of what a function does, which is the same in every process of one Python version.

It covers the code, and the values that the code can reach: defaults, closures, globals and
attributes. Installed libraries count by name. Paths, line numbers and addresses do not count.
"""

import contextlib
import copyreg
import enum
import functools
import hashlib
import itertools
import json
import logging
import os
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.errors import ArgumentError
from tfxio_lite.sources.source import Source, source_of

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_ARROW_DATA = (pa.Array, pa.ChunkedArray, pa.RecordBatch, pa.Table)
_METHOD_HOLDERS = (staticmethod, classmethod)
_TOKENIZER_SETTINGS = (
    *("chat_template", "special_tokens_map", "model_max_length", "padding_side"),
    *("truncation_side", "split_special_tokens", "do_lower_case", "add_bos_token", "add_eos_token"),
)


def digest_of(function: object) -> str:
    try:
        return _Digester(_package_of(innermost(function))).digest(function)
    except RecursionError:
        raise ArgumentError(
            "The function refers to objects that are nested too deeply to be told apart from "
            'others. Name its version yourself, as in fingerprint="tokenize 1".'
        ) from None


def innermost(function: object) -> object:
    """Return the function below any partials."""
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _package_of(value: object) -> str:
    return str(getattr(value, "__module__", None)).partition(".")[0]


@functools.cache
def _is_installed(package: str) -> bool:
    if package == "tfxio_lite" or package in sys.stdlib_module_names:
        return True
    module = sys.modules.get(package)
    if package in ("__main__", "__mp_main__") or module is None:
        return False
    path = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "")
    is_in_site = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
    return is_in_site or path.startswith(sysconfig.get_path("platlib"))


class _Digester:
    """`own_package` holds the function itself. It is the user's, even if it is installed."""

    def __init__(self, own_package: str) -> None:
        self._own_package = None if own_package in sys.stdlib_module_names else own_package
        # Each value is kept beside its digest, so that no other one gets its id.
        self._known: dict[int, tuple[object, str]] = {}

    def _is_library(self, module: str) -> bool:
        package = module.partition(".")[0]
        return package != self._own_package and _is_installed(package)

    def digest(self, value: object) -> str:
        if type(value) in _SCALARS:
            return ascii(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            text = " ".join([self.digest(part) for part in self._parts(value)])
            self._known[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[object]:
        """Return the values that decide this one, after a word for its kind."""
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (set, frozenset):  # Their order differs between processes.
            return ["set", *sorted(map(self.digest, value))]
        if kind in (dict, types.MappingProxyType):  # Code can see their order, so it counts.
            return ["dict", *itertools.chain.from_iterable(value.items())]
        if isinstance(value, types.FunctionType):
            return self._function_parts(value)
        if isinstance(value, types.CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount
            return [value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, counts]
        if isinstance(value, types.MethodType):
            return ["method", value.__func__, value.__self__]
        if isinstance(value, _METHOD_HOLDERS):
            return [kind.__name__, value.__func__]
        if isinstance(value, property | functools.cached_property):
            return ["property", value.fget if isinstance(value, property) else value.func]
        if isinstance(value, types.ModuleType):
            return ["module", value.__name__]
        if isinstance(value, type):
            return self._class_parts(value)
        return [kind, *self._state_of(value)]

    def _function_parts(self, function: types.FunctionType) -> list[object]:
        code, scope = function.__code__, function.__globals__
        cells = [_contents(cell) for cell in function.__closure__ or ()]
        module = str(scope.get("__name__"))
        if self._is_library(module):
            name = code if "<lambda>" in code.co_qualname else code.co_qualname
            return ["library", module.partition(".")[0], name, cells]
        names = sorted(set(_names_in(code)))
        used = {name: scope[name] for name in names if name in scope and not _is_special(name)}
        attributes = self._module_attributes([*used.values(), *cells], names)
        return [code, function.__defaults__, function.__kwdefaults__, cells, used, attributes]

    def _module_attributes(self, values: list[object], names: list[str]) -> dict[str, object]:
        """Return what `config.SCALE` or `package.module.helper` may stand for."""
        found: dict[str, object] = {}
        while values:
            module = values.pop()
            if isinstance(module, types.ModuleType) and not self._is_library(module.__name__):
                for name in vars(module).keys() & names:
                    key = f"{module.__name__}.{name}"
                    if key not in found and not _is_special(name):
                        found[key] = vars(module)[name]
                        values.append(found[key])
        return _by_name(found)

    def _class_parts(self, kind: type) -> list[object]:
        if self._is_library(str(kind.__module__)):
            return ["library", _package_of(kind), kind.__qualname__]
        members = {
            name: member
            for name, member in vars(kind).items()
            if isinstance(member, types.FunctionType)
            or not (_is_special(name) or name == "_abc_impl")
        }
        return ["class", kind.__name__, kind.__bases__, _by_name(members)]

    def _state_of(self, value: Any) -> list[object]:
        """Return what an object holds. Pickling says so for most, but not in a stable way."""
        kind = type(value)
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return [value.shape, value.ravel().tolist()]
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, _ARROW_DATA):
            return [value.to_pylist()]
        if isinstance(value, enum.Enum):
            return [value.name, value.value]
        if isinstance(value, logging.Logger) or value is os.environ:
            return []
        if isinstance(value, Source) or (hasattr(kind, "_source") and hasattr(kind, "Project")):
            return [source_of(value).format.fingerprint, source_of(value).columns]
        packages = set(map(_package_of, kind.__mro__))
        if "transformers" in packages and hasattr(kind, "get_vocab"):
            return _tokenizer_state(value)
        if "keras" in packages and hasattr(kind, "get_weights"):
            return [value.get_weights()]
        if "torch" in packages and hasattr(kind, "detach"):
            dense = value.detach().cpu().to_dense()  # NumPy lacks some of its floats.
            return [(dense.double() if dense.is_floating_point() else dense).numpy()]
        if not packages.isdisjoint({"tensorflow", "keras"}) and hasattr(kind, "numpy"):
            return [value.numpy()]
        if self._is_library(kind.__module__) and "__wrapped__" in getattr(value, "__dict__", ()):
            return [value.__wrapped__]  # A cache or a compiler, whose own state comes and goes.
        return _pickled_state(value)


def _pickled_state(value: Any) -> list[object]:
    kind = type(value)
    try:
        reducer = copyreg.dispatch_table.get(kind)
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except RecursionError:
        raise
    except Exception:  # A lock, a file or a connection. Each refuses in its own way.
        return [getattr(value, "__name__", None)]
    if isinstance(reduced, str):
        return [reduced]
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(value, Set) and not pairs:
        arguments = frozenset(value)
    if isinstance(state, Mapping):  # Whether a cache has been filled makes no difference.
        cached = functools.cached_property
        state = {k: v for k, v in state.items() if not isinstance(getattr(kind, str(k), 0), cached)}
        state = _by_name(state)
    return [arguments, state, list(items or ()), dict(pairs or ())]


def _tokenizer_state(tokenizer: Any) -> list[object]:
    """Hugging Face's tokenizers also hold paths, and their last call's truncation and padding."""
    settings = [getattr(tokenizer, name, None) for name in _TOKENIZER_SETTINGS]
    settings = [_by_name(each) if isinstance(each, dict) else each for each in settings]
    if not hasattr(tokenizer, "backend_tokenizer"):
        return [settings, _by_name(tokenizer.get_vocab())]
    rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": 0, "padding": 0}
    return [settings, json.dumps(rules, sort_keys=True)]


def _by_name(members: Mapping[str, object]) -> dict[str, object]:
    """Sort what is only ever looked up by name."""
    return {name: members[name] for name in sorted(members, key=str)}


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _contents(cell: types.CellType) -> object:
    with contextlib.suppress(ValueError):  # Its variable is not assigned yet.
        return cell.cell_contents
    return None
