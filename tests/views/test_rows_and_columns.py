"""Slices, filters, splits, renames, casts and repeating mixtures, against plain Python."""

import collections
import datetime
import decimal
import pickle
import random
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfxio_lite as tl
from tests.tfxio.contract import SourceContract
from tfxio_lite.errors import ArgumentError, DataError, LimitError, UnknownNameError
from tfxio_lite.formats.memory import MemoryFormat
from tfxio_lite.sources.source import Source
from tfxio_lite.tfxio.base import OpenSource

ROWS = [
    {
        "id": n,
        "user": n % 7,
        "name": f"n{n % 3}",
        "raw": b"r%d" % (n % 2),
        "age": None if n % 5 == 0 else n,
        "tokens": list(range(1, 2 + n % 4)),
    }
    for n in range(24)
]
HALVES = {"a": 0.5, "b": 0.5}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows") / "data"
    tl.write_examples(folder, ROWS, rows_per_shard=7)
    return tl.open_dataset(folder)


def table(**columns):
    return tl.open_dataset(pa.table(columns))


def plain(source):
    return [{k: v.tolist() if hasattr(v, "tolist") else v for k, v in x.items()} for x in source]


def ids(source):
    return [row["id"] for row in source]


def sql(text):
    pytest.importorskip("duckdb")
    return text


class Spy(MemoryFormat):
    def __init__(self, **columns):
        super().__init__(pa.table(columns), fragment_rows=5)
        self.reads = []

    def read(self, fragment, columns):
        self.reads.append(tuple(columns))
        return super().read(fragment, columns)

    def source(self):
        source = OpenSource(Source.of(self))
        self.reads.clear()
        return source


VIEWS = {
    "slice": lambda s: s[-3:2:-3],
    "filter": lambda s: s.filter(pc.field("age") > 15),
    "sql": lambda s: s.filter(sql("name = 'n1'")),
    "split": lambda s: s.split({"a": 0.25, "b": 0.75})["a"],
    "split by": lambda s: s.split(HALVES, by="id")["a"],
    "rename": lambda s: s.rename({"id": "user", "user": "id", "age": "years"}),
    "cast": lambda s: s.cast({"age": "int8", "raw": "text", "tokens": "float32"}),
    "repeat": lambda s: tl.mix_sources([s[:5], s[5:7]], stop="repeat"),
}


class TestContract(SourceContract):
    @pytest.fixture(params=VIEWS)
    def source(self, request, stored):
        return VIEWS[request.param](stored)


def next_id(batch):
    return {"id": batch["id"] + 1}


def random_step(rng, source, rows):
    """Return a view of the source, and its rows as plain Python makes them."""
    kind = rng.choice(["slice", "filter", "split", "rename", "cast", "map", "concat", "pickle"])
    if kind == "slice":
        bound = lambda: rng.choice([None, None, rng.randint(-30, 30)])  # noqa: E731
        part = slice(bound(), bound(), rng.choice([None, 1, 2, 3, 9, -1, -2]))
        return source[part], rows[part]
    if kind == "filter":
        limit = rng.randint(0, 12)
        kept = [row for row in rows if row["age"] is not None and row["age"] > limit]
        return source.filter(pc.field("age") > limit), kept
    if kind == "split":
        seed, fractions = rng.randint(0, 9), {"a": 0.8, "b": 0.2}
        users = {x["u"] for x in table(u=range(200)).split(fractions, "u", seed)["a"]}
        return source.split(fractions, "user", seed)["a"], [x for x in rows if x["user"] in users]
    if kind == "rename":
        swapped = [row | {"id": row["user"], "user": row["id"]} for row in rows]
        return source.rename({"id": "user", "user": "id"}), swapped
    if kind == "cast":
        return source.cast({rng.choice(["id", "user", "age"]): rng.choice(["i2", "f4"])}), rows
    if kind == "map" and rows:
        return source.map(next_id), [x | {"id": x["id"] + 1} for x in rows]
    if kind == "concat":
        return tl.concat_sources(source, source[1:]), rows + rows[1:]
    return pickle.loads(pickle.dumps(source)), rows


