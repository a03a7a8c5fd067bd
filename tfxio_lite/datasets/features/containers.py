"""Features made of features: dicts, sequences, and values that may be absent."""

import functools
import textwrap
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import TYPE_CHECKING, Any, TypeAlias

from tfxio_lite.datasets.features.connector import (
    FeatureConnector,
    TensorInfo,
    TensorInfos,
    map_leaves,
    shown_dtype,
)
from tfxio_lite.datasets.features.tensors import Doc, Tensor, Text
from tfxio_lite.errors import (
    ArgumentError,
    DataError,
    SpecMismatchError,
    unknown_name,
    whole_number,
)
from tfxio_lite.typing import DTypeLike, Nested

if TYPE_CHECKING:
    import tensorflow as tf

# A feature, a bare dtype, or a dict of these.
FeatureLike: TypeAlias = Nested[FeatureConnector | DTypeLike]


def to_feature(value: FeatureLike) -> FeatureConnector:
    """Return the feature that a feature, a dict or a bare dtype stands for."""
    if isinstance(value, Tensor) and value._optional:
        return Optional(value, doc=value.doc)
    if isinstance(value, FeatureConnector):
        return value
    if isinstance(value, Mapping):
        return FeaturesDict(value)
    if isinstance(value, type) and issubclass(value, FeatureConnector):
        raise ArgumentError(f"{value.__name__} is a class. Write {value.__name__}(...).")
    return Tensor(shape=(), dtype=value)


class FeaturesDict(FeatureConnector):
    """Features by name. A plain dict inside it is one too.

    Args:
        feature_dict: for each name, a feature, a dtype or another dict.
        doc: what the feature means, as text or a `Documentation`.

    Raises:
        ArgumentError: the dict is empty, a name is no string, or a value is no feature.

    >>> FeaturesDict({"id": "int64", "box": {"size": Tensor(shape=(2,), dtype="int32")}}).shape
    {'id': (), 'box': {'size': (2,)}}
    """

    def __init__(self, feature_dict: Mapping[str, FeatureLike], *, doc: Doc = None) -> None:
        super().__init__(doc=doc)
        if not hasattr(feature_dict, "items") or not len(feature_dict):
            raise ArgumentError(f"Expected a dict of features, not {feature_dict!r:.60}.")
        self._features: dict[str, FeatureConnector] = {}
        for name, value in feature_dict.items():
            if not isinstance(name, str):
                raise ArgumentError(f"A feature's name must be a string, not {name!r:.60}.")
            try:
                self._features[name] = to_feature(value)
            except ArgumentError as error:
                raise ArgumentError(f"Feature {name!r}: {error}") from None
        self._encoded = [item for item in self._features.items() if item[1]._needs_encoding()]

    def __getitem__(self, key: str) -> Any:
        if key not in self._features:
            raise unknown_name("feature", key, self._features)
        return self._features[key]

    def __contains__(self, key: object) -> bool:
        return key in self._features

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def keys(self) -> KeysView[str]:
        """Return the features' names."""
        return self._features.keys()

    def values(self) -> ValuesView[FeatureConnector]:
        """Return the features."""
        return self._features.values()

    def items(self) -> ItemsView[str, FeatureConnector]:
        """Return the pairs of name and feature."""
        return self._features.items()

    def get_tensor_info(self) -> dict[str, Any]:
        return {name: feature.get_tensor_info() for name, feature in self.items()}

    def get_serialized_info(self) -> dict[str, TensorInfos]:
        return {name: feature.get_serialized_info() for name, feature in self.items()}

    def get_tensor_spec(self) -> "Nested[tf.TypeSpec]":
        if type(self).get_tensor_info is not FeaturesDict.get_tensor_info:
            return super().get_tensor_spec()
        return {name: feature.get_tensor_spec() for name, feature in self.items()}

    def _needs_encoding(self) -> bool:
        return bool(self._encoded) or type(self).encode_example is not FeaturesDict.encode_example

    def encode_example(self, example_dict: object) -> dict[str, Any]:
        """Return the example with each feature encoded.

        Args:
            example_dict: a value for each feature.

        Raises:
            DataError: a value is missing, or does not fit its feature.
        """
        encoded = dict(example_dict) if type(example_dict) is dict else _as_dict(example_dict)
        for name, feature in self._encoded:
            try:
                value = encoded.get(name)
                if value is None and not isinstance(feature, Optional):
                    raise missing_value()
                encoded[name] = feature.encode_example(value)
            except DataError as error:
                raise _below(name, error) from None
        return encoded

    def __repr__(self) -> str:
        lines = "".join(f"{name!r}: {_shown(self[name])},\n" for name in sorted(self))
        return f"{type(self).__name__}({{\n{textwrap.indent(lines, '    ')}}})"


