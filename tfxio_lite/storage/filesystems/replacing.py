"""The atomic file: its name shows the whole old content or the whole new, on any filesystem.

Nothing is ever streamed onto the name itself, because a store publishes a stream that is dropped
halfway. The content goes to a hidden draft, which is then renamed or, on an object store, copied.
"""

import contextlib
import hashlib
import os
import re
import secrets
import time
from collections.abc import Iterator

import pyarrow as pa

from tfxio_lite.errors import AlreadyExistsError, NotFoundError, UnknownOutcomeError
from tfxio_lite.storage import staging
from tfxio_lite.storage.filesystems import Location
from tfxio_lite.storage.filesystems.durability import make_durable_folder, sync
from tfxio_lite.storage.filesystems.locks import LocalLock, claimed
from tfxio_lite.storage.filesystems.outcome import Outcome, interrupt_deferred

_CHUNK_BYTES = 8 << 20


@contextlib.contextmanager
def atomic_file(final: Location, *, replace: bool = True) -> Iterator[pa.NativeFile]:
    """Give a stream whose content becomes the file, durably, if the block ends without an error.

    The folder is created, and dead writers' drafts in it are removed. Without `replace`, the file
    must not exist at the end, and of several such writers only one succeeds.
    """
    make_durable_folder(final.parent)
    with Outcome(final) as outcome:
        with contextlib.suppress(OSError):  # Debris is no reason to refuse a write.
            _clear_dead_drafts(final)
        with _new_draft(final) as draft:
            with _output(draft, final) as stream:
                yield stream
            _take_turn_and_publish(draft, final, replace, outcome)
        sync(final.parent)


def replace_file(final: Location, data: bytes) -> None:
    """Write an atomic file whose content is at hand."""
    with atomic_file(final) as stream, final.errors("write"):
        stream.write(data)


def publish(
    draft: Location, final: Location, outcome: Outcome | None = None, content: bytes | None = None
) -> None:
    """Give a finished draft's content to `final` in one step, and record that in `outcome`.

    This is for a caller that holds a lock, removes the draft and syncs the folder itself. With an
    `outcome`, an error means that `final` is as it was, unless it is an UnknownOutcomeError.
    The draft's `content` is needed to tell that if other writers may remove the draft.
    """
    outcome = outcome or Outcome(final, is_reported=False)
    sync(draft)
    size = draft.info().size
    with interrupt_deferred():
        try:
            with final.errors("write"):
                _rename_or_copy(draft, final)
        except BaseException as error:
            if not outcome.is_reported or not _has_arrived(draft, size, content, final, error):
                raise
            outcome.is_committed = True  # Only the store's answer was lost.
            if not isinstance(error, Exception):
                raise
        outcome.is_committed = True


def _rename_or_copy(draft: Location, final: Location) -> None:
    if final.is_local:
        os.replace(draft.path, final.path)
    elif final.is_object_store:
        draft.copy_to(final)
    else:
        final.filesystem.move(draft.path, final.path)


def _has_arrived(
    draft: Location, size: int, content: bytes | None, final: Location, failure: BaseException
) -> bool:
    try:
        found = final.info()
        if content is not None:
            is_there = found.is_file and final.read_bytes() == content
            if not is_there and not draft.exists():  # It may have arrived, and been replaced.
                raise NotFoundError(f"Another writer has removed {draft}.")
            return is_there
        if not found.is_file or found.size != size:
            return False
        return not draft.exists() or _digest(draft) == _digest(final)
    except OSError as error:
        doubt = f"{final} may or may not have been written. Look before you write it again."
        if isinstance(failure, Exception):
            raise UnknownOutcomeError(f"{doubt} {failure}") from error
        failure.add_note(doubt)
        raise failure from error


def _digest(file: Location) -> bytes:
    digest = hashlib.sha256()
    with file.open_input() as opened, file.errors("read"):
        while chunk := opened.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.digest()


def _take_turn_and_publish(
    draft: Location, final: Location, replace: bool, outcome: Outcome
) -> None:
    if final.is_local and replace:
        publish(draft, final, outcome)
    elif not (final.is_local and _link(draft, final, outcome)):
        with claimed(final.parent, f".claim-{_tag(final)}"):
            if not replace and final.exists():
                raise _taken(final)
            publish(draft, final, outcome)


def _link(draft: Location, final: Location, outcome: Outcome) -> bool:
    """Create the file, unless it exists. Return False if this filesystem has no links."""
    sync(draft)
    with interrupt_deferred():
        try:
            os.link(draft.path, final.path)
        except FileExistsError:
            raise _taken(final) from None
        except OSError:
            if not (os.path.exists(final.path) and os.path.samefile(draft.path, final.path)):
                return False
        outcome.is_committed = True
    return True


def _taken(final: Location) -> AlreadyExistsError:
    return AlreadyExistsError(f"Another writer has just created {final}, so it was not written.")


@contextlib.contextmanager
def _output(draft: Location, final: Location) -> Iterator[pa.NativeFile]:
    stream = draft.open_output()
    try:
        yield stream
    except BaseException:
        with contextlib.suppress(OSError):  # The first error is the one to report.
            stream.close()
        raise
    with final.errors("write"), interrupt_deferred():
        stream.close()


def _tag(final: Location) -> str:
    """Stand for a file's name in the names of others, where it could be too long."""
    return hashlib.sha256(os.fsencode(final.name)).hexdigest()[:8] + "-"


@contextlib.contextmanager
def _new_draft(final: Location) -> Iterator[Location]:
    """Give a hidden name, and remove it afterwards. A local draft is locked while it is in use."""
    draft = final.parent / f".draft-{_tag(final)}{secrets.token_hex(8)}"
    lock = None
    try:
        lock = _create_locked(draft) if draft.is_local else None
        yield draft
        draft.delete()
    except BaseException:
        with contextlib.suppress(OSError):  # The first error is the one to report.
            draft.delete()
        raise
    finally:
        if lock is not None:
            lock.release()


def _create_locked(draft: Location) -> LocalLock | None:
    while True:  # Until it is locked, another writer may take it for debris.
        draft.write_bytes(b"")
        with contextlib.suppress(NotFoundError):
            lock = LocalLock.acquire(draft, wait=True)
            if lock is None or lock.is_on(draft):
                return lock
            lock.release()


def _clear_dead_drafts(final: Location) -> None:
    folder = final.parent
    names = os.listdir(folder.path) if folder.is_local else folder.file_names()
    # The first release's drafts have no tag, and some begin with the file's name.
    drafts = re.compile(
        rf"\.draft-([0-9a-f]{{8}}-)?[0-9a-f]{{16}}|\.{re.escape(final.name)}\.[0-9a-f]{{8}}"
    )
    for match in filter(None, map(drafts.fullmatch, names)):
        draft = folder / match[0]
        # Some network filesystems show no locks of other machines, which may write other files.
        is_rival = match[1] == _tag(final)
        with contextlib.suppress(OSError):  # It is in use, or gone.
            if is_rival and (lock := LocalLock.acquire(draft, wait=False)):
                try:
                    draft.delete()
                finally:
                    lock.release()
            elif (written := draft.modified()) and time.time() - written > staging.LEASE_SECONDS:
                draft.delete()
