"""What features tell of their columns: which are text or media, and their classes' names."""

from tfxio_lite.datasets.features.audio import Audio
from tfxio_lite.datasets.features.connector import FeatureConnector, shown_dtype
from tfxio_lite.datasets.features.containers import FeaturesDict, Optional, Wrapper
from tfxio_lite.datasets.features.image import Image
from tfxio_lite.datasets.features.labels import ClassLabel
from tfxio_lite.datasets.features.tensors import Text
from tfxio_lite.metadata.meanings import Meaning
from tfxio_lite.tensors.nesting import KeyPath, name_of


def meanings_of(
    feature: FeatureConnector | None, path: KeyPath = (), is_optional: bool = False
) -> dict[str, Meaning]:
    """Return the meaning of each stored tensor that has one, by name."""
    if isinstance(feature, FeaturesDict):
        return {
            name: meaning
            for key, inner in feature.items()
            for name, meaning in meanings_of(inner, (*path, key), is_optional).items()
        }
    if isinstance(feature, Wrapper):
        return meanings_of(feature.feature, path, isinstance(feature, Optional))
    names = feature._names if isinstance(feature, ClassLabel) else None
    meaning = Meaning(isinstance(feature, Text), is_optional, tuple(names or ()))
    if isinstance(feature, Image):
        height, width, channels = feature.shape
        meaning = Meaning(
            scalar=is_optional,
            media="image",
            channels=channels or 0,
            dtype=shown_dtype(feature.np_dtype),
            size=(height, width) if height and width else None,
            mask=feature.use_colormap and channels == 1,
        )
    elif isinstance(feature, Audio) and feature.lazy_decode:
        channels = (feature.shape[1] or 0) if len(feature.shape) == 2 else 0
        meaning = Meaning(scalar=is_optional, media="audio", channels=channels)
    return {} if meaning == Meaning() else {name_of(path): meaning}
