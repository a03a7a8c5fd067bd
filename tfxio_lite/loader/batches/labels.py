"""A batch's label and weight, taken out of its features as Keras wants them."""

from collections.abc import Callable, Sequence

from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.tensors.nesting import KeyPath, name_of, nest
from tfxio_lite.typing import Tensor


def labelled(
    paths: Sequence[KeyPath], label_key: str, weight_key: str | None = None
) -> Callable[[Sequence[Tensor]], tuple[object, ...]]:
    """Return what makes `(features, label)` or `(features, label, weight)` of a batch's tensors.

    A key names one tensor, or a nested dict of them.
    """
    taken = [_paths_below(paths, "label_key", label_key)]
    if weight_key is not None:
        taken.append(_paths_below(paths, "weight_key", weight_key))
        if taken[0].keys() & taken[1].keys():
            raise ArgumentError(
                f"label_key={label_key!r} and weight_key={weight_key!r} name the same tensor."
            )
    features = [place for place in range(len(paths)) if not any(place in part for part in taken)]

    def structure(tensors: Sequence[Tensor]) -> tuple[object, ...]:
        parts = [
            nest((("part", *path), tensors[place]) for place, path in part.items())["part"]
            for part in taken
        ]
        return nest((paths[place], tensors[place]) for place in features), *parts

    return structure


def _paths_below(paths: Sequence[KeyPath], argument: str, key: str) -> dict[int, KeyPath]:
    """Return the place of each tensor that the key names, and its path from there on."""
    depths = {name_of(path[:depth]): depth for path in paths for depth in range(1, len(path) + 1)}
    if not isinstance(key, str) or key not in depths:
        raise unknown_name(f"tensor in `{argument}`", key, depths)
    depth = depths[key]
    return {at: path[depth:] for at, path in enumerate(paths) if name_of(path[:depth]) == key}
