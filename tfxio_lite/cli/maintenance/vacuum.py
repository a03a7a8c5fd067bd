"""`tfxio-lite vacuum`: remove a dataset's old versions."""

import argparse
import datetime
import re

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.options import given_options
from tfxio_lite.cli.maintenance.options import add_dataset_options
from tfxio_lite.cli.output import print_json
from tfxio_lite.sources.display.tables import format_bytes, format_count

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _age(text: str) -> datetime.timedelta:
    if not (found := re.fullmatch(r"([0-9]{1,8})([smhd])", "0s" if text == "0" else text)):
        raise argparse.ArgumentTypeError(f"expected an age such as 7d, 12h or 0, not {text!r}")
    return datetime.timedelta(**{_UNITS[found[2]]: int(found[1])})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_options(parser, "vacuum data/train --older-than 30d --dry-run", rewrites=False)
    add = parser.add_argument
    add("--older-than", type=_age, metavar="AGE", help="since it was the newest (default: 7d)")
    add("--dry-run", action="store_true", help="only tell what would be removed")


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.maintenance.versions import vacuum

    with in_terms_of_flags():
        gone = vacuum(
            arguments.path, **given_options(arguments, "older_than", "dry_run", "progress")
        )
    if arguments.json:
        print_json({**gone._asdict(), "dry_run": arguments.dry_run}, indent=None)
        return 0
    verb = "Would remove" if arguments.dry_run else "Removed"
    versions, files = format_count(len(gone.versions), "version"), format_count(gone.shards, "file")
    print(f"{verb} {versions} and {files} ({format_bytes(gone.bytes)}).")
    return 0
