"""`tfxio-lite validate`: where a dataset departs from a TFMD Schema."""

import argparse
import dataclasses
import sys
import warnings

from tfxio_lite.cli import output
from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.opening import open_input, read_schema
from tfxio_lite.cli.inputs.options import PATH_HELP, add_input_options
from tfxio_lite.sources.display.tables import format_count, printable, text_table

# Not 1, so that a script can tell bad data from a check that could not run.
_ANOMALIES_FOUND = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"The exit code is {_ANOMALIES_FOUND} if there are anomalies. "
        "Example: tfxio-lite validate data/test schema.pbtxt"
    )
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument(
        "expected", metavar="SCHEMA", help="a TFMD Schema, as protobuf text or JSON"
    )
    parser.add_argument(
        "--environment", metavar="NAME", help="check only the features expected there"
    )
    output.add_json_option(parser, "the anomalies as a JSON list")
    output.add_progress_option(parser)
    add_input_options(parser)


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from tensorflow_metadata.proto.v0 import schema_pb2

    from tfxio_lite.sources.display.rows import json_value, text_value
    from tfxio_lite.storage.filesystems import without_secrets
    from tfxio_lite.tfxio.inspecting import validate

    schema, source = read_schema(arguments.expected), open_input(arguments.path, arguments)
    if arguments.columns is not None:
        chosen = set(source.ArrowSchema().names)
        for feature in schema.feature:
            if feature.name not in chosen:
                feature.lifecycle_stage = schema_pb2.DISABLED
    with warnings.catch_warnings(record=True) as unchecked:
        warnings.simplefilter("always", UserWarning)
        options = {"environment": arguments.environment, "progress": arguments.progress}
        found = validate(source, schema, **options)
    for warning in unchecked:
        print(f"tfxio-lite: warning: {printable(str(warning.message))}", file=sys.stderr)
    if arguments.json:
        output.print_json(json_value([dataclasses.asdict(anomaly) for anomaly in found]))
    elif found:
        rows = [
            (
                each.feature or "(the data)",
                each.description,
                f"{each.count:,}",
                "" if each.value is None else text_value(each.value, 40),
                "" if each.file is None else f"{each.file}, row {each.file_row}",
            )
            for each in found
        ]
        print(text_table(("feature", "problem", "rows", "example", "found in"), rows))
    else:
        shown = printable(without_secrets(arguments.path))
        caveat = ", but see the warning" if unchecked else ""
        print(f"{shown}: no anomalies in {format_count(len(source), 'row')}{caveat}.")
    return _ANOMALIES_FOUND if found else 0
