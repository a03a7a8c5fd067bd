import itertools
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.media_samples import noise, saved, wav
from tfxio_lite import errors
from tfxio_lite.features.pixels import ImageDecoder
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.metadata.meanings import Meaning, with_meanings

SMALL = {"image": {"size": (4, 6), "channels": 3}}


def marked(**columns):
    table = pa.table(columns)
    meanings = {name: Meaning(media=name) for name in ("image", "audio")}
    return pa.table(table.columns, schema=with_meanings(table.schema, meanings))


def shade(value, height=3, width=5):
    return saved(np.full((height, width, 3), value, np.uint8))


@pytest.fixture
def shades(tmp_path):
    """A file in which each image's samples are its row number."""
    table = marked(image=[shade(n, 3 + n % 2) for n in range(120)], id=range(120))
    pq.write_table(table, tmp_path / "x.parquet", row_group_size=10)
    return tmp_path / "x.parquet"


@pytest.mark.parametrize("framework", ["numpy", "tf", "torch", "jax", "tf.data"])
def test_pixels_and_samples_in_each_framework(framework):
    if framework in ("torch", "jax"):
        pytest.importorskip(framework)
    images = [saved(noise(7, 9, channels)) for channels in (1, 3, 4)]
    table = marked(image=images, audio=[wav(np.full(n, 0.5)) for n in (1, 2, 3)])
    source = tl.open_dataset(table, decode=SMALL | {"audio": {"sample_rate": 8000}})
    loader = tl.Loader(source, 3, framework=framework.removesuffix(".data"), pad=["audio"])
    (batch,) = loader.as_tf_dataset() if framework == "tf.data" else loader
    expected = np.stack([ImageDecoder(**SMALL["image"])(data) for data in images])
    np.testing.assert_array_equal(np.asarray(batch["image"]), expected, strict=True)
    assert np.asarray(batch["audio"]).tolist() == [[0.5, 0, 0], [0.5, 0.5, 0], [0.5] * 3]


def test_mixed_shapes_are_examples_or_ragged_and_never_a_wrong_batch():
    arrays = [noise(2, 3, 3), noise(3, 2, 3), noise(2, 3, 4)]
    table = marked(image=[*map(saved, arrays)])
    source = tl.open_dataset(table, decode=True)
    np.testing.assert_equal([row["image"] for row in source], arrays)
    with pytest.raises(errors.DataError, match="row 1.*`size` and `channels`"):
        list(tl.Loader(source, 2, framework="numpy"))
    ragged = tl.open_dataset(table, decode={"image": {"ragged": True}})
    (batch,) = tl.Loader(ragged, 3, framework="numpy")
    assert batch["image"].to_list() == [array.tolist() for array in arrays]


VIEWS = {
    "whole": lambda source: source,
    "backwards": lambda source: source[::-3],
    "filtered": lambda source: source.filter(pc.field("id") > 17).cast({"id": "int32"}),
    "joined": lambda source: tl.concat_sources([source[:50], source[30:]]),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=list(VIEWS))
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_loader_gives_the_rows_that_it_gives_undecoded(shades, view, shuffle):
    def batches(**decoding):
        source = view(tl.open_dataset(shades, **decoding))
        settings = {"num_epochs": 2, "shard": (1, 2), "shuffle_buffer_size": 8}
        return list(tl.Loader(source, 7, shuffle, framework="numpy", **settings))

    for plain, decoded in zip(batches(), batches(decode=SMALL), strict=True):
        assert decoded["image"][:, 0, 0, 0].tolist() == decoded["id"].tolist()
        assert decoded["id"].tolist() == plain["id"].tolist()


@pytest.mark.parametrize("name", ["whole", "filtered"])
def test_a_shuffle_holds_bytes_and_decodes_one_batch_at_a_time(shades, monkeypatch, name):
    source = VIEWS[name](tl.open_dataset(shades, decode=SMALL))
    loader = tl.Loader(source, 32, shuffle=True, framework="numpy", num_threads=0)
    decoded, groups = [], []
    decode, read = ImageDecoder.__call__, ParquetFormat.read
    monkeypatch.setattr(ImageDecoder, "__call__", lambda *a: decoded.append(1) or decode(*a))
    monkeypatch.setattr(ParquetFormat, "read", lambda *a: groups.append(a[1]) or read(*a))
    batches = iter(loader)
    next(batches)
    assert len(decoded) == 32
    list(batches)
    assert len(decoded) == len(source)
    assert len(groups) == len({group.first_row for group in groups}) > 10


def test_resuming_pickling_and_writing(shades, tmp_path):
    source = pickle.loads(pickle.dumps(tl.open_dataset(shades, decode=SMALL)))
    first, second = (tl.Loader(source, 16, shuffle=True, framework="numpy") for _ in range(2))
    batches = iter(first)
    list(itertools.islice(batches, 3))
    second.load_state_dict(first.state_dict())
    np.testing.assert_equal(list(second), list(batches))
    tl.write_batches(tmp_path / "pixels", tl.open_dataset(shades, decode=True))
    assert tl.open_dataset(tmp_path / "pixels")[7]["image"].tolist() == [[[7] * 3] * 5] * 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:This DataLoader")
@pytest.mark.slow
def test_in_the_processes_of_a_data_loader(shades):
    torch = pytest.importorskip("torch")
    loader = tl.Loader(tl.open_dataset(shades, decode=SMALL), 16, True, framework="torch")
    theirs = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)
    assert [x["image"].tolist() for x in theirs] == [x["image"].tolist() for x in loader]


