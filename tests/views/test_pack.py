"""`pack`, beside a plain Python model."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import tfxio_lite as tl
from benchmarks import workloads
from tests.loader.sources import decoded_rows, source_with
from tests.tfxio.contract import SourceContract, in_order
from tfxio_lite.errors import ArgumentError, DataError, LimitError, UnknownNameError
from tfxio_lite.kernels.declaring import kernel_mode
from tfxio_lite.kernels.first_fit import first_fit

LISTS = pa.list_(pa.int32())


def documents_of(lengths):
    """Every token differs, and none is 0."""
    tokens = itertools.count(1)
    return [list(itertools.islice(tokens, length)) for length in lengths]


def source_of(documents, sizes=None):
    labels = [[-token for token in document] for document in documents]
    columns = {"tokens": pa.array(documents, LISTS), "labels": pa.array(labels, LISTS)}
    return source_with(sizes or [len(documents)], **columns)


def random_case(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, rng.choice([3, 12, 150]), rng.integers(1, 9)).tolist()
    lengths = rng.integers(0, rng.choice([2, 6, 40]), sum(sizes))
    return documents_of(lengths), sizes, int(rng.integers(1, 17)), bool(rng.integers(2))


def model_row(segments, length):
    """A segment is a list of pairs of a token and a label."""
    places = [
        (token, label, number, position)
        for number, segment in enumerate(segments, 1)
        for position, (token, label) in enumerate(segment)
    ]
    places += [(0, -100, 0, 0)] * (length - len(places))
    names = ("tokens", "labels", "segment_ids", "positions")
    return dict(zip(names, map(list, zip(*places, strict=True)), strict=True))


def with_labels(document, has_eos):
    return [(token, -token) for token in document] + [(-1, -100)] * has_eos


def pack(source, length, has_eos, **settings):
    eos = -1 if has_eos else None
    return source.pack(["tokens", "labels"], length, pad={"labels": -100}, eos=eos, **settings)


def require_same_rows_by_index(packed, rows):
    chosen = np.random.default_rng(0).integers(0, len(rows), 9) if rows else []
    assert packed.take(chosen).to_pylist() == [rows[row] for row in chosen]


@pytest.mark.parametrize("seed", range(40))
def test_joined_rows_are_the_models(seed):
    documents, sizes, length, has_eos = random_case(seed)
    stream = [(n, pair) for n, each in enumerate(documents) for pair in with_labels(each, has_eos)]
    expected = []
    for start in range(0, len(stream), length):
        runs = itertools.groupby(stream[start : start + length], lambda place: place[0])
        expected.append(model_row([[pair for _, pair in run] for _, run in runs], length))
    packed = pack(source_of(documents, sizes), length, has_eos)
    assert len(packed) == len(expected)
    assert in_order(packed).to_pylist() == expected
    require_same_rows_by_index(packed, expected)


@pytest.mark.parametrize("seed", range(30))
def test_whole_documents_each_lie_in_one_row(seed):
    documents, sizes, length, has_eos = random_case(seed)
    overflow, room = ("truncate", "drop")[seed % 2], length - has_eos
    kept = [each[:room] for each in documents if overflow == "truncate" or len(each) <= room]
    expected = [with_labels(each, has_eos) for each in kept if each or has_eos]
    packed = pack(source_of(documents, sizes), length, has_eos, whole=True, overflow=overflow)
    found = []
    for row in in_order(packed).to_pylist():
        places = zip(row["segment_ids"], row["tokens"], row["labels"], strict=True)
        runs = itertools.groupby(places, lambda place: place[0])
        segments = [[place[1:] for place in run] for number, run in runs if number]
        assert segments and row == model_row(segments, length)
        found += segments
    assert sorted(found) == sorted(expected)
    require_same_rows_by_index(packed, in_order(packed).to_pylist())


@pytest.mark.parametrize("fragment_rows", [10, 4000])
def test_whole_documents_fill_97_percent_of_the_tokens_workload(fragment_rows):
    values, splits, _ = workloads.make("tokens", 4000)["token_ids"]
    sizes = [fragment_rows] * (4000 // fragment_rows)
    source = source_with(sizes, tokens=pa.LargeListArray.from_arrays(splits, values))
    assert len(values) / (2048 * len(source.pack("tokens", 2048, whole=True))) >= 0.97


@pytest.mark.parametrize("mode", ["checked", "never"])
def test_each_item_takes_the_first_row_with_room(mode):
    sizes, rooms, expected = np.random.default_rng(0).integers(1, 11, 64), [10] * 64, []
    for size in sizes:
        expected.append(next(row for row, room in enumerate(rooms) if room >= size))
        rooms[expected[-1]] -= size
    with kernel_mode(mode):
        assert first_fit(sizes, 10).tolist() == expected
        with pytest.raises(ValueError, match="larger than a row"):
            first_fit(sizes, 9)


class TestJoined(SourceContract):
    @pytest.fixture
    def source(self):
        return pack(source_of(documents_of([3, 0, 11, 2, 5, 1]), [2, 1, 3]), 4, True)


class TestWhole(SourceContract):
    @pytest.fixture
    def source(self):
        return pack(source_of(documents_of([3, 0, 4, 2, 2, 1, 3]), [2, 2, 3]), 4, False, whole=True)


def test_it_is_lazy_and_asks_only_for_the_documents_that_it_needs():
    parent, seen = source_of(documents_of([3] * 300), [100] * 3), []

    def copy(batch):
        seen.append(len(batch["id"]))
        return {"ids": batch["tokens"]}

    packed = parent.map(copy, type_specs={"ids": tl.RaggedSpec([None, None], "int32")}).pack(
        "ids", 7
    )
    assert decoded_rows(parent) == 0
    assert len(packed) == 129 and sum(seen) == 300
    in_order(packed)
    assert sum(seen) < 610
    seen.clear()
    assert packed[50]["ids"].tolist() == [*range(351, 358)] and seen == [3]


def test_specs_and_each_tensors_own_eos():
    packed = source_of([[1, 2], [3]]).pack(["labels", "tokens"], 6, pad=9, eos={"tokens": 7})
    assert in_order(packed).select(["labels", "tokens"]).to_pylist() == [
        {"labels": [-1, -2, 9, -3, 9, 9], "tokens": [1, 2, 7, 3, 7, 0]}
    ]
    assert {
        (tuple(s.shape), s.dtype.name) for s in packed.TensorAdapter().TypeSpecs().values()
    } == {((None, 6), "int32")}


def test_words_null_rows_and_packed_rows_are_packed():
    source = tl.open_dataset(pa.table({"words": [["a", "b"], None, ["c"]]}))
    packed = source.pack("words", 2, pad="-")
    assert in_order(packed)["words"].to_pylist() == [[b"a", b"b"], [b"c", b"-"]]
    assert in_order(packed.pack("words", 4))["segment_ids"].to_pylist() == [[1, 1, 2, 2]]


def test_errors_name_the_file_and_the_row():
    source = source_of(documents_of([1, 1, 1, 4]), [2, 2])
    assert len(source.pack("tokens", 4, whole=True)) == 2
    with pytest.raises(
        DataError, match="file1, tensor 'tokens', row 1: .* 5 with its eos.*overflow"
    ):
        len(source.pack("tokens", 4, whole=True, eos=0))
    uneven = source_with([1, 1], a=[[1], [2]], b=[[1], [2, 3]])
    with pytest.raises(DataError, match="file1, tensor 'b', row 0: its length is 2, but"):
        len(uneven.pack(["a", "b"], 4))


@pytest.mark.parametrize("whole", [False, True])
def test_lengths_that_change_after_counting_are_refused(whole):
    size = [2]
    mapped = source_with([5]).map(lambda row: {"ids": [1] * size[0]}, per_example=True)
    packed = mapped.pack("ids", 4, whole=whole)
    assert len(packed) == 3
    size[0] = 3
    with pytest.raises(DataError, match="row 0: its length has changed"):
        in_order(packed)


@pytest.mark.parametrize(
    "change", [{"pad": 1}, {"eos": 0}, {"whole": True}, {"columns": "labels"}, {"length": 5}]
)
def test_a_state_is_refused_under_other_settings(change):
    source, settings = source_of(documents_of([2, 1])), {"columns": "tokens", "length": 8}
    state = tl.Loader(source.pack(**settings), 1).state_dict()
    tl.Loader(source.pack(**settings), 1).load_state_dict(state)
    with pytest.raises(ArgumentError, match="other data"):
        tl.Loader(source.pack(**settings | change), 1).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"columns": "token"}, UnknownNameError, "Did you mean 'tokens'"),
        ({"columns": "id"}, ArgumentError, "flat list of tokens"),
        ({"columns": []}, ArgumentError, "list of names"),
        ({"columns": ["tokens", "tokens"]}, ArgumentError, "twice"),
        ({"length": 0}, ArgumentError, "at least 1"),
        ({"length": 1 << 40}, LimitError, "past the limit"),
        ({"pad": 0.5}, ArgumentError, "`pad` of 'tokens' does not fit"),
        ({"eos": 1 << 40}, ArgumentError, "`eos` of 'tokens' does not fit"),
        ({"pad": {"labels": 0}}, UnknownNameError, "tensor in `pad`"),
        ({"overflow": "drop"}, ArgumentError, "needs whole=True"),
        ({"overflow": "cut", "whole": True}, UnknownNameError, "truncate"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        source_of([[1]]).pack(**{"columns": "tokens", "length": 4} | change)
