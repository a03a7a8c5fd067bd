"""TFMD's domains for images, times, URLs and token sequences."""

import datetime
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2

from tfxio_lite.analysis.schema.domains import Rule, feature_type_of, is_listed, numbers_of
from tfxio_lite.arrow import access
from tfxio_lite.expressions.engine import as_text
from tfxio_lite.sources.display.tables import format_count

# BMP, GIF, JPEG and PNG, which TensorFlow decodes. On bytes, Arrow's patterns are Latin-1.
_IMAGE = r"^(BM|GIF8[79]a|\xff\xd8\xff|\x89PNG\r\n\x1a\n)"
_URL = r"^[A-Za-z][A-Za-z0-9+.-]*:\S+$"
_MID = r"^/[a-z]+/[0-9a-z_]+$"
_SAMPLE_TIME = datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC)
# From the lowest bit up: each field's width, and its first value that is too large.
_PACKED_TIME_FIELDS = ((30, 10**9), (6, 60), (6, 60), (22, 24))


class SequenceRule(NamedTuple):
    """In `min_share` of all sequences, a count must lie between `least` and `most`.

    A sequence's count is of its `tokens` or, with `are_excluded`, of all its other values.
    """

    description: str
    tokens: tuple[str, ...]
    least: int = 0
    most: float = np.inf
    min_share: float = 1.0
    are_excluded: bool = False

    def is_counted(self, values: pa.Array) -> np.ndarray:
        return is_listed(values, self.tokens) != self.are_excluded


def semantic_rules(feature: schema_pb2.Feature) -> list[Rule]:
    kind = feature.WhichOneof("domain_info")
    if kind == "image_domain":
        return list(_image_rules(feature.image_domain))
    if kind == "url_domain":
        return [Rule("has values that are not URLs", functools.partial(_unlike, _URL))]
    if kind == "mid_domain":
        description = "has values that are not knowledge graph ids"
        return [Rule(description, functools.partial(_unlike, _MID))]
    if kind in ("time_domain", "time_of_day_domain"):
        domain = getattr(feature, kind)
        if _can_parse(domain.string_format):
            description = f"has values that are not times of the form {domain.string_format!r}"
            return [Rule(description, functools.partial(_are_no_times, domain.string_format))]
        if domain.integer_format and kind == "time_of_day_domain":
            return [Rule("has values that are not packed times of day", _are_no_packed_times)]
        if domain.integer_format:
            return [Rule("has values that are not integer times", _are_no_integers)]
    return []


def sequence_rules(feature: schema_pb2.Feature) -> Iterator[SequenceRule]:
    """Yield the constraints of a `natural_language_domain` that need no vocabulary."""
    if needs_vocabulary(feature):
        return
    domain = feature.natural_language_domain
    lengths = domain.sequence_length_constraints
    excluded = (*lengths.excluded_string_value, *map(str, lengths.excluded_int_value))
    if least := lengths.min_sequence_length:
        description = f"has sequences of fewer than {format_count(least, 'token')}"
        yield SequenceRule(description, excluded, least=least, are_excluded=True)
    if lengths.HasField("max_sequence_length"):
        most = lengths.max_sequence_length
        description = f"has sequences of more than {format_count(most, 'token')}"
        yield SequenceRule(description, excluded, most=most, are_excluded=True)
    for constraint in domain.token_constraints:
        yield from _token_rules(constraint)


def needs_vocabulary(feature: schema_pb2.Feature) -> bool:
    """Whether constraints name tokens by their text where the data holds ids, or the reverse."""
    domain = feature.natural_language_domain
    lengths = domain.sequence_length_constraints
    kinds = {each.WhichOneof("value") for each in domain.token_constraints}
    has_texts = "string_value" in kinds or len(lengths.excluded_string_value) > 0
    has_ids = "int_value" in kinds or len(lengths.excluded_int_value) > 0
    if feature.type == schema_pb2.INT:
        return has_texts
    if feature.type == schema_pb2.BYTES:
        return has_ids
    return bool(domain.vocabulary) and (has_texts or has_ids)


def _token_rules(constraint: schema_pb2.SequenceValueConstraints) -> Iterator[SequenceRule]:
    token = getattr(constraint, constraint.WhichOneof("value") or "string_value")
    tokens, has = (str(token),), f"has the token {token!r}"
    if least := constraint.min_per_sequence:
        description = f"{has} fewer than {format_count(least, 'time')} in a sequence"
        yield SequenceRule(description, tokens, least=least)
    if constraint.HasField("max_per_sequence"):
        most = constraint.max_per_sequence
        description = f"{has} more than {format_count(most, 'time')} in a sequence"
        yield SequenceRule(description, tokens, most=most)
    if share := _as_written(constraint.min_fraction_of_sequences):
        description = f"{has} in fewer than {100 * share:g}% of sequences"
        yield SequenceRule(description, tokens, least=1, min_share=share)
    if constraint.HasField("max_fraction_of_sequences"):
        share = _as_written(constraint.max_fraction_of_sequences)
        description = f"{has} in more than {100 * share:g}% of sequences"
        yield SequenceRule(description, tokens, most=0, min_share=round(1 - share, 12))


def _image_rules(domain: schema_pb2.ImageDomain) -> Iterator[Rule]:
    if domain.HasField("minimum_supported_image_fraction"):
        description = "has values that are not BMP, GIF, JPEG or PNG images"
        share = _as_written(domain.minimum_supported_image_fraction)
        yield Rule(description, functools.partial(_unlike, _IMAGE), share)
    if domain.HasField("max_image_byte_size"):
        most = domain.max_image_byte_size

        def are_too_large(values: pa.Array) -> np.ndarray:
            return access.to_numpy(pc.binary_length(_bytes_of(values)), np.dtype(np.int64)) > most

        yield Rule(f"has images of more than {format_count(most, 'byte')}", are_too_large)


def _as_written(share: float) -> float:
    """Undo the rounding to float32, by which 1 in 10 would fall short of 0.1."""
    return float(str(np.float32(share)))


def _bytes_of(values: pa.Array) -> pa.Array:
    is_text = feature_type_of(values.type) == schema_pb2.BYTES
    is_bytes = is_text and not pa.types.is_decimal(values.type)
    return (values if is_bytes else as_text(values)).cast(pa.large_binary())


def _unlike(pattern: str, values: pa.Array) -> np.ndarray:
    return ~access.to_numpy(pc.match_substring_regex(_bytes_of(values), pattern), np.dtype(bool))


def _can_parse(time_format: str) -> bool:
    return bool(time_format) and _is_time(_SAMPLE_TIME.strftime(time_format), time_format)


def _is_time(text: str, time_format: str) -> bool:
    try:
        datetime.datetime.strptime(text, time_format)
    except ValueError:
        return False
    return True


def _are_no_times(time_format: str, values: pa.Array) -> np.ndarray:
    # Arrow's own parser takes 30 February for a day in March.
    texts = as_text(values)
    wrong = [text for text in pc.unique(texts).to_pylist() if not _is_time(text, time_format)]
    return is_listed(texts, wrong)


def _are_no_integers(values: pa.Array) -> np.ndarray:
    if feature_type_of(values.type) == schema_pb2.INT:
        return np.zeros(len(values), bool)
    return _unlike(r"^-?\d+$", values)


def _are_no_packed_times(values: pa.Array) -> np.ndarray:
    is_wrong = _are_no_integers(values)
    bits = np.where(is_wrong, 0, numbers_of(values)).astype(np.int64)
    for width, too_large in _PACKED_TIME_FIELDS:
        is_wrong |= bits % (1 << width) >= too_large
        bits >>= width
    return is_wrong
