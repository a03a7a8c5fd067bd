"""`tfxio-lite head`: the first rows, as tensors."""

import argparse

from tfxio_lite.cli.inputs import PATH_HELP, add_input_options, open_input
from tfxio_lite.cli.output import add_json_option, add_progress_option, at_least, print_json
from tfxio_lite.sources.display.tables import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tfxio-lite head data/train -n 3 --columns tokens,label"
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument(
        "-n", "--rows", type=at_least(0), default=5, help="how many rows (default: %(default)s)"
    )
    parser.add_argument(
        "--width",
        type=at_least(10),
        default=72,
        help="cut a longer value, and give its shape (default: %(default)s)",
    )
    add_json_option(parser, "each row in full, as one line of JSON")
    add_progress_option(parser)
    add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.sources.display.preview import first_batches
    from tfxio_lite.sources.display.rows import json_value, tensor_rows, text_value
    from tfxio_lite.sources.display.spelling import spelling_of
    from tfxio_lite.sources.source import source_of

    source = source_of(open_input(arguments.path, arguments))
    batches = first_batches(source, arguments.rows)
    rows = (row for batch in batches for row in tensor_rows(batch, source.layouts))
    indent = max((len(printable(name)) for name in source.layouts), default=0)
    for number, row in enumerate(rows):
        if arguments.json:
            print_json(json_value(row), indent=None)
            continue
        print(f"row {number}")
        for name, value in row.items():
            spell = spelling_of(source.schema, source.layouts[name])
            text = text_value(value, arguments.width, spell)
            print(f"  {printable(name):{indent}}  {printable(text)}")
    return 0
