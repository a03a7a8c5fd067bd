"""The staged commit, which datasets and built datasets share.

One document in a folder names all of its content. A write marks itself with a staging folder and
puts its files where no reader looks. Then, under the folder's lock, it replaces the document as an
atomic file. Whatever the document does not name is debris, which the mark leads later writers to.
"""

import abc
import contextlib
import os
from collections.abc import Callable, Sequence

import pyarrow.fs as pafs

from tfxio_lite.errors import Error, StorageError
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.durability import sync
from tfxio_lite.storage.filesystems.locks import exclusive
from tfxio_lite.storage.filesystems.outcome import Outcome
from tfxio_lite.storage.filesystems.replacing import publish
from tfxio_lite.storage.staging import Staging, stagings


class StagedCommit(abc.ABC):
    """The end of one write. A subclass knows the document, and so what is debris."""

    def __init__(self, staging: Staging, outcome: Outcome) -> None:
        self.staging, self.folder, self.outcome = staging, staging.dataset, outcome

    @abc.abstractmethod
    def _clear(self, ended: Sequence[Staging]) -> None:
        """Remove what these writes left, going by the document as it is now. The lock is held."""

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        return exclusive(self.folder)

    def _commit(self, change: Callable[[], None]) -> None:
        """Call `change`, which checks the folder and replaces its document, and then tidy."""
        with self.outcome:
            try:
                with self._locked():
                    self.clear_dead_writes()
                    change()
                    sync(self.folder)
                    self._clear([self.staging])
            except Exception:
                if self.outcome.is_committed:  # Otherwise the caller may yet try again.
                    self.abandon()
                raise

    def _replace_document(
        self, name: str, data: bytes, once_drafted: Callable[[], None] = lambda: None
    ) -> None:
        """This is the moment of the commit."""
        draft = self.staging.folder / name
        draft.write_bytes(data)
        try:
            once_drafted()
            publish(draft, self.folder / name, self.outcome, data)
        except BaseException:
            with contextlib.suppress(OSError):  # A request that is still under way then fails.
                draft.delete()
            raise

    def clear_dead_writes(self) -> None:
        """The caller holds the lock."""
        found, own_id = stagings(self.folder, self.folder.children()), self.staging.write_id
        self._clear(self._ended([each for each in found if each.write_id != own_id]))

    def _ended(self, others: Sequence[Staging]) -> list[Staging]:
        return [other for other in others if other.is_dead()]

    def abandon(self, remove_empty_folder: bool = False) -> None:
        """Remove what this write has left. What cannot be removed now is a later writer's."""
        removes_folder = remove_empty_folder and self.folder.is_local
        with contextlib.suppress(Error, OSError):
            if removes_folder or self.staging.folder.exists():
                with self._locked():
                    self._clear([self.staging])
                    if removes_folder:
                        os.rmdir(self.folder.path)


def require_unlisted(document: Location, children: Sequence[pafs.FileInfo]) -> None:
    """Confirm by a listing that a document is absent, for all its files then count as debris."""
    if any(child.is_file and child.base_name == document.name for child in children):
        raise StorageError(f"{document} is listed, but the store did not find it. Try again.")


def require_staged(folder: Location, sizes: dict[str, int | None]) -> None:
    """Refuse to commit files that are gone, or that lack their size where that is known."""
    found = {child.base_name: child.size for child in folder.children()}
    for name, size in sizes.items():
        if name not in found or size not in (None, found[name]):
            raise StorageError(
                f"{folder / name} was removed or changed before the commit, so nothing is "
                "committed. All writers must see one filesystem. Write again."
            )
