"""The type that holds every cell of a CSV column without loss, and the cells in that type."""

import dataclasses
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite.arrow import access
from tfxio_lite.coders.text_records import Records, as_mask, joined, text_lengths
from tfxio_lite.errors import DataError

TEXT = pa.large_string()
NULL_MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", r"\N")

_MINUS = "\u2212"
_GROUPS = {".": ", '\u00a0\u202f\u2019", ",": ". '\u00a0\u202f\u2019"}
_PADDING = " \t\u00a0"
# An integer with leading zeros is a code, so no pattern takes it.
_WHOLE = r"(0|[1-9]\d*)"
_INTEGER = rf"^-?{_WHOLE}$"
_AMOUNT = r"^[-+]?(\p{Sc} ?[-+]?[\d.,]+|[\d.,]+ ?[%\p{Sc}])$"
# What spreadsheets and surveys put in place of a number.
_PLACEHOLDER = r"^([-\x{2013}\x{2014}?.]+|#[A-Z/0]+[!?])$"
# Accounts write a negative number as (5) or as 5-.
_ACCOUNTING = r"^(?:\( *([^()]*?) *\)|(.*\d)-)$"
_YEAR_IN_BRACKETS = r"^\((1[89]|20)\d\d\)$"
_BOOLEAN = "(?i)^(true|false)$"
# The IPv4 addresses, plain or padded with zeros, that also read as thousands set apart by points.
_HIGH_OCTET = r"(1\d\d|2[0-4]\d|25[0-5])"
_ADDRESS = rf"^([1-9]\d?(\.{_HIGH_OCTET}){{3}}|{_HIGH_OCTET}(\.(0\d\d|{_HIGH_OCTET})){{3}})$"
# Shorter numbers are exact in float64, and in range unless they have an exponent.
_SAFE_LENGTH = 15


