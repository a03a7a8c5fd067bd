"""`map`, beside a plain Python model."""

import datetime
import math
import pickle
import threading
import time

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.loader.sources import decoded_rows, source_with
from tests.tfxio.contract import SourceContract, beam_batches, in_order
from tfxio_lite.errors import ArgumentError, DataError, UnknownNameError
from tfxio_lite.sources.source import Source, source_of
from tfxio_lite.tfxio.base import OpenSource
from tfxio_lite.views.long_rows import WithoutLongRows
from tfxio_lite.views.mapping import columns, view

both_ways = pytest.mark.parametrize("per_example", [False, True])


def specs_of(source):
    return {name: layout.spec for name, layout in source_of(source).layouts.items()}


def values_of(source):
    """Return each tensor as nested lists."""
    (batch,) = tl.Loader(source, len(source), framework="numpy")
    return {
        name: value.to_list() if isinstance(value, tl.RaggedArray) else value.tolist()
        for name, value in batch.items()
    }


def small_source():
    return source_with([2, 3, 2], text=[f"word {'x ' * n}" for n in range(7)])


class TestBatched(SourceContract):
    @pytest.fixture
    def source(self):
        factor = 3
        return small_source().map(
            lambda batch: {"y": batch["id"] * factor, "z": [[*range(n)] for n in batch["id"]]}
        )


class TestPerExample(SourceContract):
    @pytest.fixture
    def source(self):
        split = small_source().map(
            lambda row: {**row, "words": row["text"].split()}, per_example=True, drop=["text"]
        )
        return split.map(lambda row: {"id": len(row["words"]) / 2}, per_example=True)


# Each step is a function of an example, the same one of a batch, and what it drops.
STEPS = [
    (lambda r: {"id": r["id"] * 2 + 1}, lambda b: {"id": b["id"] * 2 + 1}, []),
    (lambda r: {**r, "n": len(r["xs"])}, lambda b: {**b, "n": np.diff(b["xs"].row_splits)}, []),
    (
        lambda r: {"xs": [x + 1 for x in r["xs"]]},
        lambda b: {"xs": b["xs"]._replace(values=b["xs"].values + 1)},
        [],
    ),
    (
        lambda r: {"xs": [*r["xs"][::2], r["id"]], "spare": object()},
        lambda b: {
            "xs": [[*xs[::2], n] for xs, n in zip(b["xs"].to_list(), b["id"], strict=True)],
            "spare": object(),
        },
        ["spare"],
    ),
    (
        lambda r: {"deep": [r["xs"], [r["id"]]]},
        lambda b: {"deep": [[xs, [n]] for xs, n in zip(b["xs"].to_list(), b["id"], strict=True)]},
        [],
    ),
]


@pytest.mark.parametrize("seed", range(25))
def test_random_chains_give_the_models_rows(seed, monkeypatch):
    monkeypatch.setattr(columns, "_CALL_ROWS", 7)
    rng = np.random.default_rng(seed)
    sizes = [3, *rng.integers(0, 50, 4).tolist()]
    lists = [rng.integers(0, 99, rng.integers(0, 5)).tolist() for _ in range(sum(sizes))]
    source = source_with(sizes, xs=pa.array(lists, pa.list_(pa.int64())))
    rows = [{"id": n, "xs": xs} for n, xs in enumerate(lists)]
    for step in rng.integers(0, len(STEPS), 4):
        of_example, of_batch, drop = STEPS[step]
        per_example = bool(rng.integers(2))
        function = of_example if per_example else of_batch
        source = source.map(function, per_example=per_example, drop=drop)
        rows = [{k: v for k, v in (row | of_example(row)).items() if k not in drop} for row in rows]
    assert values_of(source) == {name: [row[name] for row in rows] for name in rows[0]}


