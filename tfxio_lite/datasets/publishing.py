"""How a build becomes the dataset: all splits at once, or none, on any filesystem.

A build writes its splits below `<version>/_staging-<id>/`. To publish, they are linked or copied to
`<version>/<split>/`, and then the info is written. Where that would disturb an older build, the
info first points at the staged splits, so that at every moment it names one whole build. Whoever
next holds the folder's lock finishes or removes what a killed build has left.
"""

import contextlib
import dataclasses
import json
import os
import secrets
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from tfxio_lite.datasets.stored_info import (
    DRAFT_NAME,
    StoredInfo,
    checked_split_name,
    find_info,
    write_info,
)
from tfxio_lite.errors import (
    AlreadyExistsError,
    CorruptionError,
    Error,
    NotFoundError,
    StorageError,
)
from tfxio_lite.storage.durability import make_durable_folder, sync
from tfxio_lite.storage.filesystems import Location, is_hidden
from tfxio_lite.storage.locks import exclusive
from tfxio_lite.storage.manifest import MANIFEST_NAME, write_id_of
from tfxio_lite.storage.staging import Staging, stagings

_JOURNAL_NAME = "_splits.json"
COPY_THREADS = 8


class Build:
    """One attempt to prepare a version's folder. Use it through `building`."""

    def __init__(self, folder: Location, replaces: bool) -> None:
        self.folder, self._replaces = folder, replaces
        self._staging = Staging(folder, secrets.token_hex(8))

    @property
    def scratch(self) -> Location:
        """The folder for this build's splits, and for temporary files whose names start with _."""
        return self._staging.folder

    def current(self) -> StoredInfo | None:
        """Return the folder's dataset. A damaged one counts as none, if it is to be replaced."""
        try:
            return find_info(self.folder)
        except CorruptionError:
            if not self._replaces:
                raise
            return None

    def keep_alive(self) -> None:
        if not self.folder.is_local:
            self._staging.renew_lease()

    def require_free(self, split_names: Iterable[str]) -> None:
        """Refuse to put a split where someone else's files are."""
        for name in split_names:
            target = self.folder / name
            names = [name] if target.is_file() else [i.base_name for i in target.children()]
            if foreign := [n for n in names if not is_hidden(n) and not write_id_of(n)]:
                raise AlreadyExistsError(
                    f"{target} holds files that no build wrote ({foreign[0]}). Move them, or "
                    "choose another data_dir."
                )

    def publish(self, info: StoredInfo) -> None:
        """Make the staged splits the dataset, unless another build has just got there first."""
        with self._locked():
            old = self.current()
            if old is not None and not self._replaces:
                return
            self.require_free(info.splits)
            journal = self.scratch / _JOURNAL_NAME
            journal.write_bytes(json.dumps([*info.splits, *(old.splits if old else ())]).encode())
            for location in (journal, self.scratch, self.folder):
                sync(location)
            if old is None:
                self._settle(self.scratch, info)
            else:
                write_info(self.folder, dataclasses.replace(info, staged_in=self.scratch.name))

    def rewrite(self, info: StoredInfo) -> None:
        """Change the info of the splits that are there, unless they have just been replaced."""
        with self._locked():
            old = self.current()
            if old is not None and _shards(old) == _shards(info):
                write_info(self.folder, dataclasses.replace(info, staged_in=old.staged_in))

    def tidy(self) -> None:
        """Finish a publication that is under way, and remove this build's and dead ones' files."""
        with self._locked():
            info = self.current()
            if info is not None and info.staged_in:
                self._settle(info.splits_root(self.folder), info)
            children = self.folder.children()
            for child in children:
                if DRAFT_NAME.fullmatch(child.base_name):
                    (self.folder / child.base_name).delete()
            for staging in stagings(self.folder, children):
                # On a local disk, a live build would hold the lock that we hold.
                if self.folder.is_local or staging == self._staging or staging.is_dead():
                    for name in set(_journal(staging)) - set(info.splits if info else ()):
                        _remove_split(self.folder / name)
                    staging.folder.delete_folder()

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        """A local build holds the lock throughout. Elsewhere, a lock is a claim that expires."""
        return contextlib.nullcontext() if self.folder.is_local else exclusive(self.folder)

    def _settle(self, staged: Location, info: StoredInfo) -> None:
        for name, split in info.splits.items():
            source, target = staged / name, self.folder / name
            _remove_split(target)
            make_durable_folder(target)
            with ThreadPoolExecutor(1 if target.is_local else COPY_THREADS) as pool:
                sources = [source / file for file in split.filenames]
                list(pool.map(_duplicate, sources, [target / file for file in split.filenames]))
            _duplicate(source / MANIFEST_NAME, target / MANIFEST_NAME)
            sync(target)
        write_info(self.folder, dataclasses.replace(info, staged_in=None))


@contextlib.contextmanager
def building(folder: Location, replaces: bool) -> Iterator[Build]:
    """Wait for other builds on a local disk, clear their debris, and clean up afterwards."""
    build = Build(folder, replaces)
    with exclusive(folder) if folder.is_local else contextlib.nullcontext():
        build.tidy()
        try:
            make_durable_folder(build.scratch)
            build.keep_alive()
            yield build
        except BaseException:
            with contextlib.suppress(Error, OSError):  # What stays is the next build's to clear.
                build.tidy()
                if folder.is_local:
                    os.rmdir(folder.path)
            raise
        try:
            build.tidy()
        except StorageError as error:
            warnings.warn(
                f"{folder} is prepared, but was not tidied: {error}", RuntimeWarning, stacklevel=3
            )


def has_debris(folder: Location) -> bool:
    children = folder.children()
    drafts = any(DRAFT_NAME.fullmatch(child.base_name) for child in children)
    return drafts or bool(stagings(folder, children))


def _shards(info: StoredInfo) -> list[list[str]]:
    return [split.filenames for split in info.splits.values()]


def _journal(staging: Staging) -> list[str]:
    """Return the splits that a build may have touched. A journal cut short touched none."""
    with contextlib.suppress(NotFoundError, ValueError, TypeError):
        names = json.loads((staging.folder / _JOURNAL_NAME).read_bytes())
        return [checked_split_name(name) for name in names]
    return []


def _remove_split(folder: Location) -> None:
    """Remove the files that a build put here, and the folder if that leaves it empty."""
    if not folder.is_folder():
        return
    (folder / MANIFEST_NAME).delete()
    for child in folder.children():
        if write_id_of(child.base_name):
            (folder / child.base_name).delete()
    if not folder.children():
        folder.delete_folder()


def _duplicate(source: Location, target: Location) -> None:
    with target.errors("create"):
        if target.is_local:
            with contextlib.suppress(OSError):  # Some filesystems have no links.
                os.link(source.path, target.path)
                return
        target.filesystem.copy_file(source.path, target.path)
    sync(target)
