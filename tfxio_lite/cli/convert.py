"""`tfxio-lite convert`: any source to shards, or to one TFRecord, CSV or JSON file."""

import argparse
import contextlib
import functools
import json
import warnings
from typing import TYPE_CHECKING

from tfxio_lite.cli.beam_flags import beam_flags
from tfxio_lite.cli.inputs.messages import in_terms_of_flags
from tfxio_lite.cli.inputs.opening import open_input, read_schema, require_apart, require_other_file
from tfxio_lite.cli.inputs.options import add_input_options, flag_of, given_options
from tfxio_lite.cli.output import (
    EXPORT_FORMATS,
    add_json_option,
    add_progress_option,
    add_raw_option,
    byte_size,
    print_summary,
)
from tfxio_lite.errors import AlreadyExistsError, ArgumentError, Error

if TYPE_CHECKING:
    import apache_beam as beam

    from tfxio_lite.storage.documents.manifest import Summary
    from tfxio_lite.storage.filesystems import Location
    from tfxio_lite.tfxio.base import TFXIO
    from tfxio_lite.typing import Scalar

TAKES_UNKNOWN_ARGUMENTS = True

_DATASET_FORMATS = (None, "parquet", "arrow")
_FOREIGN_SUFFIXES = (".xlsx", ".xls", ".txt", ".avro", ".orc", ".npy", ".npz", ".h5", ".xz", ".zip")
_SHARD_OPTIONS = ("rows_per_shard", "bytes_per_shard")
_DATASET_OPTIONS = ("merge_schema", "defaults", "append_id", "plain_columns")


def _default(text: str) -> "tuple[str, Scalar]":
    """A value is JSON, such as 0, false or "0", and otherwise text."""
    name, has_value, value = text.partition("=")
    if not has_value:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With --runner, or any other of Beam's pipeline options (written --name=value), Beam does "
        "the work, and the rows come in no order."
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file, folder, glob or URI")
    add(
        "output", metavar="OUTPUT", help="the dataset's folder, or a .csv, .jsonl or .tfrecord file"
    )
    add_json_option(parser, "the result as JSON")
    add_progress_option(parser)
    add("--runner", help="the Beam runner, such as FnApiRunner or DataflowRunner")
    add = parser.add_argument_group("writing").add_argument
    add(
        "--format",
        choices=("parquet", "arrow", "tfrecord", *EXPORT_FORMATS),
        help="(default: by OUTPUT's name)",
    )
    add(
        "--mode", choices=("error", "overwrite", "append"), default="error", help="if OUTPUT exists"
    )
    add("--rows-per-shard", type=int, metavar="N", help="the most rows in one file")
    add("--bytes-per-shard", type=byte_size, metavar="SIZE", help="such as 64M (default: 128M)")
    add("--compression", metavar="NAME", help="auto, none, snappy, zstd, lz4, gzip or brotli")
    switch = functools.partial(add, action="store_true", default=None)
    switch("--plain-columns", help="store scalars as scalars, and text as strings")
    switch("--merge-schema", help="an append may have new columns, and lack others")
    add(
        "--defaults",
        type=_default,
        action="append",
        metavar="NAME=VALUE",
        help="with --merge-schema, the value for rows that lack a column; may be repeated",
    )
    add("--append-id", metavar="ID", help="a second append with this id adds nothing")
    add("--round-floats", action="store_true", help="let TFRecord round float64 to float32")
    add_raw_option(parser)
    add_input_options(parser)


@in_terms_of_flags()
def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.formats.detection import format_by_name
    from tfxio_lite.storage.filesystems import resolve
    from tfxio_lite.writing.exports.file import export_format

    if arguments.output == "-":
        raise ArgumentError(
            "convert writes files. To print rows, use: tfxio-lite query PATH 'FROM data' "
            "--format csv"
        )
    output = resolve(arguments.output)
    by_name = "tfrecord" if format_by_name(output) == "tfrecord" else export_format(output)
    arguments.format = arguments.format or by_name
    arguments.defaults = arguments.defaults and dict(arguments.defaults)
    _require_fitting_options(arguments)
    require_apart(arguments.inputs, output)
    if arguments.format == "tfrecord":
        _require_replaceable(output)
    elif arguments.format not in _DATASET_FORMATS:
        return _export(output, arguments)
    elif arguments.format is None and output.name.lower().endswith(_FOREIGN_SUFFIXES):
        warnings.warn(
            f"{output} will be a folder of Parquet shards, whatever its name. For one file, end "
            "the name in .csv or .jsonl. If a folder is meant, pass --format parquet.",
            stacklevel=1,
        )
    pipeline = _pipeline(arguments)
    source = open_input(arguments.inputs, arguments)
    if pipeline is not None:
        summary = _write_with_beam(pipeline, source, output, arguments)
    else:
        summary = _write(source, output, arguments)
    print_summary(output, summary, source.ArrowSchema().names, arguments.json)
    return 0


