"""The folder of downloads: a subfolder for each source, with the file and a record of it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tfxio_lite.datasets.download import addresses, checksums, pages, stopping
from tfxio_lite.datasets.download.archives import ExtractMethod, method_for
from tfxio_lite.datasets.download.checksums import UrlInfo
from tfxio_lite.datasets.download.paths import AnyPath
from tfxio_lite.datasets.download.remote_files import upload
from tfxio_lite.storage.filesystems import Location, resolve
from tfxio_lite.storage.filesystems.locks import exclusive
from tfxio_lite.storage.filesystems.replacing import publish, replace_file

_RECORD_NAME, DRAFT_NAME = "_download.json", "_incomplete"
# A record's stamp says which state of the source was copied. A URL is taken never to change.
_WEB_STAMP = "status 200"
_ARCHIVE_MAGICS = (b"\x1f\x8b", b"PK\x03\x04", b"BZh", b"\xfd7zXZ")


@dataclasses.dataclass(frozen=True)
class Cache:
    folder: AnyPath
    force: bool
    verify_ssl: bool

    def get(self, url: str, expected: UrlInfo | None, is_gzip: bool) -> tuple[AnyPath, UrlInfo]:
        """Return the cached file, having fetched it if it is missing, damaged or out of date."""
        source = None if addresses.is_web(url) else resolve(url)
        folder = self.folder / digest(source.path if source and source.is_local else url)
        stamp = _WEB_STAMP if source is None else None
        if source is not None and (source.is_local or expected is None):
            stamp = _stamp_of(source)

        def write(draft: Path) -> str:
            if source is not None:
                return _copy(source, draft)
            from tfxio_lite.datasets.download.fetching import fetch  # requests is slow to import.

            return fetch(
                url, draft, self.verify_ssl, has_checksum=expected is not None, is_gzip=is_gzip
            )

        with exclusive(resolve(folder)), resolve(folder).errors("download to"):
            if not self.force and (known := _reusable(folder, source, stamp, expected)):
                return known
            return _publish(folder, url, stamp, expected, write)

    def checksum_of(self, path: AnyPath) -> str | None:
        """Return the recorded checksum, if this is one of the cache's files."""
        if path.parent.parent == self.folder:
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
                known = UrlInfo(*json.loads((path.parent / _RECORD_NAME).read_bytes())["file"])
                if (known.filename, known.size) == (path.name, path.stat().st_size):
                    return known.checksum
        return None


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _stamp_of(source: Location) -> str | None:
    """None says that nothing tells whether the source has changed."""
    if source.is_local:  # By content, since a copy or a quick edit can keep the size and the time.
        source.input_info()
        with source.errors("read"):
            return checksums.info_of(Path(source.path)).checksum
    modified = source.modified()
    return None if modified is None else f"{source.info().size} bytes at {modified}"


def _copy(source: Location, draft: Path) -> str:
    with source.open_input() as file, source.errors("copy"), draft.open("wb") as sink:
        stopping.copy(file, sink)
    return source.name


def _reusable(
    folder: AnyPath, source: Location | None, stamp: str | None, expected: UrlInfo | None
) -> tuple[AnyPath, UrlInfo] | None:
    # Whatever is wrong with a cached file or its record, fetching it again mends it.
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads((folder / _RECORD_NAME).read_bytes())
        known = UrlInfo(*record["file"])
        path = folder / Path(known.filename or "").name
        is_current = stamp is not None and record.get("stamp") == stamp
        if expected is not None:
            is_local = source is not None and source.is_local
            is_current = known.checksum == expected.checksum and (is_current or not is_local)
        elif source is None and "stamp" not in record:
            is_current = _looks_like_the_file(path)
        if is_current and _is_intact(path, known):
            return path, known
    return None


def _is_intact(path: AnyPath, known: UrlInfo) -> bool:
    """A store guards its own bytes, and to hash them again would be to download them again."""
    if isinstance(path, Path):
        return checksums.info_of(path) == known
    return path.stat().length == known.size


def _looks_like_the_file(path: AnyPath) -> bool:
    """A record with no stamp is from a version that cached any answer, as it was sent."""
    with path.open("rb") as file:
        start = file.read(1024)
    is_archive = method_for(path.name) is not ExtractMethod.NO_EXTRACT
    is_misnamed = start.startswith(_ARCHIVE_MAGICS) and not is_archive
    return bool(start) and not pages.is_page(start) and not is_misnamed


def _publish(
    folder: AnyPath,
    url: str,
    stamp: str | None,
    expected: UrlInfo | None,
    write: Callable[[Path], str],
) -> tuple[AnyPath, UrlInfo]:
    with _local_draft(folder) as draft:
        name = addresses.safe_name(write(draft))
        found = checksums.info_of(draft, name)
        checksums.require_match(url, found, expected)
        if isinstance(folder, Path):
            publish(resolve(draft), resolve(folder / name))
        else:
            # Until the new record is written, the old one would vouch for another file.
            (folder / _RECORD_NAME).unlink(missing_ok=True)
            with draft.open("rb") as file:
                upload(file, resolve(folder / name))
    record = {"url": addresses.shown(url), "file": found, "stamp": stamp}
    replace_file(resolve(folder / _RECORD_NAME), json.dumps(record).encode())
    return folder / name, found


@contextlib.contextmanager
def _local_draft(folder: AnyPath) -> Iterator[Path]:
    """A transfer may start again, and is checked at its end, so none goes straight to a store."""
    if isinstance(folder, Path):
        try:
            yield folder / DRAFT_NAME
        finally:
            (folder / DRAFT_NAME).unlink(missing_ok=True)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, DRAFT_NAME)
