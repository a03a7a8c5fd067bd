import itertools
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfxio_lite as tl
from tests.loader.sources import decoded_rows, flat, ids, loader, source_with
from tests.strategies import assert_same_value


@pytest.fixture
def zipped():
    tensors = {
        "nested": {"id": np.arange(1000, 1070)},
        "sparse": tl.SparseArray(np.array([[0, 1], [69, 2]]), np.ones(2), np.array([70, 3])),
    }
    return tl.zip_sources(source_with([7, 0, 9] * 6), tl.open_dataset(tl.to_arrow(tensors)))


@pytest.mark.parametrize("shuffle", [False, True])
def test_zip_aligns_rows_and_ends_with_the_shortest(zipped, shuffle):
    batches = list(loader(zipped, 8, shuffle=shuffle))
    assert len(zipped) == 70 and len(batches) == 9
    assert all((a["id"] + 1000 == b["nested"]["id"]).all() for a, b in batches)
    assert sorted(flat(ids(a for a, _ in batches))) == list(range(70))


def test_zip_has_an_exact_element_spec_in_every_form(zipped):
    expected = (
        {"id": tf.TensorSpec([None], tf.int64)},
        {
            "nested": {"id": tf.TensorSpec([None], tf.int64)},
            "sparse": tf.SparseTensorSpec([None, 3], tf.float64),
        },
    )
    batches = tl.Loader(zipped, 8)
    assert batches.element_spec == batches.as_tf_dataset().element_spec == expected
    assert zipped.TensorAdapter().TypeSpecs() == expected
    arrow = tl.Loader(zipped, 8, framework="arrow")
    for tensors, record_batches in zip(batches, arrow, strict=True):
        assert tuple(batch.schema for batch in record_batches) == arrow.element_spec
        for own, batch in zip(tensors, record_batches, strict=True):
            assert_same_value(tl.from_arrow(batch), own)


def test_zips_nest():
    a, b = source_with([3]), source_with([1, 2], first_id=10)
    (((x, y), z),) = tl.Loader(tl.zip_sources(tl.zip_sources(a, b), a), 3, framework="arrow")
    assert ids([x, y, z]) == [[0, 1, 2], [10, 11, 12], [0, 1, 2]]


def test_a_shuffled_zip_decodes_each_input_about_once():
    a, b = source_with([50] * 40), source_with([700, 1300])
    assert len(list(loader(tl.zip_sources(a, b), 16, shuffle=True, num_threads=0))) == 125
    assert decoded_rows(a) + decoded_rows(b) == 4000


def inputs():
    return [source_with([9, 0, 21] * 4), source_with([40] * 3, first_id=1000), source_with([])]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "combine",
    [
        tl.concat_sources,
        lambda sources: tl.mix_sources(sources, [1, 3, 1], stop="all_exhausted"),
    ],
)
def test_combined_sources_shard_and_resume_without_duplicates(combine, shuffle):
    rows = []
    for worker in range(3):
        first = loader(combine(inputs()), 7, shuffle=shuffle, shard=(worker, 3))
        rows += flat(ids(itertools.islice(first, 4)))
        copied = pickle.loads(pickle.dumps(combine(inputs())))
        resumed = loader(copied, 7, shuffle=shuffle, shard=(worker, 3))
        resumed.load_state_dict(first.state_dict())
        rows += flat(ids(resumed))
    assert sorted(rows) == [*range(120), *range(1000, 1120)]


def test_a_mixture_keeps_its_weights_and_each_inputs_order():
    a, b = source_with([100] * 7), source_with([250] * 4, first_id=10_000)
    rows = np.array(
        flat(ids(loader(tl.mix_sources([a, b], [0.7, 0.3], seed=1, stop="first_exhausted"), 64)))
    )
    assert rows[rows < 10_000].tolist() == list(range(700))
    assert rows[rows >= 10_000].tolist() == list(range(10_000, 10_300))
    assert all(0.55 < share < 0.85 for share in (rows < 10_000).reshape(10, 100).mean(axis=1))
    other_seed = tl.mix_sources([a, b], [0.7, 0.3], seed=2, stop="first_exhausted")
    assert flat(ids(loader(other_seed, 64))) != rows.tolist()
    with pytest.raises(ValueError, match="other data"):
        loader(other_seed, 64).load_state_dict(loader(tl.mix_sources([a, b]), 64).state_dict())


