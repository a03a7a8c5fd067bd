"""How a TFXIO shows itself. This never fails, scans a large input, or fixes the snapshot."""

import copy
from typing import Any

from tfxio_lite.analysis import preview
from tfxio_lite.analysis.display import html_panel, printable, shortened
from tfxio_lite.formats.source import Source
from tfxio_lite.storage.filesystems import Location, expand


def as_text(tfxio: Any) -> str:
    found = _source_or_note(tfxio)
    if isinstance(found, Source):
        return preview.source_text(_title(tfxio), found)
    return printable(f"<{_title(tfxio)} {found}>")


def as_html(tfxio: Any) -> str:
    found = _source_or_note(tfxio)
    if isinstance(found, Source):
        return preview.source_html(_title(tfxio), found)
    return html_panel(_title(tfxio), [found], {})


def _title(tfxio: Any) -> str:
    name = type(tfxio).__name__
    return "TFXIO" if name == "OpenSource" else name


def _source_or_note(tfxio: Any) -> Source | str:
    if "_source" in vars(tfxio):
        return tfxio._source
    paths = _paths_of(tfxio)
    where = shortened(", ".join(map(str, paths)), 200)
    try:
        # Debuggers and loggers call `repr`, and must not wait on a network.
        is_local = getattr(tfxio, "_filesystem", None) is None and all(map(_is_local, paths))
        size = sum(entry.size for entry in expand(paths)) if paths and is_local else 0
        if is_local and size <= preview.SMALL_BYTES:
            return copy.deepcopy(tfxio)._source
    except Exception as error:
        failure = preview.describe_failure(error)
        return f"{where}, unreadable: {failure}" if paths else f"without files. {failure}"
    return f"{where}, not yet opened"


def _paths_of(tfxio: Any) -> list[Any]:
    """Return what a Parquet, TFRecord or CSV source was told to read."""
    held = vars(tfxio)
    if (patterns := held.get("_file_pattern")) is not None:
        return list(patterns) if isinstance(patterns, (list, tuple)) else [patterns]
    return list(getattr(held.get("_files") or held.get("_format"), "_patterns", ()))


def _is_local(path: Any) -> bool:
    return path.is_local if isinstance(path, Location) else "://" not in str(path)
