"""`columns=` and `defaults=` for the fields of a struct."""

import datetime
import pickle
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl
from tfxio_lite.errors import ArgumentError, DataError

TURNS = [[{"role": "user"}, {"role": "bot", "weight": 1}], None, [None]]
USERS = [{"age": 3, "at": {"city": "Oslo"}, "tags": [1, None]}, None, {"at": {}}]
TABLE = pa.table({"id": [1, 2, 3], "turns": TURNS, "user": USERS})


def batch(source):
    return next(iter(tl.Loader(source, 100, framework="numpy")))


def test_columns_keeps_only_the_chosen_fields():
    source = tl.open_dataset(TABLE, ["user.at", "id", "user.age"])
    assert set(source.specs) == {"user.age", "user.at.city", "id"}
    assert source.take([0, 1]).to_pydict() == {
        "user": [{"age": 3, "at": {"city": "Oslo"}}, None],
        "id": [1, 2],
    }
    assert len(tl.open_dataset(TABLE, ["user.age", "user"]).specs) == 3


def test_a_field_without_a_default_keeps_its_kind():
    whole, chosen = tl.open_dataset(TABLE), tl.open_dataset(TABLE, None, {"user.age": 0})
    assert isinstance(whole.specs["user.age"], tl.RaggedSpec)
    assert {**whole.specs, "user.age": tl.DenseSpec([None], "int64")} == chosen.specs


def test_defaults_fill_fields_in_lists_and_make_the_others_dense(tmp_path):
    defaults = {"turns.weight": 0, "turns.role": "", "user.at.city": "?", "user.tags": -1}
    source = tl.open_dataset(TABLE, list(defaults), defaults)
    tl.write_batches(tmp_path, source)
    for each in (source, pickle.loads(pickle.dumps(source)), tl.open_dataset(tmp_path)):
        found = batch(each)
        assert found["turns.weight"].to_list() == [[0, 1], [], [0]]
        assert found["turns.role"].to_list() == [[b"user", b"bot"], [], [b""]]
        assert found["user.at.city"].tolist() == [b"Oslo", b"?", b"?"]
        assert found["user.tags"].to_list() == [[1, -1], [], []]
    assert batch(source[2:])["turns.weight"].to_list() == [[0]]
    with pytest.raises(DataError, match="turns.weight"):
        batch(tl.open_dataset(TABLE, ["turns.weight"]))


@pytest.mark.parametrize(
    ("value", "default", "expected"),
    [
        (True, False, [True, False]),
        (None, 2, [2.0, 2.0]),
        (Decimal("1.5"), "0.0", [b"1.5", b"0.0"]),
        (datetime.date(1970, 1, 3), 0, [2, 0]),
    ],
)
def test_defaults_of_each_type(value, default, expected):
    cells = [{"x": value}, {"x": None}]
    listed, plain = (
        batch(tl.open_dataset(pa.table({"s": rows}), None, {"s.x": default}))["s.x"]
        for rows in ([cells], cells)
    )
    assert listed.to_list() == [expected] and plain.tolist() == expected


def test_a_default_that_does_not_fit_is_refused():
    for name in ("turns.weight", "user.age"):
        with pytest.raises(ArgumentError, match=f"default of '{name}' does not fit"):
            tl.open_dataset(TABLE, None, {name: 0.5})


def test_a_conflict_that_hides_a_chosen_field_is_named(tmp_path):
    pq.write_table(pa.table({"s": [{"c": "x"}]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"s": [{"c": 1, "b": 5}]}), tmp_path / "1.parquet")
    with pytest.raises(DataError, match="1.parquet: the field 'c' of column 's'"):
        tl.open_dataset(tmp_path, ["s.b"])
