"""`tfxio-lite schema`: the TFMD Schema that a dataset keeps to."""

import argparse

from tfxio_lite.cli import output
from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.opening import open_input
from tfxio_lite.cli.inputs.options import PATH_HELP, add_input_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tfxio-lite schema data/train > schema.pbtxt"
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    output.add_json_option(parser, "JSON instead of protobuf text")
    output.add_progress_option(parser)
    add_input_options(parser)


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from google.protobuf import text_format

    from tfxio_lite.tfxio.inspecting import infer_schema

    schema = infer_schema(open_input(arguments.path, arguments), progress=arguments.progress)
    if arguments.json:
        output.print_json(output.proto_as_json(schema))
    else:  # In ASCII, with every control character escaped.
        print(text_format.MessageToString(schema, as_utf8=False), end="")
    return 0
