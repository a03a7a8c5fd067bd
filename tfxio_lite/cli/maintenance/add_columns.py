"""`tfxio-lite add-columns`: store a function's result with each row of a dataset."""

import argparse
import importlib
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.options import given_options
from tfxio_lite.cli.maintenance.options import add_dataset_options, print_written
from tfxio_lite.errors import ArgumentError, NotFoundError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_options(parser, "add-columns data/train features.py:lengths", rewrites=True)
    add = parser.add_argument
    add("function", metavar="FUNCTION", help="FILE.py:NAME, or MODULE:NAME")
    add("--per-example", action="store_true", help="it takes one row, and not a batch")
    add("--drop", type=lambda text: text.split(","), metavar="A,B", help="columns to leave out")


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.maintenance.adding import add_columns

    function = _function(arguments.function)
    options = given_options(arguments, "per_example", "drop", "compression", "progress")
    with in_terms_of_flags():
        print_written(add_columns(arguments.path, function, **options), arguments.json)
    return 0


def _function(reference: str) -> Callable[[object], Mapping[str, object]]:
    place, _, name = reference.rpartition(":")
    if not place:
        raise ArgumentError(f"Name the function as FILE.py:NAME or MODULE:NAME, not {reference!r}.")
    if not place.endswith(".py"):
        try:
            members = vars(importlib.import_module(place))
        except ModuleNotFoundError as error:
            raise NotFoundError(
                f"{place} cannot be imported: {error}. Install that, or name a file, as in "
                f"features.py:{name}."
            ) from None
    elif Path(place).is_file():
        members = runpy.run_path(place, run_name=Path(place).stem)
    else:
        raise NotFoundError(f"{place} does not exist. Check the path.")
    if not callable(members.get(name)):
        raise ArgumentError(f"{place} defines no function {name!r}.")
    return members[name]
