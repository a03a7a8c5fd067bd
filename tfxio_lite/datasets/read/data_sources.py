"""A split as a sequence of decoded examples, for Grain and PyTorch. TensorFlow is not loaded."""

import copy
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa

from tfxio_lite.conversion.values.examples import numpy_examples
from tfxio_lite.datasets.decode import Decoder, Decoders, PartialDecoding, SkipDecoding
from tfxio_lite.datasets.features import Dataset, FeatureConnector, FeaturesDict, Optional
from tfxio_lite.datasets.features.connector import map_leaves
from tfxio_lite.datasets.features.containers import Wrapper
from tfxio_lite.datasets.info.dataset_info import DatasetInfo
from tfxio_lite.datasets.read.config import SplitLike
from tfxio_lite.datasets.read.numpy_views import as_numpy
from tfxio_lite.datasets.read.partial import chosen_tensors
from tfxio_lite.errors import ArgumentError, unknown_name
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.take import take
from tfxio_lite.tensors.nesting import flatten, name_of
from tfxio_lite.tensors.values import RaggedArray
from tfxio_lite.typing import Batch, Nested


class DataSource(Sequence[Batch]):
    """Examples by index, as dicts of NumPy arrays, numbers and bytes. It can be pickled."""

    def __init__(
        self, source: Source, info: DatasetInfo, split: SplitLike, decoders: Decoders | None
    ) -> None:
        self.dataset_info, self.split, self.decoders = info, split, decoders
        stored = info.features.get_serialized_info()
        if isinstance(decoders, PartialDecoding):
            stored, decoders = chosen_tensors(stored, decoders.features), decoders.decoders
        self._decoders = decoders
        self._source = source.project([name_of(path) for path in flatten(stored)])

    def __len__(self) -> int:
        return self._source.num_rows

    def __getitem__(self, key: SupportsIndex) -> Batch:  # type: ignore[override]
        return self.__getitems__([key])[0]

    def __getitems__(self, keys: Iterable[SupportsIndex]) -> list[Batch]:
        """Return several examples with one read. Loaders call this for a batch."""
        size = len(self)
        rows = [row + size if -size <= row < 0 else row for row in map(operator.index, keys)]
        return list(self._examples(take(self._source, rows)))

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._source.scan():
            yield from self._examples(batch)

    def _examples(self, batch: pa.RecordBatch) -> Iterator[Batch]:
        for stored in numpy_examples(batch, self._source.schema, self._source.layouts):
            example = _decoded(self.dataset_info.features, stored, self._decoders)
            yield map_leaves(_as_python, example)

    def __repr__(self) -> str:
        # Grain keeps this text in its checkpoints, so it names no address in memory.
        return f"DataSource(name={self.dataset_info.full_name}, split={str(self.split)!r})"


class _Items(Sequence[object]):
    """The items of a sequence, each decoded when it is asked for."""

    def __init__(
        self, feature: FeatureConnector, stored: object, decoders: Nested[Decoder] | None
    ) -> None:
        self._feature, self._decoders = feature, decoders
        self._columns = map_leaves(_rows, stored)

    def __len__(self) -> int:
        return len(next(iter(flatten({"any": self._columns}).values())))

    def __getitem__(self, index: int) -> object:  # type: ignore[override]
        stored = map_leaves(operator.itemgetter(operator.index(index)), self._columns)
        return _decoded(self._feature, stored, self._decoders)


def _rows(column: np.ndarray | RaggedArray | None) -> np.ndarray | list[object]:
    if not isinstance(column, RaggedArray):
        return [] if column is None else column
    return [_cut(column.values, *ends) for ends in itertools.pairwise(column.row_splits)]


def _cut(values: np.ndarray | RaggedArray, start: int, stop: int) -> np.ndarray | RaggedArray:
    if not isinstance(values, RaggedArray):
        return values[start:stop]
    splits = values.row_splits[start : stop + 1]
    inner = _cut(values.values, splits[0], splits[-1])
    return RaggedArray(inner, splits - splits[0], values.uniform_row_length)


def _decoded(feature: FeatureConnector, stored: Any, decoders: Nested[Decoder] | None) -> Any:
    if isinstance(decoders, SkipDecoding):
        return stored
    is_own = feature._needs_decoding()
    if isinstance(feature, Wrapper) and not is_own:
        return _decoded_sequence(feature, stored, decoders)
    if isinstance(decoders, Decoder):
        decoder = copy.copy(decoders)
        decoder.setup(feature=feature)
        return _decoded_by(decoder, stored)
    if isinstance(feature, FeaturesDict) and not is_own and isinstance(decoders, Mapping | None):
        chosen = decoders or {}
        if unknown := chosen.keys() - feature.keys():
            raise unknown_name("feature in `decoders`", min(unknown, key=str), feature)
        return {name: _decoded(feature[name], x, chosen.get(name)) for name, x in stored.items()}
    if decoders is not None:
        raise ArgumentError(f"decoders has {decoders!r:.60} for {feature!r:.60}. Give a Decoder.")
    return _decoded_by(feature, stored) if is_own else stored


def _as_python(value: object) -> object:
    """As in TFDS, a scalar is Python's own, and strings in a row are a list."""
    is_strings = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return (
        value.tolist()
        if isinstance(value, (np.generic, np.ndarray)) and (is_strings or not value.ndim)
        else value
    )


def _decoded_sequence(feature: Wrapper, stored: object, decoders: Nested[Decoder] | None) -> object:
    if isinstance(feature, Dataset):
        return _Items(feature.feature, stored, decoders)
    if isinstance(feature, Optional):
        return next(iter(_Items(feature.feature, stored, decoders)), None)
    if decoders is None and not _has_work(feature.feature):
        return stored
    if items := list(_Items(feature.feature, stored, decoders)):
        return map_leaves(_stacked, *items)
    infos = feature.get_tensor_info()
    empty = map_leaves(lambda x: np.zeros([size or 0 for size in x.shape], x.np_dtype), infos)
    return map_leaves(lambda _, array: array, stored, empty) if isinstance(infos, dict) else empty


def _has_work(feature: FeatureConnector) -> bool:
    if feature._needs_decoding() or isinstance(feature, Dataset):
        return True
    if isinstance(feature, FeaturesDict):
        return any(map(_has_work, feature.values()))
    return isinstance(feature, Wrapper) and _has_work(feature.feature)


def _stacked(*items: object) -> object:
    """Items of one shape make an array, and any others a list."""
    if all(isinstance(item, bytes) for item in items):
        return np.array(items, object)
    is_plain = all(isinstance(item, (np.ndarray, np.generic, int, float)) for item in items)
    return (
        np.array(items)
        if is_plain and len({np.asarray(item).shape for item in items}) == 1
        else list(items)
    )


def _decoded_by(owner: FeatureConnector | Decoder, stored: object) -> object:
    """Use `decode_example_np`, unless a subclass has since replaced only `decode_example`."""
    methods = {"decode_example", "decode_example_np"}
    nearest = next(each for each in type(owner).__mro__ if methods & vars(each).keys())
    if decode := vars(nearest).get("decode_example_np"):
        return decode(owner, stored)
    import tensorflow as tf

    return as_numpy(owner.decode_example(map_leaves(tf.convert_to_tensor, stored)))