def _export(output: "Location", arguments: argparse.Namespace) -> int:
    from tfxio_lite.conversion.values.columns import value_columns
    from tfxio_lite.sources.source import source_of
    from tfxio_lite.writing.exports import file

    if output.is_folder():
        raise AlreadyExistsError(
            f"{output} is a folder. Name the file to write, or pass --format parquet for a dataset."
        )
    require_other_file(arguments.inputs, output)
    file.require_exportable(output, arguments.format, arguments.mode, arguments.compression)
    source = source_of(open_input(arguments.inputs, arguments))
    names = list(value_columns(source.schema, source.layouts))
    with contextlib.closing(file.value_batches(source, arguments.progress)) as batches:
        export = file.Export(names, batches, arguments.format, arguments.raw)
        summary = file.write_export(output, export, arguments.mode, arguments.compression)
    print_summary(output, summary, names, arguments.json)
    return 0


def _require_fitting_options(arguments: argparse.Namespace) -> None:
    if arguments.round_floats and arguments.format != "tfrecord":
        raise ArgumentError("--round-floats is for TFRecord. Other formats keep every digit.")
    if arguments.format in _DATASET_FORMATS:
        return
    kind = "TFRecord" if arguments.format == "tfrecord" else arguments.format.upper()
    if flags := [*map(flag_of, given_options(arguments, *_DATASET_OPTIONS))]:
        raise ArgumentError(f"{flags[0]} is for datasets, and not for {kind}. Remove it.")
    ours = [*map(flag_of, given_options(arguments, *_SHARD_OPTIONS, "runner"))]
    if flags := ours or beam_flags(arguments, "convert"):
        raise ArgumentError(f"{kind} is written as one file, on this machine. Remove {flags[0]}.")


def _require_replaceable(output: "Location") -> None:
    from tfxio_lite.formats.tfrecord.framing import is_tfrecord, record_stream

    if output.is_file() and record_stream(output).read(0, 1) and not is_tfrecord(output):
        raise AlreadyExistsError(f"{output} exists, and is not a TFRecord file. Write elsewhere.")


def _pipeline(arguments: argparse.Namespace) -> "beam.Pipeline | None":
    if not (flags := beam_flags(arguments, "convert")):
        return None
    from tfxio_lite.beam.running import make_pipeline

    return make_pipeline(arguments.runner, flags)


def _write(source: "TFXIO", output: "Location", arguments: argparse.Namespace) -> "Summary":
    options = given_options(arguments, "mode", "compression", "progress")
    if arguments.format == "tfrecord":
        from tfxio_lite.writing.tfrecord import write_tfrecord

        if arguments.schema is not None:
            options["schema"] = read_schema(arguments.schema)
        return write_tfrecord(output, source, **options, round_floats=arguments.round_floats)
    from tfxio_lite.writing.write import write_batches

    return write_batches(
        output,
        source,
        **options,
        **given_options(arguments, "format", *_SHARD_OPTIONS, *_DATASET_OPTIONS),
    )


def _write_with_beam(
    pipeline: "beam.Pipeline", source: "TFXIO", output: "Location", arguments: argparse.Namespace
) -> "Summary":
    import apache_beam as beam

    from tfxio_lite.arrow.batches import empty_batch
    from tfxio_lite.beam.sink import WriteDataset
    from tfxio_lite.storage.documents.manifest import Summary, find_manifest

    before = find_manifest(output) if output.is_folder() else None
    options = given_options(
        arguments, "mode", "compression", "format", *_SHARD_OPTIONS, *_DATASET_OPTIONS
    )
    sink = WriteDataset(output, **options)
    try:
        with pipeline:
            # The empty batch gives the columns even to a dataset without rows.
            columns = pipeline | "Columns" >> beam.Create([empty_batch(source.ArrowSchema())])
            _ = (columns, pipeline | source.BeamSource()) | beam.Flatten() | sink
    except Exception:
        sink.abandon()
        raise
    after = find_manifest(output)
    if after is None:
        raise Error(f"The pipeline has ended, but {output} holds no dataset. See the runner's log.")
    old = {shard.name for shard in before.shards} if before else set()
    return Summary.of([shard for shard in after.shards if shard.name not in old])