class Wrapper(FeatureConnector):
    """A feature around one other, whose items and attributes it passes on."""

    def __init__(self, inner: FeatureConnector, length: int | None, doc: Doc) -> None:
        super().__init__(doc=doc)
        self.feature: Any = inner  # Whether it has items or names depends on its class.
        self._length = length
        self._items = inner.get_serialized_info()
        self._around(self._items)  # It refuses what cannot be nested.

    def _around(self, infos: TensorInfos) -> TensorInfos:
        is_optional = isinstance(self, Optional)
        return map_leaves(lambda info: info._in_sequence(self._length, is_optional), infos)

    def get_tensor_info(self) -> Any:
        return self._around(self.feature.get_tensor_info())

    def get_serialized_info(self) -> Any:
        return self._around(self.feature.get_serialized_info())

    def __getitem__(self, key: str) -> Any:
        return self.feature[key]

    def __contains__(self, key: object) -> bool:
        return key in self.feature

    def __iter__(self) -> Iterator[str]:
        return iter(self.feature)

    def __getattr__(self, name: str) -> Any:
        if name == "feature" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.feature, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("names", "num_classes"):
            setattr(self.feature, name, value)
        else:
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        inner = _shown(self.feature)
        if type(self.feature) is FeaturesDict:
            inner = inner.removeprefix("FeaturesDict(").removesuffix(")")
        return f"{type(self).__name__}({inner})"


class Sequence(Wrapper):
    """Any number of another feature. Over a dict, it takes a list of dicts or a dict of lists.

    Args:
        feature: the items' feature, a dtype or a dict of them.
        length: the number of items, if it is fixed.
        doc: what the feature means, as text or a `Documentation`.

    >>> pairs = Sequence(Sequence(Tensor(shape=(2,), dtype="int32"))).get_tensor_info()
    >>> pairs.shape, pairs.sequence_rank
    ((None, None, 2), 2)
    """

    def __init__(self, feature: FeatureLike, length: int | None = None, *, doc: Doc = None) -> None:
        length = None if length is None else whole_number("length", length, 0)
        super().__init__(to_feature(feature), length, doc)

    def _needs_encoding(self) -> bool:
        is_overridden = type(self).encode_example is not Sequence.encode_example
        return is_overridden or isinstance(self._items, dict) or self.feature._needs_encoding()

    def encode_example(self, example_dict: object) -> Any:
        """Return the encoded items, as a list or a dict of lists.

        Args:
            example_dict: a list or an array of items, or a dict of lists.

        Raises:
            SpecMismatchError: the value is no sequence. A set and an iterator are none.
        """
        if isinstance(example_dict, Mapping) and isinstance(self._items, dict):
            if type(self.feature) is FeaturesDict:
                return self._encode_columns(example_dict)
            example_dict = _rows_of(example_dict)
        if not isinstance(example_dict, Iterable) or isinstance(example_dict, (str, bytes, dict)):
            raise SpecMismatchError(f"{example_dict!r:.60} stands where a sequence is declared.")
        if isinstance(example_dict, (set, frozenset, Iterator)):
            # A set has no lasting order, and an iterator may refill one buffer for each item.
            raise SpecMismatchError(
                f"a {type(example_dict).__name__} is no sequence. Yield a list."
            )
        return stacked(self._items, [self.feature.encode_example(item) for item in example_dict])

    @functools.cached_property
    def _columns(self) -> FeaturesDict:
        return FeaturesDict({name: Sequence(item) for name, item in self.feature.items()})

    def _encode_columns(self, columns: Mapping[str, object]) -> object:
        """A dict of lists is stored as it is, so its plain features need no work for each item."""
        encoded = self._columns.encode_example(columns)
        _common_length({name: cells for name, cells in encoded.items() if name in self.feature})
        return encoded


