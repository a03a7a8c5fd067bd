"""UTF-8 text cut into records, each of which knows its line."""

import collections
import dataclasses
import functools
from collections.abc import Iterable
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.errors import ArgumentError, DataError

LINE_FEED, CARRIAGE_RETURN = b"\n\r"
_WINDOW_BYTES = 1 << 20


def require_names(option: str, names: Iterable[str] | None) -> list[str]:
    """Return an argument that lists distinct strings, or refuse it."""
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else None
    if listed is None or not all(isinstance(name, str) for name in listed):
        raise ArgumentError(f"{option} must be a list of strings, not {names!r:.60}.")
    if (twice := repeated(listed)) is not None:
        raise ArgumentError(f"{option} holds {twice!r} twice. Remove or rename one.")
    return listed


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in collections.Counter(names).items() if count > 1), None)


def count_lines(data: bytes | bytearray) -> int:
    """Count line breaks of any of the three kinds."""
    feeds = data.count(b"\n")
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds


def positions_of(codes: np.ndarray, code: int) -> np.ndarray:
    """Return where a byte occurs. Searching in windows spares a mask as large as the text."""
    starts = range(0, len(codes) or 1, _WINDOW_BYTES)
    return np.concatenate(
        [np.flatnonzero(codes[s : s + _WINDOW_BYTES] == code) + s for s in starts]
    )


def line_ends(data: bytes) -> np.ndarray:
    """Return the offset after each line break."""
    codes = np.frombuffer(data, np.uint8)
    ends = positions_of(codes, LINE_FEED) + 1
    if b"\r" not in data:
        return ends
    after_returns = positions_of(codes, CARRIAGE_RETURN) + 1
    after_lone = after_returns[codes.take(after_returns, mode="clip") != LINE_FEED]
    return np.sort(np.concatenate([ends, after_lone]), kind="stable")


def as_mask(flags: pa.Array) -> np.ndarray:
    """Return Arrow booleans for NumPy. A null is False."""
    return access.to_numpy(flags, np.dtype(bool)) & ~access.null_mask(flags)


def text_lengths(texts: pa.Array) -> np.ndarray:
    return np.diff(access.string_offsets(texts))


def joined(texts: pa.Array) -> pa.Buffer:
    """Return the bytes of large strings, end to end, without a copy."""
    first, last = access.string_offsets(texts)[[0, -1]].tolist()
    return texts.buffers()[2].slice(first, last - first) if last > first else pa.py_buffer(b"")


def line_error(
    origin: str, line: int, problem: str, kind: type[DataError] = DataError
) -> DataError:
    return kind(problem, origin=f"{origin}, line {line}")


@dataclasses.dataclass(frozen=True)
class Records:
    """Some of the records of `data`.

    Attributes:
        texts: large strings, each with its line break.
        starts: where each of them lies in `data`.
        first_line: the number of the line on which `data` starts; None if it is from no file.
    """

    data: bytes
    texts: pa.Array
    starts: np.ndarray
    origin: str
    first_line: int | None

    @classmethod
    def cut(cls, data: bytes, ends: np.ndarray, origin: str, first_line: int | None) -> Self:
        """Cut at these offsets. Whatever follows the last is a record too."""
        rest = [len(data)] if len(data) > (ends[-1] if len(ends) else 0) else []
        offsets = np.concatenate([[0], ends, np.array(rest, np.int64)])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        texts = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
        return cls(data, texts, offsets[:-1], origin, first_line)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, part: slice) -> Self:
        return dataclasses.replace(self, texts=self.texts[part], starts=self.starts[part])

    def without(self, dropped: np.ndarray) -> Self:
        if not dropped.any():
            return self
        texts = self.texts.filter(access.from_numpy(~dropped, pa.bool_()))
        return dataclasses.replace(self, texts=texts, starts=self.starts[~dropped])

    def made_of(self, characters: str) -> np.ndarray:
        """Return which records hold nothing but these characters."""
        return text_lengths(pc.ascii_trim(self.texts, characters + "\r\n")) == 0

    def starting_with(self, prefix: str | None) -> np.ndarray:
        if prefix is None:
            return np.zeros(len(self), bool)
        return as_mask(pc.starts_with(self.texts, prefix))

    @functools.cached_property
    def line_ends(self) -> np.ndarray:
        return line_ends(self.data)

    def line(self, index: int) -> int:
        above = np.searchsorted(self.line_ends, self.starts[index], side="right")
        return (self.first_line or 1) + int(above)

    def place(self, index: int) -> str:
        if self.first_line is None:
            return f"{self.origin} {self.texts[index].as_py().rstrip()!r:.80}"
        return f"{self.origin}, line {self.line(index)}"

    def error(self, index: int, problem: str, kind: type[DataError] = DataError) -> DataError:
        return kind(problem, origin=self.place(index))
