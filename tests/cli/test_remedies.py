"""The errors that a newcomer meets first. Each test does what its error says."""

import importlib.util
import itertools
import pickle
import re
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.cli.main import main
from tfxio_lite.datasets.download import iter_archive

HAS_SQL = all(map(importlib.util.find_spec, ("duckdb", "sqlglot")))


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(*words):
    return pytest.raises(tl.Error, match=".*".join(map(re.escape, words)))


def source_of(**columns):
    return tl.open_dataset(pa.table(columns))


def values(source, name="x"):
    return next(iter(tl.Loader(source, 100, framework="numpy")))[name].tolist()


@pytest.mark.parametrize("order", [1, -1])
def test_sources_of_which_one_has_nulls(order):
    whole, gaps = source_of(x=[1, 1]), source_of(x=[None, 2])
    with refused("the same `defaults={'x': ...}`"):
        tl.concat_sources([whole, gaps][::order])
    filled = tl.open_dataset(gaps, defaults={"x": 0})
    expected = [1, 1, 0, 2] if order == 1 else [0, 2, 1, 1]
    for other in (whole, tl.open_dataset(whole, defaults={"x": 0})):
        assert values(tl.concat_sources([other, filled][::order])) == expected
    assert sorted(values(tl.mix_sources([whole, filled], stop="all_exhausted"))) == [0, 1, 1, 2]
    with refused("the same `defaults="):
        tl.concat_sources(filled, tl.open_dataset(gaps, defaults={"x": 9}))


def test_a_default_does_not_fill_the_nulls_of_another_source():
    vectors = source_of(x=pa.array([[1, 2], None], pa.list_(pa.int64(), 2)))
    filled = tl.open_dataset(vectors, defaults={"x": 0})
    with refused("the same `defaults="):
        tl.concat_sources(filled, vectors)
    assert values(tl.concat_sources(filled, filled)) == [[1, 2], [0, 0]] * 2


def test_sources_of_which_one_lacks_a_column():
    narrow, wide = source_of(x=[1]), source_of(y=[5], x=[2])
    with refused("absent", "`map`", "`columns=`") as caught:
        tl.concat_sources(narrow, wide)
    assert "defaults" not in str(caught.value)
    assert values(tl.concat_sources(narrow.map(lambda b: {"y": b["x"] * 0}), wide), "y") == [0, 5]
    assert values(tl.concat_sources(narrow, tl.open_dataset(wide, columns=["x"]))) == [1, 2]


def test_sources_whose_types_differ():
    with refused("`cast`"):
        tl.concat_sources(source_of(x=[1]), source_of(x=[0.5]))
    cast = source_of(x=[1]).cast({"x": "float64"})
    assert values(tl.concat_sources(cast, source_of(x=[0.5]))) == [1, 0.5]
    # A cast would join counts of different units.
    times = [source_of(x=[1], at=pa.array([1], pa.timestamp(unit))) for unit in ("s", "ms")]
    with refused("Store both with one type", "`columns=`"):
        tl.concat_sources(times)
    assert values(tl.concat_sources(tl.open_dataset(each, ["x"]) for each in times)) == [1, 1]


@pytest.mark.parametrize(("name", "mode"), [("a.tar", "w"), ("a.tar.gz", "w:gz")])
def test_a_webdataset_tar(name, mode):
    with tarfile.open(name, mode) as archive:
        for member in ("0.x", "0.cls", "1.x", "1.cls"):
            Path(member).write_text(member)
            archive.add(member)
    with refused("WebDataset", "tfxio_lite.datasets.download.iter_archive", "write_examples"):
        tl.open_dataset(name)
    members = ((*member.split("."), file.read()) for member, file in iter_archive(name))
    samples = itertools.groupby(members, lambda member: member[0])
    tl.write_examples("data", ({key: x for _, key, x in parts} for _, parts in samples))
    assert values(tl.open_dataset("data")) == [b"0.x", b"1.x"]


def test_numpy_files_pickles_and_rows():
    np.save("a.npy", [1, 2]), np.savez("a.npz", x=[3])
    with refused("{'x': numpy.load(path)}"):
        tl.open_dataset("a.npy")
    assert values(tl.open_dataset({"x": np.load("a.npy")})) == [1, 2]
    with refused("dict(numpy.load(path))"):
        tl.open_dataset("a.npz")
    with np.load("a.npz") as arrays:
        assert values(tl.open_dataset(dict(arrays))) == [3]
    Path("a.pkl").write_bytes(pickle.dumps([{"x": 1}]))
    with refused("a pickle"):
        tl.open_dataset("a.pkl")
    with refused("pyarrow.Table.from_pylist(rows)"):
        tl.open_dataset([{"x": 4}])
    assert values(tl.open_dataset(pa.Table.from_pylist([{"x": 4}]))) == [4]


def test_an_array_without_a_name():
    with refused("{'x': array}"):
        tl.open_dataset(np.arange(2))
    assert values(tl.open_dataset({"x": np.arange(2)})) == [0, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda row: {"x": len(row["s"])},
        lambda row: {"x": row["s"].count("a")},
        lambda row: {"x": 2 if row["s"] == "aa" else 1},
    ],
)
def test_a_function_of_one_row_that_is_given_a_batch(function):
    source = source_of(s=["aa", "a"])
    with refused("per_example=True"):
        values(source.map(function))
    assert values(source.map(function, per_example=True)) == [2, 1]


