"""`tfxio-lite query`: SQL over a dataset."""

import argparse
import contextlib
import itertools
import sys

from tfxio_lite.cli import output
from tfxio_lite.cli.inputs import PATH_HELP, add_input_options, open_input
from tfxio_lite.sources.display.tables import text_table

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
    output.add_json_option(parser, "every row in full, each as one line of JSON")
    output.add_progress_option(parser)
    add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.analysis.querying import run_query
    from tfxio_lite.sources.display.rows import json_value, text_value
    from tfxio_lite.sources.source import source_of

    source = source_of(open_input(arguments.path, arguments))
    batches = run_query(source, arguments.sql, arguments.progress)
    with contextlib.closing(batches):
        names = _distinct(next(batches).schema.names)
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
            f"These are the first {len(shown):,} rows. See --max-rows and --json.", file=sys.stderr
        )
    return 0


def _distinct(names: list[str]) -> list[str]:
    """Number the later columns of one name, which a JSON object would lose."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        taken[next(each for each in itertools.chain([name], numbered) if each not in taken)] = None
    return list(taken)
