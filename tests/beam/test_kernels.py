"""Beam's worker processes load the kernels once they have met enough bytes."""

import os
import sys

import apache_beam as beam
import pyarrow as pa
import pytest

import tfxio_lite as tl
from tests.beam_runners import runner_timeout, two_processes  # noqa: F401


def decoded_in_worker(number, decoder, record):
    batch = decoder.DecodeBatch([record] * 100)
    return number, batch["x"].values.to_numpy().sum(), "numba" in sys.modules, os.getpid()


@pytest.mark.slow
@runner_timeout
def test_workers_decode_with_a_decoder_that_has_been_used(two_processes):  # noqa: F811
    (record,) = tl.RecordBatchToExamplesEncoder().encode(pa.table({"x": [[1] * 50_000]}))
    decoder = tl.coders.ExamplesToRecordBatchDecoder()
    decoder.DecodeBatch([record])
    found = two_processes.collect(
        lambda pipeline: (
            pipeline | beam.Create(range(4)) | beam.Map(decoded_in_worker, decoder, record)
        )
    )
    assert sorted(each[:3] for each in found) == [(n, 5_000_000, True) for n in range(4)]
    assert os.getpid() not in [each[3] for each in found]
