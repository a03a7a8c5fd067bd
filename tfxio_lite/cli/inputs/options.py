"""The options with which a command opens a dataset."""

import argparse
from typing import Any

PATH_HELP = "a file, folder, quoted glob or URI, in any supported format"

# Which part of a dataset is meant. Each is the argument of `open_dataset` that has the same name.
CHOOSING_OPTIONS = ("split", "config", "version")


def _names(text: str) -> list[str]:
    return text.split(",")


def _version(text: str) -> int | str:
    """A built dataset's is text, such as 1.0.0."""
    return int(text) if text.isdecimal() else text


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


_SWITCH: dict[str, object] = {"action": argparse.BooleanOptionalAction}
_LIST: dict[str, object] = {"type": _names, "metavar": "A,B"}
# Each is the option of `open_dataset` that has the same name.
TEXT_OPTIONS: dict[str, dict[str, Any]] = {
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
    "accounting": {**_SWITCH, "help": "whether (5) and 5- are negative numbers"},
}


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Declare the options that `open_input` reads. The command declares its paths itself."""
    reading = parser.add_argument_group("reading")
    add = reading.add_argument
    add("--columns", metavar="A,B", help="read only these columns or tensors")
    add("--where", metavar="SQL", help="read only the rows that meet a condition, as in 'age > 30'")
    add("--input-format", metavar="NAME", help="parquet, arrow, csv, tsv, jsonl, text or tfrecord")
    add("--schema", metavar="FILE", help="a TFMD Schema that declares the columns")
    add_choosing_options(reading)
    group = parser.add_argument_group("CSV (JSON Lines takes the first two)")
    for name, settings in TEXT_OPTIONS.items():
        group.add_argument(flag_of(name), **settings)


def add_choosing_options(parser: "argparse._ActionsContainer") -> None:
    """Declare `CHOOSING_OPTIONS`."""
    add = parser.add_argument
    add("--split", metavar="NAME", help="of a folder with splits, such as train or train+test")
    add("--config", metavar="NAME", help="of a prepared dataset that has several")
    add("--version", type=_version, metavar="N", help="of a dataset (default: the newest)")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def given_options(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