def _number_pattern(decimal: str) -> str:
    grouped = "|".join(rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+" for group in _GROUPS[decimal])
    digits = rf"({_WHOLE}|{grouped})([{decimal}]\d*)?|[{decimal}]\d+"
    return rf"(?i)^[-+{_MINUS}]?(({digits})(e[-+]?\d+)?|nan|inf|infinity)$"


_NUMBERS = {decimal: _number_pattern(decimal) for decimal in ".,"}


class Cell(NamedTuple):
    place: str
    text: str


class ColumnPlan(NamedTuple):
    """How to turn a column's cells into values."""

    type: pa.DataType
    null_values: tuple[str, ...] = ()
    decimal: str = "."
    is_styled: bool = False  # Whether Arrow's own cast would misread or refuse a number.
    accounting: bool = False

    def convert(self, cells: pa.Array) -> pa.Array:
        if pa.types.is_null(self.type):
            return pa.nulls(len(cells))
        values = cells if self.type == TEXT else _trimmed(cells)
        if self.null_values:
            values = _without(values, _is_in(_trimmed(cells), self.null_values))
        if self.accounting:
            values = _signed(values)
        if self.is_styled:
            values = _plain_numbers(values, self.decimal)
        return values.cast(self.type)


@dataclasses.dataclass
class _Numbers:
    """What a column holds if its decimal mark is this one."""

    decimal: str
    is_styled: bool = False
    is_whole: bool = True
    has_plus: bool = False
    has_minus: bool = False
    has_mark: bool = False
    has_groups: bool = False
    overflows: bool = False
    too_wide_for: set[pa.DataType] = dataclasses.field(default_factory=set)

    def add(self, values: pa.Array, are_integers: bool) -> None:
        self.has_minus |= _any_has(values, "-" + _MINUS)
        if not are_integers:
            self.has_plus |= pc.any(pc.starts_with(values, "+")).as_py()
            self.has_mark |= _any_has(values, self.decimal)
            self.has_groups |= _any_has(values, _GROUPS[self.decimal][0])
            self.is_whole &= not _any_has(values, self.decimal + "eEnN")
            if self.has_plus or _any_has(values, "," + _MINUS + _GROUPS[self.decimal]):
                self.is_styled, values = True, _plain_numbers(values, self.decimal)
        long = _where(values, text_lengths(values) > _SAFE_LENGTH)
        self._add_wide(_where(long, _matches(long, _INTEGER)))
        if _any_has(values, "eE") or len(long):
            self._add_extreme(values)

    def _add_wide(self, integers: pa.Array) -> None:
        for data_type in (pa.int64(), pa.uint64(), pa.float64()) if len(integers) else ():
            try:
                # Arrow's cast to float64 refuses integers past 2**53.
                integers.cast(pa.int64() if data_type == pa.float64() else data_type).cast(
                    data_type
                )
            except pa.ArrowInvalid:
                self.too_wide_for.add(data_type)

    def _add_extreme(self, values: pa.Array) -> None:
        """Note what float64 turns into zero or infinity, such as the hash 12e45678."""
        numbers = access.to_numpy(values.cast(pa.float64()), np.dtype(np.float64))
        extreme = _where(values, np.isinf(numbers) | (numbers == 0))
        self.overflows |= bool(_matches(extreme, r"^[^eE]*[1-9]").any())

    @property
    def type(self) -> pa.DataType:
        if self.is_whole and self.has_plus and not self.has_minus:
            return TEXT  # Telephone numbers.
        whole = [pa.int64(), *([] if self.has_minus else [pa.uint64()])]
        options = whole if self.is_whole else [] if self.overflows else [pa.float64()]
        return next((option for option in options if option not in self.too_wide_for), TEXT)


class ColumnSurvey:
    """What the cells of one column can still be read as, after each extent."""

    def __init__(self, null_values: Sequence[str], is_text: bool, accounting: bool) -> None:
        self._null_values, self.accounting = null_values, accounting
        self.has_blanks = self.has_cells = False
        self.markers: dict[str, None] = {}
        self.numbers = {} if is_text else {decimal: _Numbers(decimal) for decimal in ".,"}
        self.is_boolean, self.is_verbatim = not is_text, is_text
        self._fits_addresses = not is_text
        self.count = 0
        self.first_marked: Cell | None = None  # The first number that has a point or a comma.
        self.odd_one_out: Cell | None = None  # The first text among what are mostly numbers.
        self.odd_one_is_negative = False

    @property
    def may_be_addresses(self) -> bool:
        """Whether every value reads both as a number and as an IP address."""
        return self._fits_addresses and self.count > 0

    def add(self, cells: pa.Array, rows: Records) -> None:
        self.has_blanks |= cells.null_count > 0
        self.has_cells |= cells.null_count < len(cells)
        trimmed = _trimmed(cells)
        is_marker = _is_in(trimmed, [*self._null_values, ""])
        self.markers.update(dict.fromkeys(_where(trimmed, is_marker).unique().to_pylist()))
        positions = np.flatnonzero(~is_marker & ~access.null_mask(cells))
        if len(positions) and (self.numbers or self.is_boolean):
            is_whole = len(positions) == len(cells)
            values = trimmed if is_whole else trimmed.take(access.from_numpy(positions, pa.int64()))
            self._narrow(values, rows, positions)
        self.count += len(positions)

    def _narrow(self, written: pa.Array, rows: Records, positions: np.ndarray) -> None:
        def cell(index: int) -> Cell:
            return Cell(rows.place(positions[index]), written[index].as_py())

        values = _signed(written) if self.accounting else written
        self.is_boolean = self.is_boolean and _all_match(values, _BOOLEAN)
        self._fits_addresses = self._fits_addresses and _all_match(values, _ADDRESS)
        are_integers = bool(self.numbers) and not _any_has(values, ".,")
        are_integers = are_integers and bool(_matches(values, _INTEGER).all())
        for decimal, numbers in list(self.numbers.items()):
            if are_integers or (fits := _matches(values, _NUMBERS[decimal])).all():
                numbers.add(values, are_integers)
                continue
            del self.numbers[decimal]
            if not self.numbers:
                self._find_odd_one(values, fits, cell)
        if self.numbers and self.first_marked is None and _any_has(values, ".,"):
            self.first_marked = cell(int(_matches(values, "[.,]").argmax()))

    def _find_odd_one(
        self, values: pa.Array, fits: np.ndarray, cell: Callable[[int], Cell]
    ) -> None:
        fits = max(
            [fits, *(_matches(values, pattern) for pattern in _NUMBERS.values())], key=np.sum
        )
        odd = np.flatnonzero(~fits & ~_matches(values, r"^0\d+$"))
        has_numbers = bool(self.count or fits.any())
        is_negative = _are_accounting(values, has_numbers)
        is_numeric = fits | is_negative | _matches(values, _AMOUNT)
        if has_numbers:
            is_numeric |= _matches(values, _PLACEHOLDER)
        # Text of several lines is no mistyped number, so it takes more numbers to make it odd.
        least_share = 0.9 if _matches(values, r"[\r\n]")[odd].all() else 0.5
        if len(odd) and self.count + is_numeric.sum() > least_share * (self.count + len(values)):
            self.odd_one_out = cell(int(odd[0]))
            self.odd_one_is_negative = bool(is_negative[odd[0]])


def _are_accounting(values: pa.Array, among_numbers: bool) -> np.ndarray:
    """Return which values are negative numbers or amounts as accounts write them."""
    is_marked = _matches(values, _ACCOUNTING)
    if not is_marked.any() or (not among_numbers and _all_match(values, _YEAR_IN_BRACKETS)):
        return np.zeros_like(is_marked)
    signed = _signed(values)
    # Where nothing else is a number, (1,2) is a pair, but (1,20) may be money.
    may_have_comma = among_numbers | _matches(signed, r",\d\d$")
    is_number = _matches(signed, _NUMBERS["."]) | _matches(signed, _NUMBERS[","]) & may_have_comma
    return is_marked & (is_number | _matches(signed, _AMOUNT))


def plan_columns(
    surveys: Mapping[str, ColumnSurvey],
    decimal: str | None,
    usual_decimal: str,
    markers_are_given: bool,
    declared_text: Collection[str],
) -> dict[str, ColumnPlan]:
    """Settle each column's type. What is unclear in one column, the others may tell."""
    mark = decimal or _decimal_mark(surveys, usual_decimal, declared_text)
    plans = {}
    for name, survey in surveys.items():
        # Only the caller's own word makes numbers of what may be addresses.
        plans[name] = _plan(survey, "." if survey.may_be_addresses and not decimal else mark)
        if name in declared_text:
            continue
        if survey.may_be_addresses:
            _warn_of_addresses(name, plans[name])
        elif plans[name].type == TEXT:
            _warn_of_text(name, survey, mark)
    proven = {m for plan in plans.values() if plan.type != TEXT for m in plan.null_values}
    for name, plan in plans.items():
        if plan.type != TEXT:
            continue
        # "NA" is also Namibia, so in text it is missing only where it is so among numbers.
        markers = [marker for marker in plan.null_values if marker]
        if not markers_are_given:
            markers = [] if surveys[name].is_verbatim else markers
            for kept in [marker for marker in markers if marker not in proven][:1]:
                _warn(
                    f"Column {name!r} keeps {kept!r} as text. If it means a missing value, pass "
                    f"null_values=[{kept!r}]; if not, pass text_columns=[{name!r}]."
                )
            markers = [marker for marker in markers if marker in proven]
        plans[name] = plan._replace(null_values=tuple(markers))
    return as_written(plans, declared_text)


def as_written(plans: dict[str, ColumnPlan], names: Collection[str]) -> dict[str, ColumnPlan]:
    """Return plans that keep these columns' cells as text, and the same ones null."""
    return plans | {n: ColumnPlan(TEXT, plans[n].null_values) for n in names if n in plans}


def _plan(survey: ColumnSurvey, decimal: str) -> ColumnPlan:
    markers = tuple(survey.markers)
    if not survey.count and not survey.is_verbatim:
        return ColumnPlan(pa.null(), markers)
    if survey.is_boolean:
        return ColumnPlan(pa.bool_(), markers)
    numbers = survey.numbers.get(decimal)
    if numbers is not None and numbers.type != TEXT:
        return ColumnPlan(numbers.type, markers, decimal, numbers.is_styled, survey.accounting)
    return ColumnPlan(TEXT, markers)


def _warn_of_addresses(name: str, plan: ColumnPlan) -> None:
    if plan.type == TEXT:
        reading, other = "text, because", ", or decimal=',' if that is the decimal mark"
    else:
        reading, other = "numbers, although", ""
    _warn(
        f"Column {name!r} is read as {reading} its values look like IP addresses. Pass "
        f"text_columns=[{name!r}] if they are{other}."
    )


def _warn_of_text(name: str, survey: ColumnSurvey, decimal: str) -> None:
    numbers = survey.numbers.get(decimal)
    silence = f"Pass text_columns=[{name!r}] if it is text."
    if (cell := survey.odd_one_out) and survey.odd_one_is_negative:
        _warn(
            f"{cell.place}: column {name!r} is read as text, because it holds {cell.text!r:.60}. "
            f"Pass accounting=True if that is a negative number. {silence}"
        )
    elif cell:
        _warn(
            f"{cell.place}: column {name!r} is read as text, because {cell.text!r:.60} is not a "
            f"number. Correct it, list it in null_values=, or skip its row with comment=. {silence}"
        )
    elif numbers is None and survey.numbers and (cell := survey.first_marked):
        _warn(
            f"{cell.place}: column {name!r} is read as text, because it holds {cell.text!r:.60} "
            f"and the decimal mark is taken to be {decimal!r}. Pass decimal= to change that. "
            + silence
        )
    elif numbers is not None and not numbers.is_whole:
        _warn(f"Column {name!r} is read as text, because float64 would change a value. {silence}")


def _decimal_mark(
    surveys: Mapping[str, ColumnSurvey], usual: str, declared_text: Collection[str]
) -> str:
    """`usual` is a comma where cells are separated by semicolons."""
    proven, unclear = set(), []
    for name, survey in surveys.items():
        if survey.may_be_addresses:
            continue
        if len(survey.numbers) == 1:
            (only,) = survey.numbers.values()
            if only.has_mark or (only.has_groups and only.decimal in (".", usual)):
                proven.add(only.decimal)
        elif survey.numbers and survey.first_marked:
            if name not in declared_text:
                unclear.append((name, survey.first_marked))
            if usual == "." and survey.numbers["."].has_mark:
                proven.add(".")
    if len(proven) == 1:
        return proven.pop()
    if unclear:
        name, cell = unclear[0]
        raise DataError(
            f"in column {name!r}, {cell.text!r} could have decimals or thousands. Pass decimal='.' "
            "or decimal=',' to name the decimal mark.",
            origin=cell.place,
        )
    return usual


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _signed(values: pa.Array) -> pa.Array:
    """Turn (5) and 5- into -5."""
    if not _any_has(values, "(-"):
        return values
    return pc.replace_substring_regex(values, _ACCOUNTING, r"-\1\2")


def _plain_numbers(values: pa.Array, decimal: str) -> pa.Array:
    for character in _GROUPS[decimal] + "+":
        if _any_has(values, character):
            values = pc.replace_substring(values, character, "")
    return pc.replace_substring(pc.replace_substring(values, _MINUS, "-"), ",", ".")


def _any_has(texts: pa.Array, characters: str) -> bool:
    """Return whether any of the texts holds any of the characters. This beats a kernel by far."""
    data = joined(texts).to_pybytes()
    return any(character.encode() in data for character in characters)


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, _PADDING) if _any_has(cells, _PADDING) else cells


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(texts, pattern))


def _all_match(texts: pa.Array, pattern: str) -> bool:
    """The first text alone settles it for most columns."""
    return all(_matches(part, pattern).all() for part in (texts[:1], texts))


def _is_in(texts: pa.Array, choices: Iterable[str]) -> np.ndarray:
    return as_mask(pc.is_in(texts, pa.array(list(choices), TEXT)))


def _where(values: pa.Array, mask: np.ndarray) -> pa.Array:
    return values.filter(access.from_numpy(mask, pa.bool_()))


def _without(values: pa.Array, mask: np.ndarray) -> pa.Array:
    return pc.if_else(access.from_numpy(mask, pa.bool_()), pa.nulls(1, TEXT)[0], values)
