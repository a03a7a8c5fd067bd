"""What the examples of a dataset consist of."""

from tfxio_lite.datasets import absent
from tfxio_lite.datasets.features.audio import Audio
from tfxio_lite.datasets.features.connector import Documentation, FeatureConnector, TensorInfo
from tfxio_lite.datasets.features.containers import FeaturesDict, Optional, Sequence, Translation
from tfxio_lite.datasets.features.image import Image
from tfxio_lite.datasets.features.labels import ClassLabel
from tfxio_lite.datasets.features.sequences import Dataset, TranslationVariableLanguages, Video
from tfxio_lite.datasets.features.tensors import (
    BBox,
    BBoxFeature,
    Encoding,
    Ragged,
    Scalar,
    Sparse,
    Tensor,
    Text,
)

__all__ = [
    "Audio",
    "BBox",
    "BBoxFeature",
    "ClassLabel",
    "Dataset",
    "Documentation",
    "Encoding",
    "FeatureConnector",
    "FeaturesDict",
    "Image",
    "Optional",
    "Ragged",
    "Scalar",
    "Sequence",
    "Sparse",
    "Tensor",
    "TensorInfo",
    "Text",
    "Translation",
    "TranslationVariableLanguages",
    "Video",
]

__getattr__ = absent.module_getattr("features")
