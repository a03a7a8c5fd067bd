"""The `dl_manager` that a builder gets: cached downloads and extractions."""

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from tfxio_lite.datasets.download import archives, checksums
from tfxio_lite.datasets.download.archives import ExtractMethod, Resource
from tfxio_lite.datasets.download.checksums import UrlInfo
from tfxio_lite.datasets.download.fetching import fetch
from tfxio_lite.datasets.errors import ManualDownloadError, NonMatchingChecksumError
from tfxio_lite.errors import ArgumentError, NotFoundError
from tfxio_lite.storage.durability import sync
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.locks import exclusive

_THREADS = 8
_RECORD_NAME, _DRAFT_NAME = "_download.json", "_incomplete"


class DownloadManager:
    """Each method takes a URL or path, or lists and dicts of them, and returns paths to match.

    Processes may share `download_dir`. A download is checked against its entry in `url_infos`.
    """

    def __init__(
        self,
        *,
        download_dir: Any,
        extract_dir: Any = None,
        manual_dir: Any = None,
        manual_dir_instructions: str | None = None,
        url_infos: Mapping[str, UrlInfo] | None = None,
        dataset_name: str | None = None,
        force_download: bool = False,
        force_extraction: bool = False,
        force_checksums_validation: bool = False,
        register_checksums: bool = False,
        register_checksums_path: Any = None,
        verify_ssl: bool = True,
        max_simultaneous_downloads: int | None = None,
    ) -> None:
        if register_checksums and register_checksums_path is None:
            raise ArgumentError("register_checksums needs a builder that is defined in a file.")
        self.download_dir = _local(download_dir)
        self._extract_dir = _local(extract_dir or self.download_dir / "extracted")
        self._manual_dir = _local(manual_dir) if manual_dir else None
        self._instructions, self._dataset = manual_dir_instructions, dataset_name or "the dataset"
        self._expected = dict(url_infos or {})
        self._force_download, self._force_extraction = force_download, force_extraction
        self._requires_checksums = force_checksums_validation
        self._register_path = Path(register_checksums_path) if register_checksums else None
        self._verify_ssl, self._threads = verify_ssl, max_simultaneous_downloads or _THREADS
        self._downloaded: dict[str, tuple[Path, UrlInfo]] = {}
        self._extracted: set[Path] = set()

    @property
    def downloaded_size(self) -> int:
        return sum(info.size for _, info in self._downloaded.values())

    @property
    def manual_dir(self) -> Path:
        """The folder for files that the user must fetch. It must hold some."""
        folder = self._manual_dir
        if folder is None or not folder.is_dir() or not any(folder.iterdir()):
            advice = self._instructions or "Pass DownloadConfig(manual_dir=...)."
            raise ManualDownloadError(
                f"Manual directory {folder} does not exist or is empty. Put the files of "
                f"{self._dataset} there. {advice.strip()}"
            )
        return folder

    def download(self, url_or_urls: Any) -> Any:
        paths = self._for_each(self._download, url_or_urls)
        self._register()
        return paths

    def extract(self, path_or_paths: Any) -> Any:
        """A file that is no archive is returned as it is."""
        return self._for_each(self._extract, path_or_paths)

    def download_and_extract(self, url_or_urls: Any) -> Any:
        def both(item: Any) -> Path:
            resource = item if isinstance(item, Resource) else Resource()
            return self._extract(dataclasses.replace(resource, path=self._download(item)))

        paths = self._for_each(both, url_or_urls)
        self._register()
        return paths

    def iter_archive(self, resource: Any) -> Iterator[tuple[str, IO[bytes]]]:
        """Yield the name and open file of each member of an archive, without extracting it."""
        return archives.iter_archive(*_archive(resource))

    def download_checksums(self, checksums_url: str) -> None:
        """Check later downloads against a `checksums.tsv` at this URL."""
        text = self._download(checksums_url).read_text(encoding="utf-8", errors="replace")
        self._expected |= checksums.parse_checksums(text, checksums_url)

    def _for_each(self, work: Callable[[Any], Path], tree: Any) -> Any:
        items: dict[Any, None] = {}
        _map_tree(items.setdefault, tree)
        pool = ThreadPoolExecutor(self._threads, "tfxio_lite-download")
        try:
            # A single download stays in the caller's thread, where Ctrl-C reaches it.
            paths = (pool.map if len(items) > 1 else map)(work, items)
            return _map_tree(dict(zip(items, paths, strict=True)).get, tree)
        finally:
            pool.shutdown(cancel_futures=True)

    def _download(self, item: Any) -> Path:
        url = item.url if isinstance(item, Resource) else os.fspath(item)
        if url is None:
            raise ArgumentError(f"{item} has no url to download.")
        expected = None if self._register_path else self._expected.get(url)
        if expected is None and self._requires_checksums and not self._register_path:
            raise NonMatchingChecksumError(
                f"{url} has no checksum, and force_checksums_validation needs one. Build once with "
                "register_checksums=True."
            )
        if url not in self._downloaded:
            self._downloaded[url] = self._manual_copy(expected) or self._cached(url, expected)
        path, found = self._downloaded[url]
        _require_match(url, found, expected)
        return path

    def _manual_copy(self, expected: UrlInfo | None) -> tuple[Path, UrlInfo] | None:
        if self._manual_dir is None or expected is None or not expected.filename:
            return None
        path = self._manual_dir / Path(expected.filename).name
        return (path, checksums.info_of(path)) if path.is_file() else None

    def _cached(self, url: str, expected: UrlInfo | None) -> tuple[Path, UrlInfo]:
        folder = self.download_dir / _digest(url)
        record, draft = folder / _RECORD_NAME, folder / _DRAFT_NAME
        with exclusive(resolve(folder)), resolve(folder).errors("download to"):
            with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
                known = UrlInfo(*json.loads(record.read_bytes())["file"])
                path = folder / Path(known.filename or "").name
                is_wanted = expected is None or known.checksum == expected.checksum
                if is_wanted and not self._force_download and checksums.info_of(path) == known:
                    return path, known
            try:
                name = fetch(url, draft, self._verify_ssl)
                found = checksums.info_of(draft, name)
                _require_match(url, found, expected)
                os.replace(draft, folder / name)
            finally:
                draft.unlink(missing_ok=True)
            record.write_text(json.dumps({"url": url, "file": found}))
            return folder / name, found

    def _register(self) -> None:
        if (path := self._register_path) is not None:
            found = {url: info for url, (_, info) in self._downloaded.items()}
            with resolve(path).errors("write"):
                checksums.write_checksums(path, checksums.read_checksums(path) | found)

    def _extract(self, item: Any) -> Path:
        path, method = _archive(item)
        if not path.exists():
            raise NotFoundError(f"{path} does not exist. Check the path.")
        if method is ExtractMethod.NO_EXTRACT or path.is_dir():
            return path
        status = path.stat()
        folder = self._extract_dir / _digest(
            f"{path} {method} {status.st_size} {status.st_mtime_ns}"
        )
        target, draft = folder / (path.stem.lstrip("._") or "extracted"), folder / _DRAFT_NAME
        with exclusive(resolve(folder)), resolve(folder).errors("extract to"):
            if not target.exists() or (self._force_extraction and target not in self._extracted):
                try:
                    _remove(draft)
                    archives.extract(path, method, draft)
                    if target.exists():  # Out of the way in one step, so never found half removed.
                        _remove(folder / "_replaced")
                        os.replace(target, folder / "_replaced")
                    os.replace(draft, target)
                    sync(resolve(folder))
                finally:
                    _remove(draft)
                    _remove(folder / "_replaced")
            self._extracted.add(target)
        return target


