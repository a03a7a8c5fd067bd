"""Beam reads a mapped function's annotations, and must accept what the function accepts."""

import apache_beam as beam
import numpy as np
import pytest

import tfxio_lite as tl
from tfxio_lite.beam.running import make_pipeline
from tfxio_lite.datasets import features

CONVERTER = tl.TensorsToRecordBatchConverter({"a": tl.DenseSpec([None], "int64")})


@pytest.mark.parametrize(
    ("function", "element_type"),
    [
        (CONVERTER.convert, dict[str, np.ndarray]),
        (tl.to_arrow, dict[str, np.ndarray]),
        (tl.open_dataset, str),
        (tl.verify, str),
        (tl.statistics, str),
        (tl.infer_schema, str),
        (tl.unbatch, np.ndarray),
        (tl.stack, list[np.ndarray]),
        (features.FeaturesDict({"a": "int64"}).encode_example, dict[str, int]),
        (features.BBoxFeature().encode_example, np.ndarray),
        (features.Image().encode_example, np.ndarray),
    ],
)
def test_a_public_function_can_be_mapped_over_typed_elements(function, element_type):
    elements = make_pipeline() | beam.Create([]).with_output_types(element_type)
    assert isinstance(elements | beam.Map(function), beam.PCollection)
