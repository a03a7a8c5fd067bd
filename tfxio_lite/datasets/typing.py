"""TFDS's names for annotations in a builder's code."""

from typing import TypeAlias, TypeVar

import numpy as np

from tfxio_lite.datasets.decode import Decoder, Wanted
from tfxio_lite.datasets.features.containers import FeatureLike
from tfxio_lite.datasets.read.config import SplitLike
from tfxio_lite.typing import DTypeLike, Nested, PathText, Tensor
from tfxio_lite.typing import Json as JsonValue

_Item = TypeVar("_Item")

PathLike: TypeAlias = PathText
DecoderArg: TypeAlias = Decoder
FeatureSpecs: TypeAlias = Wanted
FeatureConnectorArg: TypeAlias = FeatureLike
SplitArg: TypeAlias = SplitLike
TfdsDType: TypeAlias = DTypeLike
TupleOrList: TypeAlias = tuple[_Item, ...] | list[_Item]
ListOrElem: TypeAlias = _Item | list[_Item]
TreeDict: TypeAlias = Nested[_Item]
Tree: TypeAlias = Nested[_Item] | tuple["Tree[_Item]", ...] | list["Tree[_Item]"]
ListOrTreeOrElem: TypeAlias = Nested[_Item] | list[_Item]
TensorDict: TypeAlias = Nested[Tensor]
NpArrayOrScalar: TypeAlias = np.ndarray | bytes | str | int | float
NpArrayOrScalarDict: TypeAlias = Nested[NpArrayOrScalar]
Dim: TypeAlias = int | None
Shape: TypeAlias = TupleOrList[Dim]
Json: TypeAlias = dict[str, JsonValue]
Key: TypeAlias = int | str | bytes
KeySerializedExample: TypeAlias = tuple[Key, bytes]

__all__ = [
    "DecoderArg",
    "Dim",
    "FeatureConnectorArg",
    "FeatureSpecs",
    "Json",
    "JsonValue",
    "Key",
    "KeySerializedExample",
    "ListOrElem",
    "ListOrTreeOrElem",
    "NpArrayOrScalar",
    "NpArrayOrScalarDict",
    "PathLike",
    "Shape",
    "SplitArg",
    "Tensor",
    "TensorDict",
    "TfdsDType",
    "Tree",
    "TreeDict",
    "TupleOrList",
]
