"""The main job gives the same results on every store, through every client."""

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.datasets.samples import TRAIN_ORDER, Numbers, prepared, stored
from tests.stores.fixtures import OBJECT_STORES
from tests.writing.datasets import SPECS, examples, read_ids, read_table, write_ids
from tfxio_lite import datasets as tfds
from tfxio_lite.errors import AlreadyExistsError, CorruptionError, NotFoundError

pytestmark = pytest.mark.filterwarnings("error:::tfxio_lite")


def shuffled(path, key, **options):
    source = tl.open_dataset(path, **options)
    settings = tl.TensorFlowDatasetOptions(1024, num_epochs=1, shuffle=True, shuffle_seed=7)
    return [value for batch in source.TensorFlowDataset(settings) for value in batch[key].numpy()]


def beam_write(build, path, *arguments, **options):
    from tests.beam_runners import IN_PROCESS  # Skips without Beam.

    sink = tl.beam.WriteDataset(path, *arguments, **options)
    IN_PROCESS.run(lambda pipeline: build(pipeline) | sink)


def test_write_append_overwrite_and_verify(store):
    path, options = store.path("run[1]/my data"), store.options
    generated = (example for example in examples(range(5)))
    assert tl.write_examples(path, generated, SPECS, rows_per_shard=3, **options)[:2] == (5, 2)
    with pytest.raises(AlreadyExistsError):
        write_ids(path, [1], **options)
    write_ids(path, [5], "append", filesystem=store.pyarrow())  # Unknown to fsspec's cache.
    assert read_ids(path, **options) == [0, 1, 2, 3, 4, 5]
    assert tl.verify(path, **options)[:2] == (6, 3)

    write_ids(path, [7], "overwrite", format="arrow", **options)
    assert read_ids(path, **options) == [7]
    manifest, shard = store.keys()
    assert manifest == "run[1]/my data/_manifest.json"
    data = bytearray(store.get(shard))
    data[20] ^= 1
    store.put(shard, data)
    with pytest.raises(CorruptionError, match=shard.rpartition("/")[2]):
        tl.verify(path, **options)


def test_folders_and_globs(store):
    for day, name in enumerate(["day=0/a.csv", "day=1/b.csv", "day=2/late/c.csv", "_tmp/d.csv"]):
        store.put(f"raw/{name}", b"id\n%d\n" % day)
    store.put("raw2/e.csv", b"id\n9\n")

    def ids(pattern):
        batches = tl.Loader(
            tl.open_dataset(store.path(pattern), **store.options), 9, framework="numpy"
        )
        return next(iter(batches))["id"].ravel().tolist()

    assert ids("raw") == ids("raw/**/*.csv") == [0, 1, 2]
    assert ids("raw/day=[12]/*.csv") == [1]
    with pytest.raises(NotFoundError):
        ids("raw/*.json")


def test_shuffled_tf_data(store, tmp_path):
    for path, options in ((tmp_path, {}), (store.path("data"), store.options)):
        tl.write_batches(path, pa.table({"id": range(3000)}), rows_per_shard=1000, **options)
    found = shuffled(store.path("data"), "id", **store.options)
    assert sorted(found) == list(range(3000)) != found
    assert found == shuffled(tmp_path, "id")


def test_a_beam_write(store):
    beam = pytest.importorskip("apache_beam", reason="needs Beam")
    path, options = store.path("data"), store.options
    write_ids(path, [0], **options)
    rows = beam.Create(examples(range(1, 9)))
    beam_write(lambda pipeline: pipeline | rows, path, SPECS, "append", **options)
    assert sorted(read_ids(path, **options)) == list(range(9))
    assert len(store.keys()) == tl.verify(path, **options).shards + 1


