"""`_manifest.json`, which says what a dataset consists of. Replacing it is the commit."""

import dataclasses
import json
import re
from typing import Any, NamedTuple

import pyarrow as pa

from tfxio_lite.errors import LimitError, NotFoundError
from tfxio_lite.limits import MAX_MANIFEST_BYTES
from tfxio_lite.metadata.stamps import layout_to_json, stamped_layouts
from tfxio_lite.storage.documents import parsing
from tfxio_lite.storage.documents.parsing import FORMAT_VERSION, RowGroup, checksum_of, count, typed
from tfxio_lite.storage.filesystems import Location

MANIFEST_NAME = "_manifest.json"
FILE_FORMATS = ("parquet", "arrow")
# No other name can be listed, so a manifest cannot point outside its folder or at others' files.
_SHARD_NAME = re.compile(r"part-[0-9]{6,12}-([0-9a-f]{16})(?:-[0-9a-f]{16})?\.(?:parquet|arrow)")


class Shard(NamedTuple):
    """One file of a dataset. Its footer is counted from the start of its seal."""

    name: str
    size: int
    crc32: int
    footer_size: int
    footer_sha256: str
    row_groups: tuple[RowGroup, ...]
    columns_with_nulls: tuple[str, ...]

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.row_groups)


class Summary(NamedTuple):
    """How much was written or verified."""

    rows: int
    shards: int
    bytes: int

    @classmethod
    def of(cls, shards: "tuple[Shard, ...] | list[Shard]") -> "Summary":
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
        document = {
            "format_version": FORMAT_VERSION,
            "format": self.format,
            "rows": self.rows,
            "specs": [layout_to_json(layout) for layout in stamped_layouts(self.schema)],
            "arrow_schema": parsing.schema_to_text(self.schema),
            "shards": [{"name": s.name, "rows": s.rows, **s._asdict()} for s in self.shards],
        }
        document["checksum"] = checksum_of(document)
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
        document = typed(json.loads(data), dict)
        parsing.require_intact(location, document)
        shards = tuple(map(_parse_shard, typed(document["shards"], list)))
        schema = parsing.schema_from_text(document["arrow_schema"])
        manifest = Manifest(typed(document["format"], str), schema, shards)
        if manifest.format not in FILE_FORMATS:
            raise ValueError(f"{manifest.format!r:.60} is no file format")
        if len({shard.name for shard in shards}) < len(shards) or document["rows"] != manifest.rows:
            raise ValueError("its shards do not add up")
        return manifest


def _parse_shard(entry: Any) -> Shard:
    shard = Shard(
        typed(typed(entry, dict)["name"], str),
        count(entry["size"]),
        count(entry["crc32"]),
        count(entry["footer_size"]),
        typed(entry["footer_sha256"], str),
        parsing.row_groups(entry["row_groups"]),
        parsing.names(entry["columns_with_nulls"]),
    )
    if write_id_of(shard.name) is None:
        raise ValueError(f"{shard.name!r:.80} is not the name of a shard in its folder")
    if entry["rows"] != shard.rows or shard.footer_size > shard.size:
        raise ValueError(f"the sizes of {shard.name} do not add up")
    return shard


def _one_item_a_line(value: Any) -> str:
    if not isinstance(value, list) or not value:
        return json.dumps(value)
    items = (json.dumps(item, separators=(",", ":"), ensure_ascii=False) for item in value)
    return "[\n  " + ",\n  ".join(items) + "\n ]"
