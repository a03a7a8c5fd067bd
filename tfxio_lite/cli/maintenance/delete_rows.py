"""`tfxio-lite delete-rows`: delete the rows that meet a condition."""

import argparse

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.options import given_options
from tfxio_lite.cli.maintenance.options import add_dataset_options
from tfxio_lite.cli.output import print_json
from tfxio_lite.sources.display.tables import format_count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_options(parser, "delete-rows data/train 'user = 17' --purge", rewrites=True)
    parser.add_argument("predicate", metavar="SQL", help="a condition, such as 'user = 17'")
    parser.add_argument(
        "--purge", action="store_true", help="also remove the earlier versions, which hold the rows"
    )


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.maintenance.deleting import delete_rows

    options = given_options(arguments, "purge", "compression", "progress")
    with in_terms_of_flags():
        count = delete_rows(arguments.path, arguments.predicate, **options)
    if arguments.json:
        print_json({"deleted": count}, indent=None)
    else:
        print(f"Deleted {format_count(count, 'row')}.")
    return 0