@pytest.mark.parametrize("merge_schema", [False, True])
def test_an_append_that_needs_another_dtype(merge_schema):
    tl.write_examples("data", [{"x": 1}])
    with refused('write_batches(path, open_dataset(path).cast({...}), mode="overwrite")'):
        tl.write_examples("data", [{"x": 1.5}], mode="append", merge_schema=merge_schema)
    tl.write_batches("data", tl.open_dataset("data").cast({"x": "float64"}), mode="overwrite")
    tl.write_examples("data", [{"x": 1.5}], mode="append", merge_schema=merge_schema)
    assert values(tl.open_dataset("data")) == [1, 1.5]


def test_a_dataset_with_the_name_of_a_file(recwarn):
    tl.write_examples("meant.csv", [{"x": 1}], format="parquet")
    assert not recwarn
    with pytest.warns(UserWarning, match="folder of shards.*tfxio-lite convert"):
        tl.write_batches("a.csv", source_of(x=[1]))
    with pytest.warns(UserWarning, match="folder of shards.*write_tfrecord"):
        tl.write_examples("a.tfrecord", [{"x": 1}])


def test_a_key_that_is_null():
    source, halves = source_of(x=[1, None]), {"a": 0.5, "b": 0.5}
    with refused("Filter such rows out", "`defaults=`"):
        len(source.split(halves, by="x")["a"])
    mended = source.filter(pc.field("x").is_valid()), tl.open_dataset(source, defaults={"x": 0})
    assert [sum(map(len, each.split(halves, by="x").values())) for each in mended] == [1, 2]


def test_mistaken_writes():
    with refused("give single examples to write_examples"):
        tl.write_batches("data", [{"x": 1}])
    with refused("Pass type_specs"):
        tl.write_examples("data", [{"x": []}])
    tl.write_examples("data", [{"x": []}], {"x": tl.RaggedSpec([None, None], "int64")})
    with refused('mode="append"'):
        tl.write_examples("data", [{"x": [1]}])
    with refused("a set", "Pass a list"):
        tl.write_examples("data", [{"x": {1}}], mode="append")
    with refused("merge_schema=True"):
        tl.write_examples("data", [{"x": [1], "y": [2]}], mode="append")
    tl.write_examples("data", [{"x": [1], "y": [2]}], mode="append", merge_schema=True)
    assert pa.table(tl.open_dataset("data"))["y"].to_pylist() == [None, [2]]


@pytest.fixture
def files():
    texts = {
        "a.csv": "x,y\n1,a\n",
        "b.csv": "x,z\n2,b\n",
        "bare.csv": "1,2\n3,4\n",
        "prose.txt": "Well, well, well.\nOh, no\nYes, yes\n",
        "kinds.jsonl": '{"x": 1}\n{"x": "a"}\n',
        "mixed/a.csv": "x,y\n1,a\n",
    }
    tables = {
        "mixed/b": [1],
        "drift/a": [1],
        "drift/b": ["a"],
        "parts/train": [1],
        "parts/test": [2],
    }
    for folder in ("mixed", "drift", "parts"):
        Path(folder).mkdir()
    for name, text in texts.items():
        Path(name).write_text(text)
    for name, column in tables.items():
        pq.write_table(pa.table({"x": column, "k": [0]}), f"{name}.parquet")
    tl.write_batches("data", tl.open_dataset("a.csv"))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("line", "advice", "added"),
    [
        ("head bare.csv", "--column-names A,B", "--column-names A,B"),
        ("head prose.txt", '--input-format "text"', '--input-format "text"'),
        ("stats kinds.jsonl", "--text-columns 'x'", "--text-columns 'x'"),
        ("head mixed", "--input-format", "--input-format csv"),
        ("head drift", "--columns", "--columns k"),
        ("schema parts", "--split 'train'", "--split 'train'"),
        ("convert a.csv data", '--mode "append"', '--mode "append"'),
        ("convert a.csv new --merge-schema", '--mode "append"', '--mode "append"'),
        ("convert a.csv new --compression xz", "--compression 'xz'", "--compression zstd"),
        ("convert a.csv new --rows-per-shard 0", "--rows-per-shard must", "--rows-per-shard 1"),
        ("convert a.csv new.xlsx", "--format parquet", "--format parquet --mode overwrite"),
        (
            "convert b.csv data --mode append",
            "--merge-schema",
            "--merge-schema --defaults y=a --defaults z=b",
        ),
    ],
)
def test_a_remedy_names_a_flag_that_works(capsys, line, advice, added):
    main(shlex.split(line))
    message = capsys.readouterr().err
    assert advice in message and not re.search(r"\w=", message)
    assert main(shlex.split(f"{line} {added}")) == 0
    assert not capsys.readouterr().err


@pytest.mark.usefixtures("files")
def test_other_remedies_of_the_command_line(capsys):
    assert main(["history", "a.csv"]) == 1 and "'tfxio-lite convert'" in capsys.readouterr().err
    assert main(["head", "prose.txt", "--input-format", "text", "--table", "-n", "1"]) == 0
    assert capsys.readouterr().out == "text\nWell, well, well.\n"
    if HAS_SQL:
        assert main(["query", "a.csv", 'FROM "a.csv"']) == 1
        assert "the table data" in capsys.readouterr().err


@pytest.mark.usefixtures("files")
def test_verify_names_flags_too(capsys):
    assert main(["verify", "data", "--split", "test"]) == 1
    message = capsys.readouterr().err
    assert "--split" in message and "split=" not in message
