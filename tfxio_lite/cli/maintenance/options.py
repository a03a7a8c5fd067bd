"""What the commands that change a dataset share."""

import argparse
from typing import TYPE_CHECKING

from tfxio_lite.cli.output import add_json_option, add_progress_option, print_json
from tfxio_lite.sources.display.tables import format_bytes, format_count

if TYPE_CHECKING:
    from tfxio_lite.storage.documents.manifest import Summary


def add_dataset_options(parser: argparse.ArgumentParser, example: str, rewrites: bool) -> None:
    parser.epilog = f"Example: tfxio-lite {example}"
    parser.add_argument("path", metavar="PATH", help="a dataset's folder or URI")
    add_json_option(parser, "the result as JSON")
    add_progress_option(parser)
    if rewrites:
        parser.add_argument(
            "--compression", metavar="NAME", help="of the new shards (default: as the old ones)"
        )


def print_written(summary: "Summary", as_json: bool) -> None:
    if as_json:
        print_json(summary._asdict(), indent=None)
    elif not summary.shards:
        print("No shard needed rewriting.")
    else:
        rows, files = format_count(summary.rows, "row"), format_count(summary.shards, "file")
        print(f"Rewrote {rows} as {files} ({format_bytes(summary.bytes)}).")
