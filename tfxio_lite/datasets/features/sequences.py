"""Sequences with a purpose: nested datasets, videos, and translations into any languages."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from tfxio_lite.conversion.examples.encoder import snapshot_example
from tfxio_lite.datasets.features import ffmpeg
from tfxio_lite.datasets.features.connector import TensorInfo, TensorInfos
from tfxio_lite.datasets.features.containers import Sequence, stacked
from tfxio_lite.datasets.features.image import Image
from tfxio_lite.datasets.features.tensors import Doc, Text
from tfxio_lite.errors import ArgumentError, DataError, SpecMismatchError, unknown_name
from tfxio_lite.typing import DTypeLike, ShapeLike

if TYPE_CHECKING:
    import tensorflow as tf


class Dataset(Sequence):
    """A sequence that reads as a nested `tf.data.Dataset`, as the steps of an RLDS episode do.

    It is stored as a `Sequence` is, and each item is decoded only when it is reached. A builder
    yields a list, a generator or a dict of lists. `shape` and `dtype` are those of one item.

    Args:
        feature: what each item is.
        length: how many items there always are, or None.
        doc: a description.

    >>> steps = Dataset({"reward": "float32"})
    >>> steps.encode_example({"reward": n / 2} for n in range(3))
    {'reward': [0.0, 0.5, 1.0]}
    """

    def get_tensor_info(self) -> TensorInfos:
        return self.feature.get_tensor_info()

    def get_tensor_spec(self) -> "tf.data.DatasetSpec":
        """Return the spec of the nested `tf.data.Dataset`."""
        import tensorflow as tf

        return tf.data.DatasetSpec(self.feature.get_tensor_spec())

    def encode_example(self, example_dict: object) -> object:
        """Return the encoded items, as a list or a dict of lists.

        Args:
            example_dict: a list or an iterator of items, or a dict of lists.
        """
        if not isinstance(example_dict, Iterator):
            return super().encode_example(example_dict)
        # A generator may refill one buffer for each item.
        items = [snapshot_example({"item": self.feature.encode_example(x)}) for x in example_dict]
        return stacked(self._items, [each["item"] for each in items])


class Video(Sequence):
    """Frames, each stored as an image, which read as one array.

    A builder yields an array of frames, a list of whatever `Image` takes, or a video file as a
    path, a file object or bytes. Only a video file needs the program `ffmpeg`.

    Args:
        shape: (frames, height, width, channels), with None for what varies.
        encoding_format: "png", or the lossy "jpeg".
        ffmpeg_extra_args: options for ffmpeg's output, such as `("-vf", "scale=64:64")`.
        use_colormap: as for `Image`.
        dtype: uint8 or uint16.
        doc: a description.

    Raises:
        ArgumentError: the shape does not have four sizes.

    >>> Video(shape=(None, 64, 64, 3)).shape
    (None, 64, 64, 3)
    """

    def __init__(
        self,
        shape: ShapeLike | None = None,
        encoding_format: str = "png",
        ffmpeg_extra_args: Iterable[str] = (),
        use_colormap: bool = False,
        dtype: DTypeLike = "uint8",
        doc: Doc = None,
    ) -> None:
        sizes = TensorInfo(shape or (None, None, None, 3), dtype).shape
        if len(sizes) != 4:
            raise ArgumentError(
                f"A video's shape has rank 4: (frames, height, width, channels). Got {shape}."
            )
        frame = Image(
            shape=sizes[1:],
            dtype=dtype,
            encoding_format=encoding_format or "png",
            use_colormap=use_colormap,
        )
        super().__init__(frame, sizes[0], doc=doc)
        self._ffmpeg_options = list(ffmpeg_extra_args or ())

    def encode_example(self, example_dict: object) -> object:
        """Return the encoded frames.

        Args:
            example_dict: a list or an array of frames; or a video's path, open file or bytes, which
                ffmpeg cuts into frames.
        """
        if isinstance(example_dict, (str, os.PathLike, bytes)) or hasattr(example_dict, "read"):
            ending = self.feature.encoding_format
            example_dict = ffmpeg.frames(example_dict, self._ffmpeg_options, ending)
        return super().encode_example(example_dict)


class TranslationVariableLanguages(Sequence):
    """Texts in whichever languages an example has, as the lists `language` and `translation`.

    A builder yields a dict from each language to a text or a list of them. They are stored sorted
    by language, and then by text.

    Args:
        languages: all that may occur, if they are known.
        doc: a description.

    >>> TranslationVariableLanguages().encode_example({"fr": ["oui", "si"], "en": "yes"})
    {'language': ['en', 'fr', 'fr'], 'translation': ['yes', 'oui', 'si']}
    """

    def __init__(self, languages: Iterable[str] | None = None, *, doc: Doc = None) -> None:
        super().__init__({"language": Text(), "translation": Text()}, doc=doc)
        self._languages = frozenset(languages or ())

    @property
    def languages(self) -> list[str] | None:
        """The declared languages, sorted, or None."""
        return sorted(self._languages) or None

    @property
    def num_languages(self) -> int | None:
        """How many languages are declared, or None."""
        return len(self._languages) or None

    def encode_example(self, example_dict: object) -> object:
        """Return the lists `language` and `translation`, sorted.

        Args:
            example_dict: for each language, a text or a list of them.

        Raises:
            SpecMismatchError: it is no dict.
            DataError: a language is not among those declared.
        """
        if not isinstance(example_dict, Mapping):
            raise SpecMismatchError(f"{example_dict!r:.60} is no dict of texts by language.")
        if self._languages and (unknown := example_dict.keys() - self._languages):
            raise DataError(str(unknown_name("language", min(unknown), sorted(self._languages))))
        pairs = sorted(
            (language, text)
            for language, texts in example_dict.items()
            for text in ([texts] if isinstance(texts, (str, bytes)) else texts)
        )
        return {"language": [pair[0] for pair in pairs], "translation": [pair[1] for pair in pairs]}
