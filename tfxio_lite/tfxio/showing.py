"""How a TFXIO shows itself. This never fails, scans a large input, or fixes the snapshot."""

import copy
from typing import Any

from tfxio_lite.analysis import preview
from tfxio_lite.analysis.display import html_panel, printable, shortened
from tfxio_lite.formats.source import Source
from tfxio_lite.storage.filesystems import expand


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
    patterns = getattr(tfxio, "_file_pattern", None)
    if patterns is None:
        return _without_files(tfxio)
    paths = list(patterns) if isinstance(patterns, (list, tuple)) else [patterns]
    where = shortened(", ".join(map(str, paths)), 200)
    try:
        # Debuggers and loggers call `repr`, and must not wait on a network.
        is_local = getattr(tfxio, "_filesystem", None) is None and "://" not in str(paths)
        if is_local and sum(entry.size for entry in expand(paths)) <= preview.SMALL_BYTES:
            return copy.copy(tfxio)._source
    except Exception as error:
        return f"{where}, unreadable: {preview.describe_failure(error)}"
    return f"{where}, not yet opened"


def _without_files(tfxio: Any) -> str:
    try:
        return f"with no files of its own; columns: {shortened(', '.join(tfxio.ArrowSchema().names), 300)}"
    except Exception:  # Without a schema, not even the columns are known.
        return "with no files of its own"