def test_buckets_of_sounds():
    table = marked(audio=[wav(np.zeros(n)) for n in (9, 1, 8, 2)])
    loader = tl.Loader(tl.open_dataset(table, decode=True), 2, framework="numpy", bucket_by="audio")
    assert [np.diff(batch["audio"].row_splits).tolist() for batch in loader] == [[1, 2], [8, 9]]


def test_each_sound_gives_its_rate_unless_one_is_asked_for():
    table = marked(audio=[wav(np.zeros((80, 2)), rate) for rate in (8000, 16000)])
    own = tl.open_dataset(table, decode=True)
    assert [(row["audio"].shape, row["audio_sample_rate"]) for row in own] == [
        ((80,), 8000),
        ((80,), 16000),
    ]
    one = tl.open_dataset(table, decode={"audio": {"sample_rate": 4000, "channels": 2}})
    assert [{k: v.shape for k, v in row.items()} for row in one] == [
        {"audio": (40, 2)},
        {"audio": (20, 2)},
    ]


def test_structs_of_bytes_and_path(tmp_path):
    (tmp_path / "2.png").write_bytes(shade(2))
    cells = [{"bytes": shade(1), "path": "1.png"}, {"bytes": None, "path": str(tmp_path / "2.png")}]
    source = tl.open_dataset(marked(image=cells), decode=True)
    assert list(source.specs) == ["image"]
    assert [row["image"].max() for row in source] == [1, 2]
    remote = marked(image=[*cells, {"bytes": None, "path": "https://example.invalid/3.png"}])
    with pytest.raises(errors.DataError, match="row 2.*not a local file"):
        list(tl.open_dataset(remote, decode=True))


@pytest.mark.parametrize("cell", [lambda data: data, lambda data: {"bytes": data, "path": "x"}])
def test_lists_of_images(cell):
    lists = [[cell(shade(1)), cell(shade(2, 9))], [], [cell(shade(3))], [cell(b"x")]]
    source = tl.open_dataset(marked(image=lists), decode=SMALL)
    (batch,) = tl.Loader(source[:3], 3, framework="numpy")
    assert batch["image"].row_splits.tolist() == [0, 2, 2, 3]
    assert batch["image"].values.shape == (3, 4, 6, 3)
    assert batch["image"].values[:, 0, 0, 0].tolist() == [1, 2, 3]
    with pytest.raises(errors.DataError, match="row 3"):
        list(source)


def test_an_image_inside_a_struct():
    table = pa.table({"item": [{"photo": shade(4), "price": 3}]})
    (row,) = tl.open_dataset(table, decode={"item.photo": "image"})
    assert (row["item.photo"].max(), np.ravel(row["item.price"]).tolist()) == (4, [3])


def test_a_missing_image_is_named_and_its_remedy_works():
    table = marked(image=[shade(1), None, shade(3)])
    with pytest.raises(errors.DataError, match="row 1.*filter"):
        list(tl.open_dataset(table, decode=True))
    present = tl.open_dataset(table).filter(pc.field("image").is_valid())
    assert [row["image"].max() for row in tl.open_dataset(present, decode=True)] == [1, 3]


def test_declared_channels_and_floats():
    floats = np.float32([[[1.5], [-2e9]]])
    table = pa.table({"grey": [shade(9)], "depth": [saved(floats.view(np.uint8))]})
    meanings = {
        "grey": Meaning(media="image", channels=1),
        "depth": Meaning(media="image", channels=1, dtype="float32"),
    }
    table = pa.table(table.columns, schema=with_meanings(table.schema, meanings))
    (row,) = tl.open_dataset(table, decode=True)
    assert row["grey"].shape == (3, 5, 1)
    np.testing.assert_array_equal(row["depth"], floats, strict=True)


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        (True, "no column that is marked.*'x': 'image'"),
        ("x", "must be True, or a dict"),
        ({"y": True}, "Unknown column"),
        ({"x": True}, "'media': 'image'"),
        ({"x": "video"}, "Unknown medium"),
        ({"x": {"media": "image", "sizes": (2, 2)}}, "Did you mean 'size'"),
        ({"x": {"size": 224}}, r"\(height, width\)"),
        ({"x": {"size": (1 << 20, 1 << 20)}}, "past the limit"),
        ({"x": {"size": (2, 2), "channels": 5}}, "1 to 4"),
        ({"x": {"crop": True}}, "Give size"),
        ({"x": {"dtype": "int8"}}, "Unknown dtype"),
        ({"x": "audio"}, "'x_sample_rate', and there is one"),
    ],
)
def test_mistaken_settings(decode, message):
    with pytest.raises(errors.Error, match=message):
        tl.open_dataset(pa.table({"x": [b""], "x_sample_rate": [1]}), decode=decode)


def test_an_image_that_lacks_its_declared_size_is_named():
    def declared(size, *files):
        table, meaning = pa.table({"image": files}), Meaning(media="image", channels=3, size=size)
        return tl.open_dataset(table.cast(with_meanings(table.schema, {"image": meaning})))

    source = declared((3, 5), shade(1), shade(2, height=1))
    with pytest.raises(errors.DataError, match=r"row 1.*\(1, 5\), and \(3, 5\) is declared"):
        tl.open_dataset(source, decode=True).take([0, 1])
    assert len(tl.open_dataset(source, decode={"image": {"ragged": True}}).take([0, 1])) == 2
    joined = tl.concat_sources([source[:1], declared((1, 5), shade(2, height=1))])
    shapes = [row["image"].shape for row in tl.open_dataset(joined, decode=True)]
    assert shapes == [(3, 5, 3), (1, 5, 3)]
