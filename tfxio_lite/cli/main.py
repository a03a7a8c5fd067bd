"""The `tfxio-lite` command: chooses a subcommand, runs it, and reports how it ended.

A subcommand is a row of `COMMANDS` and a module `cli/<name>.py` or
`cli/maintenance/<name>.py` that has:

- `add_arguments(parser)`, which declares its options;
- `run(arguments)`, which returns the exit code, or raises;
- optionally `TAKES_UNKNOWN_ARGUMENTS = True`, to get the options that it did not declare, such as
  Beam's, as the list `arguments.unknown_arguments`.

Only the chosen module is imported, which keeps `--help` quick.
"""

import argparse
import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from tfxio_lite import __version__
from tfxio_lite.cli.beam_flags import quiet_interrupt
from tfxio_lite.cli.tensorflow_logs import quiet_tensorflow
from tfxio_lite.errors import Error
from tfxio_lite.sources.display.tables import printable

COMMANDS = {
    "build": "Build a versioned dataset from a builder's file or name.",
    "convert": "Write any input as shards, or as one CSV, JSON Lines or TFRecord file.",
    "demo": "Write a sample dataset, read it back and check it; needs no download.",
    "inspect": "Show a dataset's rows, size and tensors.",
    "head": "Print the first rows, as tensors or as a table.",
    "stats": "Compute statistics, as a table, JSON or an HTML report.",
    "schema": "Infer a TFMD Schema from the data.",
    "validate": "List where the data departs from a TFMD Schema.",
    "query": "Run a SQL query over a dataset.",
    "verify": "Check every byte of a dataset against its checksums.",
    "history": "List a dataset's versions.",
    "add-columns": "Store a function's result with each row of a dataset.",
    "delete-rows": "Delete the rows of a dataset that meet a condition.",
    "compact": "Merge a dataset's small shards.",
    "vacuum": "Remove a dataset's old versions.",
}
_IN_MAINTENANCE = ("history", "add-columns", "delete-rows", "compact", "vacuum")

_PROGRAM = "tfxio-lite"
_TRACEBACK_VARIABLE = "TFXIO_LITE_TRACEBACK"

_FAILED = 1
_BAD_USAGE = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a character of the data.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with quiet_tensorflow():
            code = _run(sys.argv[1:] if argv is None else list(argv), owns_process=argv is None)
        sys.stdout.flush()  # A closed pipe or a full disk must show here, not at exit.
        return code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _flush_or_discard_output()
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get(_TRACEBACK_VARIABLE):
            raise
        _flush_or_discard_output()
        _report(_describe(error))
        return _FAILED


class _UsageShown(Exception):
    """Parsing ended with help, the version or a complaint. The argument is the exit code."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _report(f"{message.rstrip('.')}. See '{self.prog} --help'.")
        raise _UsageShown(_BAD_USAGE)

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        sys.stderr.write(message or "")
        raise _UsageShown(status)


def module_of(command: str) -> ModuleType:
    folder = "maintenance." if command in _IN_MAINTENANCE else ""
    return importlib.import_module(f"tfxio_lite.cli.{folder}{command.replace('-', '_')}")


def _run(argv: list[str], owns_process: bool) -> int:
    try:
        name = _main_parser().parse_args(argv[:1] or ["--help"]).command
        module = module_of(name)
        # An abbreviation could capture a pipeline option, or change meaning with a new option.
        parser = _Parser(prog=f"{_PROGRAM} {name}", description=COMMANDS[name], allow_abbrev=False)
        module.add_arguments(parser)
        if getattr(module, "TAKES_UNKNOWN_ARGUMENTS", False):
            arguments, unknown = parser.parse_known_args(argv[1:])
            arguments.unknown_arguments = unknown
        else:
            arguments = parser.parse_args(argv[1:])
    except _UsageShown as shown:
        return shown.args[0]
    may_use_beam = owns_process and hasattr(arguments, "unknown_arguments")
    with quiet_interrupt() if may_use_beam else contextlib.nullcontext():
        return module.run(arguments)


def _main_parser() -> _Parser:
    parser = _Parser(
        prog=_PROGRAM,
        description="Write, convert and look inside datasets of tensors.",
        epilog=f"Run '{_PROGRAM} COMMAND --help' for a command's options. The exit code is 0 for "
        f"success, {_FAILED} for failure and {_BAD_USAGE} for a bad command line. Set "
        f"{_TRACEBACK_VARIABLE}=1 to see an error's traceback.",
    )
    parser.add_argument("--version", action="version", version=f"{_PROGRAM} {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, Error | OSError):
        return str(error)
    return f"{type(error).__name__}: {error} (set {_TRACEBACK_VARIABLE}=1 for the traceback)"


def _report(message: str) -> None:
    line = " ".join(part.strip(" ") for part in message.split("\n") if part)
    print(f"{_PROGRAM}: error: {printable(line)}", file=sys.stderr)


def _flush_or_discard_output() -> None:
    """Leave nothing that Python would fail to flush, with a complaint, at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
