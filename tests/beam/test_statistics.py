import apache_beam as beam
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.beam.samples import in_bundles
from tests.beam_runners import IN_PROCESS, Runner
from tfxio_lite.beam import GenerateStatistics, StatisticsCombineFn

FIRST = pa.record_batch({"x": [[1.0, 2.0], None], "word": ["a", "b"]})
SECOND = pa.record_batch({"x": [[6.0]], "word": ["b"]})


def test_bundles_are_merged():
    runner = Runner(*IN_PROCESS.flags, "--direct_num_workers=3")
    (result,) = runner.collect(
        lambda pipeline: in_bundles(pipeline, [], [FIRST], [SECOND]) | GenerateStatistics()
    )
    (dataset,) = result.datasets
    features = {feature.path.step[0]: feature for feature in dataset.features}
    numbers, top = features["x"].num_stats, features["word"].string_stats.top_values[0]
    assert (dataset.num_examples, numbers.common_stats.num_missing) == (3, 1)
    assert (numbers.mean, numbers.median, numbers.max) == (3.0, 2.0, 6.0)
    assert (top.value, top.frequency) == ("b", 2)


@pytest.mark.parametrize(("schema", "features"), [(None, 0), (FIRST.schema, 2)])
def test_empty_input(schema, features):
    (result,) = IN_PROCESS.collect(
        lambda pipeline: pipeline | beam.Create([]) | GenerateStatistics(schema)
    )
    assert (result.datasets[0].num_examples, len(result.datasets[0].features)) == (0, features)


def test_the_combiner_works_per_key():
    results = IN_PROCESS.collect(
        lambda pipeline: (
            pipeline
            | beam.Create([("train", FIRST), ("test", SECOND), ("train", SECOND)])
            | beam.CombinePerKey(StatisticsCombineFn())
        )
    )
    assert {key: found.datasets[0].num_examples for key, found in results} == {
        "train": 3,
        "test": 1,
    }


def test_merging_changes_no_input_and_refuses_other_columns():
    combine = StatisticsCombineFn()
    parts = [None, combine.add_input(None, FIRST), combine.add_input(None, SECOND)]
    assert combine.merge_accumulators(parts).result().num_examples == 3
    assert [part.result().num_examples for part in parts[1:]] == [2, 1]
    with pytest.raises(tl.errors.SpecMismatchError, match="one schema"):
        combine.merge_accumulators([*parts, combine.add_input(None, pa.record_batch({"x": [1]}))])


def test_a_wrong_schema_is_refused():
    with pytest.raises(tl.errors.ArgumentError, match="ArrowSchema"):
        GenerateStatistics({"x": "int64"})
