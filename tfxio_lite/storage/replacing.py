"""Replace a small file all at once, on any filesystem."""

import contextlib
import os
import secrets

from tfxio_lite.storage.durability import sync
from tfxio_lite.storage.filesystems import Location


def replace_file(final: Location, data: bytes, draft: Location | None = None) -> None:
    """Leave the old content or the new, whatever happens. The folder is the caller's to sync.

    `draft` is where the data goes first, for a caller that clears what a killed process leaves.
    """
    if final.is_object_store:
        final.write_bytes(data)
        return
    draft = draft or final.parent / f".{final.name}.{secrets.token_hex(4)}"
    try:
        draft.write_bytes(data)
        sync(draft)
        with final.errors("replace"):
            (os.replace if final.is_local else final.filesystem.move)(draft.path, final.path)
    except BaseException:
        with contextlib.suppress(OSError):  # The first error is the one to report.
            draft.delete()
        raise
