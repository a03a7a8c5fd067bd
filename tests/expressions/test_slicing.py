import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import DataError, LimitError
from tfxio_lite.expressions import engine

duckdb = pytest.importorskip("duckdb", reason="needs the sql extra")
pytest.importorskip("sqlglot", reason="needs the sql extra")

BATCH = pa.record_batch(
    {
        "f1": [[3, 2, 3], None, []],
        "x": [1.0, None, 2.5],
        "word": [[b"caf\xc3\xa9"], [b"\xff"], [b"b"]],
        "s": [{"a": {"b": [5, 4]}, "n": 1}, None, {"a": None, "n": 3}],
        "items": [[{"id": 1, "tags": ["u", "v"]}, {"id": 2, "tags": ["w"]}], [], None],
        "deep": [[[1, 2], [3]], [[]], None],
    }
)


def execute(sql, batch=BATCH):
    return tl.RecordBatchSQLSliceQuery(sql, batch.schema).Execute(batch)


def brief(sql, batch=BATCH):
    """Each row's slices as one string."""
    rows = execute(sql, batch)
    return [" ".join(",".join(f"{k}={v}" for k, v in key) for key in row) for row in rows]


@pytest.mark.parametrize("list_type", [pa.list_, pa.large_list])
@pytest.mark.parametrize("form", ["{}", "SELECT ARRAY({}) AS slice_key FROM Examples AS example;"])
def test_lists_are_unnested_and_crossed(list_type, form):
    schema = pa.schema({"f1": list_type(pa.int64()), "f2": list_type(pa.int32())})
    batch = pa.record_batch({"f1": [[2, 3], None, [7]], "f2": [[10], [20], [None]]}, schema)
    sql = form.format("SELECT STRUCT(f1, f2 AS b) FROM example.f1, example.f2 WHERE f1 != 1")
    expected = [
        [[("f1", "2"), ("b", "10")], [("f1", "3"), ("b", "10")]],
        [],
        [[("f1", "7"), ("b", "NULL")]],
    ]
    assert execute(sql, batch) == expected
    assert execute(sql, batch.slice(1)) == expected[1:]
    assert execute(sql, batch.slice(0, 0)) == []


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT STRUCT(f1) FROM example.f1", ["f1=3 f1=2 f1=3", "", ""]),
        ("select struct(F1) from EXAMPLE.F1 limit 2", ["F1=3 F1=2", "", ""]),
        ("SELECT STRUCT(v) FROM example.f1 AS v ORDER BY v", ["v=2 v=3 v=3", "", ""]),
        ("SELECT DISTINCT AS STRUCT f1 FROM example.f1", ["f1=2 f1=3", "", ""]),
        ("SELECT AS STRUCT f1 AS v, x FROM example.f1 ORDER BY v LIMIT 1", ["v=2,x=1", "", ""]),
        ("SELECT STRUCT(COUNT(*) AS n) FROM example.f1", ["n=3", "n=0", "n=0"]),
        (
            "SELECT STRUCT(f1, COUNT(*) AS n) FROM example.f1 GROUP BY f1",
            ["f1=2,n=1 f1=3,n=2", "", ""],
        ),
        ("SELECT STRUCT(x) FROM example.x", ["x=1", "", "x=2.5"]),
        ("SELECT STRUCT(example.x)", ["x=1", "x=NULL", "x=2.5"]),
        ("SELECT STRUCT(x) FROM UNNEST([example])", ["x=1", "x=NULL", "x=2.5"]),
        ("SELECT STRUCT(e.x, b) FROM UNNEST([example]) e, e.s.a.b", ["x=1,b=5 x=1,b=4", "", ""]),
        ("SELECT STRUCT(s.n) FROM UNNEST([example]) WHERE x > 2", ["", "", "n=3"]),
        ("SELECT STRUCT(b) FROM example.s.a.b", ["b=5 b=4", "", ""]),
        ("SELECT STRUCT(example.s.a.b[OFFSET(1)] AS b) FROM example.x", ["b=4", "", "b=NULL"]),
        ("SELECT STRUCT(id) FROM example.items", ["id=1 id=2", "", ""]),
        (
            "SELECT STRUCT(i.id, t) FROM example.items i, i.tags t",
            ["id=1,t=u id=1,t=v id=2,t=w", "", ""],
        ),
        ("SELECT STRUCT(tags) FROM example.items.tags", ["tags=u tags=v tags=w", "", ""]),
        ("SELECT STRUCT(v) FROM example.deep d, UNNEST(d) v", ["v=1 v=2 v=3", "", ""]),
        (
            "SELECT STRUCT(v, o) FROM UNNEST(example.f1) v WITH OFFSET o WHERE v = 3",
            ["v=3,o=0 v=3,o=2", "", ""],
        ),
        (
            "SELECT STRUCT(f1) FROM example.x LEFT JOIN example.f1",
            ["f1=3 f1=2 f1=3", "", "f1=NULL"],
        ),
        (
            "SELECT STRUCT(b) FROM example.f1 JOIN example.s.a.b ON b = f1 + 2",
            ["b=5 b=4 b=5", "", ""],
        ),
        ("SELECT STRUCT(word) FROM example.word", ["word=café", r"word=\xff", "word=b"]),
        (
            "SELECT STRUCT(word) FROM example.word WHERE word LIKE '%é' OR word = b'b'",
            ["word=café", "", "word=b"],
        ),
        ("SELECT STRUCT(2 IN UNNEST(example.f1) AS has)", ["has=true", "has=false", "has=false"]),
        (
            "SELECT STRUCT(x) FROM example.x WHERE EXISTS(SELECT 1 FROM example.f1 WHERE f1 > x)",
            ["x=1", "", ""],
        ),
        (
            "SELECT STRUCT(m) FROM (SELECT MAX(f1) AS m FROM example.f1)",
            ["m=3", "m=NULL", "m=NULL"],
        ),
        ("SELECT STRUCT(ARRAY_LENGTH(example.f1))", ["_field_1=3", "_field_1=NULL", "_field_1=0"]),
        ("SELECT IF(example.x > 2, STRUCT('high' AS x), NULL)", ["", "", "x=high"]),
        (
            "SELECT STRUCT(x AS v) FROM example.x UNION ALL SELECT STRUCT(0 AS v)",
            ["v=1 v=0", "v=0", "v=2.5 v=0"],
        ),
        (
            "SELECT STRUCT(x) FROM x UNION ALL SELECT STRUCT(w, 1 AS n) FROM example.word w",
            ["x=1 w=café,n=1", r"w=\xff,n=1", "x=2.5 w=b,n=1"],
        ),
        ("SELECT STRUCT(1 AS v) UNION ALL SELECT STRUCT('a')", ["v=1 v=a"] * 3),
        ("SELECT [STRUCT(1 AS v), STRUCT(2)] FROM Examples", ["v=1 v=2"] * 3),
        ("SELECT STRUCT<a INT64, b STRING>(1, 'x')", ["a=1,b=x"] * 3),
        (
            "SELECT [STRUCT(row.x AS v)] AS slice_key FROM Examples AS row",
            ["v=1", "v=NULL", "v=2.5"],
        ),
    ],
)
def test_queries(sql, expected):
    assert brief(sql) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("CAST(x AS INT64)", "3 -1 2 NULL"),
        ("SAFE_CAST(y AS INT64)", "NULL 1 5 NULL"),
        ("SAFE_CAST(s AS INT64)", "NULL 30 7 NULL"),
        ("CAST(n AS INT64)", f"{2**53 + 1} 0 2 NULL"),
        ("CAST(x AS STRING)", "2.5 -0.5 2 NULL"),
        ("CAST(s AS STRING)", "1.0 0x1E 7 NULL"),
        ("y > 2", "false false true NULL"),
        ("NOT 2 <= y", "true true false NULL"),
        ("s >= '7'", "false false true NULL"),
        ("RANGE_BUCKET(y, [1, 2, 9])", "NULL 1 2 NULL"),
        ("BYTE_LENGTH(CONCAT(s, 'é'))", "5 6 3 NULL"),
        ("n < 1000000 * 1000000", "false true true NULL"),
    ],
)
def test_expressions_mean_what_they_do_in_bigquery(expression, expected):
    columns = {
        "x": [2.5, -0.5, 2.0, None],
        "y": [float("nan"), 1.0, 4.5, None],
        "s": ["1.0", "0x1E", "7", None],
        "n": [2**53 + 1, 0, 2, None],
    }
    found = brief(f"SELECT STRUCT({expression} AS v)", pa.record_batch(columns))
    assert found == [f"v={text}" for text in expected.split()]


