"""`tfxio-lite convert`: any source to shards, or to a TFRecord file."""

import argparse
import contextlib
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tfxio_lite.cli.main import printable
from tfxio_lite.errors import AlreadyExistsError, ArgumentError, Error, import_optional

if TYPE_CHECKING:
    from tfxio_lite.storage.filesystems import Location
    from tfxio_lite.storage.manifest import Summary
    from tfxio_lite.tfxio.base import TFXIO

TAKES_UNKNOWN_ARGUMENTS = True

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_SHARD_OPTIONS = ("rows_per_shard", "bytes_per_shard")


def _names(text: str) -> list[str]:
    return text.split(",")


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"(\d+) ?([kmg]?)(i?b)?", text.lower())):
        raise argparse.ArgumentTypeError(f"expected a size such as 64M, not {text!r}")
    return int(found[1]) * _UNITS[found[2]]


_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_LIST: dict[str, Any] = {"type": _names, "metavar": "A,B"}
# Each is the option of `open_dataset` that has the same name.
_TEXT_OPTIONS: dict[str, dict[str, Any]] = {
    "encoding": {"help": "such as cp1252 (default: UTF-8, or what a byte order mark says)"},
    "text_columns": {**_LIST, "help": "keep these columns as text"},
    "delimiter": {"type": _delimiter, "help": "one character, or 'tab'"},
    "header_line": {"type": int, "metavar": "N", "help": "the line that holds the names"},
    "column_names": {**_LIST, "help": "the names, for a file without a header"},
    "comment": {"metavar": "PREFIX", "help": "skip the rows that start with this"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: . or ,"},
    "null_values": {**_LIST, "help": "what marks a missing value, in place of NA and its like"},
    "quoting": {**_SWITCH, "help": "whether double quotes enclose cells"},
    "strip_spaces": {**_SWITCH, "help": "whether to drop the spaces around cells"},
    "skip_blank_lines": {**_SWITCH, "help": "whether to skip rows that hold no value"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With --runner, or any other of Beam's pipeline options (written --name=value), Beam does "
        "the work, and the rows come in no order."
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file, folder, glob or URI")
    add("output", metavar="OUTPUT", help="the dataset's folder, or a .tfrecord[.gz] file")
    add("--json", action="store_true", help="print the result as JSON")
    add("--progress", **_SWITCH, help="show a bar on standard error (default: on a terminal)")
    add("--runner", help="the Beam runner, such as FnApiRunner or DataflowRunner")
    add = parser.add_argument_group("reading").add_argument
    add("--columns", **_LIST, help="convert only these columns or tensors")
    add("--input-format", metavar="NAME", help="parquet, arrow, csv, tsv, jsonl or tfrecord")
    add("--schema", metavar="FILE", help="a TFMD Schema, as text, that declares the columns")
    add = parser.add_argument_group("writing").add_argument
    add("--format", choices=("parquet", "arrow", "tfrecord"), help="(default: by OUTPUT's name)")
    add(
        "--mode", choices=("error", "overwrite", "append"), default="error", help="if OUTPUT exists"
    )
    add("--rows-per-shard", type=int, metavar="N", help="the most rows in one file")
    add("--bytes-per-shard", type=_size, metavar="SIZE", help="such as 64M (default: 128M)")
    add("--compression", metavar="NAME", help="auto, none, snappy, zstd, lz4, gzip or brotli")
    add("--round-floats", action="store_true", help="let TFRecord round float64 to float32")
    group = parser.add_argument_group("CSV (JSON Lines takes the first two)")
    for name, settings in _TEXT_OPTIONS.items():
        group.add_argument(_flag(name), **settings)


def run(arguments: argparse.Namespace) -> int:
    from tfxio_lite.formats.detection import format_by_name
    from tfxio_lite.storage.filesystems import resolve

    output = resolve(arguments.output)
    is_record_file = format_by_name(output) == "tfrecord"
    arguments.format = arguments.format or ("tfrecord" if is_record_file else None)
    _require_fitting_options(arguments)
    _require_apart(arguments.inputs, output)
    if arguments.format == "tfrecord":
        _require_replaceable(output)
    pipeline = _pipeline(arguments)
    with _in_terms_of_flags():
        source = _open(arguments)
        if pipeline is not None:
            summary = _write_with_beam(pipeline, source, output, arguments)
        else:
            summary = _write(source, output, arguments)
    if arguments.json:
        columns = source.ArrowSchema().names
        print(json.dumps({"output": str(output), **summary._asdict(), "columns": columns}))
    else:
        rows, files = _counted(summary.rows, "row"), _counted(summary.shards, "file")
        print(printable(f"Wrote {rows} in {files} ({summary.bytes:,} bytes) to {output}"))
    return 0


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _require_fitting_options(arguments: argparse.Namespace) -> None:
    if arguments.format != "tfrecord":
        if arguments.round_floats:
            raise ArgumentError("--round-floats is for TFRecord. Shards keep every digit.")
        return
    for flag in [*map(_flag, _given(arguments, *_SHARD_OPTIONS, "runner"))]:
        raise ArgumentError(f"TFRecord is written as one file, on this machine. Remove {flag}.")
    for unknown in arguments.unknown_arguments:
        raise _unknown(unknown)


def _require_apart(inputs: list[str], output: "Location") -> None:
    """A dataset may replace or extend itself, since it is read from a snapshot."""
    from tfxio_lite.storage.filesystems import is_hidden, resolve_all

    for folder in resolve_all(inputs):
        real = os.path.realpath if folder.is_local else str
        inside = real(output.path).removeprefix(real(folder.path).rstrip("/") + "/")
        is_inside = folder.filesystem == output.filesystem and inside != real(output.path)
        if is_inside and not any(map(is_hidden, inside.split("/"))):
            raise ArgumentError(
                f"{output} lies inside the input {folder}, and would become part of it. Write it "
                "elsewhere, or choose the input files by a glob."
            )


def _require_replaceable(output: "Location") -> None:
    from tfxio_lite.formats.tfrecord_framing import is_tfrecord, record_stream

    if output.is_file() and record_stream(output).read(0, 1) and not is_tfrecord(output):
        raise AlreadyExistsError(f"{output} exists, and is not a TFRecord file. Write elsewhere.")


def _unknown(argument: str) -> ArgumentError:
    return ArgumentError(f"Unknown option {argument}. See 'tfxio-lite convert --help'.")


def _pipeline(arguments: argparse.Namespace) -> Any:
    flags = arguments.unknown_arguments
    if not flags and arguments.runner is None:
        return None
    given = [flag.partition("=")[0] for flag in flags if flag.startswith("--")]
    # Beam only logs what it does not know, so a misspelt option of ours would go unnoticed.
    for flag in [flag for flag in given if "-" in flag[2:]] if given else flags:
        raise _unknown(flag)
    import_optional("apache_beam", "tfxio-lite[beam]")
    from tfxio_lite.beam.running import make_pipeline

    pipeline = make_pipeline(arguments.runner, flags)
    if arguments.runner is None:  # A runner's job server may take options that Beam does not list.
        known = type(pipeline.options)([]).get_all_options()
        found = pipeline.options.get_all_options(retain_unknown_options=True)
        for name in found.keys() - known.keys():
            raise _unknown(f"--{name}")
    return pipeline


def _open(arguments: argparse.Namespace) -> "TFXIO":
    from tfxio_lite.tfxio.opening import open_dataset

    if arguments.progress or (arguments.progress is None and sys.stderr.isatty()):
        print(printable(f"Reading {', '.join(arguments.inputs)}"), file=sys.stderr)
    arguments.schema = None if arguments.schema is None else _read_schema(arguments.schema)
    options = _given(arguments, "schema", "columns", *_TEXT_OPTIONS)
    return open_dataset(arguments.inputs, format=arguments.input_format, **options)


def _read_schema(path: str) -> Any:
    from google.protobuf import text_format  # type: ignore[import-untyped, unused-ignore]
    from tensorflow_metadata.proto.v0 import schema_pb2

    from tfxio_lite.storage.filesystems import resolve

    try:
        return text_format.Parse(
            resolve(path).read_bytes().decode("utf-8-sig"), schema_pb2.Schema()
        )
    except (text_format.ParseError, UnicodeError) as error:
        raise ArgumentError(f"{path} is not a TFMD Schema in text format: {error}") from None


def _write(source: "TFXIO", output: "Location", arguments: argparse.Namespace) -> "Summary":
    options = _given(arguments, "mode", "compression", "progress")
    if arguments.format == "tfrecord":
        from tfxio_lite.formats.tfrecord_writing import write_tfrecord

        return write_tfrecord(
            output, source, **options, **_given(arguments, "schema", "round_floats")
        )
    from tfxio_lite.storage.writing import write_batches

    return write_batches(output, source, **options, **_given(arguments, "format", *_SHARD_OPTIONS))


def _write_with_beam(
    pipeline: Any, source: "TFXIO", output: "Location", arguments: argparse.Namespace
) -> "Summary":
    import apache_beam as beam

    from tfxio_lite.arrow.batches import empty_batch
    from tfxio_lite.beam.sink import WriteDataset
    from tfxio_lite.storage.manifest import Summary, find_manifest

    before = find_manifest(output) if output.is_folder() else None
    options = _given(arguments, "mode", "compression", "format", *_SHARD_OPTIONS)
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


@contextlib.contextmanager
def _in_terms_of_flags() -> Iterator[None]:
    """Show warnings on one line, and let them and errors name flags in place of keywords."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        print(f"tfxio-lite: warning: {printable(_with_flags(str(message)))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except Error as error:
            if (message := _with_flags(str(error))) == str(error):
                raise
            raise Error(message) from error


def _with_flags(message: str) -> str:
    """Rewrite the keyword arguments that a message recommends.

    >>> print(_with_flags("Pass quoting=False, text_columns=['a'] or delimiter=."))
    Pass --no-quoting, --text-columns 'a' or --delimiter.
    """

    def flag(found: re.Match[str]) -> str:
        name, value = found[1], found[2] or ""
        name = "input_format" if name == "format" and not value else name
        if value in ("True", "False"):
            return _flag(name if value == "True" else f"no_{name}")
        return f"{_flag(name)} {value.removeprefix('[').removesuffix(']')}".rstrip()

    names = "|".join([*_TEXT_OPTIONS, "format", "mode"])
    value = r"""'[^']*'|"[^"]*"|\[[^\]]*\]|\d+|True|False"""
    message = re.sub(r" round_floats(=True)?", " --round-floats", message)
    return re.sub(rf"(?<= )({names})=({value})?", flag, message)
