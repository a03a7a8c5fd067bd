# ruff: noqa: F811
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.s3_server import s3, s3_server  # noqa: F401
from tests.writing.datasets import SPECS, examples, read_ids, read_table, write_ids
from tfxio_lite.errors import AlreadyExistsError, CorruptionError, NotFoundError, StorageError
from tfxio_lite.formats.parquet.format import ParquetFormat
from tfxio_lite.storage import staging
from tfxio_lite.storage.filesystems import locks, resolve
from tfxio_lite.writing.inputs.examples import example_batches
from tfxio_lite.writing.options import WriteOptions
from tfxio_lite.writing.plan import plan_write


@pytest.fixture(params=["pyarrow", "fsspec"])
def store(request, s3):
    """A dataset's path, and the keyword that reaches it."""
    return f"s3://{s3.name}/my data", {"filesystem": getattr(s3, request.param)()}


def without_retries(bucket):
    return pafs.S3FileSystem(
        access_key="testing",
        secret_key="testing",
        region="us-east-1",
        scheme="http",
        endpoint_override=bucket.server.address,
        retry_strategy=pafs.AwsStandardS3RetryStrategy(max_attempts=1),
    )


def test_write_append_overwrite_verify_and_read(s3, store):
    path, options = store
    write_ids(path, range(4), rows_per_shard=3, **options)
    with pytest.raises(AlreadyExistsError, match=path):
        write_ids(path, [1], **options)
    write_ids(s3.uri("my data"), [4], "append")  # Unknown to fsspec's cache of listings.
    assert read_ids(path, **options) == read_ids(f"{path}/*.parquet", **options) == list(range(5))
    assert tl.verify(path, **options)[:2] == (5, 3)
    parquet = pickle.loads(pickle.dumps(ParquetFormat(path, **options)))
    assert parquet.read(parquet.fragments[2], ["id"]).to_pydict() == {"id": [[4]]}
    write_ids(path, [7], "overwrite", format="arrow", **options)
    assert read_ids(s3.uri("my data")) == [7]
    manifest, shard = s3.keys()
    assert manifest == "my data/_manifest.json"
    assert not any(request.is_copy and "part-" in request.path for request in s3.server.requests)
    resolve(s3.uri(shard)).write_bytes(b"other")
    with pytest.raises(CorruptionError, match=f"s3://{s3.name}/{shard}"):
        tl.verify(path, **options)


@pytest.mark.parametrize("ours", [True, False])
def test_a_read_fetches_only_its_columns(s3, store, ours):
    path, options = store
    table = pa.table({name: np.random.default_rng(0).random(40_000) for name in "abcdefgh"})
    if ours:
        tl.write_batches(path, table, **options)
    else:
        key = f"{s3.name}/my data/f.parquet"
        pq.write_table(table, key, filesystem=s3.pyarrow(), use_dictionary=False)
    s3.server.requests.clear()
    assert (
        read_table(path, columns=["b", "c", "g"], format="parquet", **options).columns
        == table.select("bcg").columns
    )
    gets = [r for r in s3.server.requests if r.method == "GET" and r.path.endswith(".parquet")]
    ranges = [map(int, re.findall(r"\d+", request.range)) for request in gets]
    assert len(gets) <= 3  # The footer, two neighbours together, and one more column.
    assert sum(last - first for first, last in ranges) < table.nbytes * 3.5 / 8


def test_a_transient_503_is_survived(s3, store):
    path, options = store
    to_refuse = {(method, name) for method in ("PUT", "GET") for name in ("part-", "_mani")}

    def refuse_once(request):
        kind = (request.method, request.path.rpartition("/")[2][:5])
        is_first = kind in to_refuse
        to_refuse.discard(kind)
        return is_first

    s3.server.refuse = refuse_once
    write_ids(path, range(3), **options)
    assert read_ids(path, **options) == [0, 1, 2]
    assert not to_refuse


@pytest.mark.parametrize("name", ["part-", "_manifest"])
def test_a_lasting_503_changes_nothing(s3, name):
    path, options = f"{s3.name}/data", {"filesystem": without_retries(s3)}
    write_ids(path, [1], **options)
    before = s3.keys()
    s3.server.refuse = lambda request: request.method == "PUT" and name in request.path
    with pytest.raises(StorageError, match=f"Cannot write {path}/.*{name}"):
        write_ids(path, [2], "overwrite", **options)
    assert s3.keys() == before
    s3.server.refuse = lambda request: request.method == "GET" and "part-" in request.path
    with pytest.raises(StorageError, match="Cannot read .*part-") as caught:
        read_ids(path, **options)
    assert not isinstance(caught.value, CorruptionError)


def test_appends_from_several_writers_all_land(s3):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: write_ids(s3.uri("data"), [n], "append"), range(3)))
    assert sorted(read_ids(s3.uri("data"))) == [0, 1, 2]
    assert len(s3.keys()) == 4


def test_a_dead_writers_debris_is_unseen_and_cleared_in_time(s3, store, monkeypatch):
    path, options = store
    plan_write(path, options=WriteOptions(**options)).write_shards(
        example_batches(examples([1, 2]))
    )
    for pattern in (path, f"{path}/*.parquet"):
        with pytest.raises(NotFoundError):
            read_ids(pattern, **options)
    write_ids(path, [3], **options)
    assert read_ids(f"{path}/*.parquet", **options) == [3]
    assert len(s3.keys()) == 4
    resolve(s3.uri("my data/_commit-0123456789abcdef")).write_bytes(b"")
    monkeypatch.setattr(staging, "LEASE_SECONDS", -5)
    monkeypatch.setattr(locks, "CLAIM_SECONDS", 0)
    write_ids(path, [4], "overwrite", **options)
    assert len(s3.keys()) == 2


def test_workers_shards_are_committed_where_they_lie(s3):
    plan = plan_write(s3.uri("data"), tl.TensorsToRecordBatchConverter(SPECS).arrow_schema())
    attempts = [
        plan.write_shards(example_batches(examples([n]), plan.schema), number=n) for n in (0, 1, 1)
    ]
    plan.commit(attempts[0] + attempts[2])
    assert read_ids(s3.uri("data")) == [0, 1]
    assert s3.keys()[1:] == [f"data/{attempts[n][0].shard.name}" for n in (0, 2)]


def test_messages_show_no_secret(s3):
    with pytest.raises(NotFoundError) as caught:
        tl.open_dataset(s3.uri("gone"))
    assert str(caught.value).startswith(f"s3://{s3.name}/gone ")
    assert "testing" not in repr(tl.ParquetTFXIO(s3.uri("gone")))


def test_any_fsspec_filesystem_will_do(tmp_path):
    memory = pytest.importorskip("fsspec", reason="needs fsspec").filesystem("memory")
    path = f"memory://{tmp_path.name}/data"
    write_ids(path, [1], filesystem=memory)
    write_ids(path, [2], "append", filesystem=memory)
    assert read_ids(path, filesystem=memory) == [1, 2]
    assert len(memory.ls(path)) == 3
    memory.rm(path, recursive=True)