@pytest.mark.parametrize("seed", range(40))
def test_chains_of_views_agree_with_plain_python(stored, seed):
    rng, source, rows = random.Random(seed), stored, ROWS
    for _ in range(5):
        source, rows = random_step(rng, source, rows)
    assert (len(source), plain(source)) == (len(rows), rows)
    chosen = rng.choices(range(len(rows)), k=4) if rows else []
    assert plain(source.__getitems__(chosen)) == [rows[row] for row in chosen]
    assert plain(source.head(3)) == rows[:3]
    assert {n: type(s) for n, s in source.specs.items()} == {
        n: type(s) for n, s in stored.specs.items()
    }
    packed = [token for row in source.pack("tokens", length=5) for token in row["tokens"] if token]
    assert packed == [token for row in rows for token in row["tokens"]]


@pytest.mark.parametrize("part", [slice(0, 5, 0), slice("a", None), slice(1.5, 3)])
def test_a_bad_slice_is_refused_at_once(stored, part):
    with pytest.raises(ArgumentError, match="slice"):
        stored[part]


@pytest.mark.parametrize(
    ("expression", "text", "test"),
    [
        (pc.field("age") > 20, "AGE > 20 -- years", lambda x: (x["age"] or 0) > 20),
        (~(pc.field("age") > 3), "NOT age > 3", lambda x: (x["age"] or 9) <= 3),
        (pc.field("age").is_null(), "age IS NULL", lambda x: x["age"] is None),
        (pc.field("raw") == "r1", "raw = 'r1'", lambda x: x["raw"] == b"r1"),
        (pc.field("raw").isin(["r0"]), "raw IN ('r0')", lambda x: x["raw"] == b"r0"),
        (pc.utf8_upper(pc.field("raw")) == "R1", "upper(raw) = 'R1'", lambda x: x["id"] % 2),
        (pc.field("name") == b"n1", "name LIKE '%1'", lambda x: x["name"] == "n1"),
        (
            pc.list_value_length(pc.field("tokens")) > 2,
            "len(list_filter(tokens, lambda t: t > 2)) > 0",
            lambda x: len(x["tokens"]) > 2,
        ),
        (pc.scalar(True), "true", lambda x: True),
        (pc.scalar(pa.scalar(None, pa.bool_())), "NULL::BOOLEAN", lambda x: False),
    ],
)
def test_predicates_see_values(stored, expression, text, test):
    expected = [row["id"] for row in ROWS if test(row)]
    assert ids(stored.filter(expression)) == expected
    assert ids(stored.filter(sql(text))) == expected


def test_a_varlen_tensor_is_a_list_or_a_scalar_as_the_predicate_needs(tmp_path):
    rows = [
        {"id": 0, "age": [40], "city": ["a"], "tags": ["x", "y"]},
        {"id": 1, "age": [], "city": ["a"], "tags": ["x", "y"]},
        {"id": 2, "age": [50], "city": ["a"], "tags": ["long"]},
    ]
    specs = {"id": tl.DenseSpec([None], "int64"), "age": tl.SparseSpec([None, None], "int64")}
    specs |= dict.fromkeys(["city", "tags"], tl.SparseSpec([None, None], "string"))
    tl.write_examples(tmp_path / "d", rows, specs)
    source = tl.open_dataset(tmp_path / "d")
    assert ids(source.filter((pc.field("age") > 30) & (pc.field("city") == "a"))) == [0, 2]
    with pytest.raises(DataError, match="'tags', row 0: it has 2 values"):
        len(source.filter(pc.field("tags") == "x"))
    assert ids(source.filter(sql("age > 30 AND city = 'a' AND len(tags) > 1"))) == [0]


def test_a_filter_reads_only_its_columns_once_and_not_before_it_is_used():
    spy = Spy(id=range(10), i=range(10), name=["id"] * 10, equal=range(10))
    view = spy.source().filter(pc.field("name") == "id")[2:-1]
    assert spy.reads == []
    assert len(view) == len(view) == 7
    assert spy.reads == [("name",)] * 2


