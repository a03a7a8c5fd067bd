"""What each feature accepts, stores and reads."""

import io

import numpy as np
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.datasets.samples import Given, built, plain, prepared
from tfxio_lite import datasets as tfds

F = tfds.features
PAIRS = F.Sequence(F.Sequence(F.Tensor(shape=(2,), dtype=tf.int32)))
NESTED = [[[[0, 1], [2, 3]], [], [[6, 7]]], [], [[[10, 11]], [[12, 13], [14, 15]]]]
GRID = np.arange(6).reshape(2, 3)

# A feature, what two examples yield, and what they read as if that differs.
CASES = {
    "bare": (tf.uint8, [1, np.int64(255)], None),
    "scalar": (F.Scalar(np.bool_), [True, False], None),
    "tensor": (F.Tensor(shape=(2, 3), dtype=np.int16), [GRID, GRID.tolist()], None),
    "vector": (F.Tensor(shape=(None,), dtype=np.int64, encoding="zlib"), [[1, 2], []], None),
    "shapes": (F.Tensor(shape=(None, None), dtype=np.int64), [GRID, GRID.T], None),
    "text": (F.Text(), ["é", b"\0\xff\0"], ["é".encode(), b"\0\xff\0"]),
    "parsed": (F.Sequence(np.float32), [["1.5", 2], []], [[1.5, 2], []]),
    "label": (F.ClassLabel(names=["a", "b"]), ["b", -1], [1, -1]),
    "labels": (F.Sequence(F.ClassLabel(num_classes=3)), [["2", 0], []], [[2, 0], []]),
    "fixed": (F.Sequence(np.int32, length=2), [(1, 2), np.array([3, 4])], None),
    "deep": (F.Sequence(F.Sequence(F.Sequence(np.int8))), [[[[1], []], []], []], None),
    "records": (
        F.Sequence({"n": np.int32, "in": {"label": F.ClassLabel(names=["a", "b"])}}),
        [[{"n": 1, "in": {"label": "b"}}], {"n": [2, 3], "in": {"label": ["a", 1]}}],
        [{"n": [1], "in": {"label": [1]}}, {"n": [2, 3], "in": {"label": [0, 1]}}],
    ),
    "tables": (
        F.Sequence(F.Sequence({"n": np.int32})),
        [[[{"n": 1}], {"n": [2, 3]}, []], {"n": [[4], []]}],
        [{"n": [[1], [2, 3], []]}, {"n": [[4], []]}],
    ),
    "ragged": (F.Ragged(shape=(None, None), dtype=np.int32), [[[1], [2, 3]], []], None),
    "optional": (F.Optional(np.float32), [None, 0.0], [[], [0]]),
    "flagged": (F.Text(optional=True), ["", None], [[b""], []]),
    "gaps": (F.Sequence(F.Optional(np.int8)), [[None, 1], []], [[[], [1]], []]),
    "maybe": (F.Optional({"n": np.int8}), [{"n": 1}, None], [{"n": [1]}, {"n": []}]),
    "hollow": (F.Tensor(shape=(0,), dtype=np.int32), [[], []], None),
    "no_texts": (F.Sequence(F.Text(), length=0), [[], []], None),
    "hollows": (F.Sequence(F.Tensor(shape=(0,), dtype=np.int32)), [[[], []], []], None),
    "box": (F.BBoxFeature(), [F.BBox(0, 0.25, 0.5, 1)] * 2, [[0, 0.25, 0.5, 1]] * 2),
    "pair": (F.Translation(["en"]), [{"en": b"a"}, {"en": b"b"}], None),
}


def as_lists(value):
    return value if isinstance(value, (list, dict)) else plain(value)


def test_every_feature_reads_back_with_and_without_its_code(tmp_path):
    features = {name: case[0] for name, case in CASES.items()}
    examples = [{name: case[1][row] for name, case in CASES.items()} for row in (0, 1)]
    builder = built(tmp_path, features, examples)
    expected = [
        {name: as_lists((case[2] or case[1])[row]) for name, case in CASES.items()}
        for row in (0, 1)
    ]
    restored = tfds.builder_from_directory(builder.data_dir)
    assert restored.info.features.shape == builder.info.features.shape
    dataset = restored.as_dataset("train")
    assert [plain(example) for example in dataset] == expected
    assert dataset.element_spec == builder.info.features.get_tensor_spec()
    batch = plain(builder.as_dataset("train", batch_size=-1))
    assert batch["vector"] == [[1, 2], [0, 0]]
    assert batch["shapes"][1] == [[0, 3, 0], [1, 4, 0], [2, 5, 0]]
    for name in ("optional", "flagged", "ragged", "gaps", "deep", "text", "fixed"):
        assert batch[name] == [example[name] for example in expected]
    direct = tfds.decode.PartialDecoding(set(CASES) - {"shapes"})
    del batch["shapes"]
    assert plain(builder.as_dataset("train", batch_size=-1, decoders=direct)) == batch


