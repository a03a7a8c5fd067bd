"""`tfxio-lite query`: SQL over a dataset."""

import argparse
import contextlib
import itertools
import re
import sys
from typing import TYPE_CHECKING

from tfxio_lite.cli import output
from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.opening import open_input, require_apart, require_other_file
from tfxio_lite.cli.inputs.options import PATH_HELP, add_input_options
from tfxio_lite.cli.output import EXPORT_FORMATS
from tfxio_lite.errors import ArgumentError
from tfxio_lite.sources.display.tables import printable, text_table

if TYPE_CHECKING:
    from tfxio_lite.storage.filesystems import Location
    from tfxio_lite.writing.exports.file import Export

_CELL_WIDTH = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "This needs tfxio-lite[sql]. The query can reach no file, network or extension. "
        "Example: tfxio-lite query data/train 'SELECT label, count(*) FROM data GROUP BY label'"
    )
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument("sql", metavar="SQL", help="one SELECT in DuckDB's dialect, FROM data")
    parser.add_argument(
        "--max-rows",
        type=output.at_least(1),
        default=1000,
        help="cut the table after so many rows (default: %(default)s)",
    )
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="write every row to a .csv, .tsv, .jsonl or .json")
    add("--format", choices=EXPORT_FORMATS, help="print every row so; with FILE, its name tells")
    add("--mode", choices=("error", "overwrite"), default="error", help="if FILE exists")
    output.add_raw_option(parser)
    output.add_json_option(parser, "every row in full, each as one line of JSON")
    output.add_progress_option(parser)
    add_input_options(parser)


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.analysis.querying import run_query
    from tfxio_lite.sources.display.rows import json_value, text_value
    from tfxio_lite.sources.source import source_of
    from tfxio_lite.writing.exports.file import Export, write_export

    file = _checked_output(arguments)
    source = source_of(open_input(arguments.path, arguments))
    batches = run_query(source, arguments.sql, arguments.progress)
    with contextlib.closing(batches):
        names = _distinct(next(batches).schema.names)
        if file is not None:
            export = Export(names, batches, arguments.format, arguments.raw)
            summary = write_export(file, export, arguments.mode, None)
            output.print_summary(file, summary, names, arguments.json)
            return 0
        if arguments.format is not None:
            _print(Export(names, batches, arguments.format, arguments.raw))
            return 0
        rows = (row for batch in batches for row in batch.rename_columns(names).to_pylist())
        if arguments.json:
            for row in rows:
                output.print_json(json_value(row), indent=None)
            return 0
        shown = list(itertools.islice(rows, arguments.max_rows))
        is_cut = next(rows, None) is not None
    cells = [
        [v if isinstance(v, str) else text_value(v, _CELL_WIDTH) for v in row.values()]
        for row in shown
    ]
    print(text_table(names, cells))
    if is_cut:
        print(
            f"These are the first {len(shown):,} rows. See --max-rows, --output and --json.",
            file=sys.stderr,
        )
    return 0


def _checked_output(arguments: argparse.Namespace) -> "Location | None":
    """Return the file to write, if there is one, and settle its format."""
    from tfxio_lite.storage.filesystems import resolve
    from tfxio_lite.writing.exports.file import export_format, require_exportable

    if arguments.output in (None, "-"):
        if arguments.json and arguments.format:
            raise ArgumentError("--json and --format are two forms of the output. Remove one.")
        return None
    file = resolve(arguments.output)
    arguments.format = arguments.format or export_format(file)
    if arguments.format is None:
        raise ArgumentError(
            f"The name of {file} tells no format that a query writes. Pass --format with one of: "
            f"{', '.join(EXPORT_FORMATS)}."
        )
    require_apart([arguments.path], file)
    require_other_file([arguments.path], file)
    require_exportable(file, arguments.format, arguments.mode, None)
    return file


def _print(export: "Export") -> None:
    """A pipe gets the bytes of a file. A terminal gets nothing that it would act on."""
    for piece in export:
        if sys.stdout.isatty():
            parts = re.split(r"([\n\t])", bytes(piece).decode())
            sys.stdout.write("".join(x if x in "\n\t" else printable(x) for x in parts))
        else:
            sys.stdout.buffer.write(piece)


def _distinct(names: list[str]) -> list[str]:
    """Number the later columns of one name, which a JSON object would lose."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        taken[next(each for each in itertools.chain([name], numbered) if each not in taken)] = None
    return list(taken)
