"""The Arrow type that holds every value at one place in some JSON objects, without loss."""

import copy
import functools
import json
import math
import re
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tfxio_lite import limits
from tfxio_lite.arrow import access
from tfxio_lite.coders.text_records import repeated
from tfxio_lite.errors import DataError, LimitError

_EXACT_IN_FLOAT = 1 << 53
_LONG_INTEGER = r"[:,\[\s]-?\d{16,}[\s,\]}]"
# Only a large exponent or a great many digits take a number out of float64's range.
_EXTREME = r"\d[eE][-+]?0*([2-9]\d\d|[1-9]\d{3,})[\s,\]}]|\d{100}"
_NESTED = ("a list", "an object")
# Strict JSON has no such numbers, so protobuf, Spark and our own exports write them as strings.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
# Python writes them bare. Arrow refuses that from version 27 on, even under a key that it ignores.
_IS_ARROW_STRICT = pa.cpp_version_info.major >= 27


class Number(str):
    """A JSON number as it was written."""

    __slots__ = ()


def parse(line: str) -> dict[str, object]:
    """Return the object on one line."""
    try:
        value = json.loads(
            line,
            parse_int=Number,
            parse_float=Number,
            parse_constant=Number,
            object_pairs_hook=_object,
        )
    except RecursionError:
        raise _too_deep() from None
    except json.JSONDecodeError as error:
        value, found = None, f"this is not JSON ({error.msg}: column {error.pos + 1})"
    else:
        found = f"this is {_kind_of(value) or 'null'}"
    if not isinstance(value, dict):
        raise DataError(
            f"{found}. A JSON file must hold one whole object on each line, or one array of "
            "objects. For an array under a key, as in {\"data\": [...]}, `jq -c '.data[]'` "
            "gives the lines."
        )
    return value


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    made = dict(pairs)
    if len(made) < len(pairs):
        raise DataError(f"an object has the key {repeated(k for k, _ in pairs)!r} twice. Drop one.")
    return made


def _too_deep() -> LimitError:
    return LimitError(f"values are nested more than {limits.MAX_NESTING} deep. Flatten them.")


def _kind_of(value: object) -> str | None:
    kinds = {Number: "a number", str: "text", bool: "a boolean", list: "a list", dict: "an object"}
    return kinds.get(type(value))


