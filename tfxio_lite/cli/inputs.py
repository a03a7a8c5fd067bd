"""The options with which a command opens a dataset. They are those of `convert`."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from tfxio_lite.analysis.display import printable
from tfxio_lite.cli.convert import _TEXT_OPTIONS, _flag, _given, _in_terms_of_flags
from tfxio_lite.cli.output import shows_progress
from tfxio_lite.errors import ArgumentError

if TYPE_CHECKING:
    from tfxio_lite.tfxio.base import TFXIO

PATH_HELP = "a file, folder, quoted glob or URI, in any supported format"


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `open_input` reads. The command declares its paths itself."""
    add = parser.add_argument_group("reading").add_argument
    add("--columns", metavar="A,B", help="read only these columns or tensors")
    add("--input-format", metavar="NAME", help="parquet, arrow, csv, tsv, jsonl or tfrecord")
    add("--schema", metavar="FILE", help="a TFMD Schema that declares the columns")
    group = parser.add_argument_group("CSV (JSON Lines takes the first two)")
    for name, settings in _TEXT_OPTIONS.items():
        group.add_argument(_flag(name), **settings)


def open_input(path: Any, arguments: argparse.Namespace) -> "TFXIO":
    from tfxio_lite.formats.source import source_of
    from tfxio_lite.tfxio.opening import open_dataset

    if shows_progress(arguments):  # Opening a text or record file takes a pass over it.
        print(printable(f"Reading {path}"), file=sys.stderr)
    schema = None if arguments.schema is None else read_schema(arguments.schema)
    options = _given(arguments, *_TEXT_OPTIONS)
    with _in_terms_of_flags():
        opened = open_dataset(path, format=arguments.input_format, schema=schema, **options)
    if (columns := arguments.columns) is None:
        return opened
    is_one_name = columns in source_of(opened).layouts  # A name may hold a comma.
    return open_dataset(opened, [columns] if is_one_name else columns.split(","))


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
