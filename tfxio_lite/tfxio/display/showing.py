"""How a TFXIO shows itself. This never fails, scans a large input, or fixes the snapshot."""

import copy
from collections.abc import Sequence

from tfxio_lite.sources import contract
from tfxio_lite.sources.display import preview
from tfxio_lite.sources.display.tables import html_panel, printable, shortened
from tfxio_lite.sources.source import Source
from tfxio_lite.storage.discovery import find_files
from tfxio_lite.storage.filesystems import Location, without_secrets
from tfxio_lite.tfxio.base import TFXIO
from tfxio_lite.typing import PathLike


def as_text(tfxio: TFXIO) -> str:
    found = _source_or_note(tfxio)
    if isinstance(found, Source):
        return preview.source_text(_title(tfxio), found)
    return printable(f"<{_title(tfxio)} {found}>")


def as_html(tfxio: TFXIO) -> str:
    found = _source_or_note(tfxio)
    if isinstance(found, Source):
        return preview.source_html(_title(tfxio), found)
    return html_panel(_title(tfxio), [found], {})


def _title(tfxio: TFXIO) -> str:
    name = type(tfxio).__name__
    return "TFXIO" if name == "OpenSource" else name


def _source_or_note(tfxio: TFXIO) -> Source | str:
    if tfxio._is_open:
        return tfxio._source
    paths: Sequence[PathLike] = ()
    try:
        paths = tfxio._file_patterns()
        # Debuggers and loggers call `repr`, and must not wait on a network.
        if all(map(_is_local, paths)):
            files = find_files(paths, as_records=True).files if paths else []
            if sum(file.size for file in files) <= contract.SMALL_BYTES:
                return copy.deepcopy(tfxio)._source
    except Exception as error:
        failure = preview.describe_failure(error)
        return f"{_listed(paths)}, unreadable: {failure}" if paths else f"without files. {failure}"
    return f"{_listed(paths)}, not yet opened"


def _listed(paths: Sequence[PathLike]) -> str:
    return shortened(", ".join(without_secrets(str(path)) for path in paths), 200)


def _is_local(path: PathLike) -> bool:
    return path.is_local if isinstance(path, Location) else "://" not in str(path)
