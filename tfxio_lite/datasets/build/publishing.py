"""How a build becomes the dataset: a staged commit, whose document is the info.

A build writes its splits below `<version>/_staging-<id>/`. To publish, they are linked or copied to
`<version>/<split>/`, and then the info is written. Where that would disturb an older build, the
info first points at the staged splits, so that at every moment it names one whole build. Whoever
next holds the folder's lock finishes or removes what a killed build has left.
"""

import contextlib
import dataclasses
import json
import logging
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence

from tfxio_lite.datasets.build import split_folders
from tfxio_lite.datasets.info.stored import (
    INFO_NAME,
    StoredInfo,
    checked_split_name,
    find_info,
    info_to_bytes,
    parse_info,
)
from tfxio_lite.errors import ArgumentError, CorruptionError, StorageError
from tfxio_lite.storage.documents.manifest import MANIFEST_NAME
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.durability import make_durable_folder, sync
from tfxio_lite.storage.filesystems.locks import (
    BusyError,
    exclusive,
    growing_pauses,
    is_expired_claim,
    logged_wait,
)
from tfxio_lite.storage.filesystems.outcome import Outcome
from tfxio_lite.storage.filesystems.replacing import publish
from tfxio_lite.storage.staging import Staging, stagings
from tfxio_lite.writing.commit import StagedCommit, require_staged, require_unlisted

_JOURNAL_NAME = "_splits.json"
# The first release drafted the info beside it.
_OLD_DRAFT_NAME = re.compile(r"_info-[0-9a-f]{16}\.json")
_LOG = logging.getLogger("tfxio_lite.datasets")


class Build(StagedCommit):
    """One attempt to prepare a version's folder. Use it through `building`.

    Attributes:
        info: the folder's dataset, as this build last read or wrote it.
    """

    def __init__(self, folder: Location, replaces: bool) -> None:
        super().__init__(Staging(folder, secrets.token_hex(8)), Outcome(folder))
        self._replaces = replaces
        self.info: StoredInfo | None = None

    @property
    def scratch(self) -> Location:
        """The folder for this build's splits, and for temporary files whose names start with _."""
        return self.staging.folder

    def current(self) -> StoredInfo | None:
        """Return the folder's dataset. A damaged one counts as none, if it is to be replaced."""
        children = self.folder.children()
        try:
            if (info := find_info(self.folder)) is None:
                require_unlisted(self.folder / INFO_NAME, children)
        except CorruptionError:
            if not self._replaces:
                raise
            info = None
        self.info = info
        return info

    def tidy(self) -> None:
        """Finish or remove what dead builds have left."""
        if _needs_tidying(self.folder, self.current()):
            with self._locked():
                self.clear_dead_writes()

    def keep_alive(self) -> None:
        if not self.folder.is_local:
            self.staging.renew_lease()

    def require_free(self, split_names: Iterable[str]) -> None:
        for name in split_names:
            split_folders.require_free(self.folder / name)

    def publish(self, info: StoredInfo) -> None:
        """Make the staged splits the dataset, unless another build has just got there first."""

        def change() -> None:
            old = self.current()
            if old is not None and not self._replaces:
                return
            self.require_free(info.splits)
            for name, split in info.splits.items():
                require_staged(
                    self.scratch / name, dict.fromkeys([*split.filenames, MANIFEST_NAME])
                )
            self._write_journal([*info.splits, *(old.splits if old else ())])
            if old is None:
                self._place_splits(self.scratch, info)
            self._commit_info(info, staged_in=None if old is None else self.scratch.name)

        self._commit(change)

    def rewrite(self, info: StoredInfo) -> None:
        """Change the info of the splits that are there, unless they have just been replaced."""

        def change() -> None:
            old = self.current()
            if old is not None and _shards(old) == _shards(info):
                self._commit_info(info, old.staged_in)

        self._commit(change)

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        """A local build holds the lock throughout. Elsewhere, builds take it only to commit."""
        return contextlib.nullcontext() if self.folder.is_local else super()._locked()

    def _write_journal(self, split_names: list[str]) -> None:
        journal = self.scratch / _JOURNAL_NAME
        journal.write_bytes(json.dumps(split_names).encode())
        for location in (journal, self.scratch, self.folder):
            sync(location)

    def _commit_info(self, info: StoredInfo, staged_in: str | None) -> None:
        data = info_to_bytes(dataclasses.replace(info, staged_in=staged_in), self.folder)
        written = parse_info(data, self.folder / INFO_NAME).at(self.folder)
        self._replace_document(INFO_NAME, data)
        self.info = written

    def _place_splits(self, staged: Location, info: StoredInfo) -> None:
        for name, split in info.splits.items():
            split_folders.place_split(staged / name, self.folder / name, split.filenames)

    def _clear(self, ended: Sequence[Staging]) -> None:
        info, children = self.current(), self.folder.children()
        # A build places its splits under the lock that we now hold, so that build has ended.
        staged_in = info.staged_in if info else None
        cut_short = [s for s in stagings(self.folder, children) if s.folder.name == staged_in]
        ended = list({staging.write_id: staging for staging in [*ended, *cut_short]}.values())
        touched = {name for staging in ended for name in _journal(staging)}
        for name in sorted(touched - set(info.splits if info else ())):
            split_folders.remove_split(self.folder / name)
        if info is not None and cut_short:
            self._settle(info)
        for child in children:
            if _OLD_DRAFT_NAME.fullmatch(child.base_name):
                (self.folder / child.base_name).delete()
        for staging in ended:
            staging.folder.delete_folder()

    def _settle(self, info: StoredInfo) -> None:
        """Put splits that are committed, but still staged, in their places."""
        staged, settled = info.splits_root(self.folder), dataclasses.replace(info, staged_in=None)
        self._place_splits(staged, info)
        draft = staged / "_settled.json"
        draft.write_bytes(info_to_bytes(settled, self.folder))
        publish(draft, self.folder / INFO_NAME)
        self.info = settled.at(self.folder)
        sync(self.folder)


