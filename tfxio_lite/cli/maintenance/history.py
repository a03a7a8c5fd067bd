"""`tfxio-lite history`: the versions of a dataset."""

import argparse

from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.output import add_json_option, print_json
from tfxio_lite.sources.display.tables import text_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tfxio-lite history data/train"
    parser.add_argument("path", metavar="PATH", help="a dataset's folder or URI")
    add_json_option(parser, "a JSON list, with an object for each version")


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.maintenance.versions import history

    commits = history(arguments.path)
    if arguments.json:
        times = (commit.time.isoformat() if commit.time else None for commit in commits)
        print_json([{**c._asdict(), "time": time} for c, time in zip(commits, times, strict=True)])
        return 0
    rows = [
        (version, operation, f"{count:,}", f"{time:%Y-%m-%d %H:%M:%S}" if time else "", name or "")
        for version, operation, count, time, name in commits
    ]
    print(text_table(["version", "operation", "rows", "time (UTC)", "append id"], rows))
    return 0
