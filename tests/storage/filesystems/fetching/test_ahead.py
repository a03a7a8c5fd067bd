"""Readers keep many requests in flight, within their budget, and give the rows of a local read."""

import collections
import io
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from benchmarks import workloads
from tests.formats.counted import test_shards
from tests.storage.filesystems.fetching import samples
from tests.storage.filesystems.fetching.samples import IDS, Gate, epoch, gets, ids_of, is_for_rows
from tfxio_lite.backends.torch_workers import Turn
from tfxio_lite.coders.record_decoder import NoColumns, with_raw_records
from tfxio_lite.errors import CorruptionError, DataError, NotFoundError, StorageError
from tfxio_lite.formats.counted import shard as counted_shard
from tfxio_lite.formats.counted.format import CountedRecords
from tfxio_lite.formats.tfrecord.files import RecordFiles
from tfxio_lite.loader import plan, stream
from tfxio_lite.loader.order import Order
from tfxio_lite.loader.passes import Pass
from tfxio_lite.loader.plan import Plan
from tfxio_lite.loader.turns import in_turn
from tfxio_lite.sources import ahead
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.filesystems import remote_files, resolve
from tfxio_lite.storage.filesystems.fetching import files
from tfxio_lite.storage.filesystems.fetching.ranges import merged


@pytest.fixture(autouse=True)
def blocks_of_one_fragment(monkeypatch):
    monkeypatch.setattr(plan, "_SMALL_BLOCK_ROWS", 1)


def opened(far, kind="parquet"):
    """Return a dataset on the store, and the same on the local disk."""
    samples.write(far.folder / "data", kind)
    source = tl.open_dataset("data", filesystem=far)
    assert len(source) == len(IDS) and source._source.format.fingerprint
    far.link.clear()
    return source, tl.open_dataset(far.folder / "data")


def assert_each_once(far, kind="parquet"):
    """Another writer's file is looked up to open it, and at most once after each request."""
    counts = collections.Counter(far.link.requests)
    if kind == "foreign":
        for path, fetched in collections.Counter(each.path for each in gets(far)).items():
            assert counts.pop(("info", path, 0, 0)) <= 1 + fetched
    assert [each for each, n in counts.items() if n > 1] == []


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ["parquet", "foreign", "arrow", "csv", "csv.gz", "tfrecord"])
def test_a_loader_has_many_requests_in_flight_and_makes_each_once(far, kind, shuffle):
    source, local = opened(far, kind)
    gate, options = Gate(far), {"shuffle": shuffle, "seed": 1, "shuffle_buffer_size": 100}
    assert epoch(source, **options) == epoch(local, **options)
    assert gate.was_filled
    assert_each_once(far, kind)


def turn_of(source, shuffle):
    order = Order(50, shuffle, shuffle_buffer_size=100)
    whole = Pass(source._source, order, Plan(len(source), 50, 50, 1))
    return [batch.to_pydict() for batch in in_turn(whole, Turn(1, 2)).record_batches()]


