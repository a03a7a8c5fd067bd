"""`checksums.tsv`: a line for each URL, with the file's size, SHA-256 and name."""

import hashlib
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, cast

from tfxio_lite.datasets.download import addresses
from tfxio_lite.datasets.download.paths import AnyPath
from tfxio_lite.datasets.errors import NonMatchingChecksumError
from tfxio_lite.errors import CorruptionError
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.filesystems.replacing import replace_file

_LINE = re.compile(r"([^\t]+?)[\t ]([0-9]{1,18})[\t ]([0-9a-fA-F]{64})(?:[\t ](.*))?")


class UrlInfo(NamedTuple):
    """What a URL must give.

    Args:
        size: the number of bytes.
        checksum: the SHA-256, in hexadecimal.
        filename: the file's name.
    """

    size: int
    checksum: str
    filename: str | None = None


def info_of(path: AnyPath, filename: str | None = None) -> UrlInfo:
    with path.open("rb") as file:
        digest = hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()
    return UrlInfo(path.stat().st_size, digest, filename or path.name)


def require_match(url: str, found: UrlInfo, expected: UrlInfo | None) -> None:
    if expected is not None and found[:2] != (expected.size, expected.checksum):
        raise NonMatchingChecksumError(
            f"{addresses.shown(url)} has the wrong checksum: {found.size:,} bytes with SHA-256 "
            f"{found.checksum}, where {expected.size:,} bytes with {expected.checksum} are "
            "expected. If the file has rightly changed, build with register_checksums=True."
        )


def read_checksums(path: Path | None) -> dict[str, UrlInfo]:
    if path is None or not path.is_file():
        return {}
    return parse_checksums(path.read_text(encoding="utf-8", errors="replace"), str(path))


def parse_checksums(text: str, origin: str) -> dict[str, UrlInfo]:
    infos = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := _LINE.fullmatch(line):
            infos[match[1]] = UrlInfo(int(match[2]), match[3].lower(), match[4])
        elif line and not line.startswith("#"):
            raise CorruptionError(
                f"{origin}, line {number}: expected a URL, a size, a SHA-256 and a file's name, "
                "with tabs between."
            )
    return infos


def write_checksums(path: Path, infos: Mapping[str, UrlInfo]) -> None:
    lines = (
        f"{url}\t{info.size}\t{info.checksum}\t{info.filename or ''}\n"
        for url, info in sorted(infos.items())
    )
    replace_file(resolve(path), "".join(lines).encode())
