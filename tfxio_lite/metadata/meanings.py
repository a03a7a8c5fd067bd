"""What a column's values mean, where neither its type nor its tensor says so.

This lies in field metadata beside the stamp. It changes no type and no batch of tensors, so a
reader that does not know of it loses nothing.
"""

from collections.abc import Mapping, Sequence

import msgspec
import pyarrow as pa

from tfxio_lite.arrow.types import is_text, list_levels
from tfxio_lite.errors import DataError

_KEY = b"tfxio_lite.meaning"


class Meaning(msgspec.Struct, frozen=True, omit_defaults=True):
    """The value of the key `tfxio_lite.meaning` in an Arrow field's metadata.

    Attributes:
        text: its bytes are UTF-8.
        scalar: it is varlen only because some rows have no value.
        class_names: the name of each label, from 0.
        media: "image" or "audio", if each value is such a file: its bytes, or Hugging Face's
            struct of `bytes` and `path`. The values may lie in lists. "pixels", if it was written
            from images and holds them decoded.
        channels, dtype, sample_rate: what its files were declared to decode to, if anything.
        size: the height and width that all its images were declared to have, if any.
        mask: its images were declared to hold classes, which must not be blended.
    """

    text: bool = False
    scalar: bool = False
    class_names: tuple[str, ...] = ()
    media: str = ""
    channels: int = 0
    dtype: str = ""
    sample_rate: int = 0
    size: tuple[int, int] | None = None
    mask: bool = False


def meaning_of(field: pa.Field) -> Meaning:
    stored = (field.metadata or {}).get(_KEY)
    try:
        meaning = Meaning() if stored is None else msgspec.json.decode(stored, type=Meaning)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DataError(
            f"the {_KEY.decode()!r} metadata of column {field.name!r} is malformed ({error}). "
            "Remove that key."
        ) from None
    return msgspec.structs.replace(meaning, text=True) if _holds_strings(field) else meaning


def with_meaning(field: pa.Field, meaning: Meaning) -> pa.Field:
    """Return the field with this meaning. Only what its type does not say is stored."""
    metadata = {key: value for key, value in (field.metadata or {}).items() if key != _KEY}
    if _holds_strings(field):
        meaning = msgspec.structs.replace(meaning, text=False)
    if meaning != Meaning():
        metadata[_KEY] = msgspec.json.encode(meaning)
    return field.with_metadata(metadata) if metadata else field.remove_metadata()


def with_meanings(schema: pa.Schema, meanings: Mapping[str, Meaning]) -> pa.Schema:
    fields = [with_meaning(f, meanings[f.name]) if f.name in meanings else f for f in schema]
    return pa.schema(fields, schema.metadata)


def meanings_in(schema: pa.Schema) -> dict[str, Meaning]:
    """Return the meaning of each column that has one."""
    return {f.name: meaning for f in schema if (meaning := meaning_of(f)) != Meaning()}


def shared_meaning(fields: Sequence[pa.Field]) -> Meaning:
    """Return what is true of all these columns."""
    meanings = [meaning_of(field) for field in fields]
    names = {meaning.class_names for meaning in meanings}
    media = {(each.media, each.channels, each.dtype, each.sample_rate) for each in meanings}
    sizes = {meaning.size for meaning in meanings}
    return Meaning(
        all(meaning.text for meaning in meanings),
        all(meaning.scalar for meaning in meanings),
        names.pop() if len(names) == 1 else (),
        *(media.pop() if len(media) == 1 else ("", 0, "", 0)),
        sizes.pop() if len(sizes) == 1 else None,
        all(meaning.mask for meaning in meanings),
    )


def _holds_strings(field: pa.Field) -> bool:
    return is_text(list_levels(field.type)[1])
