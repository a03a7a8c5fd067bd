"""Convert the Chicago taxi tf.Examples to shards whose tensors a TFMD Schema declares.

    python converters/taxi_tfrecord.py 'taxi/data_tfrecord-*.gz' data/taxi

The files are the taxi test data of TensorFlow Extended. For records of your own, copy this script
and the schema, and change the features. Those that the schema leaves out are not parsed.
"""

import argparse
from pathlib import Path

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

SCHEMA = Path(__file__).resolve().parents[1] / "schemas" / "taxi.pbtxt"
# A feature that may be absent is a sparse tensor, unless a default makes it dense.
DEFAULTS = {"company": "unknown", "trip_seconds": float("nan")}


def convert(file_pattern: str, output: str) -> int:
    """Write the dataset, and return its number of rows."""
    schema = text_format.Parse(SCHEMA.read_text(), schema_pb2.Schema())
    source = tl.open_dataset(file_pattern, defaults=DEFAULTS, schema=schema)
    return tl.write_batches(output, source, mode="overwrite").rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file_pattern")
    parser.add_argument("output")
    arguments = parser.parse_args()
    print(f"Wrote {convert(arguments.file_pattern, arguments.output)} rows to {arguments.output}")
