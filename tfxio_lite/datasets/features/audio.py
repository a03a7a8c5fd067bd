"""Sound, as TFDS gives it: the integer samples of a file, at the file's own rate."""

from typing import TYPE_CHECKING

import numpy as np

from tfxio_lite.datasets.features import ffmpeg
from tfxio_lite.datasets.features.connector import TensorInfo
from tfxio_lite.datasets.features.files import file_bytes, file_name
from tfxio_lite.datasets.features.tensors import Doc, Encoding, Tensor
from tfxio_lite.errors import ArgumentError, DataError, whole_number
from tfxio_lite.features.audio import decode_audio
from tfxio_lite.typing import DTypeLike, ShapeLike

if TYPE_CHECKING:
    import tensorflow as tf

# How WAV and FLAC files start. Lossy decoders differ in their last bits, so as in TFDS, ffmpeg
# decodes all other files.
_LOSSLESS_MAGICS = (b"RIFF", b"fLaC")
_BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}


class Audio(Tensor):
    """Samples. A builder yields an array or a list, or a file as a path, a file object or bytes.

    A file gives its integer samples, unscaled whatever `dtype` is, and its channels are mixed or
    repeated to the declared number. WAV and FLAC need the `audio` extra, and other formats the
    program `ffmpeg` too.

    Args:
        file_format: the files' format, for the record. Their content tells it.
        shape: (length,) or (length, channels). The length may be None.
        dtype: of the samples.
        sample_rate: for the record. Nothing is resampled.
        encoding: has no effect, as for `Tensor`.
        doc: a description.
        lazy_decode: store each file as it is, and decode it when it is read.

    Raises:
        ArgumentError: the shape does not have one size or two.

    >>> Audio(sample_rate=16_000)
    Audio(shape=(None,), dtype=int64)
    """

    def __init__(
        self,
        *,
        file_format: str | None = None,
        shape: ShapeLike = (None,),
        dtype: DTypeLike = "int64",
        sample_rate: int | None = None,
        encoding: str | Encoding = Encoding.NONE,
        doc: Doc = None,
        lazy_decode: bool = False,
    ) -> None:
        super().__init__(shape=shape, dtype=dtype, encoding=encoding, doc=doc)
        if len(self.shape) not in (1, 2):
            raise ArgumentError(f"An Audio's shape is (length,) or (length, channels): {shape}.")
        self.file_format, self.lazy_decode = file_format, bool(lazy_decode)
        self.sample_rate = whole_number("sample_rate", sample_rate) if sample_rate else None

    def get_serialized_info(self) -> TensorInfo:
        return TensorInfo((), "string") if self.lazy_decode else self._info

    def encode_example(self, example_data: object) -> object:
        """Return what is stored: the samples or, with `lazy_decode`, the file's bytes.

        Args:
            example_data: samples, a path, an open file or its bytes.

        Raises:
            DataError: the file cannot be decoded, or samples are given with `lazy_decode`.
        """
        if isinstance(example_data, (np.ndarray, list, tuple)):
            if self.lazy_decode:
                raise DataError("lazy_decode stores files. Yield a file, or remove lazy_decode.")
            return example_data
        data = file_bytes(example_data)
        try:
            return data if self.lazy_decode else self._samples(data)
        except DataError as error:
            raise DataError(f"{file_name(example_data)}: {error}") from None

    def _needs_decoding(self) -> bool:
        return self.lazy_decode or type(self).decode_example is not Audio.decode_example

    def decode_example(self, tfexample_data: "tf.Tensor") -> "tf.Tensor":
        """Return the samples as a tensor. With `lazy_decode`, the file is decoded here.

        Args:
            tfexample_data: one example's stored tensor.
        """
        if not self.lazy_decode:
            return tfexample_data
        import tensorflow as tf

        samples = tf.numpy_function(self._samples, [tfexample_data], self.tf_dtype, stateful=False)
        return tf.ensure_shape(samples, self.shape)

    def decode_example_np(self, example_data: np.ndarray | bytes) -> np.ndarray:
        """Return the samples as a NumPy array.

        Args:
            example_data: one example's stored samples, or its file's bytes.
        """
        return self._samples(example_data) if isinstance(example_data, bytes) else example_data

    def _samples(self, data: bytes) -> np.ndarray:
        samples = _integer_samples(data)
        if len(self.shape) == 1:
            samples = _with_channels(samples, 1)[:, 0]
        elif self.shape[1] is not None:
            samples = _with_channels(samples, self.shape[1])
        converted = samples.astype(self.np_dtype)
        if converted.dtype.kind != "f" and (converted != samples).any():
            raise DataError(f"its samples do not fit in {converted.dtype}. Declare int32.")
        return converted


def _integer_samples(data: bytes) -> np.ndarray:
    """Return an int64 array of shape (length, channels)."""
    sound = decode_audio(data, "int32") if data.startswith(_LOSSLESS_MAGICS) else None
    if sound is None or sound.encoding not in _BITS:
        sound = decode_audio(ffmpeg.wave(data), "int32")
    samples, bits = sound.samples.astype(np.int64), _BITS[sound.encoding]
    if bits == 24:  # TFDS widens them to 32 bits, and fills the new low byte with the sign.
        return np.where(samples < 0, samples | 0xFF, samples)
    return samples >> (32 - bits)


def _with_channels(samples: np.ndarray, wanted: int) -> np.ndarray:
    found = samples.shape[1]
    if found == wanted:
        return samples
    if found == 1:
        return np.repeat(samples, wanted, axis=1)
    if wanted != 1:
        raise DataError(f"its {found} channels cannot become {wanted}. Declare {found}, or 1.")
    # TFDS rounds the mean of two channels once, and that of more for each channel.
    if found == 2:
        return samples.sum(axis=1, keepdims=True) // 2
    return (samples // found).sum(axis=1, keepdims=True)