@pytest.mark.parametrize(
    ("selected", "message"),
    [
        ("STRUCT()", "at least one field"),
        ("STRUCT(INTERVAL 1 DAY AS span)", "span of time"),
        ("IF(x > 1, STRUCT(x), STRUCT(x AS y))", "UNION ALL"),
    ],
)
def test_structs_that_make_no_slice_are_refused(selected, message):
    with pytest.raises(engine.QueryError, match=message):
        tl.RecordBatchSQLSliceQuery(f"SELECT {selected}", BATCH.schema)


def test_text_with_a_fraction_is_no_integer():
    with pytest.raises(DataError, match=r"convert 1\.5 to INT64"):
        execute("SELECT STRUCT(CAST(s AS INT64) AS n)", pa.record_batch({"s": ["1.5"]}))


def test_order_holds_in_a_large_batch():
    rng = np.random.default_rng(0)
    a, b = ([rng.integers(0, 9, n).tolist() for n in rng.integers(0, 4, 5000)] for _ in "ab")
    found = execute(
        "SELECT STRUCT(a, b) FROM example.a, example.b", pa.record_batch({"a": a, "b": b})
    )
    assert found == [
        [[("a", str(i)), ("b", str(j))] for i in left for j in right]
        for left, right in zip(a, b, strict=True)
    ]