def test_nested_sequences(tmp_path):
    features = F.FeaturesDict({"frames": F.Sequence({"coordinates": PAIRS.feature})})
    assert features.dtype == {"frames": {"coordinates": tf.int32}}
    assert features.np_dtype == {"frames": {"coordinates": np.int32}}
    assert features.shape == {"frames": {"coordinates": (None, None, 2)}}
    info = features.get_tensor_info()["frames"]["coordinates"]
    assert info == F.TensorInfo(shape=(None, None, 2), dtype=tf.int32, sequence_rank=2)
    assert (info.sequence_rank, info.dtype) == (2, tf.int32)
    builder = built(tmp_path, features, [{"frames": {"coordinates": each}} for each in NESTED])
    dataset = builder.as_dataset("train")
    rows = [example["frames"]["coordinates"] for example in tfds.as_numpy(dataset)]
    assert all(isinstance(row, tf.RaggedTensor) for row in rows)
    assert [row.to_list() for row in rows] == NESTED
    for batches in (dataset.batch(2), builder.as_dataset("train", batch_size=2)):
        assert [plain(b)["frames"]["coordinates"] for b in batches] == [NESTED[:2], NESTED[2:]]


def test_a_sequence_over_a_dict_may_be_the_whole_example(tmp_path):
    builder = built(tmp_path, F.Sequence({"n": np.int8}), [[{"n": 1}], {"n": [2, 3]}])
    assert [plain(each) for each in builder.as_dataset("train")] == [{"n": [1]}, {"n": [2, 3]}]


@pytest.mark.parametrize("labels", [{"a", "b"}, iter("ab")])
def test_a_set_or_an_iterator_is_no_sequence(tmp_path, labels):
    with pytest.raises(tl.Error, match="is no sequence"):
        built(tmp_path, {"x": F.Sequence(F.ClassLabel(names=["a", "b"]))}, [{"x": labels}])


def test_float64_keeps_every_bit(tmp_path):
    values = np.array([0.1, 1 + 2**-52, 5e-324, -0.0, 1.7e308, np.nan])
    builder = built(tmp_path, {"x": np.float64}, [{"x": x} for x in values.tolist()])
    assert builder.as_dataset("train", batch_size=-1)["x"].numpy().tobytes() == values.tobytes()


def test_sparse_features_keep_their_indices(tmp_path):
    cells = [
        tl.SparseArray(np.array([[n, 7]]), np.array([n + 1]), np.array([2, 9])) for n in (0, 1)
    ]
    builder = built(
        tmp_path, {"x": F.Sparse(shape=(2, 9), dtype="int64")}, [{"x": c} for c in cells]
    )
    assert [each["x"].indices.numpy().tolist() for each in builder.as_dataset("train")] == [
        [[0, 7]],
        [[1, 7]],
    ]
    whole = builder.as_dataset("train", batch_size=-1)["x"]
    assert (plain(whole.indices), plain(whole.values)) == ([[0, 0, 7], [1, 1, 7]], [1, 2])
    assert plain(builder.as_dataset("train[:0]", batch_size=-1)["x"].dense_shape) == [0, 2, 9]


