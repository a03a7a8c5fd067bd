"""What the commands that print data share."""

import argparse
import json
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from tfxio_lite.sources.display.tables import format_count, printable
from tfxio_lite.typing import Json, JsonObject, Message

if TYPE_CHECKING:
    from tfxio_lite.storage.documents.manifest import Summary

EXPORT_FORMATS = ("csv", "tsv", "jsonl", "json")

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def add_json_option(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--json", action="store_true", help=f"print {what}")


def add_progress_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show progress on standard error (default: if that is a terminal)",
    )


def add_raw_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--raw", action="store_true", help="in CSV, do not escape text that looks like a formula"
    )


def shows_progress(arguments: argparse.Namespace) -> bool:
    return sys.stderr.isatty() if arguments.progress is None else arguments.progress


def at_least(minimum: int) -> Callable[[str], int]:
    """Return the `type` of an option that takes a whole number."""

    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"expected a whole number from {minimum}: {text!r}")
        return int(text)

    return number


def byte_size(text: str) -> int:
    """The `type` of an option that takes a size."""
    if not (found := re.fullmatch(r"(\d+) ?([kmg]?)(i?b)?", text.lower())):
        raise argparse.ArgumentTypeError(f"expected a size such as 64M, not {text!r}")
    return int(found[1]) * _UNITS[found[2]]


def print_json(document: Json, indent: int | None = 2) -> None:
    """Print strict JSON in ASCII, of which a terminal acts on nothing."""
    print(json.dumps(document, indent=indent, allow_nan=False).replace("\x7f", "\\u007f"))


def print_summary(output: object, summary: "Summary", columns: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"output": str(output), **summary._asdict(), "columns": columns}, indent=None)
    else:
        rows, files = format_count(summary.rows, "row"), format_count(summary.shards, "file")
        print(printable(f"Wrote {rows} in {files} ({summary.bytes:,} bytes) to {output}"))


def proto_as_json(message: Message) -> JsonObject:
    from google.protobuf import json_format

    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def write_text(path: str, text: str) -> None:
    from tfxio_lite.storage.filesystems import resolve

    resolve(path).write_bytes(text.encode())
