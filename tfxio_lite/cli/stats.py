"""`tfxio-lite stats`: statistics as a table, as JSON or as a report."""

import argparse
import os
from typing import TYPE_CHECKING

from tfxio_lite.cli import output
from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.opening import open_input
from tfxio_lite.cli.inputs.options import PATH_HELP, add_input_options
from tfxio_lite.errors import AlreadyExistsError, NotFoundError
from tfxio_lite.sources.display.tables import format_count, printable, text_table

if TYPE_CHECKING:
    from tensorflow_metadata.proto.v0 import statistics_pb2

    from tfxio_lite.storage.filesystems import Location
    from tfxio_lite.tfxio.base import TFXIO


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: tfxio-lite stats data/train data/test --html report.html"
    parser.add_argument("path", metavar="PATH", help=PATH_HELP)
    parser.add_argument("other", metavar="OTHER", nargs="?", help="a dataset to set beside it")
    parser.add_argument("--html", metavar="FILE", help="write a self-contained report")
    parser.add_argument(
        "--slice-by",
        action="append",
        metavar="COLUMN",
        help="also give statistics for each value of this column; may be repeated",
    )
    parser.add_argument(
        "--slice-sql",
        action="append",
        metavar="SQL",
        help="also give statistics for each slice, as in 'SELECT STRUCT(label) FROM "
        "example.label'; may be repeated",
    )
    output.add_json_option(parser, "a TFMD DatasetFeatureStatisticsList as JSON")
    output.add_progress_option(parser)
    add_input_options(parser)


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from tensorflow_metadata.proto.v0 import statistics_pb2

    from tfxio_lite.analysis.statistics.passes import source_statistics
    from tfxio_lite.sources.source import source_of

    if arguments.html is not None:
        _require_place_for_report(arguments.html)
    if arguments.columns is not None:
        chosen = arguments.columns.split(",")
        others = [x for x in arguments.slice_by or () if not {x, x.partition(".")[0]} & {*chosen}]
        arguments.columns = ",".join([*chosen, *dict.fromkeys(others)])
    paths = [path for path in (arguments.path, arguments.other) if path is not None]
    sources = [open_input(path, arguments) for path in paths]
    wholes: list[statistics_pb2.DatasetFeatureStatistics] = []
    slices: list[statistics_pb2.DatasetFeatureStatistics] = []
    for name, source in zip(_short_names(paths), sources, strict=True):
        found = source_statistics(
            source_of(source),
            arguments.progress,
            arguments.slice_sql or (),
            arguments.slice_by or (),
        )
        whole, *parts = found.datasets
        whole.name = name
        for part in parts if len(paths) > 1 else ():
            part.name = f"{name}: {part.name}"
        wholes, slices = [*wholes, whole], [*slices, *parts]
    if arguments.html is not None:
        output.write_text(arguments.html, _report(sources, wholes, slices))
    if arguments.json:
        every = statistics_pb2.DatasetFeatureStatisticsList(datasets=wholes + slices)
        output.print_json(output.proto_as_json(every))
    elif arguments.html is not None:
        print(f"Wrote {printable(arguments.html)}")
    else:
        print("\n\n".join(map(_table, wholes + slices)))
    return 0


def _require_place_for_report(path: str) -> None:
    """Whoever takes --html for a switch, as in `stats --html a.csv b.csv`, must not lose a.csv."""
    from tfxio_lite.storage.filesystems import resolve

    file = resolve(path)
    if file.is_local and not file.parent.is_folder():
        raise NotFoundError(f"There is no folder {file.parent} for the report. Make it first.")
    is_page = file.name.lower().endswith((".html", ".htm"))
    if file.is_folder() or (not is_page and file.is_file() and _holds_other_than_html(file)):
        raise AlreadyExistsError(
            f"{file} exists, and is no report. Name the file to write, as in --html report.html."
        )


def _holds_other_than_html(file: "Location") -> bool:
    start, size = b"<!DOCTYPE html", file.info().size
    return bool(size) and bytes(file.read_range(0, min(size, len(start)))) != start


def _short_names(paths: list[str]) -> list[str]:
    """Return the last part of each path, unless that leaves them alike."""
    names = [os.path.basename(path.rstrip("/")) or path for path in paths]
    return [printable(name) for name in (names if len(set(names)) == len(names) else paths)]


def _table(dataset: "statistics_pb2.DatasetFeatureStatistics") -> str:
    from tfxio_lite.analysis.statistics.summaries import statistics_table

    title = f"{printable(dataset.name)}: {format_count(dataset.num_examples, 'row')}"
    return f"{title}\n{text_table(*statistics_table(dataset))}"


def _report(
    sources: "list[TFXIO]",
    wholes: "list[statistics_pb2.DatasetFeatureStatistics]",
    slices: "list[statistics_pb2.DatasetFeatureStatistics]",
) -> str:
    from tfxio_lite.analysis.render.looks import Looks, looks_of
    from tfxio_lite.analysis.render.report import MAX_DATASETS, report_html
    from tfxio_lite.sources.display.preview import tensor_table
    from tfxio_lite.sources.source import source_of

    tensors = {
        name: f"{kind} {dtype}{shape}"
        for source in reversed(sources)
        for name, kind, dtype, shape in tensor_table(source_of(source).layouts)
    }
    by_size = sorted(range(len(slices)), key=lambda index: -slices[index].num_examples)
    shown = [slices[index] for index in sorted(by_size[: MAX_DATASETS - len(wholes)])]
    note = (
        f"The {len(shown)} largest of {len(slices):,} slices." if len(shown) < len(slices) else ""
    )
    looks = {x.name: looks_of(source_of(source)) for x, source in zip(wholes, sources, strict=True)}
    for part in shown:  # A slice's name starts with its dataset's, if there are several.
        own = next((name for name in looks if part.name.startswith(f"{name}: ")), wholes[0].name)
        looks[part.name] = Looks(looks[own].class_names)
    title = " and ".join(whole.name for whole in wholes)
    return report_html(title, wholes + shown, tensors, note, looks)
