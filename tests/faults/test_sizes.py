"""Past a limit, refusal is quick and clear. Large datasets within the limits work."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tests.faults.test_crashes import run_python
from tests.writing.datasets import FORMATS, read_tensors, write_ids
from tfxio_lite import limits
from tfxio_lite.errors import LimitError
from tfxio_lite.storage.documents import manifest

each_format = pytest.mark.parametrize("format", FORMATS)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

UNDER_A_CAP = """
import resource, sys
import tfxio_lite as tl

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        tl.open_dataset(path).take([0])
    except tl.Error as error:
        print(error)
"""


@on_linux
def test_huge_claims_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    (tmp_path / "data").mkdir()
    with (tmp_path / "data/_manifest.json").open("wb") as file:
        file.truncate(1 << 36)  # A hole, which takes no space.
    (tmp_path / "f.parquet").write_bytes(b"PAR1" + bytes(99) + b"\xff\xff\xff\xffPAR1")
    (tmp_path / "f.arrow").write_bytes(b"\xff\xff\xff\xff\xf8\xff\xff\x7f" + bytes(99))
    paths = [tmp_path / name for name in ("data", "f.parquet", "f.arrow")]
    messages = run_python("-c", UNDER_A_CAP, *paths).splitlines()
    assert all(m.startswith(str(path)) for m, path in zip(messages, paths, strict=True))
    assert "past the limit" in messages[0]


def test_a_manifest_that_could_not_be_read_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_SHARD_LIST_BYTES", 3000)
    with pytest.raises(LimitError, match="Write larger shards"):
        write_ids(tmp_path / "data", range(20), rows_per_shard=1)
    assert not list(tmp_path.iterdir())


def test_a_cell_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELL_BYTES", 1000)
    with pytest.raises(LimitError, match="tensor 'x', row 3: .*Split it"):
        tl.write_batches(tmp_path, [{"x": [b"a", b"b"]}, {"x": [b"c", b"d" * 1000]}])


@each_format
def test_nesting_up_to_the_limit(tmp_path, format):
    cell = 1
    for _ in range(limits.MAX_NESTING - 1):
        cell = [cell]
    tl.write_batches(tmp_path, pa.table({"x": [cell]}), format=format)
    assert read_tensors(tmp_path)["x"].to_list() == [cell]
    with pytest.raises(LimitError, match="nested more than"):
        tl.write_batches(tmp_path, pa.table({"x": [[[cell]]]}), mode="overwrite", format=format)


@each_format
@pytest.mark.parametrize(
    "count", [100, pytest.param(2000, marks=[pytest.mark.slow, pytest.mark.promise])]
)
def test_many_columns(tmp_path, format, count):
    columns = {f"c{n}": np.arange(50) + n for n in range(count)}
    tl.write_batches(tmp_path, [columns] * 2, format=format)
    tensors = read_tensors(tmp_path)
    assert all(np.array_equal(tensors[name], np.tile(columns[name], 2)) for name in columns)


MANY_SHARDS = """
import resource, sys
import numpy as np
import tfxio_lite as tl

folder, shards, files = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
for format in ("parquet", "arrow"):
    rows = {"x": np.arange(shards)}
    tl.write_batches(folder, rows, mode="overwrite", rows_per_shard=1, format=format)
    assert tl.verify(folder).shards == shards
    batches = list(tl.Loader(tl.open_dataset(folder), 1, shuffle=True, framework="arrow"))
    assert sorted(batch["x"][0][0].as_py() for batch in batches) == list(range(shards))
"""


@on_linux
@pytest.mark.parametrize(
    ("shards", "files"),
    [(100, 32), pytest.param(10_000, 256, marks=[pytest.mark.slow, pytest.mark.promise])],
)
@pytest.mark.timeout(900)
def test_more_shards_than_open_files(tmp_path, shards, files):
    run_python("-c", MANY_SHARDS, tmp_path, str(shards), str(files))
    assert tl.verify(tmp_path).shards == shards


@pytest.mark.slow
@pytest.mark.promise
@pytest.mark.parametrize("writer", [*FORMATS, "pyarrow"])
def test_a_column_of_more_than_2_gib_of_strings(tmp_path, writer):
    rng = np.random.default_rng(0)
    part = pa.record_batch({"text": [rng.bytes(1 << 19).hex() for _ in range(100)]})
    table = pa.Table.from_batches([part] * 22)
    assert table.nbytes > 2 << 30
    if writer == "pyarrow":
        options = {"use_dictionary": False, "compression": None, "write_batch_size": 8}
        pq.write_table(table, tmp_path / "one_row_group.parquet", **options)
    else:
        tl.write_batches(tmp_path, table, format=writer)
    loader = tl.Loader(tl.open_dataset(tmp_path), batch_size=100, framework="arrow")
    assert [batch["text"] == part["text"].cast(batch["text"].type) for batch in loader] == [
        True
    ] * 22
    for file in tmp_path.iterdir():
        file.unlink()


PEAK_MEMORY = """
import resource, sys
import numpy as np
import tfxio_lite as tl

rng = np.random.default_rng(0)
tl.write_examples(sys.argv[1], ({"x": rng.random(512)} for _ in range(int(sys.argv[2]))))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@on_linux
@pytest.mark.slow
@pytest.mark.promise
def test_a_writers_memory_does_not_grow_with_its_input(tmp_path):
    small, large = (
        int(run_python("-c", PEAK_MEMORY, tmp_path / n, n)) for n in ("30000", "300000")
    )
    assert large < 1.25 * small
