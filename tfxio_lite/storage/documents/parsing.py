"""Checked access to the JSON documents that describe stored data."""

import base64
import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, TypeVar

import pyarrow as pa
from msgspec import Meta

from tfxio_lite.errors import CorruptionError, Error, UnsupportedError
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.versioned import MALFORMED, Count, NewerVersionError

FORMAT_VERSION = 1
T = TypeVar("T")


class RowGroup(NamedTuple):
    """Rows that are decoded together, and about how many bytes they then take."""

    rows: Annotated[int, Meta(ge=1, lt=1 << 48)]
    num_bytes: Count


Crc32 = Annotated[int, Meta(ge=0, lt=1 << 32)]
SchemaText = Annotated[str, Meta(description="An Arrow IPC schema message, in base64.")]


def damaged(location: Location, problem: str) -> CorruptionError:
    return CorruptionError(f"{location} is damaged: {problem}. Restore it, or write it again.")


@contextlib.contextmanager
def parsing(location: Location, what: str) -> Iterator[None]:
    """Report whatever goes wrong inside the block as damage to this file."""
    try:
        yield
    except Error:
        raise
    except NewerVersionError as error:
        raise UnsupportedError(
            f"{location} has format version {error.version}, and this tfxio_lite reads up to "
            f"version {error.newest}. Run: pip install --upgrade tfxio-lite"
        ) from None
    except (*MALFORMED, OSError, pa.ArrowException) as error:
        raise damaged(location, f"{what} is malformed ({error!r:.200})") from None


def require_known_version(location: Location, version: Any) -> None:
    if count(version, minimum=1) > FORMAT_VERSION:
        raise UnsupportedError(
            f"{location} has format version {version}, and this tfxio_lite reads up to version "
            f"{FORMAT_VERSION}. Run: pip install --upgrade tfxio-lite"
        )


def checksum_of(document: dict[str, Any]) -> str:
    """Digest the content and not the text, which git or an editor may lay out anew."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def require_intact(location: Location, document: dict[str, Any]) -> None:
    """Check a document that holds its own `checksum` and `format_version`."""
    # A newer version may be summed in another way, but a damaged version number is no newer.
    summed = checksum_of(document | {"format_version": FORMAT_VERSION})
    is_intact = document.get("checksum") == summed
    if not is_intact:
        require_known_version(location, document["format_version"])
    if not is_intact or count(document["format_version"]) != FORMAT_VERSION:
        raise damaged(location, "its checksum does not match")


def typed(value: Any, expected: type[T]) -> T:
    if type(value) is not expected:
        raise TypeError(f"{value!r:.60} is no {expected.__name__}")
    return value


def count(value: Any, minimum: int = 0) -> int:
    if not minimum <= typed(value, int) < 1 << 48:
        raise ValueError(f"{value!r:.60} is out of range")
    return value


def names(value: Any) -> tuple[str, ...]:
    return tuple(typed(name, str) for name in typed(value, list))


def row_groups(value: Any) -> tuple[RowGroup, ...]:
    return tuple(RowGroup(count(rows, minimum=1), count(size)) for rows, size in typed(value, list))


def schema_to_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def schema_from_text(text: Any) -> pa.Schema:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(typed(text, str), validate=True)))
    if len(set(schema.names)) < len(schema):
        raise ValueError("two columns have one name")
    return schema