def _dumps(value: object, depth: int = 0) -> str:
    if depth > limits.MAX_NESTING:
        raise _too_deep()
    if isinstance(value, dict):
        pairs = (f"{_dumps(key)}:{_dumps(item, depth + 1)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_dumps(item, depth + 1) for item in value) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


class Parsed:
    """Lines that Arrow has parsed, and whether they hold numbers that it may have changed."""

    def __init__(self, texts: pa.Array) -> None:
        self._texts = texts

    @functools.cached_property
    def has_long_integers(self) -> bool:
        return self._holds(_LONG_INTEGER)

    @functools.cached_property
    def has_extremes(self) -> bool:
        return self._holds(_EXTREME)

    def _holds(self, pattern: str) -> bool:
        return pc.any(pc.match_substring_regex(self._texts, pattern)).as_py()


class Shape:
    """What has been seen at one place.

    Arrow's own inference is not used, because it rounds large integers, turns dates into
    timestamps, and reads `[null, 1]` as `[1, 0]`.
    """

    def __init__(
        self,
        path: tuple[str, ...] = (),
        depth: int = 0,
        text_keys: Collection[str] = (),
        root: "Shape | None" = None,
    ) -> None:
        self._root = root or self
        self.places = 0  # The root counts itself and every shape below it.
        self._root.places += 1
        self.path, self._depth, self._text_keys = path, depth, text_keys
        self.kind: str | None = None if path else "an object"
        self.fields: dict[str, Shape] = {}
        self.is_declared_text = False
        self._item: Shape | None = None
        self._is_whole, self._overflows = True, False
        self._least = self._greatest = 0
        self._has_words = False  # Whether it has held some of `_NOT_FINITE`, and no other text.
        self._hides_odd_numbers = False  # Whether keys that were left out may stop Arrow.

    def field(self, key: str) -> "Shape":
        if key not in self.fields:
            if len(self.fields) >= limits.MAX_JSON_KEYS:
                raise LimitError(
                    f"objects have more than {limits.MAX_JSON_KEYS:,} different keys. Store such "
                    "maps as lists of pairs, or name their column in text_columns=."
                )
            self.fields[key] = Shape((*self.path, key), self._depth + 1, root=self._root)
            self.fields[key].is_declared_text = key in self._text_keys
        return self.fields[key]

    def only(self, keys: Sequence[str]) -> "Shape":
        part = copy.copy(self)
        part.fields = {key: self.fields[key] for key in keys}
        part._hides_odd_numbers = _IS_ARROW_STRICT and self.needs_rewriting
        return part

    @property
    def item(self) -> "Shape":
        self._item = self._item or Shape(self.path, self._depth + 1, root=self._root)
        return self._item

    def add(self, value: object) -> None:
        """Widen this shape to hold a value from `parse`."""
        kind = _kind_of(value)
        if self.is_declared_text:
            _dumps(value)  # This refuses what is nested too deep.
        if kind is None or self.is_declared_text:
            return
        if self._depth + (kind in _NESTED) > limits.MAX_NESTING:
            raise _too_deep()
        if kind == "text":
            self._has_words = value in _NOT_FINITE and (self._has_words or self.kind != "text")
        if self._has_words and {self.kind, kind} == {"text", "a number"}:
            self.kind = kind = "a number"
            self._is_whole = False
        if self.kind not in (None, kind):
            raise DataError(
                f"{'.'.join(self.path)!r} holds {kind} here, but {self.kind} before. Correct it, "
                f"or pass text_columns=[{self.path[0]!r}] to read the column as text."
            )
        self.kind = kind
        if isinstance(value, dict):
            for key, item in value.items():
                self.field(key).add(item)
        elif isinstance(value, list):
            for item in value:
                self.item.add(item)
        elif isinstance(value, Number):
            self._add_number(value)

    def _add_number(self, text: str) -> None:
        if not text.lstrip("-").isdigit():
            self._is_whole = False
            self._has_words |= _IS_ARROW_STRICT and text in _NOT_FINITE
            is_extreme = math.isinf(float(text)) or float(text) == 0
            self._overflows |= is_extreme and bool(re.match("[^eE]*[1-9]", text))
        elif len(text) > len(str(1 << 64)):
            self._overflows = True
        else:
            self._add_range(int(text), int(text))

    def _add_range(self, least: int, greatest: int) -> None:
        self._least, self._greatest = min(self._least, least), max(self._greatest, greatest)

    def add_parsed(self, array: pa.Array, lines: Parsed) -> bool:
        """Take in what Arrow parsed from `lines`. Return whether that was exact."""
        if self._is_text or array.null_count == len(array):
            return True
        if self.kind == "an object":
            children = zip(self.fields.values(), array.flatten(), strict=True)
            return all(shape.add_parsed(child, lines) for shape, child in children)
        if self.kind == "a list":
            return self.item.add_parsed(array.flatten(), lines)
        if self.kind == "text" and self._has_words:
            self._has_words = set(_NOT_FINITE).issuperset(array.drop_null().unique().to_pylist())
        elif self.kind == "a number" and self._is_whole:
            self._add_range(*(bound.as_py() for bound in pc.min_max(array).values()))
        elif self.kind == "a number":
            if self._has_quoted_numbers and lines.has_extremes:
                return False
            array = finished(array, pa.float64())
            least, greatest = (bound.as_py() for bound in pc.min_max(pc.abs(array)).values())
            if greatest >= _EXACT_IN_FLOAT and lines.has_long_integers:
                return False
            return not ((least == 0 or greatest == math.inf) and lines.has_extremes)
        return self.kind is not None

    @property
    def _number_type(self) -> pa.DataType | None:
        ranges = {pa.int64(): (-(1 << 63), (1 << 63) - 1), pa.uint64(): (0, (1 << 64) - 1)}
        if not self._is_whole:
            ranges = {pa.float64(): (-_EXACT_IN_FLOAT, _EXACT_IN_FLOAT)}
        fitting = (
            t for t, (low, high) in ranges.items() if low <= self._least <= self._greatest <= high
        )
        return None if self._overflows else next(fitting, None)

    @property
    def _is_text(self) -> bool:
        """Whether values are kept as their JSON. Parquet cannot store an object without keys."""
        if self.kind == "a number":
            return self._number_type is None
        is_empty_object = self.kind == "an object" and not self.fields and bool(self.path)
        return self.is_declared_text or is_empty_object

    @property
    def _has_quoted_numbers(self) -> bool:
        """Whether Arrow is given all these numbers as strings, which `finished` converts."""
        return self._has_words and self.kind == "a number"

    def walk(self) -> Iterator["Shape"]:
        """Yield this shape and all below it."""
        yield self
        for shape in (*self.fields.values(), *filter(None, [self._item])):
            yield from shape.walk()

    @property
    def needs_rewriting(self) -> bool:
        return self._hides_odd_numbers or any(
            shape._is_text or shape._has_quoted_numbers for shape in self.walk()
        )

    @property
    def has_fractions_as_text(self) -> bool:
        return self.kind == "a number" and not self._is_whole and self._is_text

    def rewritten(self, value: object) -> str:
        """Return JSON in which whatever is kept as text is a string, as are quoted numbers."""
        return _dumps(self._with_texts(value))

    def _with_texts(self, value: object) -> object:
        if self.is_declared_text:
            return value if value is None or type(value) is str else _dumps(value)
        if self._has_quoted_numbers and value in _NOT_FINITE:
            return str(value)
        if (self._is_text or self._has_quoted_numbers) and value is not None:
            # Anything unforeseen becomes a boolean, which makes the parser stop at it.
            is_foreseen = _kind_of(value) == self.kind and not (isinstance(value, dict) and value)
            return _dumps(value) if is_foreseen else False
        if isinstance(value, dict):
            return {
                k: self.fields[k]._with_texts(v) if k in self.fields else False
                for k, v in value.items()
            }
        if isinstance(value, list) and self._item is not None:
            return [self._item._with_texts(item) for item in value]
        return value

    def arrow_type(self, for_parser: bool = False) -> pa.DataType:
        """The parser takes no large lists and mishandles nulls, for which booleans stand in."""
        if self._is_text or self.kind == "text" or (for_parser and self._has_quoted_numbers):
            return pa.large_string()
        if self.kind == "a number":
            return self._number_type
        if self.kind == "a list":
            return (pa.list_ if for_parser else pa.large_list)(self.item.arrow_type(for_parser))
        if self.kind == "an object":
            return pa.struct((k, shape.arrow_type(for_parser)) for k, shape in self.fields.items())
        return pa.bool_() if self.kind or for_parser else pa.null()


def finished(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Turn an array of the parser's type into one of the final type."""
    if array.type == data_type:
        return array
    if pa.types.is_null(data_type):
        return pa.nulls(len(array))
    if pa.types.is_floating(data_type):
        return array.cast(data_type)
    nulls = access.null_mask(array) if array.null_count else None
    if pa.types.is_large_list(data_type):
        offsets, items = access.list_parts(array)
        return access.large_list(data_type, offsets, finished(items, data_type.value_type), nulls)
    children = [finished(a, f.type) for a, f in zip(array.flatten(), data_type, strict=True)]
    mask = None if nulls is None else access.from_numpy(nulls, pa.bool_())
    return pa.StructArray.from_arrays(children, fields=list(data_type), mask=mask)