def test_a_builder_with_a_mirror(store, tmp_path, monkeypatch):
    prepared(Numbers(data_dir=store.path("mirror"), **store.options))
    monkeypatch.setattr(Numbers, "_generate_examples", None)  # From here on, only copying works.
    here = prepared(Numbers(data_dir=tmp_path, mirror=store.uri("mirror")))
    places = {"data_dir": store.path("built"), "mirror": store.path("mirror"), **store.options}
    there = prepared(Numbers(**places))
    assert stored(here) == stored(there) == TRAIN_ORDER
    loaded = tfds.load("numbers", split="train[:5]", **places)
    assert [int(example["x"]) for example in loaded] == TRAIN_ORDER[:5]


def test_a_builders_paths_lead_back_to_its_store(store):
    prepared(Numbers(data_dir=store.path("built"), **store.options))
    by_uri = Numbers(data_dir=store.uri("built"))
    for builder in (by_uri, Numbers(data_dir=store.path("built"), **store.options)):
        split = builder.info.splits["test"]
        assert stored(tfds.builder_from_directory(builder.data_dir)) == TRAIN_ORDER
        assert len(tl.open_dataset(split.path)) == len(tl.open_dataset(split.filepaths)) == 10
        (part,) = builder.info.splits["test[:3]"].file_instructions
        assert (part.dirname(), [part.basename()]) == (split.path, split.filenames)
    shown = f"{by_uri!r} {by_uri.info!r} {by_uri.info.splits['test'].path}"
    assert store.address.rpartition(":")[2] in by_uri.data_dir
    assert "testing:" not in shown and "sig=" not in shown


class Trips(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = "1.0.0"

    def __init__(self, fares, **places):
        super().__init__(**places)
        self._fares = fares

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features={"x": np.float64})

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return ((key, {"x": fare}) for key, fare in enumerate(self._fares))


def taxi_job(store, taxi):
    """Upload the files, take them through every step, and return all that is found."""
    options, trips, found = store.options, store.path("trips"), {}
    for file in (taxi / "data.csv", taxi / "data.parquet", *(taxi / "tfrecord").iterdir()):
        store.put(f"raw/{file.relative_to(taxi)}", file.read_bytes())
    for name in ("tfrecord/*.gz", "data.parquet", "data.csv"):
        source = tl.open_dataset(store.path(f"raw/{name}"), **options)
        tl.write_batches(trips, source, mode="overwrite", rows_per_shard=8000, **options)
        found[name] = read_table(trips, **options)
    fares = found["data.csv"]["fare"].to_pylist()

    tl.write_batches(trips, tl.open_dataset(trips, **options), mode="append", **options)
    found["verified"] = tl.verify(trips, **options)[:2]
    found["shuffled"] = shuffled(f"{trips}/*.parquet", "fare", columns=["fare"], **options)
    assert sorted(found["shuffled"]) == sorted(2 * fares)

    copy, raw = store.path("copy"), tl.open_dataset(store.path("raw/data.parquet"), **options)
    beam_write(lambda pipeline: pipeline | raw.BeamSource(), copy, **options)
    copied = read_table(copy, **options)
    found["beam"] = copied.sort_by([(name, "ascending") for name in copied.column_names])

    prepared(Trips(fares, data_dir=store.path("mirror"), **options))
    places = {"data_dir": store.path("built"), "mirror": store.path("mirror"), **options}
    found["built"] = stored(prepared(Trips([], **places)))
    assert sorted(found["built"]) == sorted(fares)
    return found


@pytest.fixture(scope="module")
def taxi_on_disk(make_store, shared_data):
    found = taxi_job(make_store("local"), shared_data / "taxi")
    counts = [len(found[name]) for name in ("tfrecord/*.gz", "data.parquet", "data.csv", "beam")]
    assert counts == [15_000, 10_000, 15_002, 10_000] and found["verified"] == (30_004, 3)
    return found


@pytest.mark.parametrize(
    "store",
    [pytest.param(name, marks=[pytest.mark.slow] * ("fsspec" in name)) for name in OBJECT_STORES],
    indirect=True,
)
def test_the_taxi_files_give_what_they_give_on_disk(store, shared_data, taxi_on_disk):
    found = taxi_job(store, shared_data / "taxi")
    assert [step for step in taxi_on_disk if found[step] != taxi_on_disk[step]] == []
