"""Which tensors `PartialDecoding` reads."""

from collections.abc import Mapping
from typing import Any

from tfxio_lite.datasets.decode import Wanted
from tfxio_lite.datasets.features.connector import TensorInfos
from tfxio_lite.datasets.features.containers import FeaturesDict, Wrapper
from tfxio_lite.errors import unknown_name


def chosen_tensors(stored: TensorInfos, wanted: Wanted | bool) -> Any:
    """Return the part of a tree of TensorInfos that `PartialDecoding` asks for."""
    while isinstance(wanted, Wrapper):
        wanted = wanted.feature
    if isinstance(wanted, (set, frozenset, list, tuple)):
        wanted = dict.fromkeys(wanted, True)
    if not isinstance(wanted, (Mapping, FeaturesDict)):
        return stored
    names = stored if isinstance(stored, dict) else {}
    if unknown := wanted.keys() - names.keys():
        raise unknown_name("feature in PartialDecoding", min(unknown, key=str), names)
    return {
        name: chosen_tensors(names[name], item)
        for name, item in wanted.items()
        if item is not False
    }