def test_an_absent_value_is_a_null(tmp_path):
    builder = built(tmp_path, {"x": F.Scalar(np.int64, optional=True)}, [{}, {"x": 3}])
    assert builder.as_source("train").take([0, 1]).to_pydict() == {"x": [None, [3]]}
    numbers = builder.info.splits["train"].statistics.features[0].num_stats
    assert numbers.common_stats.num_missing == 1


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        (np.int32, 2**40, "cannot be held exactly"),
        (np.int32, 1.5, "cannot be held exactly"),
        (np.int32, "many", "cannot be held exactly"),
        (np.bool_, "False", "cannot be held exactly"),
        (np.int32, None, "missing or None"),
        (F.Sequence(np.int32), None, "missing or None"),
        (F.Sequence(np.int32, length=2), [1], "2"),
        (F.Tensor(shape=(None, None), dtype=np.int8), [[1], [1, 2]], "differ in length"),
        (F.ClassLabel(names=["cat"]), "cot", "Did you mean 'cat'"),
        (F.ClassLabel(num_classes=2), 2, "no class 2"),
        (F.ClassLabel(num_classes=2), 0.5, "neither a class's name"),
        (F.ClassLabel(), 0, "classes are unknown"),
        (F.Sequence({"a": np.int8, "b": np.int8}), {"a": [1], "b": []}, "differ in length"),
        (F.Sequence({"a": np.int8}), [{"a": 1, "z": 1}], "Unknown feature 'z'"),
        (F.Sequence({"a": np.int8, "b": np.int8}), [{"a": 1}], "None"),
        (F.Sequence(F.ClassLabel(num_classes=3)), "12", "where a sequence is declared"),
        ({"a": np.int8}, {"a": 1, "z": 1}, "Unknown feature 'z'"),
        (F.BBoxFeature(), (0.5, 0, 0.2, 1), "no box"),
    ],
)
def test_a_value_that_does_not_fit_names_its_key_and_feature(feature, value, message):
    with pytest.raises(ValueError, match=f"split 'train', key 'k', tensor 'x.*{message}"):
        prepared(Given({"train": [("k", {"x": value})]}, {"x": feature}))


def test_the_bad_example_is_found_within_its_chunk():
    pairs = [(f"k{n}", {"x": 0.5 if n == 2500 else n}) for n in range(3000)]
    with pytest.raises(ValueError, match="key 'k2500'"):
        prepared(Given({"train": pairs}))


@pytest.mark.parametrize(
    "declare",
    [
        lambda: F.FeaturesDict({"x": F.Text}),
        lambda: F.FeaturesDict({"x": "words"}),
        lambda: F.FeaturesDict({}),
        lambda: F.Tensor(shape=(-1,), dtype="int8"),
        lambda: F.Tensor(shape=(), dtype="int8", encoding="zip"),
        lambda: F.ClassLabel(names=["a", "a"]),
        lambda: F.ClassLabel(names=["a"], num_classes=1),
        lambda: F.Image(shape=(2, 2)),
        lambda: F.Image(shape=(2, 2, 4), encoding_format="jpeg"),
        lambda: F.Sequence(F.Sparse(shape=(2,), dtype="int8")),
        lambda: F.Ragged(shape=(2,), dtype="int8"),
        lambda: prepared(Given({"train": []}, F.Text())),
    ],
)
def test_bad_declarations(declare):
    with pytest.raises(tl.Error):
        declare()


def test_class_names_may_come_from_a_file_or_from_the_build(tmp_path):
    (tmp_path / "names.txt").write_text("cat\n dog \n\n")
    assert F.ClassLabel(names_file=tmp_path / "names.txt").names == ["cat", "dog"]

    def splits(_):
        builder.info.features["x"].names = ["no", "yes"]
        return {"train": [(0, {"x": ["yes"]})]}

    builder = Given(splits, {"x": F.Sequence(F.ClassLabel())})
    prepared(builder)
    label = Given(None, {"x": F.Sequence(F.ClassLabel())}).info.features["x"]
    assert (label.names, label.str2int("yes"), label.int2str(0)) == (["no", "yes"], 1, "no")


class Celsius(F.FeatureConnector):
    def get_tensor_info(self):
        return F.TensorInfo(shape=(), dtype=np.float32)

    def get_serialized_info(self):
        return {"tenths": F.TensorInfo(shape=(), dtype=np.int32)}

    def encode_example(self, degrees):
        return {"tenths": round(degrees * 10)}

    def decode_example(self, stored):
        return tf.cast(stored["tenths"], tf.float32) / 10


def test_a_feature_of_ones_own(tmp_path):
    features = {"x": Celsius(), "days": F.Sequence(F.Sequence(Celsius()))}
    builder = built(tmp_path, features, [{"x": 1.5, "days": [[2.5], []]}])
    assert plain(next(iter(builder.as_dataset("train")))) == {"x": 1.5, "days": [[2.5], []]}
    without_code = tfds.builder_from_directory(builder.data_dir).as_dataset("train")
    assert plain(next(iter(without_code))) == {"x": {"tenths": 15}, "days": {"tenths": [[25], []]}}


