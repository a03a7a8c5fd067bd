"""TensorFlow Data Validation, in its own environment: its pins admit no pyarrow that we run on.

It answers calls on the socket whose descriptor is its argument. Only bytes cross: Arrow IPC, and
serialized protos.
"""

import sys
import traceback
from multiprocessing.connection import Connection

import apache_beam as beam
import pyarrow as pa
import tensorflow_data_validation as tfdv
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tensorflow_data_validation.statistics import stats_impl
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

Statistics = statistics_pb2.DatasetFeatureStatisticsList


def statistics(stream, output):
    """With an output file, run the pipeline that users run. That takes seconds longer."""
    if output is None:
        (batch,) = pa.ipc.open_stream(stream)
        return stats_impl.generate_statistics_in_memory(batch)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        batches = pipeline | beam.Create(list(pa.ipc.open_stream(stream)))
        _ = batches | tfdv.GenerateStatistics() | tfdv.WriteStatisticsToTFRecord(output)
    return tfdv.load_statistics(output)


def infer_schema(statistics):
    return tfdv.infer_schema(Statistics.FromString(statistics))


def validate(statistics, schema, previous=None):
    return tfdv.validate_statistics(
        Statistics.FromString(statistics),
        schema_pb2.Schema.FromString(schema),
        previous_statistics=previous and Statistics.FromString(previous),
    )


if __name__ == "__main__":
    caller = Connection(int(sys.argv[1]))
    while call := caller.recv():
        try:
            caller.send(globals()[call[0]](*call[1:]).SerializeToString())
        except Exception:
            caller.send(traceback.format_exc())
