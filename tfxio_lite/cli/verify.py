"""`tfxio-lite verify`: check every byte of a dataset against its checksums."""

import argparse
import sys

from tfxio_lite.cli import output
from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.options import CHOOSING_OPTIONS, add_choosing_options, given_options
from tfxio_lite.errors import StorageError
from tfxio_lite.sources.display.tables import format_bytes, format_count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "An error names each damaged or missing file. Example: tfxio-lite verify data/train"
    )
    parser.add_argument(
        "path", metavar="PATH", help="a dataset's folder, one of its shards, or TFRecord files"
    )
    add_choosing_options(parser)
    output.add_json_option(parser, "the outcome as a JSON object")
    output.add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.storage.filesystems import without_secrets
    from tfxio_lite.tfxio.verifying import verify

    shown = printable(without_secrets(arguments.path))
    if output.shows_progress(arguments):
        print(f"Verifying {shown} ...", file=sys.stderr, flush=True)
    with in_terms_of_flags():
        try:
            summary = verify(arguments.path, **given_options(arguments, *CHOOSING_OPTIONS))
        except StorageError as error:
            if arguments.json:
                output.print_json({"ok": False, "error": str(error)})
            raise
    if arguments.json:
        output.print_json({"ok": True, **summary._asdict()})
    else:
        counts = f"{format_count(summary.rows, 'row')} in {format_count(summary.shards, 'file')}"
        print(f"{shown}: intact. {counts}, {format_bytes(summary.bytes)}.")
    return 0
