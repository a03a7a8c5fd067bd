"""JSON documents that state their version, and the field types that their models share.

Each version of a document is a msgspec model, tagged with its number, and has a reader. Text goes
through the standard `json` module, because msgspec's own refuses the lone surrogates that stand
for bytes in stored vocabularies and names. Readers ignore keys that they do not know.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta

from tfxio_lite.typing import JsonObject

T = TypeVar("T")

Count = Annotated[int, Meta(ge=0, lt=1 << 48)]
Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]

# What parsing and reading raise when a document is not what its model declares.
MALFORMED = (msgspec.ValidationError, ValueError, TypeError, LookupError, RecursionError)


class NewerVersionError(Exception):
    """A later release wrote the document. Callers turn this into an error that names it."""

    def __init__(self, version: int, newest: int) -> None:
        super().__init__(version, newest)
        self.version, self.newest = version, newest


class Readers(Generic[T]):
    """A reader for each version of one document. A version is added, and never removed."""

    def __init__(
        self, version_key: str, by_version: Mapping[int, Callable[[JsonObject], T]]
    ) -> None:
        self.version_key, self.by_version = version_key, dict(by_version)

    def read(self, parsed: object) -> T:
        """Return what a parsed document means, going by the version that it states."""
        document = msgspec.convert(parsed, JsonObject)
        version = msgspec.convert(document[self.version_key], int)
        if version > (newest := max(self.by_version)):
            raise NewerVersionError(version, newest)
        return self.by_version[version](document)


def to_document(model: msgspec.Struct) -> JsonObject:
    """Return a model as `json.dumps` takes it, with its keys in the declared order."""
    return msgspec.to_builtins(model, enc_hook=_without_subclass)


def _without_subclass(value: object) -> str | int:
    """Users' names and numbers may be of a subclass, such as NumPy's `str_`."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    raise TypeError(f"{value!r:.60} cannot be stored as JSON.")