@both_ways
def test_what_comes_back_untouched_keeps_its_column(per_example):
    table = pa.table(
        {
            "when": [datetime.datetime(2020, 1, 1), datetime.datetime(2021, 1, 1)],
            "maybe": pa.array([None, 1], pa.int8()),
            "score": pa.array([math.nan, 0.1], pa.float32()),
            "vector": pa.array([[math.nan, 2], [3, 4]], pa.list_(pa.float32(), 2)),
            "turns": [[{"role": "user"}], []],
            "text": ["a", "b"],
        }
    )
    source = tl.open_dataset(table)
    mapped = source.map(lambda rows: {**rows, "copy": rows["score"]}, per_example=per_example)
    assert specs_of(mapped).items() > specs_of(source).items()
    assert repr(in_order(mapped).drop_columns("copy").to_pylist()) == repr(table.to_pylist())
    assert mapped.ArrowSchema().types[:-1] == table.schema.types


@both_ways
def test_a_change_that_the_first_rows_do_not_show_is_kept(per_example):
    def clip_batch(batch):
        np.minimum(batch["id"], 150, out=batch["id"])
        batch["xs"].values[batch["xs"].values > 150] = 0
        return batch

    def clip_example(row):
        if row["id"] > 150:
            row["xs"][0] = 0
            return {"id": 150, "xs": row["xs"]}
        return row

    source = source_with([120, 80], xs=[[n] for n in range(200)])
    mapped = source.map(clip_example if per_example else clip_batch, per_example=per_example)
    assert in_order(mapped).to_pylist() == [
        {"id": min(n, 150), "xs": [n * (n <= 150)]} for n in range(200)
    ]
    assert values_of(source)["id"] == [*range(200)]


def test_a_key_that_only_some_examples_return():
    def relabel(row):
        return {"id": -1, "was": row["id"]} if row["id"] == 1 else {}

    mapped = source_with([2, 2]).map(relabel, per_example=True)
    assert in_order(mapped).to_pydict() == {
        "id": [[0], [-1], [2], [3]],
        "was": [None, [1], None, None],
    }


def test_sparse_and_nested_tensors(tmp_path):
    rows = [{"tags": [*range(n)], "user": {"age": n, "city": "x"}} for n in range(120)]
    user = {"age": tl.DenseSpec([None], "int8"), "city": tl.DenseSpec([None], "string")}
    tl.write_examples(
        tmp_path / "d", rows, {"tags": tl.SparseSpec([None, None], "int64"), "user": user}
    )
    source = tl.open_dataset(tmp_path / "d")

    def change(batch):
        tags = batch["tags"]
        return {"tags": tags._replace(values=-tags.values), "more": {"age": batch["user"]["age"]}}

    mapped = source.map(change, drop=["user/city"])
    assert specs_of(mapped)["tags"] == specs_of(source)["tags"]
    assert mapped.take([2, 119]).to_pylist()[0] == {
        "tags": [0, -1],
        "user/age": [2],
        "more/age": [2],
    }


@pytest.mark.parametrize("holder", [pa.array, lambda rows: np.array(rows, object)])
def test_other_holders_of_lists(holder):
    mapped = source_with([3, 1]).map(lambda b: {"y": holder([[7] * n for n in b["id"].tolist()])})
    assert values_of(mapped)["y"] == [[7] * n for n in range(4)]


def test_a_dict_replaces_a_whole_struct():
    source = tl.open_dataset(pa.table({"user": [{"age": 3, "city": "x"}]}))
    mapped = source.map(lambda row: {"user": {"age": row["user"]["age"] + 1}}, per_example=True)
    assert mapped[0] == {"user": {"age": 4}}


def test_zipped_sources_are_keyed_by_position():
    zipped = tl.zip_sources(source_with([3]), source_with([3], first_id=10))
    mapped = zipped.map(lambda batch: {"sum": batch[0]["id"] + batch[1]["id"]}, drop=["0", "1"])
    assert values_of(mapped) == {"sum": [10, 12, 14]}


def test_the_batch_acts_as_a_dict():
    def check(look_up):
        def function(batch):
            assert isinstance(batch, dict)
            return {"y": look_up(batch)}

        assert values_of(source_with([3]).map(function))["y"] == [0, 1, 2]

    check(lambda batch: dict(batch)["id"])
    check(lambda batch: (batch | {})["id"])
    check(lambda batch: ({} | batch)["id"])
    check(lambda batch: batch.copy()["id"])
    check(lambda batch: pickle.loads(pickle.dumps(batch))["id"])
    check(lambda batch: batch.get("id"))
    check(lambda batch: batch.pop("id"))
    check(lambda batch: batch.popitem()[1])
    check(lambda batch: batch.setdefault("id", 0))
    check(lambda batch: next(iter(batch.values())))
    check(lambda batch: next(iter(batch.items()))[1])


