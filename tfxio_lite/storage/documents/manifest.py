"""`_manifest.json`, which says what a dataset consists of. Replacing it is the commit."""

import dataclasses
import datetime
import hashlib
import itertools
import json
import re
import weakref
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
import pyarrow as pa
from msgspec import Meta

from tfxio_lite.errors import LimitError, NotFoundError, UnsupportedError
from tfxio_lite.limits import MAX_SHARD_LIST_BYTES
from tfxio_lite.metadata.stamps import StoredTensor, stamped_layouts
from tfxio_lite.storage.documents import parsing
from tfxio_lite.storage.documents.parsing import Checksum, Crc32, RowGroup, SchemaText
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.typing import Json, JsonObject
from tfxio_lite.versioned import Count, Readers, Sha256

MANIFEST_NAME = "_manifest.json"
FILE_FORMATS = ("parquet", "arrow")
# No other name can be listed, so a manifest cannot point outside its folder or at others' files.
_SHARD_NAME = re.compile(r"part-[0-9]{6,12}-([0-9a-f]{16})(?:-[0-9a-f]{16})?\.(?:parquet|arrow)")
# What a manifest of version 2 may require of whoever opens it.
FEATURES = ("history", "append_ids", "absent_columns")

Operation = Literal["write", "overwrite", "append", "add_columns", "delete_rows", "compact"]
_WriteId = Annotated[str, Meta(pattern="^[0-9a-f]{16}$", max_length=16)]


