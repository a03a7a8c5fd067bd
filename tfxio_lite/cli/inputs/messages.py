"""Errors and warnings, reworded to name flags in place of Python's keyword arguments."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator

from tfxio_lite.cli.inputs.options import CHOOSING_OPTIONS, TEXT_OPTIONS, flag_of
from tfxio_lite.errors import Error
from tfxio_lite.sources.display.tables import printable

# The arguments that messages recommend, and that have flags of the same names.
_KEYWORDS = (
    *(*TEXT_OPTIONS, *CHOOSING_OPTIONS, "columns", "format", "mode", "compression"),
    *("merge_schema", "plain_columns", "append_id", "purge"),
)
# How the other remedies read on the command line.
_OTHER_WORDS = {
    r" round_floats(=True)?": " --round-floats",
    r"^(rows|bytes)_per_shard ": r"--\1-per-shard ",
    r"Pass a pyarrow or fsspec filesystem as filesystem=": "Check the URI and its scheme",
    r" slice_sql,": " --slice-sql,",
    r" \(--[a-z-]+ on the command line\)": "",
    r"append with defaults=\{(.+?): \.\.\.\}": r"append with --defaults \1=VALUE",
    r"files with write_batches": "files with 'tfxio-lite convert'",
}


@contextlib.contextmanager
def in_terms_of_flags() -> Iterator[None]:
    """Show warnings on one line, and let them and errors name flags in place of keywords."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        start = "\r" if sys.stderr.isatty() else ""  # Over a bar.
        line = printable(_with_flags(str(message)))
        print(f"{start}tfxio-lite: warning: {line}", file=sys.stderr)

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
        if name == "format" and value in ("", '"text"'):  # Any other value is an output's.
            name = "input_format"
        if value in ("True", "False"):
            return flag_of(name if value == "True" else f"no_{name}")
        value = "A,B" if value == "[...]" else value
        return f"{flag_of(name)} {value.removeprefix('[').removesuffix(']')}".rstrip()

    for pattern, replacement in _OTHER_WORDS.items():
        message = re.sub(pattern, replacement, message)
    value = r"""'[^']*'|"[^"]*"|\[[^\]]*\]|\d+|True|False"""
    return re.sub(rf"(?<!\S)({'|'.join(_KEYWORDS)})=({value})?", flag, message)