@both_ways
def test_a_refilled_buffer_is_copied(per_example):
    buffer = np.zeros(8, np.int64)

    def refill(rows):
        out = buffer[: np.size(rows["id"])]
        out[:] = rows["id"]
        return {"y": out}

    mapped = source_with([4, 4]).map(refill, per_example=per_example)
    assert np.ravel(values_of(mapped)["y"]).tolist() == [*range(8)]


def test_it_is_lazy_and_is_not_called_for_other_columns():
    source, calls = source_with([150, 150]), []

    def double(batch):
        calls.append(len(batch["id"]))
        return {"y": batch["id"] * 2}

    declared = source.map(double, type_specs={"y": tl.DenseSpec([None], "int16")})
    assert (len(declared), calls, decoded_rows(source)) == (300, [], 0)
    assert specs_of(declared)["y"].dtype == np.int16
    in_order(source.map(double).Project(["id"]))
    assert calls == [100]


def test_inference_looks_past_empty_lists():
    source = source_with([200])
    mapped = source.map(lambda row: {"y": [0.5] * (row["id"] // 150)}, per_example=True)
    assert specs_of(mapped)["y"] == tl.RaggedSpec([None, None], "float64")


def test_inference_does_not_count_a_filter():
    source = source_with([60] * 10, xs=[[1]] * 600)
    short = WithoutLongRows(source_of(source), {"xs": 1})
    OpenSource(Source.of(short)).map(lambda batch: {"y": batch["id"]})
    assert decoded_rows(source) == 120


def test_text_and_missing_scalars_keep_their_meaning():
    def first(row):
        return {"loud": row["text"].upper(), "raw": row["text"].encode(), "n": row["id"] or None}

    mapped = source_with([2], text=["é", "b"]).map(first, per_example=True, drop=["id"])
    mapped = mapped.map(
        lambda batch: {"text": batch["text"] + b"!", "new": ["x"] * len(batch["raw"])}
    )
    assert mapped[0] == {"text": "é!", "loud": "É", "raw": "é".encode(), "n": None, "new": "x"}
    assert mapped[1]["n"].shape == ()


def test_an_empty_source():
    empty = source_with([0])
    assert specs_of(empty.map(lambda batch: {"y": batch["id"] / 2}))["y"].dtype == np.float64
    with pytest.raises(ArgumentError, match="no rows .* type_specs"):
        empty.map(lambda row: {"y": 1}, per_example=True)


def test_large_results_get_smaller_fragments(monkeypatch):
    monkeypatch.setattr(view, "_MOST_ADDED_BYTES", 3 * 800)
    mapped = source_with([7]).map(lambda batch: {"y": batch["id"][:, None] * np.ones(100)})
    assert [fragment.num_rows for fragment in source_of(mapped).fragments] == [3, 3, 1]
    assert [row[0] for row in values_of(mapped)["y"]] == [*range(7)]


@both_ways
@pytest.mark.parametrize("bad", [7, 163])
def test_an_error_names_the_function_and_the_row(per_example, bad):
    def picky(rows):
        if np.any(rows["id"] == bad):
            raise LookupError("not this one")
        return {"y": rows["id"]}

    place = "file0, row 7" if bad == 7 else "file1, row 43"
    with pytest.raises(DataError, match=f"{place}: .*'picky' raised LookupError: not this") as info:
        values_of(source_with([120, 80]).map(picky, per_example=per_example))
    assert isinstance(info.value.__cause__, LookupError)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b: {"y": b["id"][1:]}, r"<lambda> \(test_map.py, line \d+\) returned 99 rows for"),
        (lambda b: {"y": b["id"][:100]}, "returned 100 rows for the 120"),
        (lambda b: {"id": b["id"][b["id"] < 150] + 0}, "file1.* returned 30 rows for the 80"),
        (lambda b: None, "returned None. Return a dict"),
        (lambda b: {"y": 1}, "tensor 'y'.*<lambda>.* scalar"),
        (lambda b: {"y": iter(b["id"])}, "tensor 'y'.*<lambda>.* not a tensor"),
        (lambda b: {"y": b["nope"]}, "KeyError.*the batch has id"),
        (lambda b: {"y": np.zeros((len(b["id"]),) * 2)}, "tensor 'y'.*<lambda>.*type_specs"),
        (lambda b: {"y": b["id"]} if b["id"][0] == 0 else {}, "file1, tensor 'y'.*missing"),
        (lambda b: {"y": b["id"]} if b["id"][0] else {"x": b["id"]}, "tensor 'y'.*no spec"),
        (lambda b: {"y": [n if n != 130 else 0.5 for n in b["id"]]}, "file1, tensor 'y', row 10"),
    ],
)
def test_bad_results(function, message):
    with pytest.raises(DataError, match=message):
        values_of(source_with([120, 80]).map(function))


