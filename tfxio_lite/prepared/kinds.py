"""The kinds of prepared data, and which of them a folder is."""

import pkgutil

from tfxio_lite.prepared.contract import Folder, Prepared, Request

# Each is asked in turn, so those with a file of their own come before those that go by looks.
_KINDS: tuple[str, ...] = (
    # Tables with a log.
    "delta.table:DeltaTable",
    # Folders that a library wrote and described.
    "built:Built",
    "huggingface.saved:SavedDataset",
    "huggingface.repository:Repository",
    # Folders that people laid out.
    "media.folder:MediaFolder",
)


def recognise(folder: Folder, request: Request) -> Prepared | None:
    """Return the dataset in a folder, or None if it holds just files."""
    for name in _KINDS:
        kind: type[Prepared] = pkgutil.resolve_name(f"tfxio_lite.prepared.{name}")
        if (found := kind.recognise(folder, request)) is not None:
            return found
    return None
