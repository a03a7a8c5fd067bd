"""What the commands that can run on Beam share: its pipeline options, and a quiet Ctrl-C."""

import argparse
import contextlib
import signal
import socket
import sys
from collections.abc import Iterator
from typing import TextIO, cast

from tfxio_lite.errors import ArgumentError, import_optional


def beam_flags(arguments: argparse.Namespace, command: str) -> list[str]:
    """Return `--runner` and the options that the command does not know, if Beam knows them."""
    flags, advice = arguments.unknown_arguments, f"See 'tfxio-lite {command} --help'."
    if flags and not flags[0].startswith("--"):
        raise ArgumentError(f"Unexpected argument {flags[0]}. {advice}")
    names = [flag.partition("=")[0] for flag in flags if flag.startswith("--")]
    unknown = [name for name in names if "-" in name[2:]]
    # Beam only logs what it does not know. A runner's job server may take options of its own.
    if names and not unknown and arguments.runner is None:
        beam = import_optional("apache_beam.options.pipeline_options", "tfxio-lite[beam]")
        known = beam.PipelineOptions([]).get_all_options()
        found = beam.PipelineOptions(flags).get_all_options(retain_unknown_options=True)
        unknown = [f"--{name}" for name in found.keys() - known.keys()]
    if unknown:
        raise ArgumentError(f"Unknown option {unknown[0]}. {advice}")
    return [*flags, f"--runner={arguments.runner}"] if arguments.runner else flags


@contextlib.contextmanager
def quiet_interrupt() -> Iterator[None]:
    """After Ctrl-C, drop all that Beam says, and raise `KeyboardInterrupt` whatever it raised.

    Beam reports an interrupted step as a failed one, and its threads go on complaining until the
    process ends. So standard error is not given back: use this only in a process of our own.
    """
    sys.stderr = cast(TextIO, stream := _UntilInterrupt(sys.stderr))
    try:
        yield
    except Exception:
        if stream.is_interrupted():
            raise KeyboardInterrupt from None
        raise


class _UntilInterrupt:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        # Python notes each signal here at once. A handler would be late: Beam puts its own first.
        self._signals, self._notes = socket.socketpair()
        self._signals.setblocking(False)
        self._notes.setblocking(False)
        signal.set_wakeup_fd(self._notes.fileno(), warn_on_full_buffer=False)

    def is_interrupted(self) -> bool:
        try:
            arrived = self._signals.recv(4096, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        return signal.SIGINT in arrived and "apache_beam" in sys.modules

    def write(self, text: str) -> int:
        return len(text) if self.is_interrupted() else self._stream.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)
