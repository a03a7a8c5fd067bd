"""Open what a command's options name, and keep its output apart from that."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.options import CHOOSING_OPTIONS, TEXT_OPTIONS, given_options
from tfxio_lite.cli.output import shows_progress
from tfxio_lite.errors import ArgumentError, DataError
from tfxio_lite.sources.display.tables import printable
from tfxio_lite.typing import Message, PathText

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import schema_pb2

    from tfxio_lite.prepared.contract import Prepared
    from tfxio_lite.storage.filesystems import Location
    from tfxio_lite.tfxio.base import TFXIO

_BAR_DELAY_SECONDS = 0.2


def find_splits(path: str, arguments: argparse.Namespace) -> "Prepared | None":
    """Return the dataset with splits that `open_input` would find, if there is one."""
    from tfxio_lite.tfxio.opening import prepared_at

    with in_terms_of_flags():
        return prepared_at(
            path,
            format=arguments.input_format,
            schema=None if arguments.schema is None else read_schema(arguments.schema),
            options=given_options(arguments, *TEXT_OPTIONS),
            **given_options(arguments, *CHOOSING_OPTIONS),
        )


def open_input(paths: str | Sequence[str], arguments: argparse.Namespace) -> "TFXIO":
    from tfxio_lite.sources.source import source_of
    from tfxio_lite.tfxio.opening import open_dataset

    schema = None if arguments.schema is None else read_schema(arguments.schema)
    options = given_options(arguments, *CHOOSING_OPTIONS, *TEXT_OPTIONS)
    watching = _reading_bar(paths) if shows_progress(arguments) else contextlib.nullcontext()
    options |= {"format": arguments.input_format, "schema": schema}
    with in_terms_of_flags(), watching:
        try:  # With all columns, since --where may use any.
            opened = open_dataset(paths, **options)
        except DataError:  # The files may differ only in a column that is not chosen.
            if arguments.columns is None:
                raise
            opened = open_dataset(paths, arguments.columns.split(","), **options)
    if arguments.where is not None:
        opened = opened.filter(arguments.where, progress=arguments.progress)
    if (columns := arguments.columns) is None:
        return opened
    is_one_name = columns in source_of(opened).layouts  # A name may hold a comma.
    return open_dataset(opened, [columns] if is_one_name else columns.split(","))


@contextlib.contextmanager
def _reading_bar(paths: str | Sequence[str]) -> Iterator[None]:
    """Follow the pass that opening a text or record file takes. The bar goes when that ends."""
    from tqdm import tqdm

    from tfxio_lite.formats.streams import watched_reads
    from tfxio_lite.storage.discovery import find_files

    print(
        printable(f"Reading {paths if isinstance(paths, str) else ', '.join(paths)}"),
        file=sys.stderr,
    )
    total = None
    with contextlib.suppress(DataError):  # A Delta table is no plain files, but opens.
        total = sum(file.size for file in find_files(paths).files)
    furthest: dict[str, int] = {}
    with tqdm(total=total, unit="B", unit_scale=True, leave=False, delay=_BAR_DELAY_SECONDS) as bar:

        def advance(file: str, position: int) -> None:
            if (gained := position - furthest.get(file, 0)) > 0:
                furthest[file] = position
                bar.update(gained)

        with watched_reads(advance):
            yield


def require_apart(inputs: list[str], output: "Location") -> None:
    """A dataset may replace or extend itself, since it is read from a snapshot."""
    from tfxio_lite.storage.filesystems import is_hidden, resolve_all

    for folder in resolve_all(inputs):
        real = os.path.realpath if folder.is_local else str
        inside = real(output.path).removeprefix(real(folder.path).rstrip("/") + "/")
        is_inside = folder.filesystem == output.filesystem and inside != real(output.path)
        if is_inside and not any(map(is_hidden, inside.split("/"))):
            raise ArgumentError(
                f"{output} lies inside the input {folder}, and would become part of it. Write it "
                "elsewhere, or choose the input files by a glob."
            )


def require_other_file(inputs: list[str], output: "Location") -> None:
    """Text that is written anew is not spelled as it was, so it never replaces its own source."""
    from tfxio_lite.storage.discovery import find_files

    real = os.path.realpath if output.is_local else str
    if output.is_file():
        with contextlib.suppress(DataError):  # They are no plain files, such as a Delta table.
            for file in find_files(inputs).files:
                if real(file.location.path) == real(output.path):
                    raise ArgumentError(f"{output} is also an input. Write to another file.")


def read_schema(path: PathText) -> "schema_pb2.Schema":
    """Return the TFMD Schema in a file of protobuf text or JSON."""
    from google.protobuf import json_format, text_format
    from tensorflow_metadata.proto.v0 import schema_pb2

    from tfxio_lite.storage.filesystems import resolve

    location = resolve(path)
    content = location.read_bytes()
    try:
        text = content.decode("utf-8-sig")
        parse: Callable[[str, Message], object] = (
            json_format.Parse if text.lstrip().startswith("{") else text_format.Parse
        )
        return parse(text, schema_pb2.Schema())
    except (UnicodeError, json_format.Error, text_format.Error, RecursionError) as error:
        raise ArgumentError(
            f"{location} is not a TFMD Schema ({error!s:.200}). 'tfxio-lite schema' writes one."
        ) from None
