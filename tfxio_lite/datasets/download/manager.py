"""The `dl_manager` that a builder gets: cached downloads and extractions."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

from tfxio_lite.datasets.absent import AbsentAttribute
from tfxio_lite.datasets.download import addresses, archives, checksums, stopping
from tfxio_lite.datasets.download.archives import ExtractMethod, Resource
from tfxio_lite.datasets.download.cache import Cache, digest
from tfxio_lite.datasets.download.checksums import UrlInfo
from tfxio_lite.datasets.download.extracting import extract_once
from tfxio_lite.datasets.download.paths import AnyPath, as_path
from tfxio_lite.datasets.errors import ManualDownloadError, NonMatchingChecksumError
from tfxio_lite.errors import ArgumentError, NotFoundError
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.typing import PathText

_THREADS = 8

# A URL or a path, or a `Resource` that holds one.
_Item: TypeAlias = PathText | Resource
_Items: TypeAlias = _Item | Sequence["_Items"] | Mapping[Any, "_Items"]


class DownloadManager:
    """Each method takes a URL or path, or lists and dicts of them, and returns paths to match.

    Processes may share `download_dir`. A download is checked against its entry in `url_infos`.
    Each folder may be a store's URI, and then gives paths there, which Beam's workers can read.

    Args:
        download_dir: the folder that keeps downloads.
        extract_dir: where archives are unpacked. By default `extracted`, in `download_dir`.
        manual_dir: where files that were fetched by hand lie.
        manual_dir_instructions: how to fetch those, for the error that says that they are missing.
        url_infos: the `UrlInfo` that each URL must give.
        dataset_name: the dataset's name in errors.
        force_download: fetch files again, though the cache has them.
        force_extraction: unpack archives again.
        force_checksums_validation: refuse a URL that is not in `url_infos`.
        register_checksums: record each download's size and checksum.
        register_checksums_path: the file to record them in.
        verify_ssl: whether to check servers' certificates.
        max_simultaneous_downloads: how many files are fetched at once.

    Raises:
        ArgumentError: `register_checksums` is given without its path.
    """

    download_kaggle_data = AbsentAttribute("the kaggle command, and then manual_dir")

    def __init__(
        self,
        *,
        download_dir: PathText,
        extract_dir: PathText | None = None,
        manual_dir: PathText | None = None,
        manual_dir_instructions: str | None = None,
        url_infos: Mapping[str, UrlInfo] | None = None,
        dataset_name: str | None = None,
        force_download: bool = False,
        force_extraction: bool = False,
        force_checksums_validation: bool = False,
        register_checksums: bool = False,
        register_checksums_path: PathText | None = None,
        verify_ssl: bool = True,
        max_simultaneous_downloads: int | None = None,
    ) -> None:
        if register_checksums and register_checksums_path is None:
            raise ArgumentError("register_checksums needs a builder that is defined in a file.")
        self.download_dir = as_path(download_dir)
        self._extract_dir = as_path(extract_dir or self.download_dir / "extracted")
        self._manual_dir = as_path(manual_dir) if manual_dir else None
        self._instructions, self._dataset = manual_dir_instructions, dataset_name or "the dataset"
        self._expected = dict(url_infos or {})
        self._cache = Cache(self.download_dir, force_download, verify_ssl)
        self._force_extraction = force_extraction
        self._requires_checksums = force_checksums_validation
        self._register_path = None
        if register_checksums and register_checksums_path is not None:
            self._register_path = Path(register_checksums_path)
        self._threads = max_simultaneous_downloads or _THREADS
        self._downloaded: dict[str, tuple[AnyPath, UrlInfo]] = {}
        self._extracted: set[AnyPath] = set()
        # A path that was handed out and that other machines may not see, if there is one.
        self._local_path: Path | None = None

    @property
    def downloaded_size(self) -> int:
        """The bytes of all files that were asked for, fetched or cached."""
        return sum(info.size for _, info in self._downloaded.values())

    @property
    def manual_dir(self) -> AnyPath:
        """The folder for files that the user must fetch. It must hold some."""
        folder = self._manual_dir
        if folder is None or not folder.is_dir() or not any(folder.iterdir()):
            advice = self._instructions or "Pass DownloadConfig(manual_dir=...)."
            raise ManualDownloadError(
                f"Manual directory {folder} does not exist or is empty. Put the files of "
                f"{self._dataset} there. {advice.strip()}"
            )
        self._note_local([folder])
        return folder

    def download(self, url_or_urls: _Items) -> Any:
        """Fetch files, unless the cache has them.

        Args:
            url_or_urls: a URL or a `Resource`, or lists and dicts of them.

        Returns:
            The files' paths, nested in the same way.

        Raises:
            DownloadError: a file could not be fetched.
            NonMatchingChecksumError: a file is not the one that is expected.
        """
        paths = self._for_each(self._download, url_or_urls)
        self._register()
        return paths

    def extract(self, path_or_paths: _Items) -> Any:
        """Unpack archives. A file that is no archive is returned as it is.

        Args:
            path_or_paths: a path or a `Resource`, or lists and dicts of them.

        Returns:
            The paths of what was unpacked, nested in the same way.

        Raises:
            ExtractError: an archive could not be unpacked.
        """
        return self._for_each(self._extract, path_or_paths)

    def download_and_extract(self, url_or_urls: _Items) -> Any:
        """Fetch files, and unpack those that are archives.

        Args:
            url_or_urls: a URL or a `Resource`, or lists and dicts of them.

        Returns:
            The paths of what was unpacked, nested in the same way.

        Raises:
            DownloadError: a file could not be fetched.
            NonMatchingChecksumError: a file is not the one that is expected.
            ExtractError: an archive could not be unpacked.
        """

        def both(item: _Item) -> AnyPath:
            resource = item if isinstance(item, Resource) else Resource()
            return self._extract(dataclasses.replace(resource, path=self._download(item)))

        paths = self._for_each(both, url_or_urls)
        self._register()
        return paths

    def iter_archive(self, resource: _Item | IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        """Yield the name and open file of each member of an archive, without extracting it.

        `download.iter_archive` says more.

        Args:
            resource: a path, a binary file or a `Resource`.
        """
        given = resource if isinstance(resource, Resource) else Resource(path=resource)
        if hasattr(given.path, "read"):
            return archives.iter_archive(given.path, given.extract_method)
        return archives.iter_archive(*_archive(given))

    def download_checksums(self, checksums_url: str) -> None:
        """Check later downloads against a `checksums.tsv` at this URL.

        Args:
            checksums_url: the address of that file.
        """
        text = self._download(checksums_url).read_text(encoding="utf-8", errors="replace")
        self._expected |= checksums.parse_checksums(text, addresses.shown(checksums_url))

    def _for_each(self, work: Callable[[_Item], AnyPath], tree: _Items) -> object:
        items: dict[_Item, None] = {}
        _map_tree(items.setdefault, tree)
        paths = stopping.run_all(work, list(items), self._threads)
        self._note_local(paths)
        return _map_tree(dict(zip(items, paths, strict=True)).get, tree)

    def _note_local(self, paths: Iterable[AnyPath]) -> None:
        local = (path for path in paths if isinstance(path, Path))
        self._local_path = self._local_path or next(local, None)

    def _download(self, item: _Item) -> AnyPath:
        url = item.url if isinstance(item, Resource) else os.fspath(item)
        if url is None:
            raise ArgumentError(f"{item} has no url to download.")
        spellings = (url, addresses.without_login(url), addresses.listed(url))
        listed = next(filter(None, map(self._expected.get, spellings)), None)
        expected = None if self._register_path else listed
        if expected is None and self._requires_checksums and not self._register_path:
            raise NonMatchingChecksumError(
                f"{addresses.shown(url)} has no checksum, and force_checksums_validation needs "
                "one. Build once with register_checksums=True."
            )
        # A path may have been edited since the last call, or mean another file after a chdir.
        if url not in self._downloaded or not addresses.is_web(url):
            is_gzip = isinstance(item, Resource) and item.extract_method is ExtractMethod.GZIP
            self._downloaded[url] = self._manual_copy(expected) or self._cache.get(
                url, expected, is_gzip
            )
        path, found = self._downloaded[url]
        checksums.require_match(url, found, expected)
        return path

    def _manual_copy(self, expected: UrlInfo | None) -> tuple[AnyPath, UrlInfo] | None:
        if self._manual_dir is None or expected is None or not expected.filename:
            return None
        path = self._manual_dir / Path(expected.filename).name
        return (path, checksums.info_of(path)) if path.is_file() else None

    def _register(self) -> None:
        if (path := self._register_path) is not None:
            # The file is committed with the builder's code, so it gets no password or token.
            downloads = self._downloaded.items()
            found = {addresses.listed(url): info for url, (_, info) in downloads}
            with resolve(path).errors("write"):
                listed = checksums.read_checksums(path).items()
                kept = {addresses.listed(url): info for url, info in listed}
                checksums.write_checksums(path, kept | found)

    def _extract(self, item: _Item) -> AnyPath:
        path, method = _archive(item)
        if not path.exists():
            raise NotFoundError(f"{path} does not exist. Check the path.")
        if method is ExtractMethod.NO_EXTRACT or path.is_dir():
            return path
        stamp = self._cache.checksum_of(path) or _stamp_of(path)
        folder = self._extract_dir / digest(f"{path} {method} {stamp}")
        target = folder / (path.stem.lstrip("._") or "extracted")
        extract_once(path, method, target, self._force_extraction and target not in self._extracted)
        self._extracted.add(target)
        return target


def _archive(item: _Item) -> tuple[AnyPath, ExtractMethod]:
    resource = item if isinstance(item, Resource) else Resource(path=item)
    if isinstance(resource.path, str) and addresses.is_web(resource.path):
        raise ArgumentError(
            f"{addresses.shown(resource.path)} is no local file. Download it first."
        )
    path = as_path(resource.path)
    return path, resource.extract_method or archives.method_for(path.name)


def _stamp_of(path: AnyPath) -> tuple[float, ...]:
    """A file that replaces another can keep its size and mtime, but not its ctime."""
    if not isinstance(path, Path):
        return path.stat()
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _map_tree(function: Callable[[_Item], object], tree: _Items) -> object:
    if isinstance(tree, Mapping):
        return {key: _map_tree(function, item) for key, item in tree.items()}
    if isinstance(tree, (list, tuple)):
        items = [_map_tree(function, item) for item in tree]
        if isinstance(tree, list):
            return items
        return getattr(tree, "_make", tuple)(items)
    if not isinstance(tree, (str, os.PathLike, Resource)):
        shown = addresses.shown(repr(tree))
        raise ArgumentError(f"Expected a URL or path, or a list or dict of them, not {shown:.60}.")
    return function(tree)
