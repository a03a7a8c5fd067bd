"""A glance at a source: its tensors, size and first rows, without a pass over large files."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from tfxio_lite.errors import UnsupportedError
from tfxio_lite.metadata.layout import Layout, Layouts
from tfxio_lite.metadata.meanings import meaning_of
from tfxio_lite.sources.display.rows import tensor_rows, text_value
from tfxio_lite.sources.display.spelling import spelling_of
from tfxio_lite.sources.display.tables import (
    Markup,
    format_bytes,
    format_count,
    html_panel,
    html_table,
    printable,
    shortened,
)
from tfxio_lite.sources.display.thumbnails import thumbnails
from tfxio_lite.sources.source import Source
from tfxio_lite.sources.take import first_rows
from tfxio_lite.tensors.dtypes import dtype_name

TENSOR_HEADER = ("tensor", "kind", "dtype", "shape")

_MAX_FRAGMENT_BYTES = 256 << 20
_SHOWN_ROWS = 5
_SHOWN_TENSORS = 50
_TENSORS_IN_REPR = 8
_CELL_WIDTH = 48


def tensor_table(layouts: Layouts) -> list[tuple[str, str, str, list[int | None]]]:
    """Return a row under `TENSOR_HEADER` for each tensor."""
    return [
        (name, layout.kind, dtype_name(layout.spec.dtype), list(layout.spec.shape))
        for name, layout in layouts.items()
    ]


def first_batches(source: Source, rows: int) -> Iterator[pa.RecordBatch]:
    """Yield the first rows. Beam's tasks give them without a count of all the others."""
    format = source.format
    if format.decodes_media and format.is_cheap_to_count:  # A task would decode all its rows.
        yield first_rows(source, rows)
        return
    for task in format.tasks() if rows else ():
        for part in format.subdivide(task):
            for batch in source.read_task(part):
                yield batch.slice(0, rows)
                if (rows := rows - batch.num_rows) <= 0:
                    return


def source_text(title: str, source: Source) -> str:
    """Return one line, from what is known without reading a row."""
    tensors = [
        f"{name}: {kind} {dtype}{shape}"
        for name, kind, dtype, shape in tensor_table(source.layouts)
    ]
    if (more := len(tensors) - _TENSORS_IN_REPR) > 0:
        tensors[_TENSORS_IN_REPR:] = [f"and {more} more"]
    return printable(f"<{title} {', '.join(_facts(source))}; {', '.join(tensors)}>")


def source_html(title: str, source: Source, facts: Sequence[str] = ()) -> str:
    """Return a notebook's display. If the rows cannot be read, it says why in their place."""
    layouts = dict(list(source.layouts.items())[:_SHOWN_TENSORS])
    caption = format_count(len(source.layouts), "tensor")
    caption += f" (the first {len(layouts)})" if len(layouts) < len(source.layouts) else ""
    sections = {caption: html_table(TENSOR_HEADER, tensor_table(layouts))}
    try:
        if layouts and _can_read_first_rows(source):
            batches = first_batches(source.project(layouts), _SHOWN_ROWS)
            rows = (row for batch in batches for row in tensor_rows(batch, layouts))
            cells = [[_cell(source, layouts[name], row[name]) for name in row] for row in rows]
            sections["First rows"] = html_table(list(layouts), cells)
    except UnsupportedError:
        pass
    except Exception as error:
        sections[f"The first rows cannot be read: {describe_failure(error)}"] = ""
    return html_panel(title, [*_facts(source), *facts], sections)


def _cell(source: Source, layout: Layout, value: object) -> str:
    if pictures := thumbnails(value, holds_pixels(source, layout)):
        return Markup(" ".join(pictures))
    return text_value(value, _CELL_WIDTH, spelling_of(source.schema, layout))


def holds_pixels(source: Source, layout: Layout) -> bool:
    return meaning_of(source.schema.field(layout.values[0])).media == "pixels"


def describe_failure(error: Exception) -> str:
    return printable(shortened(str(error) or type(error).__name__, 300))


def _facts(source: Source) -> list[str]:
    facts = [source.format.description] if source.format.description else []
    try:
        is_counted = source.format.is_cheap_to_count
        facts.append(format_count(source.num_rows, "row") if is_counted else "rows not yet counted")
        if (size := source.format.stored_bytes) is not None:
            facts.append(format_bytes(size))
    except UnsupportedError:  # Its records come from a Beam pipeline.
        facts.append("no files")
    except Exception as error:
        facts.append(f"unreadable: {describe_failure(error)}")
    return facts


def _can_read_first_rows(source: Source) -> bool:
    format = source.format
    if format.is_cheap_to_count:
        return all(first.num_bytes <= _MAX_FRAGMENT_BYTES for first in source.fragments[:1])
    return format.reads_before_counting
