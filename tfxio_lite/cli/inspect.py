"""`tfxio-lite inspect`: a dataset's size and tensors."""

import argparse

from tfxio_lite.cli.inputs import PATH_HELP, add_input_options, open_input
from tfxio_lite.cli.output import add_json_option, add_progress_option, print_json
from tfxio_lite.sources.display.tables import format_bytes, printable, text_table
from tfxio_lite.typing import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tfxio-lite inspect data/train"
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    add_json_option(parser, "one JSON object, which also lists the stored columns")
    add_progress_option(parser)
    add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.sources.display.preview import TENSOR_HEADER, tensor_table
    from tfxio_lite.sources.source import source_of

    source = source_of(open_input(arguments.path, arguments))
    format, tensors = source.format, tensor_table(source.layouts)
    facts: dict[str, Json] = {
        "path": format.description,
        "format": format.logical_name,
        "rows": source.num_rows,
        "files": len({fragment.path for fragment in format.fragments}),
        "bytes": format.stored_bytes,
    }
    if arguments.json:
        keys = ("name", *TENSOR_HEADER[1:])
        listed = [dict(zip(keys, tensor, strict=True)) for tensor in tensors]
        columns = {field.name: str(field.type) for field in source.schema}
        print_json({**facts, "tensors": listed, "columns": columns})
        return 0
    facts |= {"rows": f"{source.num_rows:,}", "size": format_bytes(format.stored_bytes or 0)}
    del facts["bytes"]
    for name, value in facts.items():
        print(f"{name:8}{printable(str(value))}")
    print(f"\n{text_table(TENSOR_HEADER, tensors)}")
    used = {column for layout in source.layouts.values() for column in layout.columns}
    if unused := [(field.name, field.type) for field in source.schema if field.name not in used]:
        print(f"\n{text_table(['column with no tensor', 'type'], unused)}")
    return 0
