import io
import wave

import numpy as np
import pytest

from tests.media_samples import wav
from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.features import audio
from tfxio_lite.features.audio import AudioDecoder, decode_audio, encode_audio

pytest.importorskip("soundfile")

STEREO = np.random.default_rng(0).integers(-(2**15), 2**15, (20_000, 2), np.int16)


def test_a_file_that_the_standard_library_wrote():
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((2, 2, 44_100, 0, "NONE", ""))
        writer.writeframes(STEREO.tobytes())
    sound = AudioDecoder(channels=2)(file.getvalue())
    assert sound.sample_rate == 44_100
    np.testing.assert_array_equal(sound.samples, STEREO / np.float32(2**15), strict=True)
    np.testing.assert_array_equal(
        AudioDecoder()(file.getvalue()).samples[:, 0], STEREO.mean(1) / 2**15
    )
    with pytest.raises(DataError, match="2 channels, not 3"):
        AudioDecoder(channels=3)(file.getvalue())


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_a_round_trip_is_exact_and_a_cut_file_is_loud(format):
    data = encode_audio(STEREO, 8000, format)
    np.testing.assert_array_equal(decode_audio(data, "int16").samples, STEREO, strict=True)
    for damaged in data[: len(data) // 2], data[:10], b"":
        with pytest.raises(DataError):
            decode_audio(damaged)


def test_a_cut_ogg_file_is_loud():
    data = wav(STEREO, format="ogg")
    assert decode_audio(data).samples.shape == STEREO.shape
    for end in len(data) * 3 // 4, data.rindex(b"OggS") + 9:
        with pytest.raises(DataError):
            decode_audio(data[:end])


@pytest.mark.parametrize("format", ["wav", "ogg", "mp3"])
def test_resampling_keeps_a_tone(format):
    tone = np.sin(np.arange(48_000) * 2 * np.pi * 440 / 48_000) / 2
    samples = AudioDecoder(16_000)(wav(tone, 48_000, format)).samples[:, 0]
    assert len(samples) == 16_000
    assert np.abs(np.fft.rfft(samples)).argmax() == 440


def test_a_long_sound_is_refused(monkeypatch):
    monkeypatch.setattr(audio, "MAX_AUDIO_SAMPLES", 100)
    for samples, rate in (101, None), (60, 16_000):
        with pytest.raises(LimitError):
            AudioDecoder(rate)(wav(np.zeros(samples)))
