"""The calls that TFDS's users learn first: data sources, frames, pictures and ImageFolder."""

import io
import pickle

import numpy as np
import pytest

from tests.datasets.twins import built, described
from tfxio_lite import datasets as ours
from tfxio_lite.errors import ArgumentError, DataError, NotFoundError

Pillow = pytest.importorskip("PIL.Image")
PIXELS = np.random.default_rng(0).integers(256, size=(6, 4, 5, 3), dtype=np.uint8)
NAMES = ["<cat>", "$dog_$"]


def features(f):
    return {
        "id": np.int64,
        "weight": np.float32,
        "image": f.Image(shape=(4, 5, 3)),
        "label": f.ClassLabel(names=NAMES),
        "about": {"text": f.Text(), "tokens": f.Tensor(shape=(None,), dtype=np.int32)},
    }


def examples():
    for n in range(6):
        about = {"text": f"<b>{n}", "tokens": np.arange(n + 1, dtype=np.int32)}
        yield {"id": n, "weight": n / 4, "image": PIXELS[n], "label": n % 2, "about": about}


def make(tfds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("overview")
    return built(tfds, folder, features, examples, supervised_keys=("image", "label"))


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return make(ours, tmp_path_factory)


@pytest.fixture(scope="module")
def twin(theirs, tmp_path_factory):
    return make(theirs, tmp_path_factory)


def test_the_other_first_calls_answer_as_in_tfds(builder, twin, theirs):
    def answers(tfds, builder):
        data_dir = str(builder.data_path.parents[1])
        whole, info = tfds.load(
            builder.name,
            split="train",
            data_dir=data_dir,
            batch_size=-1,
            as_supervised=True,
            with_info=True,
        )
        label, part = info.features["label"], info.splits["train[15%:75%]"]
        assert builder.name in str(info) and len(info.splits["train"].filenames) == 1
        return [
            described(tfds.as_numpy(whole)),
            (label.num_classes, label.names, label.int2str(1), label.str2int(NAMES[0])),
            (info.features.shape, info.features.dtype, info.features["image"].dtype),
            (list(info.splits), info.splits["train"].num_shards, part.num_examples),
            [(each.skip, each.take) for each in part.file_instructions],
        ]

    assert answers(ours, builder) == answers(theirs, twin)


def test_a_data_source_gives_decoded_examples_by_index(builder):
    source = ours.data_source(builder.name, split="train", data_dir=builder.data_path.parents[1])
    rows = list(pickle.loads(pickle.dumps(source)))
    assert [row["id"] for row in rows] == [row["id"] for row in builder.as_source("train")]
    for row in rows:
        np.testing.assert_array_equal(row["image"], PIXELS[row["id"]])
    assert described([source[-1], *source.__getitems__([2, 0])]) == described(
        [rows[n] for n in (5, 2, 0)]
    )
    with pytest.raises(IndexError):
        source[6]
    partial = ours.decode.PartialDecoding({"image"}, {"image": ours.decode.SkipDecoding()})
    (image,) = builder.as_data_source(decoders=partial)["train"][0].values()
    assert image[1:4] == b"PNG"


def test_a_data_source_equals_that_of_tfds(theirs, tmp_path):
    pytest.importorskip("array_record")

    def more(f):
        return features(f) | {"steps": f.Dataset({"image": f.Image(), "reward": np.float32})}

    def rows():
        steps = [{"image": pixels, "reward": 0.5} for pixels in PIXELS[:2]]
        return (each | {"steps": steps} for each in examples())

    mine, twin = (built(tfds, tmp_path, more, rows, "array_record") for tfds in (ours, theirs))
    assert described(mine.as_data_source("train[1:]")) == described(
        twin.as_data_source("train[1:]")
    )


@pytest.mark.slow
@pytest.mark.promise
def test_a_data_source_decodes_every_kind_of_feature_as_tf_data_does(tmp_path):
    class Doubled(ours.features.Scalar):
        def decode_example(self, stored):
            return stored * 2

    def kinds(f):
        return {
            "video": f.Video((None, 4, 5, 3)),
            "none": f.Sequence(f.Image(shape=(4, 5, 3))),
            "boxes": f.Sequence({"image": f.Image(), "n": "int32", "text": f.Text()}),
            "depth": f.Image(shape=(4, 5, 1), dtype="float32"),
            "wide": f.Image(shape=(4, 5, 1), dtype="uint16"),
            "colour": f.Image(dtype="uint16"),
            "steps": f.Dataset(
                {"words": f.Sequence(f.Text()), "at": f.Tensor(shape=(2,), dtype="int8")}
            ),
            "doubled": Doubled("int64"),
            "maybe": f.Optional(f.Image()),
        }

    wide = PIXELS[0].astype(np.uint16) * 200
    row = {
        "video": PIXELS,
        "none": [],
        "boxes": [{"image": PIXELS[0], "n": 1, "text": "a"}],
        "depth": wide[..., :1].astype(np.float32),
        "wide": wide[..., :1],
        "colour": wide,
        "steps": [{"words": ["a"] * n, "at": [n, 1]} for n in range(3)],
        "doubled": 4,
    }
    builder = built(ours, tmp_path, kinds, lambda: [row | {"maybe": PIXELS[1]}, row])
    source = list(builder.as_data_source("train"))
    tensors = list(builder.as_dataset("train"))
    maybe = [each.pop("maybe") for each in source]
    assert [x if x is None else x.tolist() for x in maybe] == [
        next(iter(each.pop("maybe").numpy().tolist()), None) for each in tensors
    ]
    for row, other in zip(source, tensors, strict=True):
        assert row["boxes"].pop("text") == other["boxes"].pop("text").numpy().tolist() == [b"a"]
        for name in row:
            assert described(row[name]) == described(other[name]), name


@pytest.mark.parametrize("as_supervised", [False, True])
def test_a_frame_equals_that_of_tfds(builder, twin, theirs, as_supervised):
    def frame(tfds, builder):
        dataset = builder.as_dataset(split="train", as_supervised=as_supervised).take(4)
        made = tfds.as_dataframe(dataset, builder.info)
        return list(made), made.dtypes.tolist(), [described(list(made[name])) for name in made]

    assert frame(ours, builder) == frame(theirs, twin)


def test_a_notebook_shows_a_frames_images_and_names_as_text(builder):
    pytest.importorskip("pandas")
    page = ours.as_dataframe(builder.as_dataset("train"), builder.info)._repr_html_()
    assert page.count("<img") == 6 and "0 (&lt;cat&gt;)" in page and "<b>" not in page
    assert ours.as_dataframe(builder.as_dataset("train").take(0)).shape == (0, 6)


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("agg")
    yield (pyplot := pytest.importorskip("matplotlib.pyplot"))
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_show_examples_draws_each_image_above_its_label(builder, pyplot):
    rows = list(builder.as_data_source("train"))[:4]
    expected = [(f"{NAMES[row['label']]} ({row['label']})", row["image"].tolist()) for row in rows]
    for dataset, is_batched in [
        (builder.as_data_source("train"), False),
        (builder.as_dataset("train", as_supervised=True, batch_size=3), True),
    ]:
        figure = ours.show_examples(dataset, builder.info, is_batched, rows=2, cols=2)
        drawn = [(axes.get_xlabel(), axes.images[0].get_array().tolist()) for axes in figure.axes]
        assert drawn == expected
    figure.canvas.draw()  # A name with dollar signs is no formula.
    with pytest.raises(ArgumentError, match="Check is_batched"):
        ours.show_examples(dataset, builder.info)


def test_benchmark_counts_what_it_took(capsys):
    pytest.importorskip("pandas")
    result = ours.benchmark(iter(int, 1), num_iter=5, batch_size=10)
    assert result.stats["num_examples"].to_dict() == {"first+lasts": 50, "first": 10, "lasts": 40}
    assert "first+lasts" in capsys.readouterr().out
    with pytest.raises(ArgumentError, match="no element"):
        ours.benchmark([])


@pytest.mark.slow
@pytest.mark.promise
def test_jaxs_processes_get_the_rows_that_they_get_in_tfds(builder, twin, theirs):
    def ids(tfds, builder, **process):
        split = tfds.split_for_jax_process("train[1:]", **process)
        return [int(row["id"]) for row in builder.as_dataset(split=split)]

    for drops in (False, True):
        process = {"process_index": 0, "process_count": 2, "drop_remainder": drops}
        assert ids(ours, builder, **process) == ids(theirs, twin, **process)
    pytest.importorskip("jax")
    assert len(ids(ours, builder)) == 5


@pytest.fixture
def folder(tmp_path):
    for n in range(45):
        path = tmp_path / ("train" if n < 40 else "test") / ["a", "a-b", "c"][n % 3] / f"{n}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Pillow.fromarray(PIXELS[n % 6]).save(path)
    (tmp_path / "train" / "a" / "notes.txt").write_text("No image.")
    (tmp_path / "test" / "b").mkdir()
    return tmp_path


def test_an_image_folder_is_read_in_place(folder):
    builder = pickle.loads(pickle.dumps(ours.ImageFolder(folder, shape=(4, 5, 3))))
    assert builder.info.features["label"].names == ["a", "a-b", "b", "c"]
    assert {name: len(x) for name, x in builder.as_data_source().items()} == {
        "test": 5,
        "train": 40,
    }
    for row in builder.as_data_source("train[30:]"):
        np.testing.assert_array_equal(row["image"], Pillow.open(row["image/filename"]))
    config = ours.ReadConfig(shuffle_seed=1)
    plain, shuffled = (
        [
            row["image/filename"].numpy()
            for row in builder.as_dataset("train", shuffle_files=shuffles, read_config=config)
        ]
        for shuffles in (False, True)
    )
    assert plain != shuffled and sorted(plain) == sorted(shuffled)
    with pytest.raises(NotFoundError, match="split/label"):
        ours.ImageFolder(folder / "train")


def test_a_data_source_refuses_an_image_that_is_not_as_declared(folder):
    with pytest.raises(DataError, match=r"shape \(4, 5, 3\), not \(2, 2, 3\)"):
        ours.ImageFolder(folder, shape=(2, 2, 3)).as_data_source("test")[0]
    with pytest.raises(DataError, match="cannot be decoded"):
        ours.features.Image().decode_example_np(b"junk")


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_png_of_any_depth_gives_arrays_what_it_gives_tensors(dtype):
    import tensorflow as tf

    def png(image, **options):
        image.save(file := io.BytesIO(), "PNG", **options)
        return file.getvalue()

    image, wide, turned = Pillow.fromarray(PIXELS[0]), PIXELS[0] * np.uint16(200), Pillow.Exif()
    turned[0x0112] = 6
    files = [png(image, exif=turned), png(image.convert("1"))]
    files += [png(image.convert("P"), transparency=3)]
    files += [tf.io.encode_png(each).numpy() for each in (wide, wide[..., :1])]
    for file in files:
        for channels in (None, 3):
            feature = ours.features.Image(shape=(4, 5, channels), dtype=dtype)
            pixels = feature.decode_example_np(file)
            assert pixels.flags.writeable
            assert described(pixels) == described(feature.decode_example(file))


def test_an_image_folder_equals_that_of_tfds(folder, theirs):
    mine, twin = (tfds.ImageFolder(str(folder)).as_dataset() for tfds in (ours, theirs))
    assert described(mine) == described(dict(twin))


def test_every_absent_name_says_what_to_use(theirs):
    for mine, twin in [(ours, theirs.public_api), (ours.core, theirs.core)]:
        for name in twin.__all__:
            if not hasattr(mine, name):
                with pytest.raises(AttributeError, match=rf"{name} is not in .*\. Use "):
                    getattr(mine, name)
    assert set(theirs.features.__all__) - set(dir(ours.features)) == {"DocArg", "LabeledImage"}
    assert set(ours.typing.__all__) <= set(theirs.typing.__all__)
    with pytest.raises(AttributeError, match="manual_dir"):
        ours.download.DownloadManager(download_dir="unused").download_kaggle_data("a/b")
