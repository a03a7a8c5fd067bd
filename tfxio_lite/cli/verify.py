"""`tfxio-lite verify`: check every byte of a dataset against its checksums."""

import argparse
import sys

from tfxio_lite.analysis.display import format_bytes, format_count, printable
from tfxio_lite.cli import output
from tfxio_lite.errors import StorageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "An error names each damaged or missing file. Example: tfxio-lite verify data/train"
    )
    parser.add_argument("path", metavar="PATH", help="a folder that tfxio_lite wrote, or one shard")
    output.add_json_option(parser, "the outcome as a JSON object")
    output.add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.storage.verify import verify

    if sys.stderr.isatty() if arguments.progress is None else arguments.progress:
        print(f"Verifying {printable(arguments.path)} ...", file=sys.stderr, flush=True)
    try:
        summary = verify(arguments.path)
    except StorageError as error:
        if arguments.json:
            output.print_json({"ok": False, "error": str(error)})
        raise
    if arguments.json:
        output.print_json({"ok": True, **summary._asdict()})
    else:
        counts = f"{format_count(summary.rows, 'row')} in {format_count(summary.shards, 'shard')}"
        print(f"{printable(arguments.path)}: intact. {counts}, {format_bytes(summary.bytes)}.")
    return 0