def test_the_head_of_a_filter_and_beams_tasks_need_no_count():
    spy = Spy(id=range(50))
    view = spy.source().filter(pc.field("id") > 2)
    assert len(view._source.format.tasks()) == 10 and spy.reads == []
    assert ids(view.head(4)) == [3, 4, 5, 6] and len(spy.reads) == 2


def test_a_filter_shows_progress(stored, capsys):
    len(stored.filter(pc.field("id") > 2, progress=True))
    assert "Filtering" in capsys.readouterr().err


@pytest.mark.parametrize(
    "predicate", [pc.field("id"), pc.field("id") == "a", pc.field(0) == 1, len, None]
)
def test_what_is_no_condition_is_refused_at_once(stored, predicate):
    with pytest.raises(ArgumentError, match="predicate"):
        stored.filter(predicate)


def test_an_unknown_column_gets_a_suggestion(stored):
    with pytest.raises(UnknownNameError, match="Did you mean 'user'"):
        stored.filter(pc.field("usr") == 1)
    with pytest.raises(UnknownNameError, match="Did you mean 'user'"):
        stored.filter(sql("usr = 1"))


@pytest.mark.parametrize(
    "text",
    [
        *("", "id", "id >", "true, false", "true; SELECT 1", "true) FROM data --"),
        *("random() < 0.5", "now() > '2020-01-01'", "id > avg(id)", "row_number() OVER () < 3"),
        *("COLUMNS(*) > 1", "#1 > 1", "id = ?", "unnest(tokens) > 1", "true UNION SELECT false"),
        "true FROM read_csv('{file}')",
        "id IN (SELECT * FROM '{file}')",
        "true; COPY (SELECT 1) TO '{file}'",
    ],
)
def test_sql_is_one_condition_on_one_row(stored, tmp_path, text):
    file = tmp_path / "own.csv"
    file.write_text("id\n1\n")
    with pytest.raises(ArgumentError, match="predicate"):
        stored.filter(sql(text.format(file=file)))
    assert file.read_text() == "id\n1\n"


def test_a_predicate_that_fails_on_a_value_names_the_row():
    source = table(text=["1", "2", "x", "4"])
    with pytest.raises(DataError, match="row 2"):
        len(source.filter(pc.field("text").cast("int64") > 1))
    with pytest.raises(DataError, match="row 2"):
        len(source.filter(sql("text::INT > 1")))


def test_a_state_tells_views_of_one_size_apart():
    source = table(id=range(200))
    evens, odds = (source.filter(pc.field("id").isin([*range(50), n])) for n in (100, 101))
    for one, other in [(evens, odds), source.split(HALVES).values(), (source[:], source[::-1])]:
        state = tl.Loader(one, 4, framework="numpy").state_dict()
        with pytest.raises(ArgumentError, match="other data"):
            tl.Loader(other, 4, framework="numpy").load_state_dict(state)


def test_a_random_split_has_exact_sizes(stored):
    parts = stored.split({"a": 0.7, "b": 0.2, "c": 0.1, "d": 0})
    assert [len(part) for part in parts.values()] == [17, 5, 2, 0]
    assert sorted(row for part in parts.values() for row in ids(part)) == list(range(24))
    assert all(part.specs == stored.specs for part in parts.values())
    assert ids(stored.split(HALVES)["a"]) != ids(stored.split(HALVES, seed=1)["a"])
    assert [len(part) for part in stored.split(dict.fromkeys("abc", 1 / 3)).values()] == [8] * 3


def first_half(keys, **options):
    return ids(table(id=range(len(keys)), k=keys).split(HALVES, "k", **options)["a"])