@pytest.mark.parametrize(
    "name", ['a"; DROP TABLE t; --', "it's", "a.b", "x$values", "_row", "é\x1b"]
)
def test_names_and_values_stay_text(name):
    batch = pa.record_batch({name: [["'); --"]], "s": [{name: 1}]})
    sql = f"SELECT STRUCT(`{name}`, example.s.`{name}` AS n) FROM example.`{name}`"
    assert execute(sql, batch) == [[[(name, "'); --"), ("n", "1")]]]


def test_columns_that_differ_by_case_stay_apart():
    batch = pa.record_batch({"a": [1], "A": [2]})
    assert brief("SELECT STRUCT(example.a AS x, example.A AS y)", batch) == ["x=1,y=2"]


def test_uncommon_types():
    columns = {
        "half": pa.array(np.array([0.5], np.float16)),
        "single": pa.array([0.1], pa.float32()),
        "coded": pa.array(["a"]).dictionary_encode(),
        "pair": pa.array([[2**64 - 1]], pa.list_(pa.uint64(), 1)),
        "none": pa.nulls(1),
        "day": pa.array([1], pa.date32()),
    }
    sql = "SELECT STRUCT(half, single, coded, pair, none, day) FROM example.pair"
    assert brief(sql, pa.record_batch(columns)) == [
        f"half=0.5,single=0.1,coded=a,pair={2**64 - 1},none=NULL,day=1970-01-02"
    ]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("", "one SELECT"),
        ("SELECT STRUCT(f1 FROM", "not valid"),
        ("SELECT 'a", "not valid"),
        ("DROP TABLE Examples", "one SELECT"),
        ("SELECT STRUCT(1 AS a); SELECT 2", "one SELECT"),
        ("SELECT STRUCT(f1) FROM example.f11", "Did you mean 'f1'"),
        ("SELECT STRUCT(nothing) FROM example.f1", "Unknown name"),
        ("SELECT f1 FROM example.f1", "is a STRUCT"),
        ("SELECT f1, x FROM example.f1", "one STRUCT"),
        ("SELECT STRUCT(example.f1)", "unnest"),
        ("SELECT STRUCT(example)", "name a feature"),
        ("SELECT STRUCT(x, x)", "two fields"),
        ("SELECT STRUCT(no_such_function(x) AS y)", "no_such_function"),
        ("SELECT ARRAY(SELECT STRUCT(x)) FROM Examples AS example WHERE x > 1", "outer query"),
    ],
)
def test_a_bad_query_fails_at_construction(sql, message):
    with pytest.raises(RuntimeError, match=message) as raised:
        tl.RecordBatchSQLSliceQuery(sql, BATCH.schema)
    assert isinstance(raised.value, tl.Error)


