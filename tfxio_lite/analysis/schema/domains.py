"""What a TFMD feature's type and domain allow, as tests on whole arrays of values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.arrow import access
from tfxio_lite.conversion.codecs import elements
from tfxio_lite.errors import unknown_name
from tfxio_lite.expressions.engine import as_text
from tfxio_lite.metadata.inference import element_dtype
from tfxio_lite.tensors.dtypes import STRING

_INTEGER = r"^\s*[-+]?\d+\s*$"
_NUMBER = r"(?i)^\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)\s*$"


class Rule(NamedTuple):
    """`breaks` marks the values that break it, and `min_mass` is the share that must not."""

    description: str
    breaks: Callable[[pa.Array], np.ndarray]
    min_mass: float = 1.0


def feature_type_of(element: pa.DataType) -> int | None:
    if pa.types.is_struct(element):
        return schema_pb2.STRUCT
    if (dtype := element_dtype(element)) is None:
        return None
    if dtype == STRING:
        return schema_pb2.BYTES
    return schema_pb2.FLOAT if dtype.kind == "f" else schema_pb2.INT


def parsed_as(values: pa.Array, feature_type: int | None) -> tuple[pa.Array, np.ndarray]:
    """Return values as the type would read their text, and a mark on those that it cannot."""
    found = feature_type_of(values.type)
    if feature_type not in (schema_pb2.INT, schema_pb2.FLOAT) or found in (
        schema_pb2.INT,
        feature_type,
    ):
        return values, np.zeros(len(values), bool)
    if found == schema_pb2.FLOAT:
        with np.errstate(invalid="ignore"):
            return values, numbers_of(values) % 1 != 0
    text = as_text(values)
    fits = pc.match_substring_regex(text, _INTEGER if feature_type == schema_pb2.INT else _NUMBER)
    numbers = pc.utf8_trim_whitespace(pc.if_else(fits, text, "0")).cast(pa.float64())
    return numbers, ~access.to_numpy(fits, np.dtype(bool))


def resolved_domain(feature: schema_pb2.Feature, schema: schema_pb2.Schema) -> tuple[str, Any]:
    """Return the kind of a feature's domain, such as "int_domain", and the domain. "" is none."""
    kind = feature.WhichOneof("domain_info")
    if kind == "domain":
        return _named_domain(feature.domain, feature, schema)
    return (kind, getattr(feature, kind)) if kind else ("", None)


def domain_rules(feature: schema_pb2.Feature, schema: schema_pb2.Schema) -> list[Rule]:
    kind, domain = resolved_domain(feature, schema)
    if kind == "string_domain":
        mass = feature.distribution_constraints.min_domain_mass
        return [_listed(list(domain.value), mass)] if domain.value else []
    if kind == "bool_domain":
        return _bool_rules(domain, feature.type)
    if kind not in ("int_domain", "float_domain"):
        return []
    feature_type = schema_pb2.INT if kind == "int_domain" else schema_pb2.FLOAT
    what = "integers" if kind == "int_domain" else "numbers"
    rules = [Rule(f"has values that are not {what}", lambda v: parsed_as(v, feature_type)[1])]
    tests: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
    for field, word, compare in (("min", "below", np.less), ("max", "above", np.greater)):
        if domain.HasField(field):
            bound = getattr(domain, field)
            bound = bound if kind == "int_domain" else np.float32(bound)
            tests[f"has values {word} {bound!s}"] = functools.partial(_beyond, compare, bound)
    if kind == "float_domain" and domain.disallow_nan:
        tests["has NaNs"] = np.isnan
    if kind == "float_domain" and domain.disallow_inf:
        tests["has infinite values"] = np.isinf
    return rules + [
        Rule(description, functools.partial(_on_numbers, test, feature_type))
        for description, test in tests.items()
    ]


def _named_domain(
    name: str, feature: schema_pb2.Feature, schema: schema_pb2.Schema
) -> tuple[str, Any]:
    named = {
        domain.name: (kind, domain)
        for kind in ("string_domain", "int_domain", "float_domain")
        for domain in getattr(schema, kind)
    }
    if name not in named:
        raise unknown_name(f"domain (of feature {feature.name!r})", name, named)
    return named[name]


def is_listed(values: pa.Array, texts: Sequence[str] | pa.Array) -> np.ndarray:
    value_set = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
    return access.to_numpy(pc.is_in(as_text(values), value_set), np.dtype(bool))


def _listed(allowed: Sequence[str], min_mass: float) -> Rule:
    value_set = pa.array(allowed, pa.large_string())
    description = "has values that its domain does not list"
    return Rule(description, lambda values: ~is_listed(values, value_set), min_mass)


def _bool_rules(domain: schema_pb2.BoolDomain, feature_type: int) -> list[Rule]:
    is_named = bool(domain.true_value or domain.false_value)
    names = _listed([domain.true_value, domain.false_value], 1)
    if feature_type == schema_pb2.BYTES:
        return [names] if is_named else []

    def breaks(values: pa.Array) -> np.ndarray:
        if feature_type_of(values.type) != schema_pb2.BYTES:
            return ~np.isin(numbers_of(values), (0, 1))
        return names.breaks(values) if is_named else ~is_listed(values, ["0", "1"])

    return [Rule(names.description if is_named else "has values that are not 0 or 1", breaks)]


def _on_numbers(
    test: Callable[[np.ndarray], np.ndarray], feature_type: int, values: pa.Array
) -> np.ndarray:
    if feature_type_of(values.type) != schema_pb2.BYTES:
        return test(numbers_of(values))
    numbers, is_unreadable = parsed_as(values, feature_type)
    return test(numbers_of(numbers)) & ~is_unreadable


def _beyond(compare: np.ufunc, bound: float | np.floating, numbers: np.ndarray) -> np.ndarray:
    if isinstance(bound, np.float32):
        # The schema has rounded its bound to float32, so 0.1 would lie below a minimum of 0.1.
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32, copy=False)
    return compare(numbers, bound)


def numbers_of(values: pa.Array) -> np.ndarray:
    dtype = element_dtype(values.type)
    if dtype is None or dtype == STRING:
        return numbers_of(parsed_as(values, schema_pb2.FLOAT)[0])
    return np.asarray(elements.decode(values, dtype, []))
