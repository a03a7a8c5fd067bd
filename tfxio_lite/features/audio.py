"""Encoded audio to samples and back, with libsndfile: WAV, FLAC, Ogg, Opus, MP3 and others."""

import dataclasses
import io
from types import ModuleType
from typing import NamedTuple

import numpy as np

from tfxio_lite.errors import DataError, LimitError, import_optional, whole_number
from tfxio_lite.limits import MAX_AUDIO_SAMPLES

_EXTRA = "tfxio-lite[audio]"
# What a header says of its data's length if it was written to a pipe, which cannot be rewound.
_UNKNOWN_WAV_SIZES = range(0x7FFF_0000, 1 << 32)
_OGG_HEADER_BYTES = 27


class Sound(NamedTuple):
    """Decoded audio.

    Attributes:
        samples: of shape (frames, channels).
        sample_rate: frames a second.
        encoding: libsndfile's name for how the file stores a sample, such as "PCM_16".
    """

    samples: np.ndarray
    sample_rate: int
    encoding: str


@dataclasses.dataclass(frozen=True)
class AudioDecoder:
    """The settings of one column of audio, for `decode=`. docs/reference/media.md explains each."""

    sample_rate: int | None = None
    channels: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", whole_number("channels", self.channels))
        if self.sample_rate is not None:
            object.__setattr__(self, "sample_rate", whole_number("sample_rate", self.sample_rate))

    def __call__(self, data: bytes) -> Sound:
        """Return float32 samples. One channel is the mean of all, and is copied to make several."""
        sound = decode_audio(data)
        samples, own = sound.samples, sound.samples.shape[1]
        if own != self.channels and 1 not in (own, self.channels):
            raise DataError(
                f"it has {own} channels, not {self.channels}. Decode with that many, or with 1."
            )
        if own > self.channels:
            samples = samples.mean(axis=1, keepdims=True)
        rate = self.sample_rate or sound.sample_rate
        samples = resampled(samples, sound.sample_rate, rate)
        if own < self.channels:
            samples = samples.repeat(self.channels, axis=1)
        return sound._replace(samples=samples, sample_rate=rate)


def decode_audio(data: bytes, dtype: str = "float32") -> Sound:
    """Return all of a file's samples. libsndfile runs without the GIL.

    Args:
        dtype: float32 or float64, from -1 to 1; or int16 or int32, scaled to that whole range.
    """
    soundfile = _soundfile()
    _require_whole_wav(data)
    _require_whole_ogg(data)
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            _require_few_samples(file.frames * file.channels)
            samples = file.read(dtype=dtype, always_2d=True)
            # The length of an MP3 is only an estimate.
            if len(samples) < file.frames and file.format != "MP3":
                raise DataError(f"the audio ends after {len(samples)} of {file.frames} frames.")
            return Sound(samples, file.samplerate, file.subtype)
    except soundfile.LibsndfileError as error:
        raise DataError(
            f"it is no audio that can be read ({error.error_string.rstrip('.')}). WAV, FLAC, Ogg, "
            "Opus, MP3 and AIFF can be; convert others, such as AAC, with ffmpeg."
        ) from None


def encode_audio(samples: np.ndarray, sample_rate: int, format: str = "wav") -> bytes:
    """Return a WAV or FLAC file that holds int16, int32 or floating samples exactly."""
    encodings = {"int16": "PCM_16", "int32": "PCM_32", "float32": "FLOAT", "float64": "DOUBLE"}
    soundfile, encoding = _soundfile(), encodings.get(samples.dtype.name)
    if encoding is None or not soundfile.check_format(format, encoding):
        raise DataError(f"{format} cannot hold {samples.dtype} samples exactly. Use int16.")
    file = io.BytesIO()
    soundfile.write(file, samples, sample_rate, encoding, format=format)
    return file.getvalue()


def resampled(samples: np.ndarray, old_rate: int, new_rate: int) -> np.ndarray:
    """Return the samples at another rate, by soxr's high-quality filter."""
    if old_rate == new_rate:
        return samples
    _require_few_samples(samples.size * new_rate // old_rate)
    return import_optional("soxr", _EXTRA).resample(samples, old_rate, new_rate)


def _require_few_samples(count: int) -> None:
    if count > MAX_AUDIO_SAMPLES:
        raise LimitError(
            f"the audio has {count:,} samples, or does not say how many, and the limit is "
            f"{MAX_AUDIO_SAMPLES:,}. Cut it into pieces, or encode it again."
        )


def _require_whole_wav(data: bytes) -> None:
    """libsndfile reads a WAV file that is cut short as a shorter sound, without a word."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        return
    start = 12
    while start + 8 <= len(data):
        size = int.from_bytes(data[start + 4 : start + 8], "little")
        if data[start : start + 4] == b"data":
            found = len(data) - start - 8
            if found < size and size not in _UNKNOWN_WAV_SIZES:
                raise DataError(f"the audio is cut short: it has {found:,} of {size:,} bytes.")
            return
        start += 8 + size + size % 2


def _require_whole_ogg(data: bytes) -> None:
    """The same goes for Ogg. A page's header ends in a count of segments, and their sizes."""
    if not data.startswith(b"OggS"):
        return
    sizes = data.rindex(b"OggS") + _OGG_HEADER_BYTES
    body = sizes + sum(data[sizes - 1 : sizes])
    if body + sum(data[sizes:body]) > len(data):
        raise DataError("the audio is cut short: its last page is not whole.")


def _soundfile() -> ModuleType:
    return import_optional("soundfile", _EXTRA)
