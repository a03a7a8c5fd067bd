"""Nested datasets, videos and translations: round trips, and the same source under TFDS."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.datasets.twins import built, described
from tfxio_lite import datasets as ours
from tfxio_lite.errors import DataError, UnsupportedError

pytest.importorskip("PIL")
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
FRAMES = np.random.default_rng(0).integers(256, size=(3, 4, 6, 3), dtype=np.uint8)


def features(f):
    step = {
        "reward": np.float32,
        "observation": {"image": f.Image(shape=(4, 6, 3)), "words": f.Sequence(f.Text())},
    }
    return {
        "id": np.int64,
        "steps": f.Dataset(step),
        "counts": f.Dataset(np.int32),
        "video": f.Video(shape=(None, 4, 6, 3)),
        "texts": f.TranslationVariableLanguages(["de", "en", "fr"]),
    }


def examples():
    for n in range(3):
        steps = (
            {"reward": i / 2, "observation": {"image": FRAMES[i], "words": ["a"] * (i + 1)}}
            for i in range(n + 1)
        )
        texts = {"fr": ["oui", "bien"], "en": f"yes{n}"}
        yield {"id": n, "steps": steps, "counts": [7] * n, "video": FRAMES[n:], "texts": texts}


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return built(ours, tmp_path_factory.mktemp("sequences"), features, examples)


def test_a_round_trip_needs_none_of_the_builders_code(builder):
    reopened = ours.builder_from_directory(builder.data_dir)
    assert repr(reopened.info.features) == repr(builder.info.features)
    assert reopened.info.features["texts"].languages == ["de", "en", "fr"]
    dataset = reopened.as_dataset("train")
    assert dataset.element_spec["steps"] == builder.info.features.get_tensor_spec()["steps"]
    rows = sorted(ours.as_numpy(dataset), key=lambda row: row["id"])
    assert [list(row["counts"]) for row in rows] == [[], [7], [7, 7]]
    steps = list(rows[2]["steps"])
    assert [step["reward"] for step in steps] == [0, 0.5, 1]
    assert steps[1]["observation"]["words"].tolist() == [b"a", b"a"]
    np.testing.assert_array_equal(steps[2]["observation"]["image"], FRAMES[2])
    np.testing.assert_array_equal(rows[1]["video"], FRAMES[1:])
    assert rows[0]["texts"]["translation"].tolist() == [b"yes0", b"bien", b"oui"]


def test_they_read_as_in_tfds(builder, theirs, tmp_path):
    twin = built(theirs, tmp_path, features, examples)

    def read(tfds, builder):
        skip = tfds.decode.SkipDecoding()
        part = tfds.decode.PartialDecoding({"steps": True, "counts": True})
        plain = [builder.as_dataset(split="train", decoders=each) for each in (None, part)]
        skipped = builder.as_dataset(split="train", decoders={"counts": skip})
        return described([*plain, skipped]), [each.element_spec for each in plain]

    assert read(ours, builder) == read(theirs, twin)
    assert builder.info.features.shape == twin.info.features.shape
    assert repr(builder.info.features["video"]) == repr(twin.info.features["video"])


def test_a_generator_of_steps_may_refill_its_buffer(tmp_path):
    def steps():
        buffer = np.zeros(2, np.int32)
        for n in range(3):
            buffer[:] = n
            yield buffer

    def nested(f):
        return {
            "steps": f.Dataset(f.Tensor(shape=(2,), dtype="int32")),
            "deep": f.Dataset(f.Dataset("int32")),
        }

    builder = built(ours, tmp_path, nested, lambda: [{"steps": steps(), "deep": [[1], [], [2, 3]]}])
    (row,) = ours.as_numpy(builder.as_dataset("train"))
    assert [step.tolist() for step in row["steps"]] == [[0, 0], [1, 1], [2, 2]]
    assert [list(each) for each in row["deep"]] == [[1], [], [2, 3]]


def test_a_batch_of_episodes_comes_apart_again(builder):
    def rows(batch_size):
        decoders = ours.decode.PartialDecoding({"steps": {"reward"}, "video": True})
        return builder.as_dataset("train", batch_size=batch_size, decoders=decoders)

    steps = [described(row["steps"]) for row in rows(None)]
    assert [described(row["steps"]) for row in rows(2).unbatch()] == steps


def test_mocked_episodes_have_steps(builder):
    with ours.testing.mock_data(num_examples=2):
        rows = list(builder.as_dataset("train"))
    assert next(iter(rows[0]["steps"]))["observation"]["image"].shape == (4, 6, 3)


def test_an_undeclared_language_is_named():
    with pytest.raises(DataError, match="'it'"):
        ours.features.TranslationVariableLanguages(["en"]).encode_example({"it": "si"})


@pytest.fixture
def film(tmp_path):
    path = tmp_path / "a film: 100%.mkv"
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-s",
        "6x4",
        "-i",
        "-",
        "-c:v",
        "ffv1",
    ]
    subprocess.run([*command, path], input=FRAMES.tobytes(), check=True)
    return path


def video(f):
    return {"video": f.Video(shape=(None, 4, 6, 3))}


@needs_ffmpeg
def test_a_video_file_gives_its_frames(film, tmp_path):
    with film.open("rb") as file:
        rows = [{"video": each} for each in (film, file, film.read_bytes())]
        builder = built(ours, tmp_path, video, lambda: rows)
    assert described(builder.as_dataset("train")) == [{"video": described(FRAMES)}] * 3
    with pytest.raises(DataError, match="ffmpeg cannot decode"):
        builder.info.features.encode_example({"video": b"no video"})


@needs_ffmpeg
def test_ffmpegs_options_act_as_in_tfds(film, theirs, tmp_path):
    def scaled(f):
        return {"video": f.Video((None, 2, 2, 3), ffmpeg_extra_args=("-vf", "scale=2x2"))}

    mine, twin = (built(x, tmp_path, scaled, lambda: [{"video": film}]) for x in (ours, theirs))
    assert described(mine.as_dataset("train")) == described(twin.as_dataset(split="train"))


def test_only_a_video_file_needs_ffmpeg(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert len(ours.features.Video().encode_example(FRAMES)) == 3
    with pytest.raises(UnsupportedError, match="needs the program ffmpeg"):
        ours.features.Video().encode_example(b"a video")
