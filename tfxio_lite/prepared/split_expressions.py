"""Which rows a split expression such as `train[:75%]+test` selects."""

import abc
import dataclasses
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from tfxio_lite.errors import ArgumentError, unknown_name, whole_number

SPLIT_NAME = re.compile(r"[\w-]+")
_TERM = re.compile(rf"({SPLIT_NAME.pattern})(?:\[([^\[\]]+)\])?")
_BOUND = re.compile(r"(-?[0-9_.]{1,40})(%|shard)?")
_UNITS, _ROUNDINGS = ("abs", "%", "shard"), ("closest", "pct1_dropremainder")

# The rows of each shard of each split.
ShardLengths = Mapping[str, Sequence[int]]


class Split(str):
    """A split's name. It is equal to the string."""

    TRAIN: ClassVar["Split"]
    TEST: ClassVar["Split"]
    VALIDATION: ClassVar["Split"]
    ALL: ClassVar["Split"]

    def __repr__(self) -> str:
        return f"Split({str(self)!r})"


Split.TRAIN, Split.TEST, Split.VALIDATION, Split.ALL = map(
    Split, ("train", "test", "validation", "all")
)


class Rows(NamedTuple):
    split: str
    start: int
    stop: int


class Selection(abc.ABC):
    """A parsed split expression."""

    @abc.abstractmethod
    def _rows(self, splits: ShardLengths) -> list[Rows]:
        """Return the selected ranges, in order."""

    def _whole_splits(self, names: Sequence[str]) -> list[str] | None:
        """Return the selected splits, in order, or None unless each is known and taken whole."""
        return None

    @staticmethod
    def from_spec(spec: "str | Selection") -> "Selection":
        """Return the selection that a split expression stands for.

        Args:
            spec: such as "train[:75%]+test".
        """
        return parse(spec)

    def __add__(self, other: "str | Selection") -> "Selection":
        return _Sum((self, parse(other)))