class TestImages:
    pixels = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)

    @pytest.fixture(autouse=True)
    def _pillow(self):
        self.pillow = pytest.importorskip("PIL.Image", reason="needs Pillow")

    def test_each_input_gives_the_same_pixels(self, tmp_path):
        image = self.pillow.fromarray(self.pixels)
        image.save(path := tmp_path / "a.png")
        image.save(tiff := tmp_path / "a.tiff")
        data = path.read_bytes()
        inputs = [path, str(path), data, io.BytesIO(data), self.pixels, image, tiff]
        builder = built(tmp_path, {"x": F.Image()}, [{"x": each} for each in inputs])
        dataset = builder.as_dataset("train")
        assert dataset.element_spec["x"] == tf.TensorSpec([None, None, 3], tf.uint8)
        assert [plain(each["x"]) for each in dataset] == [self.pixels.tolist()] * 7
        raw = builder.as_dataset("train[:4]", decoders={"x": tfds.decode.SkipDecoding()})
        assert [each["x"] for each in tfds.as_numpy(raw)] == [data] * 4

    def test_dtypes_sequences_and_padding(self, tmp_path):
        depth = np.random.default_rng(1).random((2, 3, 1), np.float32)
        wide = (depth * 60_000).astype(np.uint16)
        features = {
            "depth": F.Image(shape=(2, 3, 1), dtype=np.float32),
            "wide": F.Image(shape=(2, 3, 1), dtype=np.uint16),
            "photo": F.Image(encoding_format="jpeg"),
            "frames": F.Sequence(F.Image()),
        }
        examples = [
            {"depth": depth, "wide": wide, "photo": self.pixels[:size], "frames": frames}
            for size, frames in [(4, [self.pixels] * 2), (2, [])]
        ]
        batch = built(tmp_path, features, examples).as_dataset("train", batch_size=-1)
        assert (
            plain(batch["depth"][1]) == depth.tolist() and plain(batch["wide"][0]) == wide.tolist()
        )
        assert batch["photo"].shape == (2, 4, 5, 3) and not batch["photo"].numpy()[1, 2:].any()
        assert plain(batch["frames"]) == [
            [self.pixels.tolist()] * 2,
            [(self.pixels * 0).tolist()] * 2,
        ]

    def test_every_kind_of_file_reads_in_any_channels(self, tmp_path):
        grey = self.pillow.new("P", (1, 1), 1)
        grey.putpalette([0, 0, 0, 128, 128, 128])
        files = []
        for kind, mode in [("bmp", "P"), ("bmp", "RGB"), ("gif", "P"), ("jpeg", "L"), ("png", "L")]:
            grey.convert(mode).save(file := io.BytesIO(), kind)
            files.append(file.getvalue())
        expected = {"1": [128], "2": [128, 255], "3": [128] * 3, "4": [128, 128, 128, 255]}
        features = {name: F.Image(shape=(1, 1, int(name))) for name in expected}
        builder = built(tmp_path, features, [dict.fromkeys(expected, file) for file in files])
        found = plain(builder.as_dataset("train", batch_size=-1))
        assert found == {name: [[[pixel]]] * len(files) for name, pixel in expected.items()}

    def test_wide_pixels_are_never_clipped(self, tmp_path):
        wide = self.pillow.fromarray(np.full((1, 1), 999, np.int32))
        builder = built(tmp_path, {"x": F.Image(shape=(1, 1, 1), dtype=np.uint16)}, [{"x": wide}])
        assert plain(builder.as_dataset("train", batch_size=-1)) == {"x": [[[[999]]]]}
        for image in (wide, self.pillow.fromarray(np.full((1, 1), 0.5, np.float32))):
            with pytest.raises(tl.Error, match="cannot be held exactly as uint8"):
                F.Image().encode_example(image)

    def file_of(self, image, kind="png", **options):
        image.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    def read(self, image, channels, **options):
        feature = F.Image(shape=(None, None, channels), **options)
        return plain(feature.decode_example(feature.encode_example(image)))

    @pytest.mark.filterwarnings("error")
    def test_a_palette_mask_keeps_its_classes(self):
        mask = self.pillow.fromarray(np.uint8([[0, 1, 2]]))
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        for image in [mask, *(self.file_of(mask, kind) for kind in ("png", "gif", "bmp", "tiff"))]:
            for options in ({}, {"dtype": np.uint16}, {"encoding_format": "jpeg"}):
                assert self.read(image, 1, use_colormap=True, **options) == [[[0], [1], [2]]]
            assert self.read(image, 3) == [[[0, 0, 0], [128, 0, 0], [0, 128, 0]]]
            with pytest.warns(UserWarning, match="palette.*use_colormap=True"):
                self.read(image, 1)
        mask.putpalette([9, 9, 9, 8, 8, 8, 7, 7, 7, 255, 0, 0])
        assert self.read(self.file_of(mask), 1) == [[[9], [8], [7]]]

    def test_a_mask_without_a_palette_keeps_its_classes_or_is_refused(self):
        bits = self.pillow.fromarray(np.array([[False, True]]))
        assert self.read(self.file_of(bits), 1, use_colormap=True) == [[[0], [1]]]
        classes = np.uint8([[[0], [1], [20]]])
        grey = self.pillow.fromarray(classes[..., 0])
        for mask in (classes, grey, grey.convert("RGB")):
            assert self.read(mask, 1, use_colormap=True, encoding_format="jpeg") == classes.tolist()
        with pytest.raises(tl.Error, match="mask in colour"):
            self.read(self.file_of(self.pillow.new("RGB", (1, 1), "red")), 1, use_colormap=True)

    @pytest.mark.parametrize(("dtype", "opaque"), [(np.uint8, 255), (np.uint16, 65535)])
    def test_samples_keep_their_numbers_at_either_depth(self, dtype, opaque):
        narrow, wide = (self.pillow.fromarray(np.full((1, 1), 7, t)) for t in (np.uint8, np.uint16))
        files = [self.file_of(image, kind) for image in (narrow, wide) for kind in ("png", "tiff")]
        expected = {None: [7], 1: [7], 2: [7, opaque], 3: [7] * 3, 4: [7, 7, 7, opaque]}
        for image in (narrow, wide, *files, self.file_of(narrow, "jpeg", quality=100)):
            found = {count: self.read(image, count, dtype=dtype)[0][0] for count in expected}
            assert found == expected
        colours = self.file_of(self.pillow.fromarray(self.pixels))
        assert self.read(colours, 3, dtype=dtype) == self.pixels.tolist()

    @pytest.mark.parametrize("channels", [1, 2, 3, 4])
    def test_16_bits_are_kept_or_refused(self, channels):
        pixels = np.random.default_rng(2).integers(0, 1 << 16, (3, 2, channels), np.uint16)
        file = tf.io.encode_png(pixels).numpy()
        for image in (pixels, file):
            assert self.read(image, channels, dtype=np.uint16) == pixels.tolist()
        for image in (file, self.pillow.open(io.BytesIO(file))):
            with pytest.raises(tl.Error, match="uint16"):
                self.read(image, channels)

    def test_what_pillow_would_drop_is_named(self):
        with pytest.raises(tl.Error, match="reads only 8"):
            self.read(b"P6 1 1 65535 " + bytes(range(6)), 3, dtype=np.uint16)
        first, second = (self.pillow.new("L", (1, 1), shade) for shade in (1, 2))
        for kind in ("gif", "tiff"):
            with pytest.warns(UserWarning, match="several frames"):
                self.read(self.file_of(first, kind, save_all=True, append_images=[second]), 1)

    def test_a_decoder_of_ones_own(self, tmp_path):
        @tfds.decode.make_decoder()
        def corner(stored, feature, size):
            return feature.decode_example(stored)[:size, :size]

        builder = built(tmp_path, {"x": F.Image()}, [{"x": self.pixels}])
        found = builder.as_dataset("train", batch_size=-1, decoders={"x": corner(2)})
        assert plain(found["x"][0]) == self.pixels[:2, :2].tolist()
        with pytest.raises(ValueError, match="Unknown feature in `decoders` 'y'"):
            builder.as_dataset("train", decoders={"y": corner(2)})

    @pytest.mark.parametrize("image", [pixels.astype(float), pixels[:2], b"junk", 3])
    def test_what_is_no_such_image_is_refused(self, image):
        with pytest.raises(ValueError, match="key 0, tensor 'x'"):
            prepared(Given({"train": [(0, {"x": image})]}, {"x": F.Image(shape=(4, 5, 3))}))
