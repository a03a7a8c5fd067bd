"""The options with which every command opens a dataset."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from tfxio_lite.errors import ArgumentError

if TYPE_CHECKING:
    from tfxio_lite.tfxio.base import TFXIO

PATH_HELP = "a file, folder, quoted glob or URI, in any supported format"


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `open_input` reads. The command declares its paths itself."""
    group = parser.add_argument_group("reading the input")
    group.add_argument(
        "--columns",
        action="append",
        metavar="A,B",
        help="read only these tensors or columns; may be repeated",
    )
    group.add_argument(
        "--input-format",
        metavar="FORMAT",
        help="parquet, arrow, csv, jsonl or tfrecord, where the files do not tell",
    )
    group.add_argument(
        "--input-schema",
        metavar="FILE",
        help="a TFMD Schema, as text or JSON, that declares the columns and tensors",
    )
    group.add_argument(
        "--option",
        action="append",
        default=[],
        type=_option,
        metavar="NAME=VALUE",
        help="a setting of the format, as open_dataset takes it, such as 'delimiter=;'. A value "
        "that is valid JSON is read as JSON. May be repeated",
    )


def open_input(path: Any, arguments: argparse.Namespace) -> "TFXIO":
    from tfxio_lite.tfxio.opening import open_dataset

    schema = None if arguments.input_schema is None else read_schema(arguments.input_schema)
    settings = {"format": arguments.input_format, "schema": schema, **dict(arguments.option)}
    opened = open_dataset(path, **settings)
    if arguments.columns is None:
        return opened
    whole = {*opened.ArrowSchema().names, *opened._source.layouts}  # A name may hold a comma.
    groups = ([text] if text in whole else text.split(",") for text in arguments.columns)
    return open_dataset(opened, [name for group in groups for name in group])


def read_schema(path: Any) -> Any:
    """Return the TFMD Schema in a file of protobuf text or JSON."""
    from google.protobuf import json_format, text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    from tfxio_lite.storage.filesystems import resolve

    content = resolve(path).read_bytes()
    try:
        text = content.decode("utf-8-sig")
        parse: Any = json_format.Parse if text.lstrip().startswith("{") else text_format.Parse
        return parse(text, schema_pb2.Schema())
    except (UnicodeError, json_format.Error, text_format.Error, RecursionError) as error:
        raise ArgumentError(
            f"{path} is not a TFMD Schema ({error!s:.200}). 'tfxio-lite schema' writes one."
        ) from None


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name.replace("-", "_"), json.loads(value)
    except ValueError:
        return name.replace("-", "_"), "\t" if value == r"\t" else value