@dataclasses.dataclass(frozen=True)
class ReadInstruction(Selection):
    """A slice of one split.

    Args:
        split_name: such as "train".
        from_: where the slice begins. A negative bound counts from the end.
        to: where it ends, which is not included.
        unit: "abs" for rows, "%" for per cent, or "shard".
        rounding: how per cent become rows: "closest", or "pct1_dropremainder", which gives every
            per cent the same number.

    Raises:
        ArgumentError: a bound does not suit the unit.
        UnknownNameError: there is no such unit or rounding.

    >>> ReadInstruction("train", to=75, unit="%") + "test"
    train[:75%]+test
    """

    split_name: str
    from_: float | None = None
    to: float | None = None
    unit: str = "abs"
    rounding: str = "closest"

    def __post_init__(self) -> None:
        if self.unit not in _UNITS:
            raise unknown_name("unit", self.unit, _UNITS)
        if self.rounding not in _ROUNDINGS:
            raise unknown_name("rounding", self.rounding, _ROUNDINGS)
        for bound in (bound for bound in (self.from_, self.to) if bound is not None):
            if self.unit != "%" and not isinstance(bound, numbers.Integral):
                raise ArgumentError(f"A slice's bounds must be integers, not {bound!r}.")
            is_number = isinstance(bound, numbers.Real)
            if self.unit == "%" and not (is_number and abs(bound) <= 100):
                raise ArgumentError(f"A percentage must lie in [-100, 100], not {bound!r}.")

    def _rows(self, splits: ShardLengths) -> list[Rows]:
        name = str(self.split_name)
        if name not in splits:
            raise unknown_name("split", name, splits)
        total = sum(splits[name])
        start = 0 if self.from_ is None else self._row(self.from_, splits[name])
        stop = total if self.to is None else self._row(self.to, splits[name])
        if max(abs(start), abs(stop)) > total:
            raise ArgumentError(f"{self} is incompatible with the {total} examples of {name!r}.")
        start, stop = (row + total if row < 0 else row for row in (start, stop))
        return [Rows(name, start, max(start, stop))]

    def _whole_splits(self, names: Sequence[str]) -> list[str] | None:
        is_whole = self.from_ is None and self.to is None and self.split_name in names
        return [str(self.split_name)] if is_whole else None

    def _row(self, bound: float, shards: Sequence[int]) -> int:
        if self.unit == "abs":
            return int(bound)
        if self.unit == "shard":
            return sum(shards[: int(bound)])
        if self.rounding == "closest":
            return round(bound * sum(shards) / 100)
        if sum(shards) < 100:
            raise ArgumentError(f"{self.rounding!r} rounding needs 100 examples or more.")
        return int(bound * (sum(shards) // 100))

    def __repr__(self) -> str:
        unit = "" if self.unit == "abs" else self.unit
        bounds = ["" if bound is None else f"{bound}{unit}" for bound in (self.from_, self.to)]
        return f"{self.split_name}[{':'.join(bounds)}]" if any(bounds) else str(self.split_name)


@dataclasses.dataclass(frozen=True)
class _Sum(Selection):
    terms: tuple[Selection, ...]

    def _rows(self, splits: ShardLengths) -> list[Rows]:
        return [rows for term in self.terms for rows in term._rows(splits)]

    def _whole_splits(self, names: Sequence[str]) -> list[str] | None:
        terms = [term._whole_splits(names) for term in self.terms]
        return None if None in terms else [name for term in terms for name in term or ()]

    def __repr__(self) -> str:
        return "+".join(map(repr, self.terms))


class _All(Selection):
    def _rows(self, splits: ShardLengths) -> list[Rows]:
        return [Rows(name, 0, sum(shards)) for name, shards in splits.items()]

    def _whole_splits(self, names: Sequence[str]) -> list[str] | None:
        return list(names)

    def __repr__(self) -> str:
        return "all"


@dataclasses.dataclass(frozen=True)
class _Share(Selection):
    whole: Selection
    index: int
    count: int
    drop_remainder: bool

    def _rows(self, splits: ShardLengths) -> list[Rows]:
        return [
            share_of(rows, self.index, self.count, self.drop_remainder)
            for rows in self.whole._rows(splits)
        ]

    def __repr__(self) -> str:
        return f"even_splits({str(self.whole)!r}, {self.count})[{self.index}]"


def share_of(rows: Rows, index: int, count: int, drop_remainder: bool = False) -> Rows:
    """Return one of `count` even parts. Earlier parts get the extra rows."""
    size, extra = divmod(rows.stop - rows.start, count)
    extra = 0 if drop_remainder else extra
    start = rows.start + index * size + min(index, extra)
    return Rows(rows.split, start, start + size + (index < extra))


def even_splits(split: str | Selection, n: int, *, drop_remainder: bool = False) -> list[Selection]:
    """Return `n` selections that share a split's rows evenly, with none in two of them.

    Args:
        split: a split expression.
        n: how many shares to make.
        drop_remainder: leave out the rows that would make the shares' sizes differ.

    >>> first, second = even_splits("train[:80%]", 2)
    """
    whole, n = parse(split), whole_number("n", n)
    return [_Share(whole, index, n, drop_remainder) for index in range(n)]


def selected_rows(split: str | Selection, splits: ShardLengths) -> list[Rows]:
    """Return the ranges that an expression selects, in order.

    >>> selected_rows("train[:75%]", {"train": [10]})
    [Rows(split='train', start=0, stop=8)]
    """
    return parse(split)._rows(splits)


def parse(split: object) -> Selection:
    if isinstance(split, Selection):
        return split
    if not isinstance(split, str):
        raise ArgumentError(f"A split is a string such as 'train[:10%]', not {split!r:.60}.")
    return _Sum(tuple(_parse_term(term.strip()) for term in split.split("+")))


def _parse_term(term: str) -> Selection:
    malformed = ArgumentError(
        f"Unrecognized split format: {term!r:.80}. Write it like train, train[10:20], "
        "train[:75%], train[:2shard], train+test or all."
    )
    if not (match := _TERM.fullmatch(term)):
        raise malformed
    name, inside = match.groups()
    if name == Split.ALL and inside is not None:
        raise ArgumentError("'all' cannot be sliced. Slice each split, or use even_splits.")
    if inside is None:
        return _All() if name == Split.ALL else ReadInstruction(name)
    texts = inside.split(":")
    bounds = [_BOUND.fullmatch(text) for text in texts]
    if len(texts) > 2 or not any(texts) or [*map(bool, bounds)] != [*map(bool, texts)]:
        raise malformed
    units = {bound[2] for bound in bounds if bound and bound[2]} or {"abs"}
    if len(units) > 1 or (len(texts) == 1 and units != {"shard"}):
        raise malformed
    unit = units.pop()
    try:
        number = float if unit == "%" else int
        values = [number(bound[1]) if bound else None for bound in bounds]
    except ValueError:
        raise malformed from None
    if len(values) == 1 and values[0] is not None:
        values.append(values[0] + 1 or None)
    return ReadInstruction(name, values[0], values[1], unit)
