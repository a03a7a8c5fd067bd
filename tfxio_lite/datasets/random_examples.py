"""Seeded examples that fit any features."""

from typing import Any

import numpy as np
import pyarrow as pa

from tfxio_lite.conversion.examples.encoder import ExampleEncoder, snapshot_example
from tfxio_lite.datasets.build.encoding import schema_of
from tfxio_lite.datasets.features import (
    Audio,
    BBoxFeature,
    ClassLabel,
    Dataset,
    FeaturesDict,
    Image,
    Optional,
    Sequence,
    TensorInfo,
)
from tfxio_lite.datasets.features.connector import FeatureConnector, map_leaves
from tfxio_lite.datasets.features.containers import stacked
from tfxio_lite.datasets.features.documents import known_class
from tfxio_lite.features.audio import encode_audio
from tfxio_lite.tensors.values import SparseArray

_WORDS = ("red", "green", "blue", "cat", "dog", "bird", "runs", "sleeps", "here", "today")
_IMAGE_SIZE = (8, 12, 3)
_LARGEST_INTEGER = 100
_SAMPLE_RATE = 16_000


class RandomExamples:
    """Makes the stored form of examples, so a builder's own encoding is not run."""

    def __init__(self, min_length: int, max_value: int | None) -> None:
        self._random = np.random.default_rng(0)
        self._min_length = min_length
        self._max_value = _LARGEST_INTEGER if max_value is None else max_value

    def table(self, features: FeatureConnector, count: int) -> pa.Table:
        encoder = ExampleEncoder(schema_of(features))
        examples = [snapshot_example(self._value(features)) for _ in range(count)]
        return pa.Table.from_batches([encoder.encode(examples)] if count else [], encoder.schema)

    def _value(self, feature: Any) -> Any:
        known = known_class(feature)
        if known is FeaturesDict:
            return {name: self._value(item) for name, item in feature.items()}
        if known in (Sequence, Dataset, Optional):
            count = self._random.integers(2) if known is Optional else self._size(feature._length)
            return stacked(feature._items, [self._value(feature.feature) for _ in range(count)])
        if known is ClassLabel:
            return int(self._random.integers(feature.num_classes or 1))
        if known is Image:
            shape = [size or usual for size, usual in zip(feature.shape, _IMAGE_SIZE, strict=True)]
            shape[-1] = 1 if feature.np_dtype is np.uint16 else shape[-1]
            pixels = self._random.integers(256, size=shape).astype(feature.np_dtype)
            writer = Image(shape=shape, dtype=pixels.dtype, encoding_format=feature.encoding_format)
            return writer.encode_example(pixels)
        if known is Audio and feature.lazy_decode:
            samples = self._elements(
                [self._size(size) for size in feature.shape], np.dtype("int16")
            )
            return encode_audio(samples, feature.sample_rate or _SAMPLE_RATE)
        if isinstance(feature, BBoxFeature):
            return np.sort(self._random.random(4, np.float32))
        return map_leaves(self._tensor, feature.get_serialized_info())

    def _size(self, declared: int | None) -> int:
        return self._min_length + int(self._random.integers(4)) if declared is None else declared

    def _tensor(self, info: TensorInfo) -> object:
        dtype = np.dtype(info.np_dtype)
        shape = [self._size(size) for size in info.shape]
        if info.kind != "sparse":
            return self._elements(shape, dtype)
        count = min(1, *shape)
        indices = self._random.integers(np.maximum(shape, 1), size=(count, len(shape)))
        return SparseArray(indices, self._elements([count], dtype), np.array(shape))

    def _elements(self, shape: list[int], dtype: np.dtype) -> np.ndarray:
        if dtype.kind == "O":
            texts = np.empty(shape, object)
            for index in np.ndindex(*shape):
                texts[index] = " ".join(self._random.choice(_WORDS, self._random.integers(1, 7)))
            return texts
        if dtype.kind not in "biu":
            return np.asarray(self._random.random(shape)).astype(dtype)
        largest = 1 if dtype.kind == "b" else min(self._max_value, np.iinfo(dtype).max)
        return np.asarray(self._random.integers(largest, size=shape, dtype=dtype, endpoint=True))