class Optional(Wrapper):
    """A feature that may be None or left out.

    It is stored as null, and read with a leading dimension of 0 or 1. Batches of it are ragged.

    Args:
        feature: a feature, a dtype or a dict of them.
        doc: what the feature means, as text or a `Documentation`.

    Raises:
        ArgumentError: it is already optional.

    >>> Optional("float32").shape
    (None,)
    """

    def __init__(self, feature: FeatureLike, *, doc: Doc = None) -> None:
        if isinstance(feature, Optional):
            raise ArgumentError("This feature is already optional.")
        inner = feature if isinstance(feature, FeatureConnector) else to_feature(feature)
        super().__init__(inner, None, doc)

    def encode_example(self, example_data: object) -> Any:
        """Return None, or the encoded value as a sequence of one.

        Args:
            example_data: a value of the inner feature, or None.
        """
        if example_data is None:
            return map_leaves(lambda _: None, self._items)
        return stacked(self._items, [self.feature.encode_example(example_data)])


class Translation(FeaturesDict):
    """One text in each of these languages.

    Args:
        languages: their codes, which become the features' names.
        doc: what the feature means, as text or a `Documentation`.
    """

    def __init__(self, languages: Iterable[str], *, doc: Doc = None) -> None:
        super().__init__({language: Text() for language in languages}, doc=doc)

    @property
    def languages(self) -> list[str]:
        """The languages' codes, sorted."""
        return sorted(self)


def missing_value() -> DataError:
    return SpecMismatchError("it is missing or None. Give a value, or declare it as Optional.")


def _as_dict(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise SpecMismatchError(f"{value!r:.60} stands where a dict of features is declared.")
    return dict(value)


def _below(name: str, error: DataError) -> DataError:
    return error.located(tensor=name if error.tensor is None else f"{name}/{error.tensor}")


def stacked(stored: TensorInfos, items: list[object]) -> object:
    """Turn encoded items into a list for each tensor."""
    if isinstance(stored, TensorInfo):
        # The inner lists of a column have no nulls, so an absent value there is an empty one.
        return [() if item is None else item for item in items] if stored.optional else items
    rows = [_as_dict(item) for item in items]
    for row in rows:
        if unknown := row.keys() - stored.keys():
            raise SpecMismatchError(str(unknown_name("feature", min(unknown, key=str), stored)))
    columns = {}
    for name, inner in stored.items():
        try:
            columns[name] = stacked(inner, [row.get(name) for row in rows])
        except DataError as error:
            raise _below(name, error) from None
    return columns


def _common_length(columns: Any) -> int:
    if not isinstance(columns, Mapping):
        try:
            return len(columns)
        except TypeError:
            raise SpecMismatchError(f"{columns!r:.60} stands where a list is needed.") from None
    lengths = {name: _common_length(cells) for name, cells in columns.items()}
    if len(set(lengths.values())) > 1:
        raise SpecMismatchError(f"the lists of one sequence differ in length: {lengths}.")
    return max(lengths.values(), default=0)


def _rows_of(columns: Mapping[str, object]) -> list[object]:
    rows = range(_common_length(columns))
    return [map_leaves(lambda cells, row=row: cells[row], columns) for row in rows]


def _shown(feature: FeatureConnector) -> str:
    is_bare = type(feature) is Tensor and not feature.shape
    return shown_dtype(feature.np_dtype) if is_bare else repr(feature)
