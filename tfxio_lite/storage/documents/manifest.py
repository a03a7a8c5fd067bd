"""`_manifest.json`, which says what a dataset consists of. Replacing it is the commit."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec
import pyarrow as pa
from msgspec import Meta

from tfxio_lite.errors import LimitError, NotFoundError
from tfxio_lite.limits import MAX_MANIFEST_BYTES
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


class Shard(msgspec.Struct, frozen=True):
    """One file of a dataset."""

    name: Annotated[str, Meta(extra_json_schema={"pattern": f"^{_SHARD_NAME.pattern}$"})]
    rows: Count
    size: Count
    crc32: Annotated[Crc32, Meta(description="Of the whole file.")]
    footer_size: Annotated[Count, Meta(description="From the start of the seal to the file's end.")]
    footer_sha256: Annotated[Sha256, Meta(description="Of those bytes.")]
    row_groups: tuple[RowGroup, ...]
    columns_with_nulls: tuple[str, ...]


class ManifestV1(msgspec.Struct, tag_field="format_version", tag=1):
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
    format: str
    schema: pa.Schema
    shards: tuple[Shard, ...]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def to_bytes(self) -> bytes:
        specs = [StoredTensor.of(layout) for layout in stamped_layouts(self.schema)]
        schema = parsing.schema_to_text(self.schema)
        model = ManifestV1(self.format, self.rows, specs, schema, self.shards, checksum="")
        document = parsing.with_checksum(model)
        lines = (f' "{key}": {_one_item_a_line(value)}' for key, value in document.items())
        data = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
        if len(data) > MAX_MANIFEST_BYTES:
            raise LimitError(
                f"a manifest of {len(self.shards):,} shards is past the limit of "
                f"{MAX_MANIFEST_BYTES:,} bytes. Write larger shards."
            )
        return data


def shard_name(number: int, write_id: str, file_format: str, attempt: str = "") -> str:
    return f"part-{number:06d}-{write_id}{'-' if attempt else ''}{attempt}.{file_format}"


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
    if info.size > MAX_MANIFEST_BYTES:
        raise LimitError(
            f"its {info.size:,} bytes are past the limit of {MAX_MANIFEST_BYTES:,}. Restore it, "
            "or write the dataset again.",
            origin=str(location),
        )
    try:
        return parse_manifest(location.read_bytes(), location)
    except NotFoundError:
        return None


def parse_manifest(data: bytes, location: Location) -> Manifest:
    with parsing.parsing(location, "its content"):
        return parsing.read_intact(location, json.loads(data), READERS)


def _read_version_1(document: JsonObject) -> Manifest:
    model = msgspec.convert(document, ManifestV1)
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


READERS = Readers("format_version", {1: _read_version_1})


def _one_item_a_line(value: Json) -> str:
    if not isinstance(value, (list, tuple)) or not value:
        return json.dumps(value)
    items = (json.dumps(item, separators=(",", ":"), ensure_ascii=False) for item in value)
    return "[\n  " + ",\n  ".join(items) + "\n ]"