def test_a_key_keeps_its_side_whatever_its_dtype_and_its_neighbours():
    keys = pa.array(range(-20, 20))
    expected = first_half(keys)
    texts = keys.cast(pa.string())
    others = [keys.cast(kind) for kind in ("int8", "float32", pa.decimal128(30, 2))]
    for same in (*others, texts, texts.cast(pa.large_binary()), texts.dictionary_encode()):
        assert first_half(same) == expected
    assert first_half(keys[:25]) == [row for row in expected if row < 25]
    assert first_half(keys, seed=1) != expected
    days = pa.array([datetime.date(2020, 1, day) for day in range(1, 30)])
    assert first_half(days) == first_half(days.cast(pa.timestamp("us")))
    quarters = [n + 0.25 for n in range(30)]
    assert first_half(quarters) == first_half(pa.array(quarters, pa.float32()))
    assert first_half([decimal.Decimal(n) / 4 for n in range(30)]) == first_half(
        [f"{n / 4:g}" for n in range(30)]
    )


@pytest.mark.parametrize("step", ["0.10", "0.07", "-0.000000013", "123456789012.35"])
def test_a_decimal_key_keeps_its_side_as_a_float(step):
    keys = [decimal.Decimal(step) * n for n in range(40)]
    assert first_half(keys) == first_half([float(key) for key in keys])
    assert first_half(keys) == first_half(pa.array(keys).cast("float64"))


def test_the_sides_of_keys_never_change():
    assert first_half(range(16)) == [0, 4, 5, 8, 14, 15]


def test_keys_are_spread_evenly_and_read_once_for_all_parts():
    keys = np.arange(40_000)
    source = table(a=keys // 200, b=keys % 200, id=keys)
    for by in ("id", ["a", "b"]):
        assert abs(len(source.split({"x": 0.9, "y": 0.1}, by)["y"]) - 4000) < 240  # Four sigmas.
    spy = Spy(id=range(10), k=range(10))
    assert sum(map(len, spy.source().split(HALVES, "k").values())) == 10
    assert spy.reads == [("k",)] * 2


@pytest.mark.parametrize("fractions", [{"a": 0.9}, {"a": 2, "b": -1}, {}, [0.5, 0.5], {"a": None}])
def test_fractions_must_sum_to_one(stored, fractions):
    with pytest.raises(ArgumentError, match="sum to 1"):
        stored.split(fractions)


def test_a_key_is_a_scalar_that_is_there(stored):
    with pytest.raises(DataError, match="'age', row 0: the key is null"):
        len(stored.split(HALVES, "age")["a"])
    with pytest.raises(DataError, match="row 1: the key is null or NaN"):
        first_half([1.0, np.nan])
    for by in ("tokens", [], 3):
        with pytest.raises(ArgumentError):
            stored.split(HALVES, by)


def test_rename_carries_a_tensors_columns_along(tmp_path):
    sparse = tl.SparseArray(np.array([[3]]), np.array([1.5]), np.array([9]))
    tl.write_examples(tmp_path / "a", [{"s": sparse, "box": {"w": 1, "h": 2}, "t": "x"}])
    source = tl.open_dataset(tmp_path / "a")
    view = source.rename({"s": "z", "box": "size", "box/h": "height", "t": "name"})
    assert set(view.schema.names) == {"z$values", "z$index0", "size/w", "height", "name"}
    tl.write_batches(tmp_path / "b", view)
    row = tl.open_dataset(tmp_path / "b")[0]
    assert row.pop("z").indices.tolist() == [[3]]
    assert row == {"size": {"w": 1}, "height": 2, "name": "x"}
    assert list(table(s=[{"x": 1}]).rename({"s": "t"}).specs) == ["t.x"]
    pairs = tl.zip_sources(table(x=[1]), table(x=[2]))
    assert pairs.rename({"1/x": "y"})[0] == ({"x": 1}, {"y": 2})
    with pytest.raises(ArgumentError, match="Two"):
        source.rename({"t": "s"})
    with pytest.raises(UnknownNameError):
        source.rename({"nothing": "x"})


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, None, 300], "int8"),
        ([[1], [], [2, -1]], "uint64"),
        ([0.5, 1.0, 0.1], "float32"),
        ([1.0, 2.0, 2.5], "int64"),
        ([1, 2, 2**53 + 1], "float64"),
        ([0, 1, 2], "bool"),
        ([b"a", None, b"\xff"], "text"),
        (["1", "-2", "007"], "int64"),
    ],
)
def test_a_cast_is_exact_or_names_the_row(values, dtype):
    view = table(x=values).cast({"x": dtype})
    assert len(list(view[:2][::-1])) == 2
    with pytest.raises(DataError, match="'x', row 2"):
        list(view)


