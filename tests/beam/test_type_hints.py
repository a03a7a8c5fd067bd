"""Beam reads a mapped function's annotations, and must accept what the function accepts."""

import apache_beam as beam
import numpy as np
import pytest

import tfxio_lite as tl
from tfxio_lite.beam.running import make_pipeline
from tfxio_lite.datasets import features

CONVERTER = tl.TensorsToRecordBatchConverter({"a": tl.DenseSpec([None], "int64")})


def mapped(function, element_type):
    return make_pipeline() | beam.Create([]).with_output_types(element_type) | beam.Map(function)


def beam_reads_union_operators():
    def function(element: str, option: list[str] | None = None):
        return element

    try:
        mapped(function, str)
    except TypeError:
        return False
    return True


with_unions = pytest.mark.skipif(
    not beam_reads_union_operators(), reason="this Beam maps no function with an `X | None` option"
)


@pytest.mark.parametrize(
    ("function", "element_type"),
    [
        (CONVERTER.convert, dict[str, np.ndarray]),
        pytest.param(tl.to_arrow, dict[str, np.ndarray], marks=with_unions),
        pytest.param(tl.open_dataset, str, marks=with_unions),
        (tl.verify, str),
        pytest.param(tl.statistics, str, marks=with_unions),
        pytest.param(tl.infer_schema, str, marks=with_unions),
        (tl.unbatch, np.ndarray),
        (tl.stack, list[np.ndarray]),
        (features.FeaturesDict({"a": "int64"}).encode_example, dict[str, int]),
        (features.BBoxFeature().encode_example, np.ndarray),
        (features.Image().encode_example, np.ndarray),
    ],
)
def test_a_public_function_can_be_mapped_over_typed_elements(function, element_type):
    assert isinstance(mapped(function, element_type), beam.PCollection)
