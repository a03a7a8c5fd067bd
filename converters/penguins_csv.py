"""Convert the Palmer penguins CSV file to shards whose tensors a TFMD Schema declares.

    python converters/penguins_csv.py penguins.csv data/penguins

The file is `inst/extdata/penguins.csv` of the palmerpenguins R package (CC0). For a file of your
own, copy this script and the schema, and change the features.
"""

import argparse
from pathlib import Path

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

import tfxio_lite as tl

SCHEMA = Path(__file__).resolve().parents[1] / "schemas" / "penguins.pbtxt"
MEASUREMENTS = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")


def convert(csv_path: str, output: str) -> int:
    """Write the dataset, and return its number of rows."""
    schema = text_format.Parse(SCHEMA.read_text(), schema_pb2.Schema())
    # A column with missing values is a sparse tensor, unless a default makes it dense.
    defaults = {**dict.fromkeys(MEASUREMENTS, float("nan")), "sex": "unknown"}
    source = tl.open_dataset(csv_path, defaults=defaults, schema=schema, null_values=["NA"])
    return tl.write_batches(output, source, mode="overwrite").rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv_path")
    parser.add_argument("output")
    arguments = parser.parse_args()
    print(f"Wrote {convert(arguments.csv_path, arguments.output)} rows to {arguments.output}")