@contextlib.contextmanager
def building(folder: Location, replaces: bool) -> Iterator[Build]:
    """Wait for other builds on a local disk, clear their debris, and clean up afterwards."""
    build = Build(folder, replaces)
    with build.outcome, exclusive(folder) if folder.is_local else contextlib.nullcontext():
        try:
            build.tidy()
            make_durable_folder(build.scratch)
            build.keep_alive()
            yield build
        finally:
            build.abandon(remove_empty_folder=not build.outcome.is_committed)


def reusable(folder: Location) -> StoredInfo | None:
    """Return what is prepared, after clearing any debris that needs no wait.

    The one wait is for a rebuild that is committed and is placing its splits, as it is about to
    remove the staged files that its info names.
    """
    info, is_busy = _tidied(folder)
    if is_busy and info is not None and info.staged_in:
        pauses = growing_pauses()
        with logged_wait(f"a finished rebuild of {folder} to put its splits in place"):
            while is_busy and info is not None and info.staged_in:
                time.sleep(next(pauses))
                info, is_busy = _tidied(folder)
    return info


def _tidied(folder: Location) -> tuple[StoredInfo | None, bool]:
    """Return what is prepared, and whether another build's lock kept it from being tidied."""
    if (info := find_info(folder)) is None:
        return None, False
    try:
        if not _needs_tidying(folder, info):
            return info, False
        with exclusive(folder, wait=False):
            Build(folder, replaces=False).clear_dead_writes()
    except BusyError:
        return find_info(folder), True
    except StorageError as error:  # A finished dataset may be where we can only read.
        _LOG.info("Leaving an earlier build's files in %s: %s", folder, error)
    return find_info(folder), False


def _needs_tidying(folder: Location, info: StoredInfo | None) -> bool:
    """A live local build looks dead here. It holds the lock that tidying takes."""
    children = folder.children()
    return (
        bool(info and info.staged_in)
        or any(_OLD_DRAFT_NAME.fullmatch(child.base_name) for child in children)
        or any(is_expired_claim(folder / child.base_name) for child in children)
        or any(staging.is_dead() for staging in stagings(folder, children))
    )


def _shards(info: StoredInfo) -> list[list[str]]:
    return [split.filenames for split in info.splits.values()]


def _journal(staging: Staging) -> list[str]:
    """Return the splits that a build may have touched."""
    try:
        return [checked_split_name(name) for name in staging.read_journal(_JOURNAL_NAME)]
    except ArgumentError:  # No build wrote this.
        return []
