"""The options with which a command opens a dataset, and messages in terms of them."""

import argparse
import contextlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tfxio_lite.cli.output import shows_progress
from tfxio_lite.errors import ArgumentError, DataError, Error
from tfxio_lite.sources.display.tables import printable
from tfxio_lite.typing import Message, PathText

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import schema_pb2

    from tfxio_lite.prepared.contract import Prepared
    from tfxio_lite.storage.filesystems import Location
    from tfxio_lite.tfxio.base import TFXIO

PATH_HELP = "a file, folder, quoted glob or URI, in any supported format"

# Which part of a dataset is meant. Each is the argument of `open_dataset` that has the same name.
CHOOSING_OPTIONS = ("split", "config", "version")

_BAR_DELAY_SECONDS = 0.2


def _names(text: str) -> list[str]:
    return text.split(",")


def _version(text: str) -> int | str:
    """A built dataset's is text, such as 1.0.0."""
    return int(text) if text.isdecimal() else text


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


_SWITCH: dict[str, object] = {"action": argparse.BooleanOptionalAction}
_LIST: dict[str, object] = {"type": _names, "metavar": "A,B"}
# Each is the option of `open_dataset` that has the same name.
_TEXT_OPTIONS: dict[str, dict[str, Any]] = {
    "encoding": {"help": "such as cp1252 (default: UTF-8, or what a byte order mark says)"},
    "text_columns": {**_LIST, "help": "keep these columns as text"},
    "delimiter": {"type": _delimiter, "help": "one character, or 'tab'"},
    "header_line": {"type": int, "metavar": "N", "help": "the line that holds the names"},
    "column_names": {**_LIST, "help": "the names, for a file without a header"},
    "comment": {"metavar": "PREFIX", "help": "skip the rows that start with this"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: . or ,"},
    "null_values": {**_LIST, "help": "what marks a missing value, in place of NA and its like"},
    "quoting": {**_SWITCH, "help": "whether double quotes enclose cells"},
    "strip_spaces": {**_SWITCH, "help": "whether to drop the spaces around cells"},
    "skip_blank_lines": {**_SWITCH, "help": "whether to skip rows that hold no value"},
    "accounting": {**_SWITCH, "help": "whether (5) and 5- are negative numbers"},
}
# The arguments that messages recommend, and that have flags of the same names.
_KEYWORDS = (
    *(*_TEXT_OPTIONS, *CHOOSING_OPTIONS, "columns", "format", "mode", "compression"),
    *("merge_schema", "plain_columns", "append_id", "purge"),
)
# How the other remedies read on the command line.
_OTHER_WORDS = {
    r" round_floats(=True)?": " --round-floats",
    r"^(rows|bytes)_per_shard ": r"--\1-per-shard ",
    r"Pass a pyarrow or fsspec filesystem as filesystem=": "Check the URI and its scheme",
    r" slice_sql,": " --slice-sql,",
    r" \(--[a-z-]+ on the command line\)": "",
    r"append with defaults=\{(.+?): \.\.\.\}": r"append with --defaults \1=VALUE",
    r"files with write_batches": "files with 'tfxio-lite convert'",
}


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `open_input` reads. The command declares its paths itself."""
    reading = parser.add_argument_group("reading")
    add = reading.add_argument
    add("--columns", metavar="A,B", help="read only these columns or tensors")
    add("--where", metavar="SQL", help="read only the rows that meet a condition, as in 'age > 30'")
    add("--input-format", metavar="NAME", help="parquet, arrow, csv, tsv, jsonl, text or tfrecord")
    add("--schema", metavar="FILE", help="a TFMD Schema that declares the columns")
    add_choosing_options(reading)
    group = parser.add_argument_group("CSV (JSON Lines takes the first two)")
    for name, settings in _TEXT_OPTIONS.items():
        group.add_argument(flag_of(name), **settings)


def add_choosing_options(parser: "argparse._ActionsContainer") -> None:
    """Declare `CHOOSING_OPTIONS`."""
    add = parser.add_argument
    add("--split", metavar="NAME", help="of a folder with splits, such as train or train+test")
    add("--config", metavar="NAME", help="of a prepared dataset that has several")
    add("--version", type=_version, metavar="N", help="of a dataset (default: the newest)")


def find_splits(path: str, arguments: argparse.Namespace) -> "Prepared | None":
    """Return the dataset with splits that `open_input` would find, if there is one."""
    from tfxio_lite.tfxio.opening import prepared_at

    with in_terms_of_flags():
        return prepared_at(
            path,
            format=arguments.input_format,
            schema=None if arguments.schema is None else read_schema(arguments.schema),
            options=given_options(arguments, *_TEXT_OPTIONS),
            **given_options(arguments, *CHOOSING_OPTIONS),
        )


def open_input(paths: str | Sequence[str], arguments: argparse.Namespace) -> "TFXIO":
    from tfxio_lite.sources.source import source_of
    from tfxio_lite.tfxio.opening import open_dataset

    schema = None if arguments.schema is None else read_schema(arguments.schema)
    options = given_options(arguments, *CHOOSING_OPTIONS, *_TEXT_OPTIONS)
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


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def given_options(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


@contextlib.contextmanager
def in_terms_of_flags() -> Iterator[None]:
    """Show warnings on one line, and let them and errors name flags in place of keywords."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        start = "\r" if sys.stderr.isatty() else ""  # Over a bar.
        line = printable(_with_flags(str(message)))
        print(f"{start}tfxio-lite: warning: {line}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except Error as error:
            if (message := _with_flags(str(error))) == str(error):
                raise
            raise Error(message) from error


def _with_flags(message: str) -> str:
    """Rewrite the keyword arguments that a message recommends.

    >>> print(_with_flags("Pass quoting=False, text_columns=['a'] or delimiter=."))
    Pass --no-quoting, --text-columns 'a' or --delimiter.
    """

    def flag(found: re.Match[str]) -> str:
        name, value = found[1], found[2] or ""
        if name == "format" and value in ("", '"text"'):  # Any other value is an output's.
            name = "input_format"
        if value in ("True", "False"):
            return flag_of(name if value == "True" else f"no_{name}")
        value = "A,B" if value == "[...]" else value
        return f"{flag_of(name)} {value.removeprefix('[').removesuffix(']')}".rstrip()

    for pattern, replacement in _OTHER_WORDS.items():
        message = re.sub(pattern, replacement, message)
    value = r"""'[^']*'|"[^"]*"|\[[^\]]*\]|\d+|True|False"""
    return re.sub(rf"(?<!\S)({'|'.join(_KEYWORDS)})=({value})?", flag, message)
