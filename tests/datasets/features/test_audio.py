"""Sound: round trips, and the samples that TFDS makes of the same files."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.datasets.twins import built, described
from tfxio_lite import datasets as ours
from tfxio_lite.errors import DataError

soundfile = pytest.importorskip("soundfile")
SAMPLES = np.random.default_rng(0).integers(-30_000, 30_000, size=(2000, 3), dtype=np.int16)


def features(f):
    return {
        "mono": f.Audio(sample_rate=8000),
        "stereo": f.Audio(file_format="wav", shape=(None, 2), dtype=np.int16),
        "lazy": f.Audio(file_format="wav", shape=(None, 2), dtype=np.int32, lazy_decode=True),
        "array": f.Audio(dtype=np.float32),
    }


@pytest.fixture
def examples(tmp_path):
    path = tmp_path / "sound.wav"
    soundfile.write(path, SAMPLES[:, :2], 8000)
    return lambda: [{"mono": path, "stereo": path, "lazy": path, "array": np.float32([0.5, -1])}]


def test_a_round_trip_needs_none_of_the_builders_code(examples, tmp_path):
    builder = ours.builder_from_directory(built(ours, tmp_path, features, examples).data_dir)
    assert builder.info.features["mono"].sample_rate == 8000
    stereo = SAMPLES[:, :2]
    expected = {
        "mono": stereo.astype(np.int64).sum(axis=1) // 2,
        "stereo": stereo,
        "lazy": stereo.astype(np.int32),
        "array": np.float32([0.5, -1]),
    }
    assert described(builder.as_dataset("train")) == [described(expected)]
    assert builder.as_source("train")[0]["lazy"] == (tmp_path / "sound.wav").read_bytes()
    with ours.testing.mock_data():
        assert next(iter(builder.as_dataset("train")))["lazy"].shape[1] == 2


@pytest.fixture
def with_pydub(theirs):
    pytest.importorskip("pydub")
    return theirs


@pytest.mark.filterwarnings("ignore")  # pydub's.
def test_a_dataset_reads_as_in_tfds(examples, with_pydub, tmp_path):
    mine, twin = (built(tfds, tmp_path, features, examples) for tfds in (ours, with_pydub))
    assert described(mine.as_dataset("train")) == described(twin.as_dataset(split="train"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize(
    ("ending", "codec", "channels"),
    [
        ("wav", "pcm_u8", 2),
        ("wav", "pcm_s16le", 3),
        ("wav", "pcm_s24le", 1),
        ("flac", "flac", 2),
        ("mp3", "libmp3lame", 2),
        pytest.param("wav", "pcm_s32le", 2, marks=pytest.mark.slow),
        pytest.param("m4a", "aac", 1, marks=pytest.mark.slow),
        pytest.param("ogg", "libvorbis", 1, marks=pytest.mark.slow),
        pytest.param("aiff", "pcm_s24be", 1, marks=pytest.mark.slow),
    ],
)
def test_a_file_gives_the_samples_of_tfds(with_pydub, tmp_path, ending, codec, channels):
    path = tmp_path / f"sound.{ending}"
    command = f"ffmpeg -v error -f s16le -ar 16000 -ac {channels} -i - -c:a {codec}".split()
    subprocess.run([*command, path], input=SAMPLES[:, :channels].tobytes(), check=True)
    mine, twin = (tfds.features.Audio().encode_example(path) for tfds in (ours, with_pydub))
    assert len(mine) >= len(SAMPLES) and described(mine) == described(twin)


def test_what_cannot_be_stored_exactly_names_the_file(tmp_path):
    path = tmp_path / "loud.wav"
    soundfile.write(path, SAMPLES, 8000)
    with pytest.raises(DataError, match=r"loud\.wav.*do not fit in int8"):
        ours.features.Audio(dtype="int8").encode_example(path)
    with pytest.raises(DataError, match=r"loud\.wav.*3 channels cannot become 2"):
        ours.features.Audio(shape=(None, 2)).encode_example(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"loud\.wav.*cut short"):
        ours.features.Audio().encode_example(path)
