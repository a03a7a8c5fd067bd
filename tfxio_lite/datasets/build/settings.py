"""Digests of what a config's subclass adds, which tell whether prepared data was made with it."""

import contextlib
import dataclasses
import datetime
import decimal
import enum
import functools
import hashlib
import logging
import numbers
import os
import pathlib
import re
import types
from collections.abc import Mapping, Set

import numpy as np
import pyarrow as pa

from tfxio_lite.datasets.configs import BuilderConfig

# For each setting, its digest before the build, and after it if the builder changed the setting.
Settings = dict[str, list[str]]

_UNSET = ["unset"]
_DESCRIPTIVE = frozenset(field.name for field in dataclasses.fields(BuilderConfig))
_TOLD_BY_REPR = (str, bytes, range, slice, enum.Enum, decimal.Decimal, numbers.Number)
_TIMES = (datetime.date, datetime.time, datetime.timedelta)
_ARROW_DATA = (pa.Array, pa.ChunkedArray, pa.RecordBatch, pa.Table)
# Objects within objects lead on to the whole program, so only so many levels are compared.
_OBJECT_DEPTH = 3


def settings_of(config: BuilderConfig | None) -> Settings:
    """Digests, not values, since a setting may be large or be a secret."""
    own = {} if config is None else _attributes(config)
    return {
        name: [
            hashlib.sha256(ascii(_plain(value, (id(config),), _OBJECT_DEPTH)).encode()).hexdigest()
        ]
        for name, value in own.items()
        if name not in _DESCRIPTIVE
    }


def recorded(before: Settings, config: BuilderConfig | None) -> Settings | None:
    """Return what to store for a build that began with `before` and has just ended."""
    if config is None:
        return None
    after = settings_of(config)
    names = sorted(before.keys() | after.keys())
    return {name: sorted({*before.get(name, _UNSET), *after.get(name, _UNSET)}) for name in names}


def changed(config: BuilderConfig | None, stored: Settings | None) -> list[str]:
    """Return the names of the settings that differ. Data with no record of them has none."""
    if stored is None:
        return []
    now = settings_of(config)
    names = sorted(now.keys() | stored.keys())
    return [name for name in names if now.get(name, _UNSET)[0] not in stored.get(name, _UNSET)]


def _attributes(value: object) -> dict[str, object]:
    kind = type(value)
    slots = [
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType) and "__slots__" in vars(base)
    ]
    found = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    exempt = {field.name for field in fields if not field.compare}
    return {
        name: found[name]
        for name in sorted(found.keys() - exempt)
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def _plain(value: object, outer: tuple[int, ...], depth: int) -> object:
    """Return a form whose `repr` is the same in every process. `outer` holds what contains it."""
    if id(value) in outer:
        return "itself"
    inner = functools.partial(_plain, outer=(*outer, id(value)), depth=depth)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, np.ndarray | np.generic):
        return inner(float(value) if isinstance(value, np.floating) else value.tolist())
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if isinstance(value, _ARROW_DATA):  # Their `repr`, like pandas', leaves out the middle.
        return inner(value.to_pylist())
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_csv"):
        return value.to_csv()
    if isinstance(value, pathlib.PurePath):
        return repr(os.fspath(value))
    if isinstance(value, np.dtype):
        return str(value)
    if value is None or isinstance(value, _TOLD_BY_REPR + _TIMES):
        return repr(value)
    if isinstance(value, re.Pattern):
        return value.pattern, value.flags
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, Set):
        return sorted(ascii(inner(item)) for item in value)
    if isinstance(value, Mapping):
        return [inner(item) for item in value.items()]  # Their order may number classes.
    if isinstance(value, types.MethodType):
        return inner([value.__func__, value.__self__])
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value).__qualname__, inner(_attributes(value))
    name = getattr(value, "__name__", None)
    has_state = isinstance(value, types.FunctionType) or name is None
    if depth and has_state and not isinstance(value, logging.Logger):
        return name or type(value).__qualname__, inner(_state(value), depth=depth - 1)
    return name if isinstance(name, str) else type(value).__qualname__


def _state(value: object) -> list[object]:
    """Return what tells an object from others of its class, and lasts from run to run."""
    if isinstance(value, types.FunctionType):
        # Its bytecode changes with Python's version, so the values that it holds stand for it.
        constants = [
            each for each in value.__code__.co_consts if isinstance(each, str | int | float)
        ]
        enclosed = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is not set yet.
                enclosed.append(cell.cell_contents)
        return [constants, value.__code__.co_names, value.__defaults__, enclosed]
    # Private attributes often hold caches and connections, so they are the last resort.
    attributes = _attributes(value)
    if public := {name: item for name, item in attributes.items() if name[:1] != "_"}:
        return [public]
    if type(value).__repr__ is object.__repr__:
        return [attributes]
    return [re.sub(r"0x[0-9a-fA-F]+", "", repr(value))]