def test_casts_keep_kinds_defaults_and_column_types(stored):
    view = stored.cast({"raw": "text", "name": "bytes", "id": "text", "age": np.float32})
    assert (view[1]["raw"], view[1]["name"], view[1]["id"], view[0]["age"]) == (
        "r1",
        b"n1",
        "1",
        None,
    )
    assert view.schema.field("raw").type == stored.schema.field("raw").type
    assert view.specs["age"] == tl.SparseSpec([None, None], "float32")
    filled = tl.open_dataset(pa.table({"x": [None, 1]}), defaults={"x": -1})
    assert [row["x"] for row in filled.cast({"x": pa.int8()})] == [-1, 1]
    with pytest.raises(ArgumentError, match="default"):
        filled.cast({"x": "uint8"})
    with pytest.raises(ArgumentError, match="map"):
        table(x=[0.5]).cast({"x": "text"})
    nested = table(s=[[{"a": 1, "b": b"x"}], None]).cast({"s.a": "int8", "s.b": "text"})
    assert nested[0]["s.a"].dtype == np.int8 and nested[0]["s.b"].tolist() == ["x"]
    vectors = table(v=pa.array([[1, 2]], pa.list_(pa.int64(), 2))).cast({"v": "bfloat16"})
    assert vectors[0]["v"].tolist() == [1, 2]


def test_repeat_uses_every_row_and_keeps_the_weights(stored):
    large, small = table(id=range(100)), table(id=range(100, 105))
    counts = collections.Counter(ids(tl.mix_sources([large, small], [1, 1], stop="repeat")))
    assert counts == dict.fromkeys(range(100), 1) | dict.fromkeys(range(100, 105), 20)
    wrapped = ids(tl.mix_sources([stored[:15], stored[15:]], [1, 2], stop="repeat"))
    assert [row for row in wrapped if row >= 15] == [15 + n % 9 for n in range(30)]
    with pytest.raises(LimitError, match="smallest weight"):
        len(tl.mix_sources([large, small], [1, 1e-12], stop="repeat"))


def test_a_mixture_says_when_it_leaves_out_most_of_a_source():
    large, small = table(id=range(100)), table(id=range(5))
    with pytest.warns(UserWarning, match='only 5 of the 100 rows.*stop="repeat"') as caught:
        assert len(tl.mix_sources([large, small])) == 10
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(UserWarning, match="source 1 .* has no rows.*stop="):
        assert len(tl.mix_sources([large, small.filter(pc.field("id") < 0)])) == 0
    with pytest.raises(ArgumentError, match="empty, so it cannot be repeated"):
        tl.mix_sources([large, small[:0]], stop="repeat")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(tl.mix_sources([large, small], [20, 1])) == 105
        assert len(tl.mix_sources([large, small], stop="first_exhausted")) == 10
        assert len(tl.mix_sources([large, small[:0]], [1, 0], stop="repeat")) == 100


def test_a_filters_batches_in_order_skip_what_a_cast_would_refuse():
    source = table(id=range(9), x=[1, 300, 2] * 3)
    for parent in (source, source.cast({"x": "int8"})):
        view = parent.filter(pc.field("id").isin([0, 2, 3, 8])).Project(["x"])
        batches = tl.Loader(view, 3, num_epochs=2, framework="numpy")
        assert np.concatenate([batch["x"] for batch in batches]).tolist() == [1, 2, 1, 2] * 2
