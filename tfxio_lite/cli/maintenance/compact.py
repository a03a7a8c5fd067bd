"""`tfxio-lite compact`: merge a dataset's small shards."""

import argparse

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.options import given_options
from tfxio_lite.cli.maintenance.options import add_dataset_options, print_written
from tfxio_lite.cli.output import byte_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_options(parser, "compact data/train", rewrites=True)
    add = parser.add_argument
    add("--rows-per-shard", type=int, metavar="N", help="the most rows in a merged file")
    add("--bytes-per-shard", type=byte_size, metavar="SIZE", help="such as 64M (default: 128M)")


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.maintenance.compacting import compact

    names = ("rows_per_shard", "bytes_per_shard", "compression", "progress")
    with in_terms_of_flags():
        print_written(compact(arguments.path, **given_options(arguments, *names)), arguments.json)
    return 0
