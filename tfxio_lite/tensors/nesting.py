"""Nested dicts of tensors, and the flat paths that name their leaves."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from tfxio_lite.errors import ArgumentError, LimitError
from tfxio_lite.limits import MAX_NESTING

# A string is a dict key. An integer is a place in the tuple that zipped sources give.
KeyPath = tuple[str | int, ...]


def name_of(path: KeyPath) -> str:
    return "/".join(map(str, path))


def flatten(tree: object, prefix: KeyPath = ()) -> dict[KeyPath, Any]:
    """Return each leaf of a nested dict under its path."""
    if not isinstance(tree, Mapping):
        raise ArgumentError(f"Expected a dict keyed by tensor name, not {type(tree).__name__}.")
    if len(prefix) >= MAX_NESTING:
        raise LimitError(f"dicts are nested more than {MAX_NESTING} deep; flatten them.")
    leaves: dict[KeyPath, Any] = {}
    for key, item in tree.items():
        if not isinstance(key, str):
            raise ArgumentError(f"Tensor names must be strings, not {key!r}.")
        if not _is_mapping(item.__class__):
            leaves[(*prefix, key)] = item
        elif item:
            leaves.update(flatten(item, (*prefix, key)))
        else:
            raise ArgumentError(f"{name_of((*prefix, key))!r} is an empty dict; remove it.")
    return leaves


@functools.lru_cache(maxsize=256)
def _is_mapping(item_type: type) -> bool:
    return issubclass(item_type, Mapping)


def nest(leaves: Iterable[tuple[KeyPath, object]]) -> Any:
    """Reverse `flatten`."""
    tree: dict[str | int, Any] = {}
    zipped = False
    for path, leaf in leaves:
        node = tree
        for key in path[:-1]:
            zipped = zipped or isinstance(key, int)
            node = node.setdefault(key, {})
        node[path[-1]] = leaf
    return _with_tuples(tree) if zipped else tree


def _with_tuples(node: object) -> object:
    if not isinstance(node, dict):
        return node
    if all(isinstance(key, int) for key in node):
        return tuple(_with_tuples(node[key]) for key in sorted(node))
    return {key: _with_tuples(child) for key, child in node.items()}