def test_a_batch_or_value_that_does_not_fit_is_refused():
    query = tl.RecordBatchSQLSliceQuery("SELECT STRUCT(f1) FROM example.f1", BATCH.schema)
    for batch in (BATCH.drop_columns("f1"), pa.record_batch({"f1": [["a"]]})):
        with pytest.raises(DataError, match="'f1'"):
            query.Execute(batch)
    with pytest.raises(DataError, match="failed on a value"):
        execute("SELECT STRUCT(CAST(word AS INT64) AS n) FROM example.word")


def test_the_engine_reaches_no_file_and_cannot_be_told_to(tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    with engine.connect() as connection:
        for sql in (f"FROM read_csv('{tmp_path}/own.csv')", "SET enable_external_access = true"):
            with pytest.raises(duckdb.Error, match="disabled|locked|Cannot"):
                connection.execute(sql)
        for name in ("autoinstall_known_extensions", "autoload_known_extensions"):
            assert connection.execute(f"SELECT current_setting('{name}')").fetchone() == (False,)


def test_a_query_can_be_pickled_and_shared_by_threads():
    query = tl.RecordBatchSQLSliceQuery("SELECT STRUCT(example.i)", pa.schema({"i": pa.int64()}))
    batches = [pa.record_batch({"i": [i]}) for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(pickle.loads(pickle.dumps(query)).Execute, batches))
    assert found == [[[[("i", str(i))]]] for i in range(12)]


def test_statistics_by_slice_count_a_row_once():
    rng = np.random.default_rng(0)
    groups, x = rng.choice([2, 10], (20_000, 2)), rng.normal(size=20_000)
    sql = "SELECT STRUCT(g) FROM example.g"
    result = tl.statistics(pa.table({"x": x, "g": groups.tolist()}), slice_sql=[sql, sql]).datasets
    assert [each.name for each in result] == ["All Examples", "g=2", "g=10"]
    for each, group in zip(result[1:], (2, 10), strict=True):
        chosen = x[(groups == group).any(axis=1)]
        assert each.num_examples == len(chosen)
        assert each.features[0].num_stats.mean == pytest.approx(chosen.mean())


def test_slices_are_limited_in_number():
    with pytest.raises(LimitError, match="1,000 slices"):
        tl.statistics(pa.table({"x": range(1001)}), slice_sql="SELECT STRUCT(example.x)")
    none = tl.statistics(
        pa.table({"x": [1]}), slice_sql="SELECT STRUCT(x) FROM example.x WHERE x > 1"
    )
    assert len(none.datasets) == 1


@pytest.mark.parametrize(
    ("literal", "row"),
    [
        (r"b'\xff'", 1),
        (r'B"\377"', 1),
        (r'b"""\XFF"""', 1),
        (r"b'caf\xc3\xa9'", 0),
        ("b'café'", 0),
        (r"b'\x62'", 2),
        (r"b'\'\n\\'", 3),
        ("b''", 4),
    ],
)
def test_a_bytes_literal_matches_those_bytes(literal, row):
    batch = pa.record_batch({"word": ["café".encode(), b"\xff", b"b", b"'\n\\", b"", "ÿ".encode()]})
    found = execute(f"SELECT STRUCT(word) FROM example.word WHERE word = {literal}", batch)
    assert [index for index, slices in enumerate(found) if slices] == [row]


def test_an_unknown_escape_in_bytes_is_refused():
    with pytest.raises(engine.QueryError, match="unknown escape"):
        execute(r"SELECT STRUCT(word) FROM example.word WHERE word = b'\q'")