def test_a_weight_of_zero_leaves_a_source_out():
    mixed = tl.mix_sources([source_with([3]), source_with([3], first_id=9)], [0, 1])
    assert ids(loader(mixed, 9)) == [[9, 10, 11]]


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, float("nan")], ["a", "b"], 3])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights must be 2 numbers"):
        tl.mix_sources([source_with([1])] * 2, weights)


def test_other_tensors_are_refused_but_other_spellings_are_not():
    def opened(values, list_type=pa.list_):
        return tl.open_dataset(pa.table({"x": pa.array([values], list_type(pa.int64()))}))

    joined = tl.concat_sources(opened([1]), opened([2, 3], pa.large_list))
    assert joined.take([1, 0]).to_pydict() == {"x": [[2, 3], [1]]}
    with pytest.raises(ValueError, match=r"Source 1 .* 'x' is dense .* not ragged"):
        tl.concat_sources(opened([1]), tl.open_dataset(pa.table({"x": [1]})))
    with pytest.raises(ValueError, match="at least one"):
        tl.zip_sources()


@pytest.mark.parametrize("combine", [tl.zip_sources, tl.concat_sources, tl.mix_sources])
def test_an_error_names_the_inputs_file_and_row(combine):
    good, bad = ([[1]] * 9 for _ in range(2))
    bad[7] = [None]
    combined = combine([source_with([9], x=good), source_with([2, 3, 4], x=bad)])
    with pytest.raises(ValueError, match=r"file2, tensor '(1/)?x', row 2"):
        list(loader(combined, 4, shuffle=True))


@pytest.mark.parametrize("combine", [tl.concat_sources, tl.mix_sources])
def test_the_same_tensors_combine_however_they_are_stored(combine, tmp_path):
    own = tl.to_arrow({"id": np.array([0]), "text": np.array([b"\xff"], object), "x": [[b"a"]]})
    foreign = pa.table({"x": [["b", "c"]], "text": pa.array(["é"]).dictionary_encode(), "id": [1]})
    combined = combine(tl.open_dataset(data) for data in (foreign, own))
    tl.write_batches(tmp_path, loader(combined, 1, framework="arrow"))
    for source in (combined, tl.open_dataset(tmp_path)):
        (batch,) = loader(source, 2, shuffle=True)
        rows = zip(batch["id"], batch["text"], batch["x"].to_list(), strict=True)
        assert sorted(rows) == [(0, b"\xff", [b"a"]), (1, "é".encode(), [b"b", b"c"])]


def test_times_in_other_units_do_not_combine():
    a, b = (tl.open_dataset(pa.table({"t": pa.array([1], pa.timestamp(u))})) for u in ("s", "ms"))
    with pytest.raises(ValueError, match=r"holds timestamp\[ms\], not timestamp\[s\]. Store both"):
        tl.concat_sources(a, b)


def test_a_zip_never_drops_a_place_of_its_tuples():
    with pytest.raises(ValueError, match=r"Source 0 .* no tensors"):
        tl.zip_sources(source_with([2]).Project([]), source_with([2]))


@pytest.mark.parametrize("combine", [lambda sources: sources[0], tl.concat_sources, tl.mix_sources])
def test_files_with_their_own_narrow_dictionaries_join(combine, tmp_path):
    """pandas gives a categorical int8 indices, which hold one file's words but not both's."""
    words = [f"word{row}" for row in range(200)]
    for part in (0, 1):
        coded = pa.array(words[part::2], pa.dictionary(pa.int8(), pa.string()))
        table = pa.table({"x": coded, "lists": pa.ListArray.from_arrays(range(101), coded)})
        pq.write_table(table, tmp_path / f"{part}.parquet")
    source = combine([tl.open_dataset(tmp_path)])
    (batch,) = loader(source, 200, shuffle=True, framework="arrow")
    assert batch.schema == source.ArrowSchema()
    assert batch["x"].to_pylist() == flat(batch["lists"].to_pylist())
    assert sorted(batch["x"].to_pylist()) == sorted(words)
