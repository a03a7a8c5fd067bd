"""`tfxio-lite head`: the first rows, as tensors or as a table."""

import argparse
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.opening import open_input
from tfxio_lite.cli.inputs.options import PATH_HELP, add_input_options
from tfxio_lite.cli.output import add_json_option, add_progress_option, at_least, print_json
from tfxio_lite.errors import ArgumentError
from tfxio_lite.sources.display.tables import printable, shortened, text_table

if TYPE_CHECKING:
    from tfxio_lite.metadata.layout import Layout
    from tfxio_lite.sources.source import Source

_LINE_WIDTH, _CELL_WIDTH = 72, 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tfxio-lite head data/train -n 3 --columns tokens,label"
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument(
        "-n", "--rows", type=at_least(0), default=5, help="how many rows (default: %(default)s)"
    )
    parser.add_argument(
        "--width",
        type=at_least(10),
        help="cut a longer value, and give its shape (default: 72, or 32 in a table)",
    )
    parser.add_argument("--table", action="store_true", help="print a line for each row")
    add_json_option(parser, "each row in full, as one line of JSON")
    add_progress_option(parser)
    add_input_options(parser)


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.sources.display.preview import first_batches
    from tfxio_lite.sources.display.rows import json_value, tensor_rows, text_value
    from tfxio_lite.sources.display.spelling import spelling_of
    from tfxio_lite.sources.source import source_of

    if arguments.table and arguments.json:
        raise ArgumentError("--table and --json are two forms of the output. Remove one.")
    source = source_of(open_input(arguments.path, arguments))
    batches = first_batches(source, arguments.rows)
    rows = (row for batch in batches for row in tensor_rows(batch, source.layouts))
    if arguments.table:
        print(_table(source, rows, arguments.width or _CELL_WIDTH))
        return 0
    indent = max((len(printable(name)) for name in source.layouts), default=0)
    for number, row in enumerate(rows):
        if arguments.json:
            print_json(json_value(row), indent=None)
            continue
        print(f"row {number}")
        for name, value in row.items():
            spell = spelling_of(source.schema, source.layouts[name])
            text = text_value(value, arguments.width or _LINE_WIDTH, spell)
            print(f"  {printable(name):{indent}}  {printable(text)}")
    return 0


def _table(source: "Source", rows: Iterable[Mapping[str, object]], width: int) -> str:
    import numpy as np

    from tfxio_lite.sources.display.rows import json_value, text_value
    from tfxio_lite.sources.display.spelling import spelling_of

    scalars = {name for name, layout in source.layouts.items() if _is_scalar(source, layout)}

    def cell(name: str, value: object) -> str:
        if name in scalars and isinstance(value, np.ndarray) and value.size < 2:
            value = next(iter(value.flat), None)
        if isinstance(value, bytes) and isinstance(text := json_value(value), str):
            return shortened(text, width)
        return text_value(value, width, spelling_of(source.schema, source.layouts[name]))

    return text_table(list(source.layouts), [[cell(*pair) for pair in row.items()] for row in rows])


def _is_scalar(source: "Source", layout: "Layout") -> bool:
    """Return whether each row has one value. A null or a struct makes its tensor's rows lists."""
    from tfxio_lite.arrow.types import plain_type
    from tfxio_lite.metadata.meanings import meaning_of

    field = source.schema.field(layout.values[0])
    data_type = plain_type(field.type)
    for name in layout.values[1:]:
        if not hasattr(data_type, "get_field_index"):  # A list of structs.
            return False
        data_type = plain_type(data_type.field(name).type)
    return layout.spec.shape == (None,) or meaning_of(field).scalar or not data_type.num_fields
