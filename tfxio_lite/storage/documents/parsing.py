"""What the documents that describe stored data share: field types, checksums and errors."""

import base64
import contextlib
import gc
import hashlib
import json
from collections.abc import Iterator
from typing import Annotated, NamedTuple, TypeVar

import msgspec
import pyarrow as pa
from msgspec import Meta

from tfxio_lite.errors import CorruptionError, Error, UnsupportedError
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.typing import JsonObject
from tfxio_lite.versioned import MALFORMED, Count, NewerVersionError, Readers, to_document

T = TypeVar("T")


class RowGroup(NamedTuple):
    """Rows that are decoded together, and about how many bytes they then take."""

    rows: Annotated[int, Meta(ge=1, lt=1 << 48)]
    num_bytes: Count


Crc32 = Annotated[int, Meta(ge=0, lt=1 << 32)]
Checksum = Annotated[
    str,
    Meta(
        description="The SHA-256 of this object without this key, as ASCII JSON with sorted keys "
        "and no spaces."
    ),
]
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


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """Python's collector would search a large document's millions of lists again and again."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


def checksum_of(document: JsonObject) -> str:
    """Digest the content and not the text, which git or an editor may lay out anew."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def with_checksum(model: msgspec.Struct) -> JsonObject:
    document = to_document(model)
    return document | {"checksum": checksum_of(document)}


def read_intact(location: Location, parsed: object, readers: Readers[T]) -> T:
    """Read a document that holds its own `checksum`."""
    document, key = msgspec.convert(parsed, JsonObject), readers.version_key
    stated = document.get("checksum")
    if document[key] in readers.by_version:
        is_damaged = stated != checksum_of(document)
    else:  # A newer version may be summed in another way, but a damaged number is no newer.
        is_damaged = any(stated == checksum_of(document | {key: n}) for n in readers.by_version)
    if is_damaged:
        raise damaged(location, "its checksum does not match")
    return readers.read(document)


def schema_to_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def schema_from_text(text: str) -> pa.Schema:
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text, validate=True)))
    if len(set(schema.names)) < len(schema):
        raise ValueError("two columns have one name")
    return schema
