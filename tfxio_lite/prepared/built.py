"""Datasets that a builder prepared, ours or TFDS's, in `name[/config]/version`."""

import pkgutil
import re
from typing import Self

from tfxio_lite.prepared.contract import Folder, Prepared, Request
from tfxio_lite.storage.filesystems import is_hidden
from tfxio_lite.writing.targets import INFO_NAME

_VERSION = re.compile(r"\d+\.\d+\.\d+")
# It needs the builders' features, which lie in a higher layer and are loaded only for such data.
_READER = "tfxio_lite.datasets.read.opening:BuiltDataset"


class Built(Prepared):
    """Recognises the folder of a version, of a config, or of a whole dataset."""

    takes = frozenset({"config", "version"})

    @classmethod
    def recognise(cls, folder: Folder, request: Request) -> Self | None:
        is_built = _is_version(folder) or _holds_versions(folder) or _holds_configs(folder, request)
        return pkgutil.resolve_name(_READER)(folder, request) if is_built else None


def _is_version(folder: Folder) -> bool:
    if INFO_NAME not in folder.files:
        return False
    document = folder.read_json(INFO_NAME)  # Hugging Face has a file of this name too.
    return "name" in document and isinstance(document.get("splits"), list)


def _holds_versions(folder: Folder) -> bool:
    names = filter(_VERSION.fullmatch, folder.folders)
    return any(_is_version(folder / name) for name in names)


def _holds_configs(folder: Folder, request: Request) -> bool:
    """A plain folder may have thousands of subfolders, so only the likeliest is looked into."""
    names = [name for name in folder.folders if not is_hidden(name)]
    if request.config in names:
        names = [request.config]
    elif ".config" not in folder.folders:  # TFDS notes the default config there.
        names = names[:1]
    return any(_holds_versions(folder / name) for name in names)