class Shard(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file of a dataset."""

    name: Annotated[str, Meta(extra_json_schema={"pattern": f"^{_SHARD_NAME.pattern}$"})]
    rows: Count
    size: Count
    crc32: Annotated[Crc32, Meta(description="Of the whole file.")]
    footer_size: Annotated[Count, Meta(description="From the start of the seal to the file's end.")]
    footer_sha256: Annotated[Sha256, Meta(description="Of those bytes.")]
    row_groups: tuple[RowGroup, ...]
    columns_with_nulls: tuple[str, ...]
    absent_columns: Annotated[
        tuple[str, ...],
        Meta(description="Version 2 only. Added later, they read as their default or as null."),
    ] = ()


class Version(msgspec.Struct, frozen=True, omit_defaults=True):
    """The dataset as one commit left it."""

    number: Count
    operation: Operation
    rows: Count
    shards: Annotated[Count, Meta(description="It has this many of the first shards of its list.")]
    write_id: _WriteId
    time: Annotated[datetime.datetime, Meta(tz=True)] | None = None
    append_id: str | None = None
    listing: Annotated[
        _WriteId | None,
        Meta(description="Its list is in _versions/<listing>.json, or else in this manifest."),
    ] = None


class ManifestV1(msgspec.Struct, omit_defaults=True, tag_field="format_version", tag=1):
    """A dataset's _manifest.json."""

    format: Annotated[str, Meta(extra_json_schema={"enum": list(FILE_FORMATS)})]
    rows: Count
    specs: Annotated[
        list[StoredTensor],
        Meta(description="A readable copy of the tensors in the Arrow schema's field metadata."),
    ]
    arrow_schema: SchemaText
    shards: Annotated[tuple[Shard, ...], Meta(description="In the order of their rows.")]
    checksum: Checksum
    history: Annotated[
        tuple[Version, ...],
        Meta(description="The oldest first. Without it, each write's shards make a version."),
    ] = ()


class ManifestV2(ManifestV1, kw_only=True, tag=2):
    """The same, once the dataset has been maintained."""

    features: Annotated[
        tuple[str, ...], Meta(description="Whoever does not know one of these must refuse it.")
    ]
    append_ids: Annotated[
        tuple[str, ...], Meta(description="Those of all appends so far, even of dropped versions.")
    ] = ()


class Summary(NamedTuple):
    """How much was written or verified."""

    rows: int
    shards: int
    bytes: int

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "Summary":
        return cls(sum(s.rows for s in shards), len(shards), sum(s.size for s in shards))


@dataclasses.dataclass(frozen=True)
class Manifest:
    """One version of a dataset.

    Attributes:
        history: all versions that are kept. Only rows that are still staged have none.
        format_version: 2 once the first release could misread the dataset, or lose part of it.
        chosen: the version that `schema` and `shards` are of, where one was asked for.
    """

    format: str
    schema: pa.Schema
    shards: tuple[Shard, ...]
    history: tuple[Version, ...] = ()
    append_ids: tuple[str, ...] = ()
    format_version: int = 1
    chosen: int | None = None

    @property
    def version(self) -> int:
        return self.history[-1].number if self.chosen is None else self.chosen

    @property
    def next_number(self) -> int:
        """The number that makes an appended shard's name sort last."""
        return max(len(self.shards), number_of(self.shards[-1].name) + 1) if self.shards else 0

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def to_bytes(self) -> bytes:
        specs = [StoredTensor.of(layout) for layout in stamped_layouts(self.schema)]
        schema = parsing.schema_to_text(self.schema)
        shared = (self.format, self.rows, specs, schema, self.shards, "", self.history)
        model = (
            ManifestV1(*shared)
            if self.format_version == 1
            else ManifestV2(*shared, features=self._features(), append_ids=self.append_ids)
        )
        with parsing.without_collecting():
            document = parsing.with_checksum(model)
            lines = (f' "{key}": {_one_item_a_line(value)}' for key, value in document.items())
            data = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
        if len(data) > MAX_SHARD_LIST_BYTES:
            raise LimitError(
                f"a manifest of {len(self.shards):,} shards is past the limit of "
                f"{MAX_SHARD_LIST_BYTES:,} bytes. Write larger shards."
            )
        return data

    def _features(self) -> tuple[str, ...]:
        is_used = {
            "history": True,
            "append_ids": bool(self.append_ids),
            "absent_columns": any(shard.absent_columns for shard in self.shards),
        }
        return tuple(feature for feature in FEATURES if is_used[feature])


def shard_name(number: int, write_id: str, file_format: str, attempt: str = "") -> str:
    return f"part-{number:06d}-{write_id}{'-' if attempt else ''}{attempt}.{file_format}"


def number_of(name: str) -> int:
    return int(name.split("-")[1])


def write_id_of(name: str) -> str | None:
    """Return the id of the write that made a shard, or None if the name is not one of ours."""
    match = _SHARD_NAME.fullmatch(name)
    return match[1] if match else None


def find_manifest(folder: Location) -> Manifest | None:
    """Return the manifest of the dataset in this folder, or None if there is none."""
    location = folder / MANIFEST_NAME
    info = location.info()
    if not info.is_file:
        return None
    if info.size > MAX_SHARD_LIST_BYTES:
        raise LimitError(
            f"its {info.size:,} bytes are past the limit of {MAX_SHARD_LIST_BYTES:,}. Restore it, "
            "or write the dataset again.",
            origin=str(location),
        )
    try:
        return parse_manifest(location.read_bytes(), location)
    except NotFoundError:
        return None


# An open and a commit each read the manifest several times, and seldom find it changed.
_parsed: weakref.WeakValueDictionary[tuple[Location, bytes], Manifest] = (
    weakref.WeakValueDictionary()
)


def parse_manifest(data: bytes, location: Location) -> Manifest:
    key = location, hashlib.sha256(data).digest()
    if (manifest := _parsed.get(key)) is None:
        manifest = _parsed[key] = _parse(data, location)
    return manifest


def _parse(data: bytes, location: Location) -> Manifest:
    try:
        with parsing.parsing(location, "its content"), parsing.without_collecting():
            return parsing.read_intact(location, json.loads(data), READERS)
    except _UnknownFeatureError as error:
        raise UnsupportedError(
            f"{location} needs the feature {error.args[0]!r:.60}, which this tfxio_lite lacks. "
            "Run: pip install --upgrade tfxio-lite"
        ) from None


class _UnknownFeatureError(Exception):
    """A later release wrote the manifest. The argument is the feature."""


def _read_version_1(document: JsonObject) -> Manifest:
    model = msgspec.convert(document, ManifestV1)
    manifest = _rows_of(model)
    # The first release writes no history, and drops one when it appends.
    history = model.history if _leads_to(model.history, manifest) else _implied(model.shards)
    return dataclasses.replace(manifest, history=history)


def _read_version_2(document: JsonObject) -> Manifest:
    features = msgspec.convert(document["features"], list[str])
    if unknown := [feature for feature in features if feature not in FEATURES]:
        raise _UnknownFeatureError(unknown[0])
    model = msgspec.convert(document, ManifestV2)
    manifest = _rows_of(model)
    if not _leads_to(model.history, manifest):
        raise ValueError("its history does not lead to its shards")
    return dataclasses.replace(
        manifest, history=model.history, append_ids=model.append_ids, format_version=2
    )


def _leads_to(history: Sequence[Version], manifest: Manifest) -> bool:
    if not history:
        return False
    last = history[-1]
    is_in_order = all(b.number == a.number + 1 for a, b in itertools.pairwise(history))
    is_last = (last.rows, last.shards, last.listing) == (manifest.rows, len(manifest.shards), None)
    return is_in_order and is_last


def _implied(shards: Sequence[Shard]) -> tuple[Version, ...]:
    """Return a version for each write whose shards are listed. Their times are unknown."""
    history: list[Version] = []
    rows = count = 0
    for write_id, group in itertools.groupby(shards, lambda shard: write_id_of(shard.name)):
        written = Summary.of(list(group))
        rows, count = rows + written.rows, count + written.shards
        operation: Operation = "append" if history else "write"
        history.append(Version(len(history) + 1, operation, rows, count, str(write_id)))
    return tuple(history) or (Version(1, "write", 0, 0, "0" * 16),)


def _rows_of(model: ManifestV1) -> Manifest:
    manifest = Manifest(model.format, parsing.schema_from_text(model.arrow_schema), model.shards)
    if model.format not in FILE_FORMATS:
        raise ValueError(f"{model.format!r:.60} is no file format")
    for shard in model.shards:
        if write_id_of(shard.name) is None:
            raise ValueError(f"{shard.name!r:.80} is not the name of a shard in its folder")
        if shard.rows != sum(g.rows for g in shard.row_groups) or shard.footer_size > shard.size:
            raise ValueError(f"the sizes of {shard.name} do not add up")
    if len({s.name for s in model.shards}) < len(model.shards) or model.rows != manifest.rows:
        raise ValueError("its shards do not add up")
    return manifest


READERS = Readers("format_version", {1: _read_version_1, 2: _read_version_2})


def _one_item_a_line(value: Json) -> str:
    if not isinstance(value, (list, tuple)) or not value:
        return json.dumps(value)
    items = map(json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode, value)
    return "[\n  " + ",\n  ".join(items) + "\n ]"