READERS = {
    "tf.data": lambda source: ids_of(tl.Loader(source, 50, shuffle=True, seed=1).as_tf_dataset()),
    "a DataLoader's process": lambda source: turn_of(source, False),
    "the same, shuffled": lambda source: turn_of(source, True),
    "a worker's share": lambda source: epoch(source, shard=(1, 2)),
    "scan": lambda source: ids_of(source._source.scan()),
    "statistics": lambda source: tl.statistics(source).datasets[0].num_examples,
    "take": lambda source: source.take(IDS[::-37]).to_pydict(),
    "slice": lambda source: epoch(source[150::3]),
    "rename and map": lambda source: epoch(
        source.rename({"noise": "x"}).map(lambda batch: {"y": batch["x"]})
    ),
    "split": lambda source: epoch(source.split({"a": 0.5, "b": 0.5}, seed=0)["a"]),
    "filter": lambda source: epoch(source.filter(pc.field("noise") > 0)),
    "mix": lambda source: epoch(tl.mix_sources([source[:2000], source[2000:]], seed=0)),
    "zip": lambda source: [b.to_pydict() for b in tl.zip_sources([source, source])._source.scan()],
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_fetches_ahead(far, reader):
    source, local = opened(far)
    # A map looks at the first rows alone.
    gate = Gate(far, 8, free=samples.shard_paths(far)[:1])
    assert READERS[reader](source) == READERS[reader](local)
    assert gate.was_filled


def test_counting_records_fetches_the_next_files(far):
    samples.write(far.folder / "data", "tfrecord")
    records = RecordFiles("data", far)
    gate = Gate(far)
    # A file's first bytes say whether it is compressed.
    far.link.carry = lambda request: request.size > 100 and gate(request)
    assert sum(extent.num_records for extent in records.extents) == len(IDS)
    assert gate.was_filled


@pytest.mark.parametrize("write", [test_shards.tfrecord, test_shards.array_record])
def test_counted_shards_are_fetched_ahead(far, monkeypatch, write):
    monkeypatch.setattr(counted_shard, "_PART_BYTES", 20_000)
    kind, size = write(far.folder / "shard"), (far.folder / "shard").stat().st_size
    shard = kind(resolve("shard", far), size, len(test_shards.RECORDS), 0)
    decoder = with_raw_records(NoColumns(), "raw")
    source = Source.of(CountedRecords("shard", "records", [shard], decoder))
    shard.read(0)  # An index must arrive before any rows can be asked for.
    for _ in range(2):  # By then, it is known where each part starts.
        gate = Gate(far, 10)
        found = [raw for batch in source.scan() for (raw,) in batch["raw"].to_pylist()]
        assert found == test_shards.RECORDS and gate.was_filled


def test_a_copy_fetches_ahead(far, tmp_path):
    source, _ = opened(far)
    gate = Gate(far)
    tl.write_batches(tmp_path / "copy", source)
    assert gate.was_filled and epoch(tl.open_dataset(tmp_path / "copy")) == IDS
    assert_each_once(far)


def test_packing_fetches_ahead(far):
    tokens = pa.table({"tokens": [[n] * 50 for n in IDS]})
    tl.write_batches(far.folder / "data", tokens, rows_per_shard=samples.ROWS)
    packed = tl.open_dataset("data", filesystem=far).pack("tokens", length=100)
    assert len(packed) == len(IDS) // 2
    gate = Gate(far)
    batches = tl.Loader(packed, 50, framework="numpy")
    assert np.concatenate([batch["tokens"] for batch in batches]).ravel()[::50].tolist() == IDS
    assert gate.was_filled


@pytest.mark.parametrize("shuffle", [False, True])
def test_encoded_images_are_fetched_ahead(far, shuffle):
    image = pytest.importorskip("PIL.Image", reason="needs Pillow")
    files = []
    for shade in range(200):
        image.new("L", (2, 2), shade).save(sink := io.BytesIO(), "PNG")
        files.append(sink.getvalue())
    tl.write_batches(far.folder / "data", pa.table({"id": files}), rows_per_shard=5)
    source = tl.open_dataset("data", filesystem=far, decode={"id": {"size": (1, 1), "channels": 1}})
    gate = Gate(far, free=samples.shard_paths(far)[:1])
    assert sorted(epoch(source, shuffle=shuffle)) == list(range(200)) and gate.was_filled


def test_large_rows_are_fetched_ahead_for_each_stretch(far, monkeypatch):
    monkeypatch.setattr(stream, "LARGE_ROW_BYTES", 1)
    monkeypatch.setattr(stream, "HELD_BYTES", 16_000)
    source, local = opened(far)
    assert type(stream.open_stream(source._source, Order(50, True))) is stream._LargeRowStream
    gate = Gate(far)
    assert epoch(source, shuffle=True, seed=1) == epoch(local, shuffle=True, seed=1)
    assert gate.was_filled


@pytest.mark.parametrize("kind", ["parquet", "foreign"])
def test_beam_fetches_ahead(far, kind):
    beam = pytest.importorskip("apache_beam")
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner
    from apache_beam.testing.util import assert_that, equal_to

    source, _ = opened(far, kind)
    gate = Gate(far)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        ids = pipeline | source.BeamSource() | beam.FlatMap(lambda batch: ids_of([batch]))
        assert_that(
            ids | beam.CombineGlobally(beam.combiners.ToListCombineFn()) | beam.Map(sorted),
            equal_to([IDS]),
        )
    assert gate.was_filled
    assert_each_once(far, kind)


def test_a_file_that_is_read_in_order_is_fetched_ahead(far, monkeypatch):
    monkeypatch.setattr(remote_files, "STEP_BYTES", 1000)
    data = np.random.default_rng(0).bytes(100_500)
    (far.folder / "file").write_bytes(data)
    with resolve("file", far).open_input() as file:
        found = [file.read(700) for _ in range(30)]
        later = lambda request: request.start > 40_000 and gate(request)  # noqa: E731
        gate, far.link.carry = Gate(far, 2), later
        found += [file.read(700) for _ in range(120)]
    assert b"".join(found) == data and gate.was_filled
    assert sum(min(each.size, len(data) - each.start) for each in gets(far)) == len(data)


def test_what_is_held_ahead_stays_within_the_budget(far, monkeypatch):
    source, _ = opened(far)
    (size,) = {fetch.size for fetch in source._source.fetches(1)}
    monkeypatch.setattr(ahead, "AHEAD_BYTES", int(5.5 * size))
    fetches = {index: source._source.fetches(index) for index in range(samples.FILES)}
    fetching = ahead.ReadAhead(lambda want: fetches[want.fragment])
    fetching.expect(map(ahead.Want, fetches))
    for done in range(1, 20):
        with fetching.reading(done - 1):
            pass
        for entry in list(fetching._entries.values()):
            entry.planning.result()
        started = [f for index in fetches for f in fetches[index] if index >= done and f.is_started]
        assert 4 * size <= sum(fetch.size for fetch in started) <= ahead.AHEAD_BYTES


def test_nothing_is_fetched_past_the_last_epoch_or_for_other_workers(far):
    source, _ = opened(far, "foreign")
    assert epoch(source, num_epochs=2, shard=(0, 2)) == 2 * IDS[:2000]
    assert {each.path for each in far.link.requests} == {"data/0.parquet"}
    assert sum(is_for_rows(far, each) for each in far.link.requests) == 2 * 20


def test_14_scattered_columns_take_three_requests_a_row_group(far):
    clicks = workloads.make("clicks", 8000)
    dense = {name: value for name, value in clicks.items() if isinstance(value, np.ndarray)}
    dense |= {f"wide{n}": np.sin(np.arange(8000.0) + n) for n in range(28)}
    table = pa.table({name: dense[name] for name in np.random.default_rng(0).permutation([*dense])})
    tl.write_batches(far.folder / "ours", table)
    pq.write_table(table, far.folder / "theirs.parquet")
    columns = table.column_names[::5]
    assert len(columns) == 14
    for path in ("ours", "theirs.parquet"):
        source = tl.open_dataset(path, columns, filesystem=far)._source
        far.link.clear()
        assert pa.Table.from_batches(source.scan()).columns == table.select(columns).columns
        assert sum(is_for_rows(far, each) for each in gets(far)) == 3 * len(source.fragments)


@pytest.mark.parametrize("first", range(3))
def test_every_third_column_of_the_clicks_workload_takes_three_requests(far, first):
    kinds = {workloads.Ragged: lambda c: tl.RaggedArray(c.values, c.row_splits)}
    kinds[workloads.Sparse] = lambda column: tl.SparseArray(*column)
    clicks = workloads.make("clicks", 20_000)
    batch = {name: kinds.get(type(each), np.asarray)(each) for name, each in clicks.items()}
    tl.write_batches(far.folder / "data", [batch])
    names = list(clicks)[first::3][-14:]
    source = tl.open_dataset("data", names, filesystem=far)
    assert len(names) == 14
    assert pa.table(source) == pa.table(tl.open_dataset(far.folder / "data", names))
    requests = sum(is_for_rows(far, each) for each in gets(far))
    assert 0 < requests <= 3 * len(source._source.fragments)


def test_the_narrowest_gaps_are_read_across():
    def scaled(*ranges):
        return [(start << 17, stop << 17) for start, stop in ranges]

    assert merged([]) == []
    assert merged([(10, 20), (0, 5), (12, 14)]) == [(0, 20)]
    wanted = scaled((0, 1), (2, 3), (9, 10), (12, 13), (20, 21))
    assert merged(wanted) == scaled((0, 3), (9, 13), (20, 21))
    far_apart = scaled((0, 1), (100, 101), (200, 201), (300, 301))
    assert merged(far_apart) == far_apart


def test_one_row_of_3_kb_fetches_under_300_kb(far):
    batch = workloads.make("embeddings", 3000)
    tl.write_batches(far.folder / "data", [batch])
    source = tl.open_dataset("data", filesystem=far)
    np.testing.assert_array_equal(source[1700]["vector"], batch["vector"][1700])
    assert far.link.fetched_bytes < 300_000
    far.link.clear()
    np.testing.assert_array_equal(source[40]["vector"], batch["vector"][40])
    assert far.link.requests == gets(far) and far.link.fetched_bytes < 100_000


@pytest.mark.parametrize("kind", ["parquet", "foreign", "csv"])
def test_failures_in_mid_epoch_lose_and_double_no_row(far, kind):
    source, local = opened(far, kind)
    failed = set()

    def fail_at_first(request):
        if request not in failed:
            failed.add(request)
            raise (ConnectionResetError if len(failed) % 2 else RuntimeError)("lost")

    far.link.carry = fail_at_first
    assert epoch(source, shuffle=True, seed=1) == epoch(local, shuffle=True, seed=1)
    assert len(failed) > samples.FILES


def test_a_lasting_failure_is_raised_at_its_row_and_a_resumed_loader_goes_on(far):
    source, _ = opened(far)
    broken = samples.shard_paths(far)[20]

    def fail(request):
        if request.path == broken:
            raise TimeoutError("no answer")

    far.link.carry, found = fail, []
    loader = tl.Loader(source, 2000, framework="numpy")
    with pytest.raises(StorageError, match=f"Cannot read {broken}: no answer") as caught:
        for batch in loader:
            found += ids_of([batch])
    assert type(caught.value) is StorageError
    far.link.carry = lambda request: None
    resumed = tl.Loader(source, 2000, framework="numpy")
    resumed.load_state_dict(loader.state_dict())
    assert found + ids_of(resumed) == IDS


def test_a_shard_that_is_gone_or_damaged_says_so(far):
    source, _ = opened(far)
    assert epoch(source) == IDS
    path = far.folder / samples.shard_paths(far)[3]
    sound = path.read_bytes()
    path.write_bytes(sound[:100] + b"damage" + sound[106:])
    with pytest.raises(CorruptionError, match=path.name):
        epoch(source)
    path.write_bytes(sound)
    assert epoch(source) == IDS
    path.unlink()
    with pytest.raises(NotFoundError, match=f"{path.name} is missing"):
        epoch(source)


def test_another_writers_file_that_changes_is_refused(far, monkeypatch):
    source, _ = opened(far, "foreign")
    path = far.folder / "data/1.parquet"
    with resolve("data/1.parquet", far).open_input() as file:
        pq.write_table(samples.table(IDS[::-1]), sink := pa.BufferOutputStream())
        samples.replace(path, sink.getvalue().to_pybytes())
        monkeypatch.setattr(files, "TRUSTED_SECONDS", 0)
        with pytest.raises(StorageError, match="1.parquet has changed since it was opened"):
            file.read(10)
    with pytest.raises(DataError, match="1.parquet.*changed since it was opened"):
        epoch(source)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_and_a_pickled_copy_read_while_requests_hang(far):
    source, _ = opened(far)
    parent, hanging, release = os.getpid(), threading.Event(), threading.Event()

    def hang(request):
        if os.getpid() == parent:
            hanging.set()
            release.wait(samples.PATIENCE_SECONDS)

    assert ids_of([source.take([0]).to_pydict()]) == [0]  # The kernels are loaded.
    far.link.carry = hang
    fetching = ahead.ReadAhead(lambda want: source._source.fetches(want.fragment))
    fetching.expect(map(ahead.Want, range(1, 9)))
    try:
        assert hanging.wait(samples.PATIENCE_SECONDS)
        if not (child := os.fork()):
            try:
                os._exit(epoch(source) != IDS or epoch(pickle.loads(pickle.dumps(source))) != IDS)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
    finally:
        release.set()


_INTERRUPTED = """
import os, signal, sys, threading
import tfxio_lite as tl
from benchmarks.far_store import FarStore
from tfxio_lite.backends import exit_gate
from tfxio_lite.storage.filesystems.fetching import jobs

signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
jobs._EXIT_SECONDS = exit_gate._DRAIN_SECONDS = 0.1
store, hanging = FarStore(sys.argv[1]), threading.Event()

def carry(request):
    if "part-000012" in request.path:
        hanging.set()
        threading.Event().wait()

store.link.carry = carry
for batch in tl.open_dataset("data", filesystem=store)._source.scan():
    hanging.wait()
    signal.raise_signal(signal.SIGINT)
"""


def test_a_request_that_never_ends_keeps_no_process_from_ending(far):
    opened(far)
    command = [sys.executable, "-c", _INTERRUPTED, far.folder]
    root = os.path.dirname(os.path.dirname(workloads.__file__))
    ended = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=200)
    assert ended.stderr.endswith("KeyboardInterrupt\n")