def _local(folder: Any) -> Path:
    if not (location := resolve(folder)).is_local:
        raise ArgumentError(f"Downloads need a local folder, not {location}.")
    return Path(location.path)


def _archive(item: Any) -> tuple[Path, ExtractMethod]:
    resource = item if isinstance(item, Resource) else Resource(path=item)
    path = _local(resource.path)
    return path, resource.extract_method or archives.method_for(path)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _require_match(url: str, found: UrlInfo, expected: UrlInfo | None) -> None:
    if expected is not None and found[:2] != (expected.size, expected.checksum):
        raise NonMatchingChecksumError(
            f"{url} has the wrong checksum: {found.size:,} bytes with SHA-256 {found.checksum}, "
            f"where {expected.size:,} bytes with {expected.checksum} are expected. If the file has "
            "rightly changed, build with register_checksums=True."
        )


def _map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: _map_tree(function, item) for key, item in tree.items()}
    if isinstance(tree, (list, tuple)):
        items = [_map_tree(function, item) for item in tree]
        if isinstance(tree, list):
            return items
        return getattr(tree, "_make", tuple)(items)
    if not isinstance(tree, (str, os.PathLike, Resource)):
        raise ArgumentError(f"Expected a URL or path, or a list or dict of them, not {tree!r:.60}.")
    return function(tree)