def test_bad_arguments():
    source = small_source()
    with pytest.raises(UnknownNameError, match="Did you mean 'text'"):
        source.map(dict, drop=["txet"])
    with pytest.raises(ArgumentError, match="no columns"):
        source.map(dict, drop=["id", "text"])
    with pytest.raises(ArgumentError, match="Expected a function"):
        source.map("text")


def test_calls_take_turns():
    running = []

    def alone(batch):
        running.append(1)
        time.sleep(0)
        together = len(running)
        running.pop()
        return {"y": np.full(len(batch["id"]), together)}

    assert set(values_of(source_with([1] * 200).map(alone))["y"]) == {1}


def test_a_function_that_cannot_be_pickled_names_the_remedy():
    lock = threading.Lock()
    mapped = source_with([2]).map(lambda batch: {"y": batch["id"] + lock.locked()})
    assert values_of(mapped)["y"] == [0, 1]
    with pytest.raises(ArgumentError, match="<lambda>.* cannot be sent .* top level of a module"):
        pickle.dumps(mapped)


def test_an_error_on_beam_names_the_row(tmp_path):
    mapped = source_with([120, 80]).map(lambda row: {"y": 1 / (row["id"] - 130)}, per_example=True)
    with pytest.raises(Exception, match="file1, row 10: the function <lambda>"):
        beam_batches(mapped.BeamSource(), tmp_path / "out")


@pytest.mark.slow
def test_closures_reach_spawned_workers():
    torch, factor = pytest.importorskip("torch", reason="PyTorch is not installed"), 3
    mapped = source_with([5, 5]).map(lambda row: {"y": [row["id"] * factor] * 2}, per_example=True)
    loader = tl.Loader(mapped.pack("y", 4), 1, framework="torch")
    batches = torch.utils.data.DataLoader(
        loader, batch_size=None, num_workers=2, multiprocessing_context="spawn"
    )
    tokens = sorted(token for batch in batches for token in batch["y"].ravel().tolist())
    assert tokens == [n * factor for n in range(10) for _ in range(2)]


def test_a_change_that_only_later_rows_get_is_not_lost():
    source = tl.open_dataset(pa.table({"x": range(200)}))
    clipped = source.map(lambda row: {"x": 150} if row["x"] > 150 else {}, per_example=True)
    assert clipped[150] == {"x": 150}
    with pytest.raises(DataError, match=r"'x'.*type_specs"):
        clipped[199]


def test_a_declared_column_has_its_late_changes_when_read_alone():
    def clip(row):
        return {"y": 1} | ({"x": 150} if row["x"] > 150 else {})

    source = tl.open_dataset(pa.table({"x": range(200)}))
    specs = dict.fromkeys("xy", tl.DenseSpec([None], "int64"))
    declared = source.map(clip, per_example=True, type_specs=specs)
    always = source.map(lambda row: {"x": row["x"]} | clip(row), per_example=True)
    for clipped in (declared, always):
        assert [clipped.Project(["x"])[row]["x"] for row in (7, 199)] == [7, 150]


def test_a_state_tells_apart_what_the_function_is_given():
    source = tl.open_dataset(pa.table({"x": [1, 2], "y": [3, 4]}))
    one, both = (
        tl.Loader(part.map(lambda batch: {"total": sum(batch.values())}), 1, framework="numpy")
        for part in (source.Project(["x"]), source)
    )
    with pytest.raises(ArgumentError, match="other data"):
        both.load_state_dict(one.state_dict())
